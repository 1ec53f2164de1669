"""Checks of users' arguments. Each error says what was expected, what came, and the likely fix."""

import difflib
import functools
import inspect
import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
T = TypeVar("T")

PLAIN_MODES = ("1", "L", "RGB", "RGBA", "I", "I;16", "F")  # in Pillow's other modes, the numbers are not colours
MAX_VALUES = 2**28  # in one array of weights, or in one sample. VGG-16's largest array has 103 million.


def suggestion(name: object, known: Iterable[object]) -> str:
    """The closing sentence of an error about an unknown name.

    >>> suggestion("kernelSize", ["outputmaps", "kernelsize"])
    "Did you mean 'kernelsize'?"
    """
    names = {str(candidate).lower(): candidate for candidate in known}
    close = difflib.get_close_matches(str(name).lower(), names, n=1)
    if close:
        return f"Did you mean {names[close[0]]!r}?"
    return f"Choose from {', '.join(map(repr, names.values()))}."


def suggests_options(function: Callable[P, T]) -> Callable[P, T]:
    """Make a mistyped keyword of `function` an error that suggests the right one."""
    known = [name for name in inspect.signature(function).parameters if name != "self"]

    @functools.wraps(function)
    def checked(*args: P.args, **options: P.kwargs) -> T:
        for name in options:
            if name not in known:
                owner = function.__qualname__.removesuffix(".__init__")
                raise TypeError(f"{owner} has no option {name!r}. {suggestion(name, known)}")
        return function(*args, **options)

    return checked


