"""Training: cnnff, cnnbp and cnnapplygrads on one batch after another."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from deeplearn import checks, ops
from deeplearn.toolbox import running
from deeplearn.toolbox.cnn.cnnapplygrads import cnnapplygrads, prepare_descent
from deeplearn.toolbox.cnn.cnnbp import cnnbp
from deeplearn.toolbox.cnn.cnnff import cnnff
from deeplearn.toolbox.cnn.images import image_column, read_images, read_targets
from deeplearn.toolbox.cnn.network import CNN
from deeplearn.toolbox.cnn.passes import Pass, device_for, run_pass, with_passes
from deeplearn.toolbox.steps import on_device
from deeplearn.training import Column, Tick


@running.trainer
def cnntrain(
    net: CNN,
    x: Any,
    y: Any,
    *,
    alpha: float = 1,
    batchsize: int = 50,
    numepochs: int = 1,
    momentum: float = 0,
    scaling_alpha: float = 1,
    shuffle: bool = True,
    seed: int | None = None,
    verbose: bool = True,
    device: str = "auto",
    ff: Pass | None = None,
    bp: Pass | None = None,
) -> CNN:
    """A trained copy of the network. The rate alpha is multiplied by `scaling_alpha` after each epoch.

    Its `rL` starts at the first batch's loss L, and every batch appends 0.99 rL + 0.01 L. `ff` and `bp` are your own
    copies of cnnff and cnnbp; the network remembers them from then on.
    """
    net = with_passes(net, ff, bp).without_results()
    images = read_images(net, x, training=True)
    C, H, W, N = images.shape
    net.inputsize = (H, W, C)
    columns = [image_column(images, net.dtype), Column(read_targets(net, y, N), net.dtype)]
    first_rate, momentum = prepare_descent(net, alpha, momentum)
    checks.number("scaling_alpha", scaling_alpha, least=1e-6)

    def one_batch(net: CNN, batch: Sequence[ops.Array], tick: Tick) -> tuple[CNN, ops.Array]:
        x, y = batch
        net = run_pass(net, "ff", cnnff, x)
        net = run_pass(net, "bp", cnnbp, y)
        return cnnapplygrads(net, rate, momentum), net.L

    def scale_rate(net: CNN, notes: dict[str, str]) -> None:
        rate[...] *= scaling_alpha

    with device_for(net, device, work=3 * net.work() * N * checks.whole_number("numepochs", numepochs)):
        rate = on_device(first_rate, net.dtype)
        net, _ = running.train(
            net.working_copy(),
            one_batch,
            columns,
            batchsize=batchsize,
            numepochs=numepochs,
            seed=seed,
            shuffle=shuffle,
            verbose=verbose,
            rate_name="alpha",
            after_epoch=scale_rate,
            note_losses=_note_smoothed_losses,
        )
    return net


def _note_smoothed_losses(net: CNN, losses: np.ndarray) -> None:
    net.rL = np.array(list(accumulate(losses.tolist(), lambda rL, L: 0.99 * rL + 0.01 * L, initial=losses[0].item())))
