"""Training: cnnff, cnnbp and cnnapplygrads on one batch after another."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deeplearn import checks, ops
from deeplearn.toolbox import running
from deeplearn.toolbox.cnn.cnnapplygrads import cnnapplygrads, prepare_descent
from deeplearn.toolbox.cnn.cnnbp import cnnbp
from deeplearn.toolbox.cnn.cnnff import cnnff
from deeplearn.toolbox.cnn.images import image_column, read_images, read_targets
from deeplearn.toolbox.cnn.network import CNN
from deeplearn.toolbox.cnn.passes import Pass, device_for, pass_of, with_passes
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
    """Return a trained copy of the network. The rate alpha is multiplied by `scaling_alpha` after each epoch.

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
    ff, bp = pass_of(net, "ff", cnnff), pass_of(net, "bp", cnnbp)

    with device_for(net, device, work=3 * net.work() * N * checks.whole_number("numepochs", numepochs)):
        net, rate = net.working_copy(), on_device(first_rate, net.dtype)
        training = running.Training(lambda: net, _loss, _note_smoothed_losses)
        with training.run(columns, batchsize, numepochs, shuffle, seed, verbose) as run:
            for _epoch in run.epochs():
                for batch_x, batch_y in run.batches():
                    net = ff(net, batch_x)  # forward: cnnff
                    net = bp(net, batch_y)  # backward: cnnbp
                    run.report(net.L)
                    net = cnnapplygrads(net, rate, momentum)  # update
                rate *= scaling_alpha
        return training.result()


def _loss(net: CNN, batch: Sequence[ops.Array], tick: Tick) -> ops.Array:
    x, y = batch
    net = pass_of(net, "ff", cnnff)(net, x)
    return pass_of(net, "bp", cnnbp)(net, y).L


def _note_smoothed_losses(net: CNN, losses: np.ndarray) -> None:
    rL = [losses[0]]
    for L in losses:
        rL.append(0.99 * rL[-1] + 0.01 * L)
    net.rL = np.array(rL)
