"""Long sums. Blocks cannot wait for each other, so each leaves a partial sum, and a second kernel adds those."""

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.kernel import Kernels, empty
from deeplearn.ops.gpu.sizes import WARP, pieces

MOST_THREADS = 1024
MOST_PARTS = 128


def sharing(length: int, pack: int = 1, alone: int = 8) -> tuple[int, int]:
    """The blocks for one sum of this length, and the threads in each. One block does up to `alone` packs a thread."""
    packs = pieces(length, pack)
    if packs <= alone * MOST_THREADS:
        return 1, min(MOST_THREADS, WARP * pieces(packs, 2 * WARP))
    return min(MOST_PARTS, pieces(packs, 4 * 256)), 256


def sum_rows(x: Array, scale: float = 1) -> Array:
    """(R, M) in C order -> (R,)."""
    rows, length = x.shape
    parts, threads = sharing(length)
    out = empty((rows, parts), x.dtype)
    Kernels("sums.cu", x.dtype).launch("sum_rows", rows * parts, threads, (x,), (out,), (length, parts, float(scale)))
    return finished(out)


def finished(partial: Array) -> Array:
    """Add up partial sums: (R, parts) -> (R,)."""
    return partial[:, 0] if partial.shape[1] == 1 else sum_rows(partial)


def sum_columns(x: Array) -> Array:
    """(R, M) in C order -> (M,)."""
    rows, columns = x.shape
    if rows == 1:
        return x[0]
    out = empty((columns,), x.dtype)
    threads = WARP, min(WARP, pieces(rows, 8))
    Kernels("sums.cu", x.dtype).launch("sum_columns", pieces(columns, WARP), threads, (x,), (out,), (rows, columns))
    return out
