"""A layer made of layers. It has no backward: each call of `run` is noted on a tape, and the tape runs backward."""

import itertools
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from deeplearn import ops
from deeplearn.layers.layer import Example, Layer
from deeplearn.ops import Array

Run = Callable[..., Any]


class Block(Layer):
    """Keep the inner layers in attributes, alone or in lists or dictionaries, and write `forward(x, run)`.

    `run(layer, x)` gives that layer's output, `run(layer, a, b)` feeds it two inputs, and `run([first, second], x)`
    runs a chain. A layer that runs twice shares its weights. `if`, `for` and `while` are allowed.
    """

    def forward(self, x: Any, run: Run) -> Any:  # type: ignore[override]
        raise NotImplementedError(f"{type(self).__name__} needs a method forward(self, x, run) that returns y.")

    def children(self) -> dict[str, Layer]:
        found: dict[str, Layer] = {}

        def look(name: str, value: Any) -> None:
            if isinstance(value, Layer) and not any(value is layer for layer in found.values()):
                found[name] = value
            elif isinstance(value, list | tuple | dict):
                for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                    look(f"{name}.{key}", item)

        for name, value in vars(self).items():
            if name != "_arguments":
                look(name, value)
        return found

    def __setattr__(self, name: str, value: Any) -> None:
        """A block has no parameters of its own, so its factors go to the layers inside it."""
        if name not in ("learn_rate_factor", "l2_factor"):
            return super().__setattr__(name, value)
        for child in self.children().values():
            if isinstance(value, dict) and child.parameter_names:
                setattr(child, name, {key: value[key] for key in value if key in child.parameter_names})
            else:
                setattr(child, name, value)

    def small_example(self) -> Example:
        return Example((4, 4, 1))


def _refuse(what: str, remedy: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            f"In a Block, {what} outside `run` would escape the tape, and its gradient would be lost. Use {remedy}. "
            "To look at the numbers for an `if`, use x.value."
        )

    return refuse


class Value:
    """The x of a block's `forward`: an array that the tape follows. It can be looked at, but only layers compute on it.

    `x.value` is a NumPy copy. `x.shape`, `x.max()`, `x[0]`, `x > 0` and the like look at the same numbers.
    """

    _keys = itertools.count()

    def __init__(self, array: Array, tracked: bool = False) -> None:
        self.array, self.key = array, next(self._keys)
        self.tracked = tracked  # whether backward must find this value's gradient

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def value(self) -> np.ndarray:
        return ops.to_numpy(self.array, copy=True)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.value, name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.value, dtype)

    def __getitem__(self, index: Any) -> Any:
        return self.value[index]

    def __lt__(self, other: Any) -> np.ndarray:
        return self.value < np.asarray(other)

    def __le__(self, other: Any) -> np.ndarray:
        return self.value <= np.asarray(other)

    def __gt__(self, other: Any) -> np.ndarray:
        return self.value > np.asarray(other)

    def __ge__(self, other: Any) -> np.ndarray:
        return self.value >= np.asarray(other)

    __add__ = __radd__ = _refuse("adding", "run(L.Addition(), a, b)")
    __mul__ = __rmul__ = _refuse("multiplying", "run(L.Multiplication(), a, b), or a Layer of your own")
    __matmul__ = __rmatmul__ = _refuse("a matrix product", "L.FullyConnected")
    __sub__ = __rsub__ = __truediv__ = __rtruediv__ = __pow__ = __neg__ = __abs__ = __array_ufunc__ = _refuse(
        "arithmetic", "a layer such as L.Addition, L.ReLU or L.Tanh, or a Layer of your own"
    )
