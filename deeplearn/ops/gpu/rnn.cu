// The equations of ops/rnn.py. Each step starts its loads before the product, so they arrive while it runs.

KERNEL __launch_bounds__(THREADS)
rnn(const T* z, const T* R_transposed, const T* b, const int* lengths, const T* h0, T* hs, T* hs_before, T* h_last,
    int steps, int N, int D) {
    __shared__ Product<false>::Shared shared;
    wait_for_turn();
    const Sequence sequence(lengths, steps, N, D);
    const Product<false> product(R_transposed, sequence.d);
    const int j = min(int(threadIdx.x), H - 1);
    const T bias = b[sequence.d * H + j];
    T h = sequence.own(h0);
    for (int k = 0; k < sequence.length; k++) {
        const int row = sequence.visit(k);
        const T from_input = z[row * H + j];
        if (threadIdx.x < H) shared.vector[0][j] = h;
        product.apply(shared);
        if (threadIdx.x >= H) continue;
        hs_before[row * H + j] = h;
        h = tanh(from_input + bias + shared.result[0][j]);
        hs[row * H + j] = h;
    }
    if (threadIdx.x < H) h_last[blockIdx.x * H + j] = h;
    sequence.clear_padding(hs, H);
    sequence.clear_padding(hs_before, H);
}

// db is (N, D, H): each sequence's own sum.
KERNEL __launch_bounds__(THREADS)
rnn_backward(const T* hs, const T* R, const int* lengths, const T* dy, const T* dh_last, T* dz, T* db, T* dh0,
             int steps, int N, int D) {
    __shared__ Product<true>::Shared shared;
    wait_for_turn();
    const Sequence sequence(lengths, steps, N, D);
    const Product<true> product(R, sequence.d);
    const int j = min(int(threadIdx.x), H - 1);
    T dh = sequence.own(dh_last), sum = 0;
    for (int k = sequence.length - 1; k >= 0; k--) {
        const int row = sequence.visit(k);
        const T h = hs[row * H + j], from_above = dy ? dy[row * H + j] : 0;
        if (k < sequence.length - 1) {
            product.apply(shared);
            dh = shared.result[0][j];
        }
        if (threadIdx.x >= H) continue;
        const T da = (dh + from_above) * (1 - h * h);
        shared.vector[0][j] = da;
        dz[row * H + j] = da;
        sum += da;
    }
    if (sequence.length) {
        product.apply(shared);
        dh = shared.result[0][j];
    }
    if (threadIdx.x < H) db[blockIdx.x * H + j] = sum, dh0[blockIdx.x * H + j] = dh;
    sequence.clear_padding(dz, H);
}
