"""The sparsity penalty's derivative, as a formula for the elementwise kernel."""

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.elementwise import elementwise
from deeplearn.ops.sparsity import MARGIN


def sparsity_slope(p: Array, target: float, weight: float) -> Array:
    clipped = f"(p < T({MARGIN}) ? T({MARGIN}) : p > T({1 - MARGIN}) ? T({1 - MARGIN}) : p)"
    return elementwise(f"beta * ((1 - alpha) / (1 - {clipped}) - alpha / {clipped})", target, weight, p=p)
