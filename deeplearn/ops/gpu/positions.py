"""Position embedding by the kernels in positions.cu."""

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.elementwise import contiguous
from deeplearn.ops.gpu.kernel import Kernels, empty
from deeplearn.ops.gpu.sizes import THREADS, ceil_div


def add_positions(x: Array, table: Array, earlier: Array | None) -> Array:
    y = empty(x.shape, x.dtype)
    _run("add_positions", [x, table, earlier], y, (*x.shape, table.shape[1]))
    return y


def add_positions_backward(dy: Array, table: Array) -> Array:
    dtable = empty(table.shape, table.dtype)
    _run("add_positions_backward", [dy], dtable, (*dy.shape, table.shape[1]))
    return dtable


def _run(name: str, inputs: list[Array], result: Array, sizes: tuple[int, ...]) -> None:
    reads, blocks = list(map(contiguous, inputs)), ceil_div(result.size, THREADS)
    Kernels("positions.cu", result.dtype).launch(name, blocks, THREADS, reads, (result,), sizes)
