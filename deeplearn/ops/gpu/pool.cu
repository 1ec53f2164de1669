// Mean pooling, or max pooling if MAX. A thread takes V samples of one place in its result.
// Backward gathers: each place of dx visits the windows that contain it, so no two threads write the same place.

constexpr int AHEAD = KH * KW < 16 ? KH * KW : 16;

struct Place {
    int c, i, j, n;
    INLINE Place(unsigned at, int rows, int columns, int N)
        : c(at / N / (rows * columns)), i(at / N / columns % rows), j(at / N % columns), n(at % N) {}
};

KERNEL pool(const T* x, T* y, int* winner, int count, int N) {
    const int at = thread_number() * V;
    const Place out(at, HO, WO, N);
    wait_for_turn();
    if (at >= count) return;
    const T nothing = MAX ? -infinity() : 0;
    auto result = filled<V>(nothing);
    auto best = filled<V>(0);
    sweep<AHEAD>(0, 1, KH * KW,
        [&](int tap) {
            const int i = out.i * STRIDE_H + tap % KH - TOP, j = out.j * STRIDE_W + tap / KH - LEFT;
            const bool inside = !PADDED || (within(i, H) && within(j, W));
            return load_if<V>(inside, x + (((out.c * H + i) * W + j) * N + out.n), nothing);
        },
        [&](int tap, Pack<T, V> values) {
            UNROLL for (int k = 0; k < V; k++) {
                if (!MAX) result[k] += values[k];
                else if (beats(values[k], result[k])) result[k] = values[k], best[k] = tap;
            }
        });
    if (MAX) store(winner + at, best);
    else UNROLL for (int k = 0; k < V; k++) result[k] /= KH * KW;
    store(y + at, result);
}

KERNEL pool_backward(const T* dy, const int* winner, T* dx, int count, int N) {
    constexpr int DOWN = ceil_div(KH, STRIDE_H), ACROSS = ceil_div(KW, STRIDE_W);  // windows that can contain a place
    struct Share {
        Pack<T, V> dy;
        Pack<int, V> winner;
        int tap;
    };
    const int at = thread_number() * V;
    const Place in(at, H, W, N);
    wait_for_turn();
    if (at >= count) return;
    auto sum = filled<V>(T(0));
    sweep<(DOWN * ACROSS < 9 ? DOWN * ACROSS : 9)>(0, 1, DOWN * ACROSS,
        [&](int window) {
            const int i = (in.i + TOP) / STRIDE_H - window / ACROSS, j = (in.j + LEFT) / STRIDE_W - window % ACROSS;
            const int u = in.i + TOP - i * STRIDE_H, v = in.j + LEFT - j * STRIDE_W;
            const bool contains = within(i, HO) && within(j, WO) && u < KH && v < KW;
            const int from = ((in.c * HO + i) * WO + j) * N + in.n;
            return Share{load_if<V>(contains, dy + from), load_if<V>(MAX && contains, winner + from), u + KH * v};
        },
        [&](int, Share share) {
            UNROLL for (int k = 0; k < V; k++) sum[k] += !MAX || share.winner[k] == share.tap ? share.dy[k] : 0;
        });
    if (!MAX) UNROLL for (int k = 0; k < V; k++) sum[k] /= KH * KW;
    store(dx + at, sum);
}
