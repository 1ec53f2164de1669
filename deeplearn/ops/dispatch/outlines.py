"""The outline of an operation's arguments: everything about them but the values and the addresses of their arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np

_PLAIN = {int, bool, str, type(None), type}


def outline(arguments: Iterable[Any], arrays: list[np.ndarray]) -> tuple:
    """Return the outline, and append the arrays to `arrays`. Raise TypeError for an argument that could change."""
    parts: list[Any] = []
    for value in arguments:
        kind = type(value)
        if kind is np.ndarray:
            arrays.append(value)
            parts.append((value.shape, value.strides, value.dtype, value.flags.num))  # aligned, writable and so on
        elif kind in _PLAIN:
            parts.append((kind, value))
        elif kind is float:
            parts.append((kind, value.hex()))  # unlike ==, this tells 0.0 from -0.0
        elif isinstance(value, (tuple, list)):
            parts.append((kind, outline(value, arrays)))
        elif _is_frozen_dataclass(kind) or isinstance(value, np.dtype):
            parts.append((kind, value))
        elif isinstance(value, np.number):
            parts.append((kind, value.tobytes()))
        else:
            raise TypeError(f"A {kind.__name__} has no outline.")
    return tuple(parts)


def _is_frozen_dataclass(kind: Any) -> bool:
    return hasattr(kind, "__dataclass_params__") and kind.__dataclass_params__.frozen
