// Group normalisation of x (G, M, N). A block takes one group of a warp's width of samples, and its SLICES warps share
// the M values. `positions` of those belong to each channel.

struct Group {
    int M, N, first, first_channel, positions;
    const T* x;
    bool active;
    T mean, scale;

    INLINE Group(const T* x, int M, int N, int positions, T eps) : M(M), N(N), positions(positions), x(x) {
        const int group = blockIdx.x / ceil_div(N, WARP), n = blockIdx.x % ceil_div(N, WARP) * WARP + threadIdx.x;
        active = n < N, first = group * M * N + n, first_channel = group * (M / positions);
        mean = mean_of([&](int at, int) { return x[at]; });
        scale = rsqrt(mean_of([&](int at, int) { return (x[at] - mean) * (x[at] - mean); }) + eps);
    }

    INLINE T xhat(int at) const { return (x[at] - mean) * scale; }

    // use(place in x, channel) for this thread's values.
    template <class Use> INLINE void each(Use use) const {
        if (active) for (int m = threadIdx.y; m < M; m += SLICES) use(first + m * N, first_channel + m / positions);
    }

    template <class Value> INLINE T mean_of(Value value) const {
        __shared__ T shares[SLICES][WARP];
        T sum = 0;
        each([&](int at, int c) { sum += value(at, c); });
        shares[threadIdx.y][threadIdx.x] = sum;
        __syncthreads();
        sum = 0;
        UNROLL for (int slice = 0; slice < SLICES; slice++) sum += shares[slice][threadIdx.x];
        return sum / M;
    }
};

KERNEL __launch_bounds__(WARP * SLICES)
group_norm(const T* x, const T* gamma, const T* beta, T* y, int M, int N, int positions, T eps) {
    wait_for_turn();
    const Group group(x, M, N, positions, eps);
    group.each([&](int at, int c) { y[at] = gamma[c] * group.xhat(at) + beta[c]; });
}

// Also leaves dy xhat, whose row sums are dgamma.
KERNEL __launch_bounds__(WARP * SLICES)
group_norm_backward(const T* x, const T* dy, const T* gamma, T* dx, T* dy_xhat, int M, int N, int positions, T eps) {
    wait_for_turn();
    const Group group(x, M, N, positions, eps);
    const T mean_dxhat = group.mean_of([&](int at, int c) { return gamma[c] * dy[at]; });
    const T mean_product = group.mean_of([&](int at, int c) { return gamma[c] * dy[at] * group.xhat(at); });
    group.each([&](int at, int c) {
        const T xhat = group.xhat(at), d = dy[at];
        dx[at] = (gamma[c] * d - mean_dxhat - xhat * mean_product) * group.scale;
        dy_xhat[at] = d * xhat;
    });
}
