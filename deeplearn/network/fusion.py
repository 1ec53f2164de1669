"""Pairs of layers that may run as one kernel, which saves a pass over memory. Edited layers never do."""

from typing import Any

from deeplearn import ops
from deeplearn.layers import BatchNorm, Layer, Output, ReLU, Sigmoid


def is_batch_norm_with_relu(first: Layer, second: Any) -> bool:
    if (type(first), type(second)) != (BatchNorm, ReLU) or first.is_own_code:
        return False
    if second.kind != "relu" or {"forward", "backward"} & {*vars(ReLU), *vars(second)}:  # it has been patched
        return False
    return ops.may_be_skipped(second.forward, second.backward, ops.activate, ops.activate_backward)


def is_loss_from_logits(first: Layer, second: Layer) -> bool:
    """Whether an activation function and the loss after it run as one. Their gradient then cannot round to 0."""
    if not isinstance(second, Output) or type(first) is not second.activation_type:
        return False
    if isinstance(first, Sigmoid) and first.kind != "sigmoid":  # it has been patched
        return False
    methods = first.forward, first.backward, second.forward, second.backward, second.loss, second.loss_from_logits
    return ops.may_be_skipped(*methods, *(getattr(ops, name) for name in second.fused_operations))
