// The gradient with respect to the weights of a convolution or a dense layer:
//
//     dw[u, v, c, f] = sum over the columns of  dy[f, column] * x[c, what tap (u, v) reads at that column]
//
// The bias counts as one more tap, which always reads 1. A warp takes a tile of TAP_TILE taps and FILTER_TILE filters
// over one part of the columns. Its lanes run along the columns, which lie side by side in memory, and add up at the
// end. Each part writes a row of `out`: dw as `layout` lays it out, then db.

constexpr int SUMS = ceil_div(TAP_TILE * FILTER_TILE, WARP) * WARP;

struct Layout {
    int origin, u, v, c, f;  // where dw[0, 0, 0, 0] lies, and the strides
};

// Lane k gets the sum of values[k] over the warp. At each exchange a lane hands over half of what it still holds.
INLINE T sum_across(T* values, int lane) {
    UNROLL for (int half = WARP / 2; half; half /= 2) UNROLL for (int k = 0; k < WARP / 2; k++) if (k < half) {
        const T kept = lane & half ? values[k + half] : values[k], given = lane & half ? values[k] : values[k + half];
        values[k] = kept + __shfl_xor_sync(~0u, given, half);
    }
    return values[0];
}

// `channels` and `filters` are those of one group.
KERNEL __launch_bounds__(WARP * WARPS) conv_weights(const T* x, const T* dy, T* out, int N, int groups, int channels,
                                                    int filters, Layout layout, int part_length, T scale) {
    const unsigned lane = threadIdx.x, warp = blockIdx.x * WARPS + threadIdx.y;
    const int taps = channels * KH * KW;
    const int tap_tiles = ceil_div(taps + 1, TAP_TILE), filter_tiles = ceil_div(filters, FILTER_TILE);
    const int first_tap = warp % tap_tiles * TAP_TILE, first_filter = warp / tap_tiles % filter_tiles * FILTER_TILE;
    const int group = warp / (tap_tiles * filter_tiles) % groups, part = warp / (tap_tiles * filter_tiles * groups);
    const int columns = HO * WO * N, start = part * part_length, end = min(start + part_length, columns);
    x += group * channels * H * W * N;
    dy += (group * filters + first_filter) * columns;
    wait_for_turn();
    if (start >= columns) return;

    T sums[SUMS] = {};
    _Pragma("unroll 1") for (int first = start + lane * V; first < end; first += DEPTH * WARP * V) {
        Pack<T, V> a[DEPTH][TAP_TILE], d[DEPTH][FILTER_TILE];
        UNROLL for (int k = 0; k < DEPTH; k++) {
            const int column = first + k * WARP * V;
            const bool active = k == 0 || column < end;
            const unsigned position = HO * WO > 1 ? unsigned(column) / N : 0;
            const int top = position / WO * STRIDE_H - TOP, left = position % WO * STRIDE_W - LEFT;
            const int corner = (top * W + left) * N + column - position * N;
            UNROLL for (int t = 0; t < TAP_TILE; t++) {
                const unsigned tap = first_tap + t;
                const int c = tap / (KH * KW), down = tap / KW % KH * DILATION_H, right = tap % KW * DILATION_W;
                const bool inside = !PADDED || (within(top + down, H) & within(left + right, W));
                const T* from = x + (corner + ((c * H + down) * W + right) * N);
                a[k][t] = load_if<V>(active & inside & (tap < taps), from, T(tap == taps));
            }
            UNROLL for (int f = 0; f < FILTER_TILE; f++) {
                const bool there = first_filter + f < filters;
                d[k][f] = load_if<V>(active & there, dy + (f * columns + column));
            }
        }
        UNROLL for (int k = 0; k < DEPTH; k++) UNROLL for (int m = 0; m < V; m++)
            UNROLL for (int f = 0; f < FILTER_TILE; f++) UNROLL for (int t = 0; t < TAP_TILE; t++)
                sums[f * TAP_TILE + t] += d[k][f][m] * a[k][t][m];
    }

    out += part * (taps + 1) * filters * groups;
    UNROLL for (int first = 0; first < SUMS; first += WARP) {
        const T sum = scale * sum_across(sums + first, lane);
        const int tap = first_tap + (first + lane) % TAP_TILE, f = (first + lane) / TAP_TILE;
        if (f >= FILTER_TILE || first_filter + f >= filters || tap > taps) continue;
        const int filter = group * filters + first_filter + f;
        const int c = tap / (KH * KW), u = tap / KW % KH, v = tap % KW;
        const int in_dw = layout.origin + u * layout.u + v * layout.v + c * layout.c + filter * layout.f;
        out[tap < taps ? in_dw : taps * filters * groups + filter] = sum;
    }
}
