"""What the readers and writers of DeepLearnToolbox's structs share. A struct is a dict here, and a cell a list."""

from typing import Any, NamedTuple

import numpy as np

Tree = dict[str, Any]


class Options(NamedTuple):
    transposed: bool | None
    dtype: np.dtype
    inputsize: tuple[int, int] | None


def common(struct: Tree, options: Options) -> Tree:
    """Only our own files say whether a network was trained, and on what scale."""
    largest = number(struct.get("largest", 0)) or None
    return {"dtype": options.dtype, "trained": bool(number(struct.get("trained", 1))), "largest": largest}


def our_notes(net: Any) -> Tree:
    """The fields that `common` reads back."""
    return {"trained": float(net.trained), "largest": net.largest or 0.0}


def require_transposed(transposed: bool | None) -> None:
    if transposed not in (True, False):
        raise ValueError(
            "Say which way up MATLAB's images are. The toolbox's MNIST digits are transposed and ours are upright, so "
            "pass transposed=True for those, or transposed=False if both sides use the very same arrays."
        )


def number(value: Any) -> float:
    return float(np.asarray(value).item())


def cells(array: np.ndarray, axes: int) -> Any:
    """Nested lists over the first axes."""
    return [cells(part, axes - 1) for part in array] if axes else array
