"""Compiling with numba, and the few instructions that it does not offer: stack space, atomics, calls by address."""

import ast
import functools
import hashlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, event
from numba.extending import intrinsic

# Division by zero gives infinity, as in NumPy, and there are no reference counts to keep: kernels allocate nothing.
OPTIONS = {"error_model": "numpy", "_nrt": False}
SCRATCH = 8192  # the length of the array that `scratch` gives
_I64 = ir.IntType(64)


def inner(function: Callable[..., Any]) -> Any:
    """A function that only other compiled code calls."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(function)


def compile_cached(compiler: Callable[..., Any], function: Any, name: str, source: Path, **names: Any) -> Any:
    """compiler(cache=True)(function), with `names` among the function's globals.

    numba's cache does not notice a change in a file whose code was inlined. So the entry is named after the text of
    `source` and of every kernel file that it imports.
    """
    twin = FunctionType(function.__code__, function.__globals__ | names)
    twin.__qualname__ = f"{name}_{_digest(source)}"
    with event.install_listener("numba:compile", _ANNOUNCER):
        try:
            return compiler(cache=True, **OPTIONS)(twin)
        except RuntimeError as error:
            if "no locator available" not in str(error):  # numba's words for having no folder that it can write to
                raise
            return compiler(cache=False, **OPTIONS)(twin)


@functools.cache
def _digest(source: Path) -> str:
    text = source.read_bytes()
    imports = [node.module or "" for node in ast.parse(text).body if isinstance(node, ast.ImportFrom)]
    used = [
        Path(__file__).with_name(f"{name.rpartition('.')[2]}.py")
        for name in imports
        if name.startswith(f"{__package__}.")
    ]
    return hashlib.sha256(text + "".join(map(_digest, used)).encode()).hexdigest()[:12]


class _Announcer(event.Listener):
    said = False

    def on_start(self, _: Any) -> None:
        if not self.said:
            self.said = True
            print("deeplearn: compiling kernels for this CPU. They are kept, so this happens once.", file=sys.stderr)

    def on_end(self, _: Any) -> None: ...


_ANNOUNCER = _Announcer()


def instruction(function: Callable[..., Any]) -> Any:
    """An intrinsic, from a function of the arguments' types that returns (result type, emit(builder, *arguments))."""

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
    """SCRATCH numbers of x's type on the stack, or int64s if x is a whole number. They are not set."""
    dtype = x.dtype if isinstance(x, types.CPointer) else types.int64

    def emit(builder: Any, _: Any) -> Any:
        with builder.goto_entry_block():
            space = builder.alloca(builder.context.get_data_type(dtype), SCRATCH)
        space.align = 64
        return space

    return types.CPointer(dtype), emit


@instruction
def shifted(x: Any, by: Any) -> Any:
    """The pointer to x[by]."""
    return x, lambda builder, pointer, count: builder.gep(pointer, [count])


@instruction
def pointer_to(array: Any) -> Any:
    return types.CPointer(
        array.dtype
    ), lambda builder, value: builder.context.make_array(array)(builder.context, builder, value).data


@instruction
def opaque(number: Any) -> Any:
    """The number itself, hidden from the optimiser. That stops it unrolling a loop that has no spare register."""
    kind = ir.FunctionType(_I64, [_I64])
    return types.int64, lambda builder, value: builder.asm(kind, "", "=r,0", [value], side_effect=False)


@instruction
def given(x: Any) -> Any:
    """Whether an optional array is there."""
    return types.boolean, lambda builder, pointer: cgutils.is_not_null(builder, pointer)


@instruction
def atomic_read(counters: Any, at: Any) -> Any:
    return types.int64, lambda builder, p, i: builder.load_atomic(builder.gep(p, [i]), "acquire", 8)


@instruction
def atomic_add(counters: Any, at: Any, amount: Any) -> Any:
    return types.int64, lambda builder, p, i, n: builder.atomic_rmw("add", builder.gep(p, [i]), n, "acq_rel")


@instruction
def atomic_advance(counters: Any, at: Any, seen: Any) -> Any:
    """Add one to a counter if it still holds `seen`, and tell whether it did."""

    def emit(builder: Any, p: Any, i: Any, old: Any) -> Any:
        result = builder.cmpxchg(builder.gep(p, [i]), old, builder.add(old, _I64(1)), "monotonic", "monotonic")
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
