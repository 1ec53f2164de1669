"""Python that runs at every step, even in a replayed one. That is how users' layers and losses are called.

On the CPU, a step that holds such calls is replayed as kernels, Python, kernels, and so on. The kernels after a call
were recorded for one kind of answer, with certain shapes. If a later answer is of another kind, the replay stops and
the step starts again as Python. The calls that have already run then give the same answers, and do not run twice.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deeplearn.ops.dispatch import memory
from deeplearn.ops.dispatch.devices import Array, to_device, to_numpy

LARGE_COPY = 2**22  # bytes


@dataclass
class Answer:
    """The result of a call. A replay updates it in place, so a later call may read it through a closure."""

    arrays: list[Array | None]  # for the kernels that follow
    facts: Any = None  # the plain values that the rest of the step depends on
    private: Any = None  # anything else, which only other calls may look at

    def outline(self) -> tuple[Any, ...]:
        return self.facts, [None if array is None else (array.shape, array.dtype) for array in self.arrays]


Function = Callable[..., Answer]
Caller = Callable[[Function, Sequence[Array | None]], Answer]


class Deviation(Exception):
    """A call in a replayed step has given another kind of answer than the recorded one."""

    def __init__(self, steps_done: int, answers: list[Answer]) -> None:
        self.steps_done, self.answers = steps_done, answers  # the answers are those of the unfinished step


def call_python(function: Function, *arrays: Array | None) -> Answer:
    """Call `function` on NumPy copies of the arrays. Return its answer, with copies of its arrays on the device."""
    return _caller.get()(function, arrays)


def on_copies(function: Function, arrays: Sequence[Array | None]) -> Answer:
    return function(*[None if array is None else _copy(to_numpy(array)) for array in arrays])


def _copy(array: np.ndarray) -> np.ndarray:
    """A large copy takes over the memory of an earlier one, since fresh memory costs more than the copying."""
    if array.nbytes < LARGE_COPY:
        return np.array(array, order="C")
    copy = memory.empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def sent_to_device(answer: Answer) -> Answer:
    arrays = [None if array is None else to_device(_copy(np.asarray(array))) for array in answer.arrays]
    return replace(answer, arrays=arrays)


def _call_directly(function: Function, arrays: Sequence[Array | None]) -> Answer:
    return sent_to_device(on_copies(function, arrays))


_caller: ContextVar[Caller] = ContextVar("caller", default=_call_directly)


@contextlib.contextmanager
def calling_with(caller: Caller) -> Iterator[None]:
    token = _caller.set(caller)
    try:
        yield
    finally:
        _caller.reset(token)


def answering_with(answers: list[Answer]) -> contextlib.AbstractContextManager[None]:
    """Within the block, the first calls are not made. They get these answers."""
    waiting = [sent_to_device(answer) for answer in answers]
    return calling_with(lambda function, arrays: waiting.pop(0) if waiting else _call_directly(function, arrays))
