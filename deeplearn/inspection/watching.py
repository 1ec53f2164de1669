"""A tape that remembers every call, and a way to pick samples out of users' data."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deeplearn.data import as_folder
from deeplearn.data.columns import column_names
from deeplearn.layers import Context, Layer, Value
from deeplearn.network.tape import Call, Gradients, Tape
from deeplearn.ops import Array


class Seen(NamedTuple):
    path: str
    layer: Layer
    x: Sequence[Value]
    y: Sequence[Value]


class Watcher(Tape):
    """Unlike a trace it copies nothing, and backward can start from any value: put its gradient in `d`."""

    def __init__(self, layers: Iterable[tuple[str, Layer]], ctx: Context, everything: bool = True) -> None:
        super().__init__(ctx, record=True, everything=everything)
        self.paths = {id(layer): path for path, layer in layers}
        self.seen: list[Seen] = []
        self.passed_back: dict[int, Array] = {}

    def fuses(self, first: Layer, second: Layer) -> bool:
        return False

    def call(self, layer: Layer, x: Sequence[Value], **options: Any) -> tuple[Value, ...]:
        y = super().call(layer, x)
        self.seen.append(Seen(self.paths.get(id(layer)) or type(layer).__name__, layer, x, y))
        return y

    def call_backward(self, call: Call, gradients: Gradients) -> tuple[Any, dict[str, Array]]:
        self.passed_back.update({key: self.d[key] for key in call.outputs if key in self.d})
        return super().call_backward(call, gradients)

    def gradient(self, value: Value) -> Array | None:
        """After `backward`: the gradient of a value, or None if nothing depends on it."""
        return self.passed_back.get(value.key, self.d.get(value.key))


def picked(data: Any, rows: np.ndarray, parts: int = 1) -> Any:
    """These samples of an array, a list or a folder; or of each of them, for several inputs or outputs."""
    if data is None:
        return None
    if isinstance(data, Mapping):
        return {name: picked(part, rows) for name, part in data.items()}
    if parts > 1:
        return tuple(picked(part, rows) for part in data)
    if isinstance(data, list | tuple):
        return [data[row] for row in rows]
    if column_names(data):  # the rows keep their columns' names
        return data.iloc[rows] if hasattr(data, "iloc") else data[rows]
    folder = None if isinstance(data, np.ndarray) else as_folder(data)
    return np.asarray(data)[rows] if folder is None else folder[rows.tolist()]
