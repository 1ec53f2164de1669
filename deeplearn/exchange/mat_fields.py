"""What the readers and writers of DeepLearnToolbox's structs share. A struct is a dict here, and a cell a list."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from deeplearn.data.labels import listed

Tree = dict[str, Any]
OUR_NOTES = ("trained", "largest", "input_kind", "column_names")


class Options(NamedTuple):
    transposed: bool | None
    dtype: np.dtype
    inputsize: tuple[int, int] | None


def common(struct: Tree, options: Options) -> Tree:
    """Return the fields that every network has. Only our own files say whether it was trained, and on what data."""
    fields = {"dtype": options.dtype, "trained": bool(number(struct.get("trained", 1)))}
    fields["largest"] = number(struct.get("largest", 0)) or None
    return fields | {name: struct[name] for name in ("input_kind", "column_names") if name in struct}


def our_notes(net: Any) -> Tree:
    """Return the extra fields that we write into a struct, and that `common` reads back."""
    known = {name: value for name in ("input_kind", "column_names") if (value := vars(net).get(name))}
    return {"trained": float(net.trained), "largest": net.largest or 0.0} | known


def refuse_unknown_fields(struct: Tree, known: Iterable[str], owner: str = "It") -> None:
    """Refuse a struct with extra fields. A fork of the toolbox may add some that change what a network computes."""
    if unknown := sorted(struct.keys() - {*known, *OUR_NOTES}):
        raise ValueError(
            f"{owner} has fields that DeepLearnToolbox does not have: {listed(unknown)}. It probably comes from a "
            "modified version (a fork), and would give other outputs here. If these fields do not affect its outputs, "
            "remove them in MATLAB with rmfield. Otherwise save its weights as plain arrays, and rebuild it from those."
        )


def require_transposed(transposed: bool | None) -> None:
    if transposed not in (True, False):
        raise ValueError(
            "Say which way up MATLAB's images are. The toolbox's MNIST digits are transposed and ours are upright, so "
            "pass transposed=True for those, or transposed=False if both sides use the very same arrays."
        )


def number(value: Any) -> float:
    return float(np.asarray(value).item())


def cells(array: np.ndarray, axes: int) -> Any:
    """Convert the first `axes` axes of an array to nested lists, which are saved as cell arrays."""
    return [cells(part, axes - 1) for part in array] if axes else array
