"""Launch plans: calling an operation again without its checks and the Python around its kernels.

Which checks pass, which arrays are allocated and which kernels are launched all follow from the outline of the
arguments. Once an outline has come several times, two calls are recorded. If they agree, and ran only original code,
later calls just allocate those arrays, write the new addresses into the launches, and run them.
"""

import functools
import importlib
import itertools
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from deeplearn.ops.cpu.native import address_of_item, compile_for_python
from deeplearn.ops.cpu.recorder import current_recording
from deeplearn.ops.cpu.team import Launch, Program
from deeplearn.ops.dispatch import memory
from deeplearn.ops.dispatch.outlines import outline
from deeplearn.ops.dispatch.watching import Watch, is_watching

CALLS_BEFORE_PLANNING = 8  # recording takes about as long as a plan saves in so many calls
MAX_OUTLINES = 256  # for one operation

_planners: list["Planner"] = []


class Planner:
    """Stands in for `function`, which checks an operation's arguments and launches its kernels."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.plans: dict[tuple, Plan | None] = {}  # None for an outline that can have no plan
        self._drafts: dict[tuple, Plan] = {}  # recorded once
        self._calls: dict[tuple, int] = {}
        _planners.append(self)

    def call(self, args: tuple) -> Any:
        arrays: list[np.ndarray] = []
        try:
            key = outline(args, arrays)
            plan = self.plans.get(key)
        except TypeError:
            key, plan = (), None
        if not key or current_recording.get() is not None:
            return self.function(*args)
        if plan is not None:
            return plan.run(arrays)
        if key in self.plans or is_watching() or self._count(key) <= CALLS_BEFORE_PLANNING:
            return self.function(*args)
        return self._record(key, args, arrays)

    def forget(self) -> None:
        self.plans, self._drafts, self._calls = {}, {}, {}

    def _count(self, key: tuple) -> int:
        if len(self._calls) >= MAX_OUTLINES:
            self._calls, self._drafts = {}, {}
        count = self._calls[key] = self._calls.get(key, 0) + 1
        return count

    def _record(self, key: tuple, args: tuple, arrays: list[np.ndarray]) -> Any:
        if _overlap(arrays):  # an address would not say which argument it came from
            self._calls[key] = 0
            return self.function(*args)
        notes: Any = _Notes()
        watch, token = Watch(), current_recording.set(notes)
        try:
            with memory.reusing(notes), watch.watching([]):
                results = self.function(*args)
        finally:
            current_recording.reset(token)
        _notice_patches(watch)
        plan = None if watch.reason else notes.plan(arrays, results)
        draft = self._drafts.pop(key, None)
        if plan is not None and draft is None:
            self._drafts[key] = plan
        else:
            if len(self.plans) >= MAX_OUTLINES:
                self.plans = {}
            self.plans[key] = plan if plan and draft and plan.agrees_with(draft) else None
        return results


class View(NamedTuple):
    """A result, as a view of one of a call's arrays."""

    owner: int  # the index of that array
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int
    strides: tuple[int, ...]


class Plan(NamedTuple):
    """One call. Its arrays are numbered: first those among the arguments, then those that it allocates."""

    allocations: list[tuple[tuple[int, ...], np.dtype]]
    program: Program  # where a word points into one of the call's arrays, it holds only the offset
    owners: np.ndarray  # for each word, the index of that array, or else -1
    tables: list[np.ndarray]  # the other arrays that kernels read, which are the same for every call
    results: Any  # the index of an array, a View, None, or a tuple or list of those

    def run(self, arrays: list[np.ndarray]) -> Any:
        arrays += itertools.starmap(memory.current_pool().empty, self.allocations)
        words = self.program.words.copy()
        _compiled_add_addresses()(words, self.owners, id(arrays))
        self.program.run(1, words)
        return _built(self.results, arrays)

    def agrees_with(self, other: "Plan") -> bool:
        same_launches = np.array_equal(self.program.words, other.program.words)
        same_arrays = self.allocations == other.allocations and np.array_equal(self.owners, other.owners)
        return same_launches and same_arrays and self.results == other.results


