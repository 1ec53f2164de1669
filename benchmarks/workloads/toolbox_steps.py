"""The toolbox called a step at a time, as a student does; its predictors on one sample; and the rest of the DBN.

Each of our calls checks the network, which users may have edited, and returns a new one. PyTorch does neither.
"""

import functools

import numpy as np

import deeplearn as dl
from benchmarks import pytorch
from benchmarks.workload import Trial
from benchmarks.workloads import toolbox_cnn, toolbox_nn, untuned
from benchmarks.workloads.toolbox_nn import QUIET

CPU, STEPS, EAGER = {"device": "cpu"}, 20, ("eager",)


def our_steps(net, passes, batches):
    """`passes` takes a network through one batch, and gives the loss and the next network."""

    def run():
        current, losses = net, []
        for batch in batches:
            loss, current = passes(current, *batch)
            losses.append(loss)
        return losses

    return Trial(run, lambda: run()[:5])


def torch_steps(model, loss_of, optimiser, x, y, batch):
    run = functools.partial(pytorch.epoch, model, loss_of, optimiser, x, y, batch, shuffle=False)
    return Trial(run, lambda: run()[:5])


def cnn_steps(setting, batch):
    x, y, _, _ = dl.datasets.mnist(layout="cnn")
    cnn = toolbox_cnn.network(toolbox_cnn.LAB, "s", x, y)
    x, y = x[:, :, : STEPS * batch], y[:, : STEPS * batch]

    def passes(net, x, y):
        net = dl.cnnbp(dl.cnnff(net, x, **CPU), y, **CPU)
        return net.L, dl.cnnapplygrads(net, **CPU)

    if setting is None:
        return our_steps(cnn, passes, list(zip(np.split(x, STEPS, -1), np.split(y, STEPS, -1), strict=True)))

    import torch

    def loss_of(o, t):
        return torch.nn.functional.mse_loss(o, t, reduction="sum") / (2 * len(t))

    model, x, y = toolbox_cnn.torch_twin(cnn, setting, x, y)
    return torch_steps(model, loss_of, torch.optim.SGD(model.parameters(), 1, fused=True), x, y, batch)


def nn_steps(setting, batch):
    x, y = (table[: STEPS * batch] for table in dl.datasets.mnist(layout="nn")[:2])
    nn = dl.nnsetup([784, 100, 10], learningRate=0.1, seed=0)

    def passes(net, x, y):
        net = dl.nnbp(dl.nnff(net, x, y, **CPU), **CPU)
        return net.L, dl.nnapplygrads(net, **CPU)

    if setting is None:
        return our_steps(nn, passes, list(zip(np.split(x, STEPS), np.split(y, STEPS), strict=True)))

    import torch

    model, x = toolbox_nn.torch_twin(nn, setting, x)
    return torch_steps(model, *toolbox_nn.descent(nn, model), x, torch.tensor(y), batch)


def cae_steps(setting, batch):
    if setting is not None:
        return untuned.autoencoder(setting, STEPS, batch)
    cae, x = untuned.cae_and_digits(STEPS * batch)

    def passes(net, x):
        net = dl.caebp(dl.caedown(dl.caeup(net, x, **CPU), **CPU), x, **CPU)
        return net.L, dl.caeapplygrads(net, **CPU)

    run, _ = our_steps(cae, passes, [(part,) for part in np.split(x, STEPS)])
    return Trial(run, lambda: run()[:3])


def torch_predictor(predict):
    import torch

    return Trial(*[torch.inference_mode()(lambda: predict().numpy())] * 2)


def cnn_prediction(setting, count):
    x, y, _, _ = dl.datasets.mnist(layout="cnn")
    cnn = dl.cnntrain(toolbox_cnn.network(toolbox_cnn.LAB, "s", x, y), x[..., :30_000], y[:, :30_000], seed=0, **QUIET)
    if setting is None:
        return Trial(*[lambda: dl.cnnpredict(cnn, x[:, :, :count], **CPU)] * 2)
    model, x, _ = toolbox_cnn.torch_twin(cnn, setting, x[:, :, :1000], y)
    return torch_predictor(lambda: model(x[:count]).argmax(1))


def nn_prediction(setting, count):
    x, y, _, _ = dl.datasets.mnist(layout="nn")
    nn, _ = dl.nntrain(dl.nnsetup([784, 100, 10], seed=0), x[:10_000], y[:10_000], seed=0, **QUIET)
    if setting is None:
        return Trial(*[lambda: dl.nnpredict(nn, x[:count], **CPU)] * 2)
    model, x = toolbox_nn.torch_twin(nn, setting, x[:count])
    return torch_predictor(lambda: model(x).argmax(1))


