// Convolution, its input gradient, and the dense layer, as one implicit matrix product, without im2col:
//
//     out[r, column] = b[r] + sum over c, u, v of  w[u, v, c, r] * in[c, what tap (u, v) reads at that column]
//
// A column is a position and a sample. The batch is last, so a warp's columns lie side by side in memory for every tap.
// A thread holds the sums of TILE rows and V columns. It reads its inputs itself; the block shares the weights.
//
// A small layer has too few columns to fill the GPU, and is as slow as its longest chain of loads. So the sum is cut
// into lines of RUN taps, SLICES threads share the lines of one column, and each loads DEPTH lines before it uses any.

constexpr int IN_H = BACKWARD ? HO : H, IN_W = BACKWARD ? WO : W;
constexpr int OUT_H = BACKWARD ? H : HO, OUT_W = BACKWARD ? W : WO;
constexpr int STAGED = DEPTH * SLICES * RUN * TILE;  // weights in one round
constexpr int THREADS = LANES * SLICES;

struct Strides {
    int u, v, channel, row, group, bias;  // of w, and the last of b
};

struct Tap {
    int c, u, v;
    INLINE Tap(unsigned line, int k)
        : c(line / (KH * KW / RUN)), u(line / (KW / RUN) % KH), v(line % (KW / RUN) * RUN + k) {}
};

// Finds the row of `in` that tap u reads for row i of `out`, if there is one. The same serves for columns.
template <int STRIDE, int DILATION, int PADDING, int LENGTH> INLINE bool reads(int i, int u, int& row) {
    if (BACKWARD) {
        const int reach = i + PADDING - u * DILATION;
        row = unsigned(reach) / STRIDE;
        return within(reach, LENGTH * STRIDE) && unsigned(reach) % STRIDE == 0;
    }
    row = i * STRIDE + u * DILATION - PADDING;
    return !PADDED || within(row, LENGTH);
}

// `channels` and `rows` are those of one group.
KERNEL __launch_bounds__(THREADS)
conv(const T* in, const T* w, const T* b, T* out, int N, int groups, int channels, int rows, Strides strides) {
    __shared__ Pack<T, 16 / sizeof(T)> staged[2][ceil_div(STAGED, 16 / sizeof(T))];  // one is read while one is filled
    const int lane = threadIdx.x, slice = SLICES > 1 ? threadIdx.y : 0;
    const int tiles = ceil_div(rows, TILE), lines = channels * (KH * KW / RUN);
    const int first_row = blockIdx.x % tiles * TILE, group = blockIdx.x / tiles % groups;
    const int columns = OUT_H * OUT_W * N, column = (blockIdx.x / (tiles * groups) * LANES + lane) * V;
    const unsigned position = OUT_H * OUT_W > 1 && column < columns ? unsigned(column) / N : 0;
    const int i = position / OUT_W, j = position % OUT_W, n = column < columns ? column - position * N : 0;
    in += group * channels * IN_H * IN_W * N + n;
    w += group * strides.group + first_row * strides.row;
    wait_for_turn();

    Pack<T, V> sums[TILE];
    UNROLL for (int r = 0; r < TILE; r++) {
        const bool biased = b && slice == 0 && first_row + r < rows;
        sums[r] = filled<V>(biased ? b[(group * rows + first_row + r) * strides.bias] : T(0));
    }

    _Pragma("unroll 1") for (int round = 0; round < ceil_div(lines, DEPTH * SLICES); round++) {
        const int first_line = round * DEPTH * SLICES;
        T fetched[ceil_div(STAGED, THREADS)];
        UNROLL for (int k = 0; k < ceil_div(STAGED, THREADS); k++) {
            const unsigned place = k * THREADS + slice * LANES + lane;
            const int r = place % TILE, line = first_line + place / (TILE * RUN);
            const Tap tap(line, place / TILE % RUN);
            const bool there = place < STAGED && line < lines && first_row + r < rows;
            const int at = tap.u * strides.u + tap.v * strides.v + tap.c * strides.channel + r * strides.row;
            fetched[k] = there ? w[at] : 0;
        }

        Pack<T, V> x[DEPTH][RUN];
        UNROLL for (int d = 0; d < DEPTH; d++) UNROLL for (int k = 0; k < RUN; k++) {
            const int line = first_line + slice * DEPTH + d;
            const Tap tap(line, k);
            int in_i, in_j;
            const bool there = (line < lines) &
                               reads<STRIDE_H, DILATION_H, TOP, IN_H>(i, tap.u, in_i) &
                               reads<STRIDE_W, DILATION_W, LEFT, IN_W>(j, tap.v, in_j);
            x[d][k] = load_if<V>(there, in + ((unsigned(tap.c) * IN_H + in_i) * IN_W + in_j) * N);
        }

        T* weights = &staged[round % 2][0][0];
        UNROLL for (int k = 0; k < ceil_div(STAGED, THREADS); k++) {
            const int place = k * THREADS + slice * LANES + lane;
            if (place < STAGED) weights[place] = fetched[k];
        }
        __syncthreads();

        weights += slice * DEPTH * RUN * TILE;
        UNROLL for (int d = 0; d < DEPTH; d++) UNROLL for (int k = 0; k < RUN; k++)
            UNROLL for (int r = 0; r < TILE; r++) UNROLL for (int m = 0; m < V; m++)
                sums[r][m] += weights[(d * RUN + k) * TILE + r] * x[d][k][m];
    }

    out += (group * rows + first_row) * columns + column;
    if constexpr (SLICES == 1) {
        UNROLL for (int r = 0; r < TILE; r++)
            if (column < columns && first_row + r < rows) store(out + r * columns, sums[r]);
    } else {  // the slices pool their sums, and each finishes some of the rows
        __shared__ Pack<T, V> shares[SLICES][TILE][LANES];
        UNROLL for (int r = 0; r < TILE; r++) shares[slice][r][lane] = sums[r];
        __syncthreads();
        for (int r = slice; r < TILE; r += SLICES) {
            Pack<T, V> total = shares[0][r][lane];
            UNROLL for (int s = 1; s < SLICES; s++)
                UNROLL for (int m = 0; m < V; m++) total[m] += shares[s][r][lane][m];
            if (column < columns && first_row + r < rows) store(out + r * columns, total);
        }
    }
}
