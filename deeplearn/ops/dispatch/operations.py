"""`@operation`: check an operation's arrays, then run its plain definition or the kernel that stands in for it.

The kernel for `conv` in ops/conv.py is `conv` in ops/cpu/conv.py or ops/gpu/conv.py. CuPy arrays go to the GPU's and
NumPy arrays to the CPU's. The plain definition runs if there is no kernel, if the call asked for device="numpy", if the
definition has been edited, or if a debugger is attached.
"""

import functools
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, get_args

import numpy as np

from deeplearn.ops.dispatch import originals
from deeplearn.ops.dispatch.devices import current_device, on_gpu, to_device, to_numpy, using
from deeplearn.ops.dispatch.watching import is_debugging, not_replayable

P = ParamSpec("P")
T = TypeVar("T")

MAX_REMEMBERED = 256

_ON_HOST = (np.ndarray, np.generic)
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
_NAMED_TYPES: dict[str, Any] = {"int32:": (np.dtype(np.int32),), "int64:": (np.dtype(np.int64),), "any:": None}


def operation(check: Callable[..., None] | None = None, **axes: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Declare an operation and the axes of its arrays, such as x="C H W N".

    A letter stands for the same length wherever it appears, and a final "..." for the same further axes. The arrays
    share one float type, unless their axes start with "int32:", "int64:" or "any:". One annotated `| None` may be None.
    `check` takes the operation's arguments and raises if they break a rule that letters cannot state.
    """

    def declare(plain: Callable[P, T]) -> Callable[P, T]:
        signature, definition = inspect.signature(plain), originals.Definition(plain)
        names = list(signature.parameters)
        declared = [(names.index(name), name, letters.split()) for name, letters in axes.items()]
        optional = {name for name in axes if type(None) in get_args(signature.parameters[name].annotation)}
        defaults = plain.__defaults__ or ()
        passed: dict[tuple, bool] = {}  # the outlines of arrays that have passed, and whether they were on the GPU
        planner = functools.cache(lambda: _new_planner(check_and_run))

        @functools.wraps(plain)
        def run(*args: Any, **options: Any) -> Any:
            missing = len(names) - len(args)
            if options or not 0 <= missing <= len(defaults):
                bound = signature.bind(*args, **options)
                bound.apply_defaults()
                args = bound.args
            elif missing:
                args += defaults[-missing:]
            if current_device() == "cpu" and not is_debugging() and definition.is_original():
                return planner().call(args)  # which skips check_and_run for arguments like those that it has passed
            return check_and_run(*args)

        def check_and_run(*args: Any) -> Any:
            outlines = tuple([_outline(args[position]) for position, _, _ in declared])
            if (gpu := passed.get(outlines)) is None:
                if len(passed) > MAX_REMEMBERED:
                    passed.clear()
                gpu = passed[outlines] = _check_arrays(plain.__name__, declared, optional, args)
            if check:
                check(*args)
            back_end = "gpu" if gpu else "numpy" if current_device() == "numpy" else "cpu"
            kernel = _kernel(plain.__module__, plain.__name__, back_end)
            if kernel is not None and _may_stand_in(definition):
                return kernel(*args)
            not_replayable(f"ops.{plain.__name__} runs as plain NumPy")
            results = definition.function(*args)
            if gpu or definition.is_original():
                return results
            return _converted(results, like=args[0])  # an edit may have turned float32 into float64

        vars(run)["definition"] = definition
        return run

    return declare


def with_stand_in(fast: Callable[..., Any]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Declare a plain NumPy function outside `ops`, and a function of operations that computes the same.

    `fast` runs in its place under the same conditions as an operation's kernel, also in a copy of its file. It must
    be unedited too, with the operations that it calls, since it would otherwise compute something else.
    The plain function always gets NumPy arrays. Its results are given the float type of its first argument.
    """

    def declare(plain: Callable[P, T]) -> Callable[P, T]:
        definition, stand_in = originals.Definition(plain), originals.Definition(fast)
        planner = functools.cache(lambda: _new_planner(fast))

        @functools.wraps(plain)
        def run(*args: Any, **options: Any) -> Any:
            device = current_device()
            if device != "numpy" and _may_stand_in(definition, stand_in):
                return planner().call(args) if device == "cpu" and not options else fast(*args, **options)
            not_replayable(f"{plain.__name__} runs as plain NumPy")
            on_host = {name: _to_host(value) for name, value in options.items()}
            with using("cpu" if device == "gpu" else device):
                results = definition.function(*map(_to_host, args), **on_host)
            return _converted(results, like=next(iter([*args, *options.values()])))

        vars(run)["definition"] = definition
        return run

    return declare


def may_be_skipped(*functions: Callable[..., Any]) -> bool:
    """Whether a shortcut may take the place of these methods or operations, as when two layers run as one."""
    return all(map(originals.is_original, functions)) and not is_debugging()


def _may_stand_in(*definitions: originals.Definition) -> bool:
    if is_debugging():
        _say_once("a debugger is attached")
        return False
    for definition in definitions:
        if not definition.is_original():
            _say_once(f"{definition.function.__name__} or something that it uses has been edited")
            return False
    return True


def _new_planner(function: Callable[..., Any]) -> Any:
    return importlib.import_module("deeplearn.ops.cpu.plans").Planner(function)  # this import needs numba


@functools.cache
def _say_once(reason: str) -> None:
    print(f"deeplearn: {reason}, so plain NumPy runs in place of the fast kernel.", file=sys.stderr)


def _to_host(value: Any) -> Any:
    return to_numpy(value) if on_gpu(value) else value


def _converted(result: Any, like: Any) -> Any:
    """A result of plain NumPy code, on the device and in the float type of the array `like`."""
    if isinstance(result, tuple):
        return tuple(_converted(part, like) for part in result)
    if not isinstance(result, _ON_HOST):
        return result
    if result.dtype.kind == "f" and getattr(like, "dtype", None) in _FLOATS:
        result = result.astype(like.dtype, copy=False)
    return to_device(np.asarray(result)) if on_gpu(like) else result


@functools.cache
def _kernel(module: str, name: str, back_end: str) -> Callable[..., Any] | None:
    package, _, file = module.rpartition(".")
    mirror = f"{package}.{back_end}.{file}"
    if back_end == "numpy" or package != "deeplearn.ops" or importlib.util.find_spec(mirror) is None:
        return None
    return getattr(importlib.import_module(mirror), name, None)


def _outline(array: Any) -> Any:
    """All that `_check_arrays` looks at. Anything else than an array fails there, or is None."""
    if isinstance(array, _ON_HOST) or (array is not None and on_gpu(array)):
        return type(array), array.shape, array.dtype
    return type(array)


def _check_arrays(operation: str, declared: list[tuple[int, str, list[str]]], optional: set[str], args: tuple) -> bool:
    """Check the declared arrays against each other, and tell whether they are on the GPU."""
    known: dict[str, Any] = {}
    for position, name, letters in declared:
        array = args[position]
        if array is None and name in optional:
            continue
        gpu = not isinstance(array, _ON_HOST)
        if gpu and not on_gpu(array):
            raise TypeError(f"{operation}: {name} must be an array, but it is a {type(array).__name__}.")
        if known.setdefault("gpu", gpu) != gpu:
            raise TypeError(f"{operation} got both NumPy and CuPy arrays. Move {name} with ops.to_device or to_numpy.")

        if letters and letters[0] in _NAMED_TYPES:
            types, letters = _NAMED_TYPES[letters[0]], letters[1:]
        else:
            types = known.setdefault("float", (array.dtype,)) if array.dtype in _FLOATS else _FLOATS
        if types and array.dtype not in types:
            wanted = " or ".join(map(str, types))
            raise TypeError(f"{operation}: {name} must be {wanted}, but it is {array.dtype}. Convert it with astype.")

        lengths = array.shape
        if letters and letters[-1] == "..." and len(lengths) >= len(letters) - 1:
            lengths = (*lengths[: len(letters) - 1], lengths[len(letters) - 1 :])
        if (
            len(lengths) != len(letters)
            or array.size == 0
            or not all(map(_agrees, [known] * len(letters), letters, lengths))
        ):
            given = ", ".join(f"{n} is {args[p].shape}" for p, n, _ in declared if hasattr(args[p], "shape"))
            raise ValueError(f"{operation}: {name} must have the shape ({', '.join(letters)}), but {given}.")
    return known.get("gpu", False)


def _agrees(known: dict[str, Any], letter: str, length: Any) -> bool:
    return known.setdefault(letter, length) == length
