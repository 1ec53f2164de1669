"""Pairs of layers that may run as one kernel, which saves a pass over memory. Edited layers never do."""

from typing import Any

from deeplearn import ops
from deeplearn.layers import BatchNorm, Classification, Layer, ReLU, Softmax


def is_batch_norm_with_relu(first: Layer, second: Any) -> bool:
    if (type(first), type(second)) != (BatchNorm, ReLU) or first.is_own_code:
        return False
    if second.kind != "relu" or {"forward", "backward"} & {*vars(ReLU), *vars(second)}:  # it has been patched
        return False
    return ops.may_be_skipped(second.forward, second.backward, ops.activate, ops.activate_backward)


def is_softmax_with_loss(first: Layer, second: Any) -> bool:
    if (type(first), type(second)) != (Softmax, Classification):
        return False
    methods = first.forward, first.backward, second.loss, second.loss_with_softmax
    return ops.may_be_skipped(*methods, ops.softmax, ops.softmax_backward, ops.cross_entropy)
