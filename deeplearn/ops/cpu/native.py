"""Compiling with numba, and the few intrinsics that it does not offer: stack space, atomics, calls by address."""

import inspect
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, sigutils
from numba.core.caching import NullCache
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from deeplearn.ops.cpu import cache, sources
from deeplearn.ops.dispatch.signals import holding_interrupts

# Division by zero gives infinity, as in NumPy, and there are no reference counts to keep: kernels allocate nothing.
OPTIONS = {"error_model": "numpy", "_nrt": False}
SCRATCH = 8192  # the length of the array that `scratch` gives
_I64 = ir.IntType(64)
_MAX_AXES = 64  # of a NumPy array


def inner(function: Callable[..., Any]) -> Any:
    """Declare a numba function that only other compiled code calls."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(function)


def compile_for_python(function: Any, signature: str, nogil: bool = True) -> Any:
    """Compile `function`, or load it from the cache. Python can call the result. With `nogil`, it releases the GIL."""
    with holding_interrupts():  # Ctrl-C inside numba or LLVM is swallowed, or leaves them broken
        copy, entry = _with_cache_entry(function, function, signature)
        compiled = numba.njit(nogil=nogil, **OPTIONS)(copy)
        compiled._cache = entry
        compiled.compile(signature)
        compiled.disable_compile()
    return compiled


def compile_for_c(wrapper: Any, signature: str, wrapped: Any, variant: str, **names: Any) -> Any:
    """Compile `wrapper` with `names` among its globals, or load it from the cache. The result has an `address`.

    The function that it wraps and the text `variant` must together determine what `names` hold.
    """
    with holding_interrupts():
        copy, entry = _with_cache_entry(wrapper, wrapped, signature + variant, **names)
        compiled = CFunc(copy, sigutils.normalize_signature(signature), locals={}, options=dict(OPTIONS))
        compiled._cache = entry
        compiled.compile()
    return compiled


def _with_cache_entry(function: Any, origin: Any, variant: str, **names: Any) -> tuple[Any, Any]:
    """Return a copy of `function` with `names` among its globals, and its cache entry, named after `origin`."""
    copy = FunctionType(function.__code__, function.__globals__ | names)
    fingerprint = sources.fingerprint(Path(inspect.getfile(origin)))
    if fingerprint is None or origin.__closure__:  # its source does not tell what the code does
        return copy, NullCache()
    name = cache.entry_name(fingerprint, origin.__module__, origin.__qualname__, variant)
    copy.__qualname__ = f"{origin.__name__}_{name}"  # the linker needs a symbol that no other kernel has
    return copy, cache.Entry(name)


def instruction(function: Callable[..., Any]) -> Any:
    """Declare a numba intrinsic. `function` maps the arguments' types to (result type, emit(builder, *arguments))."""

    def typer(_: Any, *kinds: Any, **__: Any) -> Any:
        kinds = tuple(map(types.unliteral, kinds))
        result, emit = function(*kinds)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            builder.context = context
            value = emit(builder, *values)
            return context.get_dummy_value() if value is None else value

        return result(*kinds), generate

    parameters = inspect.signature(function).parameters.values()
    context = inspect.Parameter("typing_context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    typer.__signature__ = inspect.Signature([context, *parameters])  # type: ignore[attr-defined]
    typer.__name__, typer.__doc__ = function.__name__, function.__doc__
    return intrinsic(typer)


@instruction
def scratch(x: Any) -> Any:
    """Allocate SCRATCH uninitialised numbers on the stack: of x's type, or int64 if x is a whole number."""
    dtype = x.dtype if isinstance(x, types.CPointer) else types.int64

    def emit(builder: Any, _: Any) -> Any:
        with builder.goto_entry_block():
            space = builder.alloca(builder.context.get_data_type(dtype), SCRATCH)
        space.align = 64
        return space

    return types.CPointer(dtype), emit


@instruction
def shifted(x: Any, by: Any) -> Any:
    """Return the pointer to x[by]."""
    return x, lambda builder, pointer, count: builder.gep(pointer, [count])


@instruction
def pointer_to(array: Any) -> Any:
    return types.CPointer(
        array.dtype
    ), lambda builder, value: builder.context.make_array(array)(builder.context, builder, value).data


@instruction
def pointer_at(address: Any) -> Any:
    """Return the pointer to the int64 at this address."""
    return types.CPointer(types.int64), lambda builder, value: builder.inttoptr(value, _I64.as_pointer())


@instruction
def address_of_item(list_address: Any, index: Any) -> Any:
    """Return items[index].ctypes.data for a Python list of arrays, given id(items). The caller must hold the GIL."""

    def emit(builder: Any, where: Any, i: Any) -> Any:
        python = builder.context.get_python_api(builder)
        item = python.list_getitem(builder.inttoptr(where, python.pyobj), i)
        unboxed = builder.context.make_array(types.Array(types.uint8, _MAX_AXES, "A"))(builder.context, builder)
        python.numba_array_adaptor(item, builder.bitcast(unboxed._getpointer(), python.voidptr))
        return builder.ptrtoint(unboxed.data, _I64)

    return types.int64, emit


@instruction
def opaque(number: Any) -> Any:
    """Return the number, hidden from the optimiser. That stops it unrolling a loop that has no spare register."""
    kind = ir.FunctionType(_I64, [_I64])
    return types.int64, lambda builder, value: builder.asm(kind, "", "=r,0", [value], side_effect=False)


@instruction
def given(x: Any) -> Any:
    """Return whether an optional array was passed, which means that its pointer is not null."""
    return types.boolean, lambda builder, pointer: cgutils.is_not_null(builder, pointer)


@instruction
def atomic_read(counters: Any, at: Any) -> Any:
    return types.int64, lambda builder, p, i: builder.load_atomic(builder.gep(p, [i]), "acquire", 8)


@instruction
def atomic_write(counters: Any, at: Any, value: Any) -> Any:
    def emit(builder: Any, p: Any, i: Any, n: Any) -> None:
        builder.store_atomic(n, builder.gep(p, [i]), "release", 8)

    return types.none, emit


@instruction
def atomic_add(counters: Any, at: Any, amount: Any) -> Any:
    return types.int64, lambda builder, p, i, n: builder.atomic_rmw("add", builder.gep(p, [i]), n, "acq_rel")


@instruction
def atomic_advance(counters: Any, at: Any, seen: Any) -> Any:
    """Add one to a counter if it still holds `seen`, and tell whether it did."""

    def emit(builder: Any, p: Any, i: Any, old: Any) -> Any:
        result = builder.cmpxchg(builder.gep(p, [i]), old, builder.add(old, _I64(1)), "acq_rel", "monotonic")
        return builder.extract_value(result, 1)

    return types.boolean, emit


@instruction
def call_address(address: Any, arguments: Any) -> Any:
    """Call the C function at `address` with a tuple of arguments, and ignore its result."""

    def emit(builder: Any, where: Any, packed: Any) -> None:
        values = cgutils.unpack_tuple(builder, packed, len(arguments))
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(where, kind.as_pointer()), values)

    return types.none, emit
