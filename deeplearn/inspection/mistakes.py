"""Naming the likely mistake behind a wrong gradient.

Each guess is an experiment: undo that mistake, and see whether the gradient comes right. Some undo it in the result
(flip the sign, transpose), and some in what backward is given (flip its kernel, multiply dy by a slope).
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from deeplearn.finite_differences import Mistake, output_after_step
from deeplearn.inspection.problems import Problem

MAX_TERMS = 300  # of one gradient's sum that are tried one at a time
SLOPES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "y (1 - y), the slope of a sigmoid": lambda y: y * (1 - y),
    "1 - y^2, the slope of tanh": lambda y: 1 - y**2,
    "y > 0, the slope of a ReLU": lambda y: y > 0,
}


@dataclass
class Evidence:
    """One array whose gradient is wrong. `numeric` is NaN where it was not tried."""

    problem: Problem
    name: str
    y: np.ndarray
    dy: np.ndarray
    analytic: np.ndarray
    numeric: np.ndarray
    worst: tuple[int, ...]

    def is_right(self, gradient: np.ndarray) -> bool:
        tried = ~np.isnan(self.numeric)
        return gradient.shape == tried.shape and _close(gradient[tried], self.numeric[tried])

    def backward(self, dy: np.ndarray, meanwhile: Callable[[], None] = lambda: None) -> np.ndarray:
        self.problem.forward()
        meanwhile()
        return self.problem.backward(dy).get(self.name, np.zeros_like(self.analytic))


def likely_mistake(evidence: Evidence) -> Mistake | None:
    for guess in (_in_the_values, _in_the_order, _in_the_chain_rule, _in_the_weights, _in_the_terms):
        for mistake in guess(evidence):
            return mistake
    return None


def of_shape(given: tuple[int, ...], wanted: tuple[int, ...]) -> Mistake:
    if sorted(given) == sorted(wanted):
        return Mistake("transposed", "Its axes are in another order. Swap the factors of the product, or transpose it.")
    if any(given[:axis] + given[axis + 1 :] == wanted and given[axis] > 1 for axis in range(len(given))):
        return Mistake("batch not summed", "It has one axis too many. A parameter serves every sample: sum over them.")
    return Mistake("shape", "A gradient has the shape of the array that it belongs to. Look at the axes of each sum.")


def _in_the_values(e: Evidence) -> Iterator[Mistake]:
    if not np.isfinite(e.analytic).all():
        yield Mistake("not finite", "It holds NaN or infinity. Look for a division by 0, or the logarithm of 0.")
    if not e.analytic.any():
        yield Mistake("missing", "It is 0 everywhere, or backward does not return it.")
    if e.is_right(-e.analytic):
        yield Mistake("sign", "Its sign is flipped. A gradient points uphill; the update subtracts it.")
    factor = e.analytic[e.worst] / e.numeric[e.worst] if e.numeric[e.worst] else 0
    if factor and e.is_right(e.analytic / factor):
        N, hint = e.problem.samples or 1, "Look for a lost or a spare constant."
        if N > 1 and (np.isclose(factor, N) or np.isclose(factor, 1 / N)):
            hint = f"The batch has {N} samples: a sum and a mean over them may be mixed up."
        yield Mistake("constant factor", f"Every value is {factor:.4g} times the right one. {hint}")


def _in_the_order(e: Evidence) -> Iterator[Mistake]:
    for kind, how, change in _rearrangements(e.analytic.shape):
        if e.is_right(change(e.analytic)):
            yield Mistake(kind, f"It is right once {how}.")
    if not np.isnan(e.numeric).any() and _close(np.sort(e.analytic, None), np.sort(e.numeric, None)):
        yield Mistake("misplaced", "It has the right numbers in the wrong places. Look at a reshape, or an index.")


def _in_the_chain_rule(e: Evidence) -> Iterator[Mistake]:
    if e.y.ndim == 0:
        return
    if _close(e.backward(2 * e.dy), e.analytic):
        yield Mistake("dy left out", "It does not depend on dy. The chain rule multiplies the layer's own slope by dy.")
    left_out = "activation's derivative left out"
    if e.analytic.shape == e.dy.shape and e.name in e.problem.inputs:
        if _close(e.analytic, e.dy):
            yield Mistake(left_out, "It is dy, unchanged. Multiply that by the slope, or the mask, of forward.")
        if e.is_right(e.analytic + e.dy):
            yield Mistake("overwritten", "It lacks dy itself. An input that is used twice gets the sum of both shares.")
    for words, slope in SLOPES.items():
        if e.is_right(e.backward(e.dy * slope(e.y))):
            yield Mistake(left_out, f"It is right once dy is multiplied by {words}.")


def _in_the_weights(e: Evidence) -> Iterator[Mistake]:
    """Backward may read the weights itself, or a copy that forward saved, so both moments are tried."""
    for name, w in e.problem.arrays.items():
        original = w.copy()
        for kind, how, change in _rearrangements(w.shape) if name != e.name else ():

            def rearrange(w: np.ndarray = w, changed: np.ndarray = change(original)) -> None:  # noqa: B008
                w[...] = changed

            results = [e.backward(e.dy, meanwhile=rearrange), e.backward(e.dy)]
            w[...] = original
            if any(map(e.is_right, results)):
                yield Mistake(kind, f"It is right if backward uses {name} with {how.replace(' are ', ' ')}.")


def _in_the_terms(e: Evidence) -> Iterator[Mistake]:
    """The worst value is a sum with a term for each y that it moves. A dy with a single 1 shows backward's term."""
    if e.y.ndim == 0:
        return
    slopes = _slopes_of_y(e)
    moved = np.flatnonzero(abs(slopes) > 1e-7 * max(1, abs(slopes).max()))[:MAX_TERMS]
    if not len(moved):
        yield Mistake("mask left out", "Values that y does not depend on get a gradient. They must get 0.")
    terms = np.array([e.backward(np.eye(1, e.y.size, place).reshape(e.y.shape))[e.worst] for place in moved])
    right, lost = np.isclose(terms, slopes.flat[moved], rtol=1e-4, atol=1e-8), terms == 0
    kept = np.transpose(np.unravel_index(moved[right], e.y.shape))
    same_place = e.analytic.shape == e.y.shape and moved.tolist() == [np.ravel_multi_index(e.worst, e.y.shape)]
    if same_place:
        x, used, slope = e.problem.arrays[e.name][e.worst], terms[0], slopes[e.worst]
        yield Mistake(
            "wrong slope", f"At {e.name} = {x:.4g} it uses {used:.4g}, not {slope:.4g}. Are x and y mixed up?"
        )
    counted = np.transpose(np.unravel_index(moved[~lost], e.y.shape))  # the outputs that backward has a term for
    if e.analytic.shape == e.y.shape and counted.tolist() == [list(e.worst)]:
        yield Mistake("cross terms left out", "Each value moves other outputs too, through a sum or a mean over them.")
    if not (right | lost).all() or not lost.any():
        return
    is_weight = e.name != next(iter(e.problem.inputs), None)
    if is_weight and _one_sample(kept, np.transpose(np.unravel_index(moved, e.y.shape)), e.problem.samples):
        yield Mistake("batch not summed", "It holds one sample's share. Sum over all the samples.")
    yield Mistake(
        "overwritten",
        f"Of the {len(moved)} terms of its sum, {lost.sum()} are lost. Look for an = that should be +=, or np.add.at.",
    )


