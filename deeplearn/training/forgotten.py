"""Noticing that the result of a trainer was not assigned, as in `dl.train(net, x, y)` without `net =`."""

import warnings
import weakref
from typing import Any

_left_untrained: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def note_left_behind(model: Any) -> None:
    """Remember that a trainer has returned a trained copy of this model."""
    if not getattr(model, "trained", True):
        _left_untrained[id(model)] = model


def warn_if_left_behind(model: Any, stacklevel: int) -> None:
    """Warn if the model is untrained and has a trained copy. `stacklevel` counts from the caller."""
    if _left_untrained.get(id(model)) is model:
        warnings.warn(
            "This network still has untrained weights. Training left it as it was, and returned a new one. "
            "Did you forget to assign that, as in `net = dl.train(net, ...)`?",
            stacklevel=stacklevel + 1,
        )
