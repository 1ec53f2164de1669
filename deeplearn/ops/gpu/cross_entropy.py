"""Cross-entropy of given probabilities, by its kernel in loss.cu."""

from deeplearn.ops.cross_entropy import LEAST_PROBABILITY
from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.loss import classify


def cross_entropy(p: Array, labels: Array, class_weights: Array | None = None) -> tuple[Array, Array, Array]:
    return classify("cross_entropy", p, labels, class_weights, LEAST_PROBABILITY)