def _one_sample(kept: np.ndarray, moved: np.ndarray, samples: int | None) -> bool:
    """Whether the kept places are all those of one sample. Functions may have their samples first."""
    for axis in (-1,) if samples else (-1, 0):
        ones = np.unique(kept[:, axis])
        if len(ones) == 1 and (moved[:, axis] == ones[0]).sum() == len(kept):
            return True
    return False


def _slopes_of_y(e: Evidence, h: float = 1e-6) -> np.ndarray:
    """The derivative of every y with respect to the worst value."""
    array, place = e.problem.arrays[e.name], int(np.ravel_multi_index(e.worst, e.numeric.shape))
    above, below = (output_after_step(e.problem.forward, array, place, step) for step in (h, -h))
    return (above - below) / (2 * h)


def _rearrangements(shape: tuple[int, ...]) -> Iterator[tuple[str, str, Callable[[np.ndarray], np.ndarray]]]:
    long = [axis for axis, length in enumerate(shape) if length > 1]
    for a, b in itertools.combinations(long, 2):
        if shape[a] == shape[b]:
            yield "transposed", f"axes {a} and {b} are swapped", lambda w, a=a, b=b: w.swapaxes(a, b)  # type: ignore[misc]
        if b == a + 1:
            yield "kernel not flipped", f"axes {a} and {b} are reversed", lambda w, a=a: np.flip(w, (a, a + 1))  # type: ignore[misc]
    for a in long:
        yield "kernel not flipped", f"the entries of axis {a} are reversed", lambda w, a=a: np.flip(w, a)  # type: ignore[misc]


def _close(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(np.allclose(a, b, rtol=1e-4, atol=1e-6 * abs(b).max()))
