"""Dropout's masks: for each hidden layer an (N, units) array of 0 and 1. The input layer has None."""

from collections.abc import Callable
from typing import Any

import numpy as np

from deeplearn import checks, ops
from deeplearn.ops import Array
from deeplearn.toolbox.nn.network import NN
from deeplearn.training import chosen_seed

Masks = list[Array] | None


def draw_masks(nn: NN, count: int, noise: Callable[[], ops.Noise]) -> Masks:
    if not nn.dropoutFraction or nn.testing:
        return None
    draws = [ops.uniform(*noise(), (units, count), nn.dtype) for units in nn.size[1:-1]]
    return [None, *(ops.keep_mask(u, nn.dropoutFraction).T for u in draws)]


def read_masks(nn: NN, count: int, masks: Any, seed: int | None) -> Masks:
    """Check the masks that a user gave, or draw random ones if there are none."""
    if masks is None:
        seed, draws = chosen_seed(seed), iter(range(nn.n))
        with ops.using("numpy"):
            return draw_masks(nn, count, lambda: ops.Noise.of(seed, next(draws)))
    hidden = [checks.numeric_array("masks", mask).astype(float) for mask in masks[1:]]
    shapes = [(count, units) for units in nn.size[1:-1]]
    if [mask.shape for mask in hidden] != shapes or not all(np.isin(mask, (0, 1)).all() for mask in hidden):
        raise ValueError(f"masks must list None for the inputs, then arrays of 0 and 1 with the shapes {shapes}.")
    return [None, *hidden]
