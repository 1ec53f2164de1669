// The equations of ops/lstm.py. Each step starts its loads before the product, so they arrive while it runs.

KERNEL __launch_bounds__(THREADS)
lstm(const T* z, const T* R_transposed, const T* b, const int* lengths, const T* h0, const T* c0, T* hs, T* hs_before,
     T* gates, T* cs, T* h_last, T* c_last, int steps, int N, int D) {
    __shared__ Product<false>::Shared shared;
    wait_for_turn();
    const Sequence sequence(lengths, steps, N, D);
    const Product<false> product(R_transposed, sequence.d);
    const int j = threadIdx.x;
    const Gates bias = gates_of(b + sequence.d * 4 * H);
    T h = sequence.own(h0), c = sequence.own(c0);
    for (int k = 0; k < sequence.length; k++) {
        const int row = sequence.visit(k);
        Gates a = gates_of(z + row * 4 * H);
        if (j < H) shared.vector[0][j] = h;
        product.apply(shared);
        if (j >= H) continue;
        UNROLL for (int g = 0; g < 4; g++) a[g] += shared.result[g][j] + bias[g];
        const T i = sigmoid(a[0]), f = sigmoid(a[1]), g = tanh(a[2]), o = sigmoid(a[3]);
        hs_before[row * H + j] = h;
        c = f * c + i * g;
        cs[row * H + j] = c;
        h = o * tanh(c);
        hs[row * H + j] = h;
        write_gates(gates + row * 4 * H, {i, f, g, o});
    }
    if (j < H) h_last[blockIdx.x * H + j] = h, c_last[blockIdx.x * H + j] = c;
    sequence.clear_padding(hs, H);
    sequence.clear_padding(hs_before, H);
    sequence.clear_padding(cs, H);
    sequence.clear_padding(gates, 4 * H);
}

// db is (N, D, 4H): each sequence's own sum.
KERNEL __launch_bounds__(THREADS)
lstm_backward(const T* gates, const T* cs, const T* R, const int* lengths, const T* c0, const T* dy, const T* dh_last,
              const T* dc_last, T* dz, T* db, T* dh0, T* dc0, int steps, int N, int D) {
    __shared__ Product<true>::Shared shared;
    wait_for_turn();
    const Sequence sequence(lengths, steps, N, D);
    const Product<true> product(R, sequence.d);
    const int j = min(int(threadIdx.x), H - 1);
    T dh = sequence.own(dh_last), dc = sequence.own(dc_last);
    Gates sums = {};
    for (int k = sequence.length - 1; k >= 0; k--) {
        const int row = sequence.visit(k);
        const Gates saved = gates_of(gates + row * 4 * H);
        const T c = cs[row * H + j], c_before = k ? cs[sequence.visit(k - 1) * H + j] : sequence.own(c0);
        const T from_above = dy ? dy[row * H + j] : 0;
        if (k < sequence.length - 1) {
            product.apply(shared);
            dh = shared.result[0][j] + shared.result[1][j] + shared.result[2][j] + shared.result[3][j];
        }
        if (threadIdx.x >= H) continue;
        const T i = saved[0], f = saved[1], g = saved[2], o = saved[3], tanh_c = tanh(c);
        dh += from_above;
        dc += dh * o * (1 - tanh_c * tanh_c);
        const Gates da = {dc * g * i * (1 - i), dc * c_before * f * (1 - f), dc * i * (1 - g * g),
                          dh * tanh_c * o * (1 - o)};
        dc *= f;
        UNROLL for (int block = 0; block < 4; block++) {
            shared.vector[block][j] = da[block];
            sums[block] += da[block];
        }
        write_gates(dz + row * 4 * H, da);
    }
    if (sequence.length) {
        product.apply(shared);
        dh = shared.result[0][j] + shared.result[1][j] + shared.result[2][j] + shared.result[3][j];
    }
    if (threadIdx.x < H) dh0[blockIdx.x * H + j] = dh, dc0[blockIdx.x * H + j] = dc;
    if (threadIdx.x < H) write_gates(db + blockIdx.x * 4 * H, sums);
    sequence.clear_padding(dz, 4 * H);
}
