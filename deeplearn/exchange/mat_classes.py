"""Giving each value of a .mat file its MATLAB class.

The class is not the type in which the file stores the numbers: MATLAB saves space by storing a double array of small
whole numbers as bytes. Objects of other classes, such as `table` or `SeriesNetwork`, can be read only by MATLAB.
"""

import dataclasses
import warnings
from typing import Any, BinaryIO, NoReturn

import numpy as np

NETWORK_CLASSES = ("SeriesNetwork", "DAGNetwork", "dlnetwork", "network")


@dataclasses.dataclass(frozen=True)
class MatlabOnly:
    """A placeholder for an object that only MATLAB can read, so that the arrays beside it can still be used."""

    matlab_class: str

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        self.refuse("This value")

    def refuse(self, where: str) -> NoReturn:
        if self.matlab_class == "network":
            fix = "In MATLAB, save its weights net.IW, net.LW and net.b as variables of their own."
        elif self.matlab_class in NETWORK_CLASSES:
            fix = (
                "It comes from MathWorks' Deep Learning Toolbox, and load_mat opens only DeepLearnToolbox's structs. "
                "In MATLAB, run exportONNXNetwork(net, 'net.onnx'), and open that file with dl.from_onnx."
            )
        else:
            fix = "In MATLAB, convert it to plain arrays, as with table2array, cellstr or double, and save those."
        raise ValueError(f"{where} is a {self.matlab_class} object, which only MATLAB can read. {fix}")


def read_variables(file: BinaryIO) -> dict[str, Any]:
    """Read the file with SciPy, and give every array its MATLAB class."""
    import scipy.io

    if scipy.io.matlab.matfile_version(file)[0] == 0:  # version 4, in which every number is a double
        return {name: as_double(value) for name, value in scipy.io.loadmat(file).items()}
    try:
        with warnings.catch_warnings(action="error", category=np.exceptions.ComplexWarning):
            variables = scipy.io.loadmat(file, mat_dtype=True)
    except np.exceptions.ComplexWarning:  # mat_dtype drops imaginary parts, so those come from a second reading
        with warnings.catch_warnings(action="ignore", category=np.exceptions.ComplexWarning):
            variables = scipy.io.loadmat(file, mat_dtype=True)
        stored = scipy.io.loadmat(file)
        variables = {name: _with_imaginary_parts(value, stored[name]) for name, value in variables.items()}
    return {_variable_name(name, value): value for name, value in variables.items()}


def object_of(value: Any) -> MatlabOnly | None:
    """Return a placeholder if one of SciPy's values is an object that only MATLAB can read, and otherwise None."""
    from scipy.io import matlab

    if isinstance(value, matlab.MatlabOpaque):
        *_, class_name, _ = value.item()
        return MatlabOnly(_text(class_name))
    if isinstance(value, matlab.MatlabFunction):
        return MatlabOnly("function_handle")
    if isinstance(value, matlab.MatlabObject) and value.classname in NETWORK_CLASSES:
        return MatlabOnly(value.classname)
    return None


def as_double(array: Any) -> Any:
    """Convert numbers to double precision. Logical values and text stay as they are."""
    return array.astype(np.result_type(array.dtype, np.float64)) if array.dtype.kind in "uifc" else array


def _with_imaginary_parts(value: Any, stored: Any) -> Any:
    """Return `value` with the imaginary parts restored in each array that is complex in `stored`."""
    if not isinstance(value, np.ndarray):
        return value
    if stored.dtype.kind == "c":
        return stored.astype(np.result_type(value.dtype, np.complex64))
    for field in value.dtype.names or ():
        value[field] = _with_imaginary_parts(value[field], stored[field])
    if value.dtype == object:
        for index in np.ndindex(value.shape):
            value[index] = _with_imaginary_parts(value[index], stored[index])
    return value


def _variable_name(name: str, value: Any) -> str:
    """Before version 1.18, SciPy calls every object "None", and keeps its name in its first field."""
    from scipy.io.matlab import MatlabOpaque

    return _text(value.item()[0]) if name == "None" and isinstance(value, MatlabOpaque) else name


def _text(name: bytes | str) -> str:
    return name.decode("latin-1") if isinstance(name, bytes) else str(name)
