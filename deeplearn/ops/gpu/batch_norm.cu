// Batch normalisation. `parts` blocks share the M values of a channel, in packs of V.
// If there is only one, it does a whole operation alone. Otherwise a first kernel leaves partial sums for a second.

struct Share {
    int c, first, step;
    INLINE Share(int parts)
        : c(blockIdx.x / parts), first((blockIdx.x % parts * blockDim.x + threadIdx.x) * V),
          step(parts * blockDim.x * V) {}
};

// The variance comes from sums of d and d^2 in one pass. That loses no digits only if d is small, so d is x less some
// value of x: in a thread, the first that it reads; between threads, which add in double, the channel's first.
INLINE void write_moments(const double (&sums)[2], double origin, int M, T* mean, T* var) {
    const double shift = sums[0] / M, spread = sums[1] / M - shift * shift;
    *mean = origin + shift;
    *var = spread < 0 ? 0 : spread;
}

KERNEL __launch_bounds__(1024) moments(const T* x, double* partial, T* mean, T* var, int M, int parts) {
    const Share share(parts);
    x += share.c * M;
    wait_for_turn();
    const T origin = x[0], own_origin = x[share.first < M ? share.first : 0];
    T sum = 0, squares = 0;
    int count = 0;
    sweep(share.first, share.step, M, [&](int at) { return load<V>(x + at); }, [&](int, Pack<T, V> values) {
        UNROLL for (int k = 0; k < V; k++) {
            const T d = values[k] - own_origin;
            sum += d, squares += d * d, count++;
        }
    });
    const double gap = double(own_origin) - origin;
    double sums[2] = {sum + count * gap, squares + gap * (2.0 * sum + count * gap)};
    block_sums(sums);
    if (threadIdx.x > 0) return;
    if (parts == 1) write_moments(sums, origin, M, mean + share.c, var + share.c);
    else partial[2 * blockIdx.x] = sums[0], partial[2 * blockIdx.x + 1] = sums[1];
}

// One warp for each channel.
KERNEL finish_moments(const T* x, const double* partial, T* mean, T* var, int M, int parts) {
    wait_for_turn();
    const int c = blockIdx.x;
    const T origin = x[c * M];
    double sums[2] = {};
    sweep(threadIdx.x, WARP, parts, [&](int part) { return load<2>(partial + 2 * (c * parts + part)); },
          [&](int, Pack<double, 2> values) { sums[0] += values[0], sums[1] += values[1]; });
    UNROLL for (int k = 0; k < 2; k++) sums[k] = warp_sum(sums[k]);
    if (threadIdx.x == 0) write_moments(sums, origin, M, mean + c, var + c);
}

struct Channel {
    T mean, scale, gamma, beta;
    bool relu;
    INLINE Channel(int c, const T* mean, const T* var, const T* gamma, const T* beta, T eps, bool relu)
        : mean(mean[c]), scale(rsqrt(var[c] + eps)), gamma(gamma[c]), beta(beta[c]), relu(relu) {}
    INLINE T xhat(T x) const { return (x - mean) * scale; }
    INLINE T y(T x) const { return fma(gamma, xhat(x), beta); }
    INLINE T before_relu(T dy, T x) const { return !relu || y(x) > 0 ? dy : 0; }
};

KERNEL batch_norm(const T* x, const T* mean, const T* var, const T* gamma, const T* beta, T* y, int M, int parts,
                  T eps, int relu) {
    const Share share(parts);
    wait_for_turn();
    if (share.first >= M) return;
    auto values = load<V>(x + share.c * M + share.first);
    const Channel channel(share.c, mean, var, gamma, beta, eps, relu);
    UNROLL for (int k = 0; k < V; k++) {
        const T value = channel.y(values[k]);
        values[k] = relu && value < 0 ? 0 : value;
    }
    store(y + share.c * M + share.first, values);
}

struct Pair {
    Pack<T, V> x, dy;
};

// Adds this thread's share to {dbeta, dgamma}.
INLINE void add_gradients(T (&sums)[2], const Share& share, const Channel& channel, const T* x, const T* dy, int M) {
    const auto fetch = [&](int at) { return Pair{load<V>(x + share.c * M + at), load<V>(dy + share.c * M + at)}; };
    sweep<2>(share.first, share.step, M, fetch, [&](int, Pair pair) {
        UNROLL for (int k = 0; k < V; k++) {
            const T d = channel.before_relu(pair.dy[k], pair.x[k]);
            sums[0] += d, sums[1] += d * channel.xhat(pair.x[k]);
        }
    });
}

KERNEL gradient_sums(const T* x, const T* dy, const T* mean, const T* var, const T* gamma, const T* beta, T* partial,
                     int M, int parts, T eps, int relu) {
    const Share share(parts);
    wait_for_turn();
    T sums[2] = {};
    add_gradients(sums, share, Channel(share.c, mean, var, gamma, beta, eps, relu), x, dy, M);
    block_sums(sums);
    if (threadIdx.x == 0) partial[2 * blockIdx.x] = sums[0], partial[2 * blockIdx.x + 1] = sums[1];
}

KERNEL __launch_bounds__(1024)
batch_norm_backward(const T* x, const T* dy, const T* mean, const T* var, const T* gamma, const T* beta,
                    const T* partial, T* dx, T* dgamma, T* dbeta, int M, int parts, T eps, int relu,
                    int fixed_statistics) {
    const Share share(parts);
    wait_for_turn();
    const Channel channel(share.c, mean, var, gamma, beta, eps, relu);
    T sums[2] = {};
    if (parts == 1) add_gradients(sums, share, channel, x, dy, M);
    else if (threadIdx.x < parts)
        UNROLL for (int k = 0; k < 2; k++) sums[k] = partial[2 * (share.c * parts + threadIdx.x) + k];
    block_sums(sums);
    if (share.first == 0) dbeta[share.c] = sums[0], dgamma[share.c] = sums[1];

    const T mean_dy = sums[0] / M, mean_dy_xhat = sums[1] / M;
    const auto fetch = [&](int at) { return Pair{load<V>(x + share.c * M + at), load<V>(dy + share.c * M + at)}; };
    sweep<2>(share.first, share.step, M, fetch, [&](int at, Pair pair) {
        UNROLL for (int k = 0; k < V; k++) {
            T d = channel.before_relu(pair.dy[k], pair.x[k]);
            if (!fixed_statistics) d -= mean_dy + channel.xhat(pair.x[k]) * mean_dy_xhat;
            pair.dy[k] = channel.gamma * channel.scale * d;
        }
        store(dx + share.c * M + at, pair.dy);
    });
}
