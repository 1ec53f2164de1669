// Sums along the rows or down the columns of a matrix.

// A row is shared among `parts` blocks, and each writes its own sum: out is (rows, parts).
KERNEL sum_rows(const T* x, T* out, int length, int parts, T scale) {
    wait_for_turn();
    const T* row = x + blockIdx.x / parts * length;
    T sum[1] = {};
    sweep(blockIdx.x % parts * blockDim.x + threadIdx.x, parts * blockDim.x, length,
          [&](int at) { return row[at]; }, [&](int, T value) { sum[0] += value; });
    block_sums(sum);
    if (threadIdx.x == 0) out[blockIdx.x] = scale * sum[0];
}

// A block takes blockDim.x columns, and shares their rows along threadIdx.y.
KERNEL __launch_bounds__(WARP * WARP) sum_columns(const T* x, T* out, int rows, int columns) {
    __shared__ T shares[WARP][WARP];
    wait_for_turn();
    const int column = thread_number();
    T sum = 0;
    if (column < columns)
        sweep<8>(threadIdx.y, blockDim.y, rows,
                 [&](int row) { return x[row * columns + column]; }, [&](int, T value) { sum += value; });
    shares[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y > 0 || column >= columns) return;
    UNROLL for (int k = 1; k < WARP; k++) sum += k < blockDim.y ? shares[k][threadIdx.x] : 0;
    out[column] = sum;
}
