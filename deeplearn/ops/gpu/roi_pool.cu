// Reading R regions out of one map (C, H, W), each on h x w points.

struct Sizes {
    int C, H, W, h, w, R;
};

// Where point k of `points` lies, in cells, along one axis of a box. `box` points at that axis's start.
INLINE T place(const T* box, int k, int points, int cells) {
    const T at = box[0] + box[2] * ((k + T(0.5)) / points) - T(0.5);
    return at > 0 ? min(at, T(cells - 1)) : 0;
}

// A thread takes one value of y, from four cells.
KERNEL roi_pool(const T* x, const T* boxes, T* y, Sizes s) {
    const int at = thread_number(), r = at % s.R, j = at / s.R % s.w, i = at / s.R / s.w % s.h;
    const int c = at / s.R / s.w / s.h;
    wait_for_turn();
    if (c >= s.C) return;
    const T row = place(boxes + 4 * r + 1, i, s.h, s.H), column = place(boxes + 4 * r, j, s.w, s.W);
    const int u = row, v = column, right = min(v + 1, s.W - 1);
    const auto across = [&](const T* line) { return line[v] + (column - v) * (line[right] - line[v]); };
    const T upper = across(x + (c * s.H + u) * s.W), lower = across(x + (c * s.H + min(u + 1, s.H - 1)) * s.W);
    y[at] = upper + (row - u) * (lower - upper);
}

// A warp takes one cell in TILE channels, and its lanes search the regions for points near it. That needs no atomics.
KERNEL roi_pool_backward(const T* dy, const T* boxes, T* dx, Sizes s) {
    const int warp = thread_number() / WARP, lane = threadIdx.x % WARP;
    const int v = warp % s.W, u = warp / s.W % s.H, first = warp / s.W / s.H * TILE;
    wait_for_turn();
    if (first >= s.C) return;
    T sums[TILE] = {};
    for (int r = lane; r < s.R; r += WARP)
        for (int i = 0; i < s.h; i++) {
            const T a = 1 - fabs(place(boxes + 4 * r + 1, i, s.h, s.H) - u);
            for (int j = 0; j < s.w && a > 0; j++) {
                const T b = 1 - fabs(place(boxes + 4 * r, j, s.w, s.W) - v);
                UNROLL for (int k = 0; k < TILE; k++)
                    if (b > 0 && first + k < s.C) sums[k] += a * b * dy[(((first + k) * s.h + i) * s.w + j) * s.R + r];
            }
        }
    UNROLL for (int k = 0; k < TILE; k++) {
        const T sum = warp_sum(sums[k]);
        if (lane == 0 && first + k < s.C) dx[((first + k) * s.H + u) * s.W + v] = sum;
    }
}
