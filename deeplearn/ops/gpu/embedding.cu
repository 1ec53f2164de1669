// Embedding of M symbols x in the table w (E, V).

INLINE int symbol(T x, int V) { return x >= 0 && x < V ? int(x) : -1; }

KERNEL embed(const T* x, const T* w, T* y, int E, int V, int M) {
    const int at = thread_number(), e = at / M;
    wait_for_turn();
    if (e >= E) return;
    const int v = symbol(x[at % M], V);
    y[at] = v < 0 ? 0 : w[e * V + v];
}

// A block searches x for one symbol, and sums TILE rows of dy wherever it finds it. That needs no atomics.
KERNEL embed_backward(const T* x, const T* dy, T* dw, int E, int V, int M) {
    const int v = blockIdx.x % V, first = blockIdx.x / V * TILE;
    wait_for_turn();
    T sums[TILE] = {};
    sweep(threadIdx.x, blockDim.x, M, [&](int m) { return x[m]; }, [&](int m, T value) {
        if (symbol(value, V) != v) return;
        UNROLL for (int k = 0; k < TILE; k++) sums[k] += first + k < E ? dy[(first + k) * M + m] : 0;
    });
    block_sums(sums);
    UNROLL for (int k = 0; k < TILE; k++) if (threadIdx.x == k && first + k < E) dw[(first + k) * V + v] = sums[k];
}
