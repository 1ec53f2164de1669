"""Running a network over a whole data set, to train it or to score it. Call these inside `ops.using`."""

import functools
import inspect
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from deeplearn import checks, ops
from deeplearn.ops import Array
from deeplearn.toolbox.model import Model
from deeplearn.training import (
    Callback,
    Column,
    Evaluator,
    Progress,
    ProgressBar,
    Samples,
    Tick,
    Trainee,
    fit,
    keeps_work,
)

M = TypeVar("M", bound=Model)
P = ParamSpec("P")
T = TypeVar("T")

BATCH_WORK = 6e7  # operations in one batch of scoring: enough to hide its Python, and little enough to stay in cache


def trainer(function: Callable[P, T]) -> Callable[P, T]:
    """Keep the work of a run that is stopped. Explain a mistyped option, and options that come as one struct."""

    @functools.wraps(function)
    def checked(*args: P.args, **options: P.kwargs) -> T:
        if any(isinstance(argument, dict) for argument in args[1:]):
            raise TypeError(f"{function.__name__} takes its options as keywords, such as batchsize=50. Pass **opts.")
        return function(*args, **options)

    network = next(iter(inspect.signature(function).parameters))
    return keeps_work(start=network)(checks.suggests_options(checked))


def train(
    net: M,
    one_batch: Callable[[M, Sequence[Array], Tick], tuple[M, Array]],
    columns: Sequence[Column],
    *,
    batchsize: int,
    numepochs: int,
    seed: int | None,
    shuffle: bool,
    verbose: bool,
    rate_name: str,
    after_epoch: Callable[[M, dict[str, str]], None] | None = None,
    note_losses: Callable[[M, np.ndarray], None] | None = None,
    most_steps: int | None = None,
    squashed: bool = True,
) -> tuple[M, np.ndarray]:
    """Train the working copy `net`, and return it finished, with the loss of each batch.

    `one_batch` updates the weights in place and returns the network and its loss. `after_epoch` also gets the
    notes of the progress bar. `note_losses` stores a record of the losses in the finished network, also in that of a
    run that was stopped. `squashed` says that the outputs are bounded, so that huge weights mean divergence.
    """
    losses: list[np.ndarray] = []
    bar = ProgressBar()

    def step(batch: Sequence[Array], tick: Tick) -> list[Array]:
        nonlocal net
        stepped, loss = one_batch(net.without_results(), batch, tick)
        net = stepped.without_results()
        return [np.asarray(loss, net.dtype) if np.isscalar(loss) else loss]

    def loss_alone(batch: Sequence[Array], tick: Tick) -> Array:
        copy = net.mapped(lambda array: array.copy(), working=net.dtype)
        loss = one_batch(copy, batch, tick)[1]
        return np.asarray(loss) if np.isscalar(loss) else loss

    def finished() -> M:
        result = net.without_results().finished()
        if note_losses and losses:
            note_losses(result, np.concatenate(losses))
        return result

    class Watch(Callback):
        every = most_steps

        def after_steps(self, progress: Progress, log: np.ndarray) -> None:
            losses.append(log[:, 0])
            progress.stop = progress.steps == most_steps

        def after_epoch(self, progress: Progress) -> None:
            if after_epoch:
                after_epoch(net, bar.notes)

    progress = fit(
        step,
        Samples(*columns),
        epochs=checks.whole_number("numepochs", numepochs),
        batch_size=checks.whole_number("batchsize", batchsize),
        seed=seed,
        shuffle=shuffle,
        snapshot=finished,
        callbacks=[Watch(), bar] if verbose else [Watch()],
        trainee=Trainee(lambda: [w.get() for w in net.parameters()], loss_alone, lambda: _state(net), squashed),
        remedy=f"Lower {rate_name}, or scale the data.",
    )
    return finished(), progress.log[:, 0]


def masked(x: Array, fraction: float, tick: Tick) -> Array:
    """x with that fraction of its entries set to 0, at random."""
    if not fraction:
        return x
    return ops.multiply(x, ops.keep_mask(ops.uniform(*tick.noise(), x.shape, x.dtype), fraction))


def evaluator(net: M, function: Callable[..., Sequence[Array]], *columns: Column) -> Evaluator:
    """Applies function(net, *batch) to the data in pieces that suit the device."""
    return Evaluator(lambda batch: function(net.without_results(), *batch), Samples(*columns), _batch_size(net))


def rows(net: M, function: Callable[[M, Array], Array], column: Column) -> np.ndarray:
    """function(net, x), which is (K, N), for all the samples as (N, K). C order makes it quick to draw batches from."""
    count = len(column.data)
    table = np.empty(0)
    for indexes, (part,) in evaluator(net, lambda net, x: [function(net, x).T], column).batches():
        table = table if table.size else np.empty((count, part.shape[1]), part.dtype)
        table[indexes[0] : indexes[-1] + 1] = part
    return table


def _batch_size(net: Model) -> int:
    size = min(max(2 ** round(math.log2(BATCH_WORK / net.work())), 16), 512)  # 128 for the lab's CNN
    return 32 * size if ops.current_device() == "gpu" else size


def warn_if_untrained(net: Any, call: str, stacklevel: int = 4) -> None:
    if not net.trained:
        message = f"This network was never trained. Training returns a new network: write `{call}`."
        warnings.warn(message, stacklevel=stacklevel)


def _state(net: Model) -> list[Array]:
    """The arrays of a working copy other than its weights, such as the velocities."""
    arrays: list[Array] = []
    net.mapped(arrays.append, results=False)
    weights = {id(parameter.get()) for parameter in net.parameters()}
    return [array for array in arrays if array.ndim and id(array) not in weights]