def trained_rbm():
    x = dl.datasets.mnist(layout="nn")[0]
    return dl.rbmtrain(dl.dbnsetup([100], x, alpha=0.1).rbm[0], x[:10_000], seed=0, **QUIET), x


def rbm_round_trip(setting, count):
    rbm, x = trained_rbm()
    if setting is None:

        def run():
            return dl.rbmdown(rbm, dl.rbmup(rbm, x[:count], **CPU), **CPU)

        return Trial(run, lambda: run()[:3])

    import torch

    W, b, c = (torch.tensor(array) for array in (rbm.W, rbm.b, rbm.c))
    run, _ = torch_predictor(lambda: b.addmm(c.addmm(torch.from_numpy(x[:count]), W.T).sigmoid_(), W).sigmoid_())
    return Trial(run, lambda: run()[:3])


def gibbs(setting, chains, steps):
    """The samples differ, so the answer is the mean of many short chains."""
    rbm, x = trained_rbm()
    if setting is None:
        sample = functools.partial(dl.dbnsample, rbm, seed=0, **CPU)
    else:
        import torch

        W, b, c = (torch.tensor(array) for array in (rbm.W, rbm.b, rbm.c))

        @torch.inference_mode()
        def sample(start, steps):
            v = torch.from_numpy(start)
            for _ in range(steps):
                p = b.addmm(toolbox_nn.coins(c.addmm(v, W.T).sigmoid_()), W).sigmoid_()
                v = toolbox_nn.coins(p)
            return p.numpy()

    return Trial(lambda: sample(x[:chains], steps=steps), lambda: sample(x[:5000], steps=3).mean(axis=0))


def belief_network(setting, sizes, batch, count):
    """The samples differ, so the answer is each layer's mean reconstruction error."""
    x = dl.datasets.mnist(layout="nn")[0][:count]
    dbn = dl.dbnsetup(sizes, x, alpha=0.1, momentum=0.5)
    if setting is None:
        return Trial(*[lambda: [rbm.err[0] for rbm in dl.dbntrain(dbn, x, batchsize=batch, seed=0, **QUIET).rbm]] * 2)

    import torch

    def run():
        rows, errors = torch.from_numpy(x), []
        for rbm in dbn.rbm:
            error, (W, _, c) = toolbox_nn.contrastive_divergence(rbm, rows, batch)
            errors.append(error)
            rows = rows if rbm is dbn.rbm[-1] else c.addmm(rows, W.T).sigmoid_()
        return errors

    return Trial(run, run)


WORKLOADS = [
    *(pytorch.row(f"steps: cnnff, cnnbp, cnnapplygrads, batch {n}", cnn_steps, batch=n) for n in (1, 1000)),
    pytorch.row("steps: cnnff, cnnbp, cnnapplygrads, batch 50", cnn_steps, goal=1.5, batch=50),
    *(pytorch.row(f"steps: nnff, nnbp, nnapplygrads, batch {n}", nn_steps, EAGER, batch=n) for n in (7, 1000)),
    *(pytorch.row(f"steps: caeup to caeapplygrads, batch {n}", cae_steps, batch=n) for n in (1, 101)),
    pytorch.row("cnnpredict, one", cnn_prediction, count=1),
    pytorch.row("nnpredict, one", nn_prediction, EAGER, count=1),
    pytorch.row("nnpredict, 1,000", nn_prediction, EAGER, count=1000),
    *(pytorch.row(f"rbmup and rbmdown, {n:,}", rbm_round_trip, EAGER, count=n) for n in (7, 10_000)),
    pytorch.row("dbnsample, 7 chains of 1,000 steps", gibbs, EAGER, 0.05, chains=7, steps=1000),
    pytorch.row("dbnsample, 1,000 chains of 30 steps", gibbs, EAGER, 0.05, chains=1000, steps=30),
    pytorch.row("dbntrain, 784-37-11, batch 7", belief_network, EAGER, 0.05, sizes=[37, 11], batch=7, count=3500),
    pytorch.row(
        "dbntrain, 784-500-500, batch 1000", belief_network, EAGER, 0.05, sizes=[500, 500], batch=1000, count=10_000
    ),
]