def suggests_brackets(example: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """For a constructor whose first argument is a list: make loose items an error that shows this example."""

    def decorate(constructor: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(constructor)
        def checked(*args: P.args, **options: P.kwargs) -> T:
            if len(args) > 2 and not any(isinstance(item, Iterable) for item in args[1:3]):
                raise TypeError(f"These {len(args) - 1} arguments belong together in brackets, as in {example}.")
            return constructor(*args, **options)

        return checked

    return decorate


def one_of(name: str, value: T, choices: Iterable[Any]) -> T:
    choices = list(choices)
    if getattr(value, "ndim", 0) or value not in choices:
        raise ValueError(f"{name} cannot be {value!r}. {suggestion(value, choices)}")
    return value


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """`value` as an int. 5.0 is accepted, since MATLAB files hold whole numbers that way."""
    if not (_is_number(value) and math.isfinite(value) and value == int(value) and value >= least):
        raise ValueError(f"{name} must be a whole number of at least {least}, but it is {value!r}.")
    if value > most:
        raise ValueError(f"{name} can be up to {most:,}, but it is {value!r}.")
    return int(value)


def number(name: str, value: Any, least: float = 0, below: float = math.inf) -> float:
    """`value` as a float with least <= value < below."""
    if not (_is_number(value) and least <= value < below):
        limit = f" and below {below:g}" if below < math.inf else ""
        raise ValueError(f"{name} must be a finite number of at least {least:g}{limit}, but it is {value!r}.")
    return float(value)


def fraction(name: str, value: Any) -> float:
    """At least 0, and below 1."""
    return number(name, value, below=1)


def positive(name: str, value: Any) -> float:
    return number(name, value, least=1e-30)


def float_dtype(dtype: Any) -> np.dtype:
    if dtype is None or np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be np.float32 or np.float64, but it is {dtype!r}.")
    return np.dtype(dtype)


def numeric_array(name: str, value: Any) -> np.ndarray:
    """`value` as an array of real numbers that is not empty, whatever container it comes in. An array is not copied."""
    array = value if type(value) is np.ndarray else _out_of_container(name, value)
    if array.dtype == object and all(item is None or _is_real(item) for item in array.flat):
        array = array.astype(float)  # None becomes NaN, which is then reported with its place
    if array.dtype.kind not in "buif":
        if name == "x" and array.size and isinstance(first := array.flat[0], str | os.PathLike) and array.ndim < 2:
            raise TypeError(
                f"x must hold real numbers, not text such as {str(first)!r:.80}. Read a file into an array first: "
                "with dl.read_digit(file) for a drawn digit, dl.ImageFolder for pictures, or dl.read_table."
            )
        raise TypeError(f"{name} must hold real numbers, but this {type(value).__name__} holds {array.dtype}.")
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}. Check the slice or filter that made it.")
    return array


def _out_of_container(name: str, value: Any) -> np.ndarray:
    """Where `np.asarray` alone would misread a container, convert it first."""
    if hasattr(value, "iloc") and value.ndim == 2:  # a data frame
        for column, dtype in value.dtypes.items():
            if dtype.kind not in "buif":
                raise TypeError(f"{name} must hold numbers, but its column {column!r} holds {dtype}. Drop that column.")
        has_one_plain_type = value.dtypes.nunique() == 1 and isinstance(value.dtypes.iloc[0], np.dtype)
        return value.to_numpy() if has_one_plain_type else value.to_numpy(float, na_value=np.nan)
    if isinstance(value, list | tuple):
        value = [_unwrapped(name, item) for item in value] if value and not np.isscalar(value[0]) else value
    try:
        return np.asarray(_unwrapped(name, value))
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        raise ValueError(f"{name} must be one array, but its items differ in shape. Give them all one size.") from None


def _unwrapped(name: str, value: Any) -> Any:
    refuse_masked(name, value)
    if not hasattr(value, "getbands"):
        return value
    from PIL import ImageOps

    value = ImageOps.exif_transpose(value)  # it is read upright, as its file would be
    return value if value.mode in PLAIN_MODES else value.convert("RGBA" if value.has_transparency_data else "RGB")


def refuse_masked(name: str, value: Any) -> None:
    """A masked array hides its missing values behind numbers such as -9999, and `np.asarray` would expose those."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError(
            f"{name} has {np.ma.count_masked(value):,} masked values, which count as missing. "
            "Remove those samples, or fill in the values with .filled(value)."
        )


def modest_shape(name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Refuse, before it takes any memory, an array that only a slip of the pen or a damaged file would ask for."""
    if math.prod(shape) > MAX_VALUES:
        raise ValueError(f"{name} may hold {MAX_VALUES:,} numbers, but would have the shape {shape}. Check the sizes.")
    return shape


def fitting_arrays(given: Mapping[str, Any], axes: Mapping[str, str]) -> None:
    """Check each array that `axes` names, as in {"w": "units F", "b": "units"}. A word stands for one length."""
    lengths: dict[str, int] = {}
    for name, text in axes.items():
        shape, words = numeric_array(name, given[name]).shape, text.split()
        if len(shape) != len(words) or shape != tuple(map(lengths.setdefault, words, shape)):
            raise ValueError(f"{name} must have the shape ({', '.join(words)}), where {lengths}, but it has {shape}.")


def finite_range(name: str, array: np.ndarray) -> tuple[float, float]:
    """The least and greatest value of `array`, which must hold no NaN or infinity."""
    low, high = float(array.min()), float(array.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        index = tuple(int(i) for i in np.unravel_index(np.argmin(np.isfinite(array)), array.shape))
        raise ValueError(
            f"{name} must hold finite numbers, but {name}{list(index)} is {array[index]}. "
            "Remove that sample or fill in the value."
        )
    return low, high


def fits_type(name: str, largest: float | None, dtype: Any) -> None:
    """Refuse numbers that would become infinite in a network's float type."""
    if largest and largest > float(np.finfo(dtype).max):
        raise ValueError(
            f"{name} has values up to {largest:.3g}, which {np.dtype(dtype)} cannot hold. Scale them down."
        )


def missing_extra(user: str, package: str | None, extra: str) -> ImportError:
    """The error for an optional package that is not installed."""
    return ImportError(f"{user} needs {package}. Install deeplearn-toolbox with its extra [{extra}].")


def _is_real(value: Any) -> bool:
    return _is_number(value) or isinstance(value, bool | np.bool_)


def _is_number(value: Any) -> bool:
    if isinstance(value, int) and value.bit_length() > 1000:  # too large to become a float
        return False
    return isinstance(value, numbers.Real) and not isinstance(value, bool)
