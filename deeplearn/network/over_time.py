"""How each layer treats time: whether it keeps the steps, ignores padding, and can run piece by piece.

A built-in layer states this in its traits. Any other layer is probed: it is run on random sequences in two ways that
must agree. A probe looks for evidence against the layer, so it cannot judge one whose output is random.
"""

import contextlib
import copy
from typing import Any, NamedTuple

import numpy as np

from deeplearn import ops
from deeplearn.layers import Context, Layer
from deeplearn.layers.layer import Shape

PROBE_LENGTHS = (256, 32, 8, 4)  # the first that the layer accepts is used
SEQUENCES = 4  # in a probe


class Use(NamedTuple):
    """A layer that is given sequences, with the shapes of one sample of its inputs."""

    path: str
    layer: Layer
    shapes: list[Shape]
    source: str | None = None  # the network's input layer, if that feeds it directly

    @property
    def title(self) -> str:
        return f"{self.path!r} ({type(self.layer).__name__})"


def time_problem(use: Use, outputs: list[Shape]) -> str | None:
    """Say why the layer can take no sequences at all, if so. `outputs` are its output shapes for one step."""
    layer = use.layer
    if layer.is_built_in:
        if layer.acts_per_position or layer.ignores_padding:
            return None
        return (
            "would count the padding of sequences in its statistics. "
            "Put it after a layer with output='last', or use L.SequenceInput(..., normalization='zscore')."
        )
    declares_shape = layer.has_matching("output_shape", "forward")
    probe = Probe(use)
    for shape, y in zip(outputs, probe.y, strict=False):
        is_sequence = len(shape) == 2
        expected = (shape[0], probe.T) if is_sequence else shape
        if y.shape[:-1] != expected and (is_sequence or not declares_shape):
            return (
                f"gives {y.shape[:-1]} for a sequence of {probe.T} steps, but {shape} for one step. A layer must keep "
                "every step, or give the same number of features for any length, as L.GlobalAveragePool1d does."
            )
    return None


def reads_padding(use: Use) -> bool:
    """Whether a sequence's result depends on its padding. A built-in layer that does so was refused in building."""
    if use.layer.is_built_in:
        return False
    probe = Probe(use)
    return bool(probe.y) and (probe.padding_matters(training=False) or probe.padding_matters(training=True))


def pairs_steps(use: Use, is_other: list[bool]) -> bool:
    """Whether the layer needs the inputs that `is_other` marks to be as long as the rest, as an addition does."""
    if use.layer.is_built_in:
        return use.layer.acts_per_position
    probe = Probe(use)
    return bool(probe.y) and not probe.takes_other_lengths(is_other)


def runs_in_pieces(use: Use) -> bool:
    """Whether the layer gives the same result for a sequence that comes piece by piece."""
    if use.layer.is_built_in:
        return use.layer.acts_per_position or use.layer.runs_in_pieces
    probe = Probe(use)
    return bool(probe.y) and probe.pieces_agree()


class Probe:
    """Random sequences `x` of T steps, and the outputs `y` of a copy of the layer. `y` is empty if it takes none."""

    def __init__(self, use: Use) -> None:
        self.layer = copy.deepcopy(use.layer)
        self.rng = np.random.default_rng(0)
        self.dtype = use.layer._built_for[1]
        self.y: list[np.ndarray] = []
        for self.T in PROBE_LENGTHS:
            self.x = [self._random((shape[0], self.T) if len(shape) == 2 else shape) for shape in use.shapes]
            with contextlib.suppress(Exception):  # it may have a greatest length, or a fixed one
                self.y = self._run(self.x)
                break

    def padding_matters(self, training: bool) -> bool:
        """Pad the same sequences in two ways: with other values, and to another length."""
        lengths = np.array([3, 3, 2, 2]) * self.T // 4
        is_real = np.arange(self.T)[:, None] < lengths  # (T, N)
        other = [np.where(is_real, x, self._random(x.shape[:-1])) if x.ndim == 3 else x for x in self.x]
        shorter = _steps(other, 0, lengths.max())

        def real_outputs(x: list[np.ndarray], seed: int = 0) -> list[np.ndarray]:
            outputs = self._run(x, self.layer.fresh_context(training, seed), lengths)
            return [y[:, is_real[: y.shape[1]]] if y.ndim == 3 else y for y in outputs]

        first = real_outputs(self.x)
        is_random = not _agree(first, real_outputs(self.x, seed=1))
        return not is_random and not _agree(first, real_outputs(shorter))

    def takes_other_lengths(self, is_other: list[bool]) -> bool:
        """Make the marked inputs half as long as the rest: once with random padding, and once without."""
        half = self.T // 2
        lengths = [np.full(SEQUENCES, half if other else self.T) for other in is_other]
        shorter = [x[:, :half] if other else x for x, other in zip(self.x, is_other, strict=True)]
        try:
            padded, again, unpadded = (
                self._run(x, self.layer.fresh_context(seed=seed), lengths)
                for x, seed in [(self.x, 0), (self.x, 1), (shorter, 0)]
            )
        except Exception:
            return False
        is_random = not _agree(padded, again)
        return is_random or _agree(padded, unpadded)

    def pieces_agree(self) -> bool:
        """Feed the first half, then one step, then the rest, and compare each with its part of the whole."""
        is_random = not _agree(self.y, self._run(self.x, self.layer.fresh_context(seed=1)))
        if is_random:
            return True
        ctx, start = self.layer.fresh_context(), 0
        for stop in sorted({self.T // 2, self.T // 2 + 1, self.T}):
            ctx.cache_length = stop
            piece = self._run(_steps(self.x, start, stop), ctx)
            for y, part in zip(piece, _steps(self.y, start, stop), strict=True):
                if (y.ndim == 3 or stop == self.T) and not _agree([y], [part]):  # a summary is complete only at the end
                    return False
            ctx, start = Context(state={key: ctx.state[key] for key in self.layer.fresh_context().state}), stop
        return True

    def _random(self, shape: Shape) -> np.ndarray:
        """Every other sequence is positive, for a logarithm. As whole numbers, the values are the symbols 0 and 1."""
        lows = np.resize([0.1, -1], SEQUENCES)
        return self.rng.uniform(lows, 2, (*shape, SEQUENCES)).astype(self.dtype)

    def _run(self, x: list[np.ndarray], ctx: Context | None = None, lengths: Any = None) -> list[np.ndarray]:
        ctx = ctx or self.layer.fresh_context()
        T = next(part.shape[1] for part in x if part.ndim == 3)
        ctx.set_lengths(x, list(np.full((len(x), SEQUENCES), T if lengths is None else lengths, np.int32)))
        copies = tuple(part.copy() for part in x)
        with ops.using("numpy"), np.errstate(all="ignore"):
            y, _ = self.layer.forward(copies if len(copies) > 1 else copies[0], ctx)
        return [np.array(part) for part in (y if isinstance(y, tuple) else [y])]


def _steps(arrays: list[np.ndarray], start: int, stop: int) -> list[np.ndarray]:
    return [array[:, start:stop] if array.ndim == 3 else array for array in arrays]


def _agree(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    """Whether the arrays are equal but for rounding, which is judged against the largest value of each."""
    for a, b in zip(first, second, strict=True):
        tolerance = 1e-4 * np.abs(a[np.isfinite(a)].astype(float)).max(initial=0)
        if a.shape != b.shape or not np.allclose(a, b, rtol=0, atol=tolerance, equal_nan=True):
            return False
    return True