def _built(result: Any, arrays: list[np.ndarray]) -> Any:
    kind = type(result)
    if kind is int:
        return arrays[result]
    if kind is View:
        return np.ndarray(result.shape, result.dtype, arrays[result.owner], result.offset, result.strides)
    return None if result is None else kind([_built(part, arrays) for part in result])


def _add_addresses(words: Any, owners: Any, list_address: int) -> None:
    for i in range(len(words)):
        if owners[i] >= 0:
            words[i] += address_of_item(list_address, owners[i])


@functools.cache
def _compiled_add_addresses() -> Any:
    return compile_for_python(_add_addresses, "void(int64[::1], int64[::1], int64)", nogil=False)


# Recording


class _Notes(memory.Pool):
    """The pool and the recording of one call. It keeps every array alive, so no two of them share an address."""

    def __init__(self) -> None:
        super().__init__()
        self.pool = memory.current_pool()
        self.allocated: list[np.ndarray] = []
        self.launches: list[Launch] = []
        self.launched: list[np.ndarray] = []

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        self.allocated.append(self.pool.empty(shape, dtype))
        return self.allocated[-1]

    def note(self, launch: Launch, arrays: Sequence[np.ndarray], changes: Sequence[np.ndarray]) -> None:
        self.launches.append(launch)
        self.launched += arrays

    def plan(self, given: list[np.ndarray], results: Any) -> Plan | None:
        """The plan of the call, or None if it returned anything but arrays that it allocated."""
        arrays = given + self.allocated
        bounds = [byte_bounds(array) for array in arrays]
        program = Program(self.launches)
        owners = np.full_like(program.words, -1)
        tables, launched, start = [], iter(self.launched), 1
        for launch in self.launches:
            for pointer in launch.pointers:
                array, owner = next(launched), _owner(launch.words[pointer], bounds)
                if owner < 0:
                    tables.append(array)
                else:
                    owners[start + pointer] = owner
                    program.words[start + pointer] -= memory.address(arrays[owner])
            start += len(launch.words) + 1
        allocations = [(array.shape, array.dtype) for array in self.allocated]
        try:
            return Plan(allocations, program, owners, tables, _described(results, arrays, bounds, len(given)))
        except LookupError:
            return None


def _described(result: Any, arrays: list[np.ndarray], bounds: list[tuple[int, int]], first_allocated: int) -> Any:
    """The inverse of `_built`."""
    if result is None:
        return None
    if type(result) in (tuple, list):
        return type(result)(_described(part, arrays, bounds, first_allocated) for part in result)
    owner = _owner(memory.address(result), bounds) if type(result) is np.ndarray else -1
    if owner < first_allocated:
        raise LookupError("The call did not allocate this result.")
    if result is arrays[owner]:
        return owner
    return View(owner, result.shape, result.dtype, memory.address(result) - bounds[owner][0], result.strides)


def _owner(address: int, bounds: list[tuple[int, int]]) -> int:
    """The index of the array in which an address lies, or -1."""
    return next((i for i, (low, high) in enumerate(bounds) if low <= address < high), -1)


def _overlap(arrays: list[np.ndarray]) -> bool:
    bounds = sorted(byte_bounds(array) for array in arrays)
    return any(low < high for (_, high), (low, _) in itertools.pairwise(bounds))


class _PlannedModule(ModuleType):
    """A module whose code some plan leaves out. Patching it drops the plans, so that the patch takes effect."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        for planner in _planners:
            planner.forget()

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self.__name__,)  # as joblib sends an ordinary module to its workers


def _notice_patches(watch: Watch) -> None:
    for namespace in watch.namespaces.values():
        if type(module := sys.modules.get(namespace["__name__"])) is ModuleType:
            module.__class__ = _PlannedModule
