"""Arrays that NumPy computes with, but that refuse what CuPy's refuse: silent conversion, and mixing with NumPy's.

Any NumPy function works on them, with NumPy's options and result types. CuPy has fewer, and this cannot show which.
"""

import math
import operator
from types import SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tests.ops.gpu.simulated import memory, stream


def _attribute(name):
    return property(lambda self: getattr(self._values, name))


def _method(name):
    return lambda self, *args, **options: _apply(getattr(np.ndarray, name), (self, *args), options)


def _on_host(name):
    return lambda self, *args: getattr(self.get(), name)(*args)


class Array(NDArrayOperatorsMixin):
    __cuda_array_interface__ = None

    def __init__(self, values, chunk):
        self._values, self._chunk = values, chunk

    shape, dtype, ndim, size = map(_attribute, ["shape", "dtype", "ndim", "size"])
    itemsize, nbytes, strides, flags = map(_attribute, ["itemsize", "nbytes", "strides", "flags"])
    reshape, transpose, swapaxes, squeeze = map(_method, ["reshape", "transpose", "swapaxes", "squeeze"])
    ravel, copy, astype, view = map(_method, ["ravel", "copy", "astype", "view"])
    sum, prod, mean, var, cumsum = map(_method, ["sum", "prod", "mean", "var", "cumsum"])
    max, min, argmax, argmin, any, all = map(_method, ["max", "min", "argmax", "argmin", "any", "all"])
    item, tolist, __float__, __int__, __bool__ = map(_on_host, ["item", "tolist", "__float__", "__int__", "__bool__"])
    T = property(transpose)

    @property
    def data(self):
        return SimpleNamespace(ptr=memory.give_out(self._values.ctypes.data, self._chunk))

    def get(self):
        stream.synchronize()
        return np.array(self._values, order="C")

    def set(self, values):
        assert isinstance(values, np.ndarray) and (values.shape, values.dtype) == (self.shape, self.dtype)
        assert self.flags.c_contiguous or self.flags.f_contiguous
        stream.synchronize()
        self._values[...] = values

    def fill(self, value):
        self[...] = value

    def __array__(self, dtype=None, copy=None):
        raise TypeError("A GPU array does not become a NumPy array by itself. Use .get().")

    def __array_ufunc__(self, ufunc, method, *args, **options):
        if method != "at" and any(isinstance(arg, list | tuple) for arg in args):
            raise TypeError(f"{ufunc.__name__} got a GPU array and a list.")
        if (method == "at" or "out" in options) and stream.catches(ufunc):
            return options.get("out", [None])[0]
        return _apply(getattr(ufunc, method), args, options)

    def __array_function__(self, function, types, args, options):
        if function is np.copyto and stream.catches(function):
            return None
        return _apply(function, args, options)

    def __len__(self):
        return len(self._values)

    def __getitem__(self, index):
        index = _host_index(index)
        if not any(part is ... for part in index):
            index = (*index, ...)  # one value is an array too
        return _on_device(self._values[index], [self])

    def __setitem__(self, index, value):
        index = _host_index(index)
        fancy = any(isinstance(part, np.ndarray | list) for part in index)
        if isinstance(value, Array):
            value = value._values
        elif np.ndim(value) and not fancy:
            raise ValueError("A slice of a GPU array cannot be filled from a NumPy array.")
        if not stream.catches(operator.setitem):
            self._values[index] = value

    def __deepcopy__(self, memo):
        return self.copy()

    def __repr__(self):
        return f"simulated {self._values!r}"


def empty(shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind not in "biuf":
        raise ValueError(f"A GPU array cannot hold {dtype}.")
    chunk = memory.allocator.get()(math.prod(shape) * dtype.itemsize)
    return Array(chunk.bytes.view(dtype).reshape(shape), chunk)


def computed(values):
    """A new array with these values, whose axes lie in the same order in memory."""
    stream.catches(computed)
    order = np.arange(values.ndim) if values.flags.c_contiguous else np.argsort(-np.abs(values.strides), kind="stable")
    result = empty(values.transpose(order).shape, values.dtype)
    result._values = result._values.transpose(np.argsort(order))
    result._values[...] = values
    return result


def _apply(function, args, options):
    inputs = []
    args = _unwrap(args, inputs)
    options = {name: _unwrap(value, inputs) for name, value in options.items()}
    with np.errstate(all="ignore"):  # a GPU does not warn
        return _on_device(function(*args, **options), inputs)


def _unwrap(value, inputs):
    """The argument as NumPy takes it. The GPU's arrays in it are added to `inputs`."""
    if isinstance(value, np.ndarray):
        raise TypeError("A GPU array was mixed with a NumPy array.")
    if isinstance(value, Array):
        inputs.append(value)
        return value._values
    if type(value) in (list, tuple):
        return type(value)(_unwrap(part, inputs) for part in value)
    return value


def _on_device(result, inputs):
    """NumPy's result as one of the inputs, a view of one, or a new array."""
    if isinstance(result, list | tuple):
        return type(result)(_on_device(part, inputs) for part in result)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    result = np.asarray(result)
    for array in inputs:
        if result is array._values:
            return array
    for array in inputs:
        if array._chunk.holds(result.ctypes.data):
            return Array(result, array._chunk)
    return computed(result)


def _host_index(index):
    parts = index if isinstance(index, tuple) else (index,)
    return tuple(part._values if isinstance(part, Array) else part for part in parts)
