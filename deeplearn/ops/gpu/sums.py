"""Sum reductions. Blocks cannot wait for each other, so each leaves a partial sum, and a second kernel adds those."""

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.kernel import Kernels, empty
from deeplearn.ops.gpu.sizes import WARP, ceil_div

MAX_THREADS = 1024
MAX_PARTS = 128


def reduction_grid(length: int, pack: int = 1, alone: int = 8) -> tuple[int, int]:
    """Return the blocks and threads for a sum of this length. One block does up to `alone` packs for each thread."""
    packs = ceil_div(length, pack)
    if packs <= alone * MAX_THREADS:
        return 1, min(MAX_THREADS, WARP * ceil_div(packs, 2 * WARP))
    return min(MAX_PARTS, ceil_div(packs, 4 * 256)), 256


def sum_rows(x: Array, scale: float = 1) -> Array:
    """(R, M) in C order -> (R,)."""
    rows, length = x.shape
    parts, threads = reduction_grid(length)
    out = empty((rows, parts), x.dtype)
    Kernels("sums.cu", x.dtype).launch("sum_rows", rows * parts, threads, (x,), (out,), (length, parts, float(scale)))
    return sum_partials(out)


def sum_partials(partial: Array) -> Array:
    """Add up partial sums: (R, parts) -> (R,)."""
    return partial[:, 0] if partial.shape[1] == 1 else sum_rows(partial)


def sum_columns(x: Array) -> Array:
    """(R, M) in C order -> (M,)."""
    rows, columns = x.shape
    if rows == 1:
        return x[0]
    out = empty((columns,), x.dtype)
    threads = WARP, min(WARP, ceil_div(rows, 8))
    Kernels("sums.cu", x.dtype).launch("sum_columns", ceil_div(columns, WARP), threads, (x,), (out,), (rows, columns))
    return out
