"""Training an RBM: rbmstep on one batch after another."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from deeplearn import checks, ops
from deeplearn.toolbox import running
from deeplearn.toolbox.dbn.network import RBM
from deeplearn.toolbox.dbn.rbmstep import rbmstep
from deeplearn.toolbox.steps import on_device
from deeplearn.training import Column, Tick


@running.trainer
def rbmtrain(
    rbm: RBM,
    x: Any,
    *,
    batchsize: int = 100,
    numepochs: int = 1,
    shuffle: bool = True,
    seed: int | None = None,
    verbose: bool = True,
    device: str = "auto",
) -> RBM:
    """A copy trained on rows in 0..1. Its `err` holds each epoch's mean reconstruction error."""
    rbm = RBM.checked(rbm).without_results()
    x, numepochs = rbm.read("x", x, training=True), checks.whole_number("numepochs", numepochs)

    def one_batch(rbm: RBM, batch: Sequence[ops.Array], tick: Tick) -> tuple[RBM, ops.Array]:
        (v,) = batch  # (visible, N)
        u_h, u_v = (ops.uniform(*tick.noise(), (len(units), v.shape[1]), rbm.dtype) for units in (rbm.c, rbm.b))
        rbm = rbmstep(rbm, v.T, u_h.T, u_v.T, alpha)
        return rbm, rbm.L

    def note_errors(rbm: RBM, errors: np.ndarray) -> None:
        steps = math.ceil(len(x) / batchsize)  # in an epoch
        rbm.err = np.array([errors[start : start + steps].mean() for start in range(0, len(errors), steps)])

    with ops.using(device, work=5 * rbm.work() * len(x) * numepochs):
        alpha = on_device(np.array([rbm.alpha]), rbm.dtype)
        rbm, _ = running.train(
            rbm.working_copy(),
            one_batch,
            [Column(x, rbm.dtype)],
            batchsize=batchsize,
            numepochs=numepochs,
            seed=seed,
            shuffle=shuffle,
            verbose=verbose,
            rate_name="alpha",
            note_losses=note_errors,
        )
    return rbm
