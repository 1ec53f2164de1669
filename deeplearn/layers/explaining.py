"""What the layers' `explain` methods share: the number that is asked about, and some common lines.

`explain(at)` returns the NumPy lines behind one number as text, for `dl.explain`. They may read `layer`, `record` (the
layer's own part of `net.trace`, with the samples first) and `trace`, and they end with `result = ...`. Each line with a
comment is shown with its value; one that has three axes is shown as a stack of grids.
"""

from dataclasses import dataclass
from typing import Any

# For each activation: its output from `total`, and its slope from `output`.
CURVES = {
    "linear": ("total", "1"),
    "sigmoid": ("1 / (1 + np.exp(-total))", "output * (1 - output)"),
    "tanh": ("np.tanh(total)", "1 - output**2"),
    "tanh_opt": ("1.7159 * np.tanh(2 / 3 * total)", "2 / 3 * (1.7159 - output**2 / 1.7159)"),
    "relu": ("max(total, 0)", "1 if output > 0 else 0"),
    "leaky_relu": ("total if total > 0 else layer.alpha * total", "1 if output > 0 else layer.alpha"),
    "elu": ("total if total > 0 else layer.alpha * (np.exp(total) - 1)", "1 if output > 0 else output + layer.alpha"),
}


@dataclass
class Question:
    """The number to explain. In an f-string it prints as its index: f"record.x[{at}]"."""

    of: str  # "y", "dx", or "d" and a parameter's name
    index: tuple[int, ...]  # into that array
    record: Any
    part: int = 0  # which of several inputs a dx belongs to, or which of several outputs a y is
    training: bool = False
    lengths: Any = None  # of the sequences, if any
    targets: Any = None  # for an output layer, with the samples first; labels as places among the classes

    def __str__(self) -> str:
        return index_text(*self.index)

    def length(self, n: int) -> int:
        """Return how many real steps sequence n has. Tokens from a picture have no padding."""
        x = self.record.x[0] if isinstance(self.record.x, tuple) else self.record.x
        return x.shape[1] if self.lengths is None else int(self.lengths[n])

    @property
    def place(self) -> str:
        """The index without its channel."""
        return index_text(*self.index[:-1])


def index_text(*indexes: Any) -> str:
    return ", ".join(map(str, indexes))


def summed(a: str, b: str, name: str = "result") -> str:
    return f"products = {a} * {b}  # place by place\n{name} = products.sum()  # their sum"


def plus_bias(a: str, b: str, unit: int) -> str:
    return f"{summed(a, b, 'total')}\nbias = layer.bias[{unit}]  # its bias\nresult = total + bias"


def sum_of_deltas(channel: int) -> str:
    """Return the lines for the gradient of a bias."""
    return f"deltas = record.dy[..., {channel}]  # dy wherever this number was added\nresult = deltas.sum()"


def nothing(why: str) -> str:
    return f"result = 0  # {why}"


PADDING = nothing("this step is padding")


def times(at: Question, factor: str) -> str:
    """Return the lines of a layer that multiplies x, and therefore also dy, by a factor."""
    if at.of == "y":
        return f"value = record.x[{at}]  # the input\nresult = {factor} * value"
    return f"delta = record.dy[{at}]  # dy\nresult = {factor} * delta"
