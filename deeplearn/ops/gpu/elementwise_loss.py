"""Each result of the elementwise losses as a formula for the elementwise kernel."""

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.elementwise import elementwise
from deeplearn.ops.loss import MIN_PROBABILITY

YES, NO = "(p < alpha ? alpha : p)", "(1 - p < alpha ? alpha : 1 - p)"  # alpha is the least probability


def absolute_error(y: Array, t: Array) -> tuple[Array, Array]:
    return elementwise("y < t ? t - y : y - t", y=y, t=t), elementwise("y < t ? -1 : y > t ? 1 : y - t", y=y, t=t)


def binary_cross_entropy(p: Array, t: Array) -> tuple[Array, Array, Array]:
    losses = elementwise(f"-t * log({YES}) - (1 - t) * log({NO})", MIN_PROBABILITY, p=p, t=t)
    dp = elementwise(f"(1 - t) / {NO} - t / {YES}", MIN_PROBABILITY, p=p, t=t)
    return losses, _correct(p, 0.5, t), dp


def binary_cross_entropy_from_logits(z: Array, t: Array) -> tuple[Array, Array, Array]:
    losses = elementwise("(z > 0 ? z : 0) - t * z + log1p(exp(z > 0 ? -z : z))", z=z, t=t)
    dz = elementwise("1 / (1 + exp(-z)) - t", z=z, t=t)
    return losses, _correct(z, 0, t), dz


def _correct(y: Array, threshold: float, t: Array) -> Array:
    return elementwise("(y > alpha) == (t > T(0.5))", threshold, y=y, t=t)
