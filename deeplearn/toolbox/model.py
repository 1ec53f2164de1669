"""What the toolbox's networks share: weights to learn, and the checks that their fields are consistent."""

import importlib
from collections.abc import Collection, Iterator
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from deeplearn import checks, ops
from deeplearn.data.scale import Scale, checked_kind
from deeplearn.ops import Array
from deeplearn.toolbox.struct import Field, Struct

M = TypeVar("M", bound="Model")

COMMON_FIELDS = {
    "dtype": Field("of every array", lambda name, value: checks.float_dtype(value)),
    "trained": Field("whether the weights were ever updated"),
    "largest": Field("input magnitude in training", lambda name, value: value and checks.number(name, value)),
    "input_kind": Field('"bytes" or "fractions" read uint8 as pixels; "numbers" takes it as it is', checked_kind),
}
COLUMN_NAMES = Field("of the training table", lambda name, value: [str(item) for item in value] if value else None)


class Parameter(NamedTuple):
    """Where one array of weights lives. Its gradient and velocity are the fields "d" + name and "v" + name."""

    label: str
    owner: Struct
    name: str
    position: int | None = None  # in a field that is a list

    def get(self, prefix: str = "") -> Array:
        value = getattr(self.owner, prefix + self.name)
        return value if self.position is None else value[self.position]


class Model(Struct):
    """A struct with weights to learn."""

    KIND: ClassVar[str]

    _computed_with: dict[str, Any] = {}  # noqa: RUF012 (the fingerprint behind the activations; replaced, never changed)

    def __init__(self, **values: Any) -> None:
        super().__init__(**{"dtype": np.float32, "trained": False, "largest": None, "input_kind": None} | values)

    @property
    def input_scale(self) -> Scale:
        """The magnitude and kind of the values that the network was trained on."""
        return Scale(self.largest, self.input_kind)

    def parameters(self) -> Iterator[Parameter]:
        raise NotImplementedError

    def check(self) -> None:
        """Raise unless the fields fit each other. Users can assign any of them, so every call starts with this."""
        raise NotImplementedError

    def work(self) -> float:
        """Roughly the floating-point operations of one sample's forward pass."""
        return 2 * sum(np.size(parameter.get()) for parameter in self.parameters())

    @classmethod
    def checked(cls: type[M], net: Any) -> M:
        """Check `net`, and return a shallow copy: it shares the arrays, but its fields can be replaced freely."""
        if not isinstance(net, cls):
            raise TypeError(
                f"The first argument must be a network of the kind {cls.NAME}, but it is a {type(net).__name__}."
                + (" Unpack the pair that training returns, as in `nn, L = ...`." if isinstance(net, tuple) else "")
            )
        net = net.mapped(None)
        net.check()
        return net

    def working_copy(self: M) -> M:
        """A copy on the current device, which the passes may overwrite. Call this inside `ops.using`."""

        def moved(array: np.ndarray) -> Array:
            return ops.to_device(array.astype(self.dtype if array.dtype.kind == "f" else array.dtype, "C"))

        return self.mapped(moved, working=self.dtype)

    def finished(self: M) -> M:
        """Convert a working copy to the network that the user gets, with NumPy arrays and a float for the loss."""
        net = self.mapped(lambda array: ops.to_numpy(array) if array.ndim else array.item())
        net._computed_with = net.fingerprint() if net.has_results() else {}
        return net

    def fingerprint(self) -> dict[str, Any]:
        """The bytes of each array of weights, and the settings that the forward and backward passes must share."""
        return {w.label: np.asarray(w.get()).tobytes() for w in self.parameters()}

    def require_fresh(self, forward: str, *, apart_from: Collection[str] = ()) -> None:
        """Raise if the weights or settings have changed, even in place, since the activations were computed."""
        now = self.fingerprint()
        for name, before in self._computed_with.items():
            if now.get(name) != before and name not in apart_from:
                raise ValueError(f"{name} has changed, so the activations are out of date. Call {forward} again first.")

    def description(self) -> dict[str, Any]:
        return super().description() | {"kind": self.KIND, "dtype": self.dtype.name}

    @classmethod
    def from_description(cls: type[M], tree: dict[str, Any]) -> M:
        return cls.checked(super().from_description(tree))


def weights(name: str, value: Any, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """`value` as an array of finite floats of the given shape."""
    array = checks.numeric_array(name, value)
    if shape is not None:
        require_shape(name, array, shape)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity. Set the network up again, and train it with a lower rate.")
    return array if array.dtype.kind == "f" else array.astype(float)


def require_shape(name: str, array: np.ndarray, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, but it has {array.shape}. Assign an array of that size.")


def check_weights(parameter: Parameter, shape: tuple[int, ...] | None = None) -> None:
    """Check a parameter that has a field to itself, and its velocity if it has one."""
    label, owner, name, _ = parameter
    vars(owner)[name] = weights(label, parameter.get(), shape)
    if "v" + name in vars(owner):
        vars(owner)["v" + name] = weights(f"The velocity of {label}", parameter.get("v"), parameter.get().shape)


def random_weights(rng: np.random.Generator, limit: float, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Weights drawn uniformly from -limit..limit."""
    return rng.uniform(-limit, limit, checks.modest_shape("An array of weights", shape)).astype(dtype)


def plots() -> Any:
    """`dl.plot`, which is slow to import."""
    return importlib.import_module("deeplearn.plot")


def sizes(name: str, value: Any, least: int) -> list[int]:
    """Check a list of the numbers of units in successive layers."""
    if np.array(value, object).ndim != 1 or len(value) < least:
        raise ValueError(f"{name} must list {least} or more numbers of units, such as [784, 100], but it is {value!r}.")
    return [checks.whole_number(f"Each of {name}", units, most=checks.MAX_VALUES) for units in value]
