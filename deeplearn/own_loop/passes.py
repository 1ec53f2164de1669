"""A learner's forward and backward passes, on arrays that stay in place so that they can be replayed.

A pass owns the values that its layers have saved. So each forward pass that is still alive needs a `Pass` of its own,
and one whose `saved` is gone or out of date serves the next batch of the same shape.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from deeplearn import ops
from deeplearn.layers import Context
from deeplearn.network.data import samples_first
from deeplearn.network.forward import forward
from deeplearn.network.tape import Tape
from deeplearn.network.working_copy import WorkingCopy
from deeplearn.ops import Array
from deeplearn.own_loop.gradients import GradientBuffer
from deeplearn.own_loop.inputs import Batch
from deeplearn.training import Progress, Tick


@dataclass(eq=False)
class Forward:
    """The results of a forward pass."""

    tape: Tape
    keys: list[int]  # of the outputs, on the tape
    ys: list[Array]  # with their samples first


class Pass:
    """Use it inside `ops.using`. Without a `replay`, every pass runs as Python."""

    latest: Forward

    def __init__(self, working: WorkingCopy, batch: Batch, training: bool, seed: int, replay: ops.Replay | None):
        if training:
            working.refuse_single_values(batch.size)
        self.working, self.training, self.seed, self.replay = working, training, seed, replay
        self.rows = ops.Rows.of(np.arange(batch.size))
        self.passes_before = ops.to_device(np.zeros(1, np.int64))
        self.places: dict[Any, Array] = {}

    def forward(self, batch: Batch, passes_before: int) -> list[np.ndarray]:
        """Return the outputs, with their samples first."""
        dtype = self.working.net.dtype
        for name, array in batch.arrays.items():
            self._receive(("x", name), array, np.uint8 if array.dtype == np.uint8 else dtype)
        for name, sequences in batch.sequences.items():
            self._receive(("lengths", name), sequences.lengths, np.int32)
        self.passes_before.fill(passes_before)  # which gives each pass random numbers of its own
        self.latest = self.replay.call(self._forward, self) if self.replay else self._forward()
        return [ops.to_numpy(y, copy=True) for y in self.latest.ys]

    def backward(
        self, dys: Sequence[np.ndarray | None], wants_dx: bool, buffer: GradientBuffer | None
    ) -> tuple[list[np.ndarray | None], list[tuple[str, str]]]:
        """Return each input's dx, and the parameters whose gradients are now in the buffer. None skips those."""
        for place, dy in enumerate(dys):
            if dy is not None:
                self._receive(("dy", place), dy, self.working.net.dtype)
        given = tuple(place for place, dy in enumerate(dys) if dy is not None)
        step = functools.partial(self._backward, given, wants_dx, buffer)
        if self.replay and self.replay.refills(self.latest, self):
            dxs, keys = self.replay.call(step, (self.latest, given, wants_dx, buffer))
        else:
            dxs, keys = step()
        return [None if dx is None else ops.to_numpy(dx, copy=True) for dx in dxs], keys

    def _forward(self) -> Forward:
        graph, inputs = self.working.graph, {}
        for name, layer in graph.inputs.items():
            x = self.places["x", name]  # (N, ..., C)
            batch = ops.take(np.moveaxis(x, -1, 1), self.rows, self.working.net.dtype)  # (C, ..., N)
            inputs[name] = [batch, self.places["lengths", name]] if len(layer.shape) == 2 else [batch]
        tick = Tick(Progress(self.seed, epochs=1), self.passes_before) if self.training else None
        tape = Tape(Context(self.training, tick=tick), record=True, track_inputs=True)
        values, _ = forward(graph, tape, inputs, keep=graph.ends)  # type: ignore[arg-type]
        ys = [self._send(("y", place), value.array) for place, value in enumerate(values)]
        return Forward(tape, [value.key for value in values], ys)

    def _backward(
        self, given: Sequence[int], wants_dx: bool, buffer: GradientBuffer | None
    ) -> tuple[list[Array | None], list[tuple[str, str]]]:
        tape = self.latest.tape
        dys = [(self.latest.keys[place], ops.copy(samples_first(self.places["dy", place]))) for place in given]
        dxs, gradients = tape.backward_from(dys, wants_dx, wants_parameters=buffer is not None)
        names = self.working.graph.inputs
        sent = [self._send(("dx", name), dxs[name]) if name in dxs else None for name in names]
        return sent, buffer.fill(self.working.in_solver_order(gradients)) if buffer else []

    def _receive(self, key: Any, array: np.ndarray, dtype: Any) -> None:
        place = self._place(key, array.shape, dtype)
        place[...] = ops.to_device(np.asarray(array, dtype))

    def _send(self, key: Any, array: Array) -> Array:
        """Copy a result to its place, with the samples first."""
        result = samples_first(array)
        place = self._place(key, result.shape, result.dtype)
        ops.assign(place, result)
        return place

    def _place(self, key: Any, shape: tuple[int, ...], dtype: Any) -> Array:
        if key not in self.places or self.places[key].shape != shape:
            self.places[key] = ops.to_device(np.empty(shape, dtype))
        return self.places[key]
