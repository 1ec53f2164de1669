// What the recurrent layers share. One block runs one sequence in one direction through all its steps, so time costs
// no launches. Thread j keeps the state of unit j, and all the THREADS share each product with R, of GATES blocks.

struct Sequence {
    int n, d, length, steps, N, D;
    INLINE Sequence(const int* lengths, int steps, int N, int D)
        : n(blockIdx.x / D), d(blockIdx.x % D), length(max(0, min(lengths[n], steps))), steps(steps), N(N), D(D) {}

    // The row of a (T, N, D, ...) array for step t, and for the forward pass's visit k.
    INLINE int row(int t) const { return (t * N + n) * D + d; }
    INLINE int visit(int k) const { return row(d ? length - 1 - k : k); }

    INLINE void clear_padding(T* array, int width) const {
        for (int t = length; t < steps; t++)
            for (int k = threadIdx.x; k < width; k += THREADS) array[row(t) * width + k] = 0;
    }

    // This thread's value in an optional (N, D, H) array.
    INLINE T own(const T* state) const { return state && threadIdx.x < H ? state[blockIdx.x * H + threadIdx.x] : 0; }
};

// Forward, `matrix` is R transposed, and result[g][j] = (R vector[0])[g H + j].
// Backward it is R, and result[g] = (block g of R)^T vector[g]. Either way a warp reads neighbouring weights.
// If HELD, each thread keeps its H weights in registers from the first step to the last.
template <bool BACKWARD> struct Product {
    static constexpr int STEP = BACKWARD ? H : GATES * H, PADDED_H = ceil_div(H, 4) * 4;
    struct alignas(16) Shared {
        T vector[GATES][PADDED_H], result[GATES][H];
    };
    const T* matrix;
    T held[HELD ? H : 1];

    INLINE const T* weights(int p) const { return matrix + (BACKWARD ? p / H * H * H + p % H : p); }

    INLINE Product(const T* R, int d) : matrix(R + d * GATES * H * H) {
        if constexpr (HELD) UNROLL for (int k = 0; k < H; k++) held[k] = weights(threadIdx.x % (GATES * H))[k * STEP];
    }

    INLINE void apply(Shared& shared) const {
        __syncthreads();
        _Pragma("unroll 1") for (int p = threadIdx.x; p < GATES * H; p += THREADS) {
            const T* vector = shared.vector[BACKWARD ? p / H : 0];
            T sums[2] = {};
            if constexpr (HELD) {
                UNROLL for (int k = 0; k < H; k++) sums[k % 2] += held[k] * vector[k];
            } else {
                _Pragma("unroll 16") for (int k = 0; k < H; k++) sums[0] += weights(p)[k * STEP] * vector[k];
            }
            shared.result[p / H][p % H] = sums[0] + sums[1];
        }
        __syncthreads();
    }
};

using Gates = Pack<T, 4>;  // one unit's value in each block

// Unit j's values in a row of GATES blocks. Threads that have no unit get the last one's.
INLINE Gates gates_of(const T* row) {
    Gates values = {};
    UNROLL for (int g = 0; g < GATES; g++) values[g] = row[g * H + min(int(threadIdx.x), H - 1)];
    return values;
}

INLINE void write_gates(T* row, const Gates& values) {
    UNROLL for (int g = 0; g < GATES; g++) row[g * H + threadIdx.x] = values[g];
}

INLINE T sigmoid(T x) { return 1 / (1 + exp(-x)); }
