"""The toolbox's NN, autoencoder and RBM on MNIST, through nntrain, nntest, saetrain and rbmtrain."""

import functools

import numpy as np

import deeplearn as dl
from benchmarks import pytorch
from benchmarks.workload import Trial, Workload

SETTINGS = ("eager", "compiled")
QUIET = {"verbose": False, "device": "cpu"}


def torch_twin(net, setting, x):
    """The same network with the same weights, and the data as a tensor."""
    import torch
    from torch import nn

    class TanhOpt(nn.Module):
        def forward(self, z):
            return torch.tanh(z * (2 / 3)) * 1.7159

    modules = []
    for W in net.W:
        dense = nn.Linear(W.shape[1] - 1, len(W))
        dense.weight.data, dense.bias.data = torch.tensor(W[:, 1:].copy()), torch.tensor(W[:, 0].copy())
        modules += [dense, nn.Sigmoid() if net.activation_function == "sigm" else TanhOpt()]
    return pytorch.tuned(setting, nn.Sequential(*modules[:-1], nn.Sigmoid()), torch.tensor(x))


def descent(net, model):
    """The loss and the optimiser."""
    import torch

    def loss_of(o, t):
        return torch.nn.functional.mse_loss(o, t, reduction="sum") / (2 * len(t))

    return loss_of, torch.optim.SGD(model.parameters(), net.learningRate, net.momentum, fused=True)


def training(setting, size, batch, count, **settings):
    x, y, _, _ = dl.datasets.mnist(layout="nn")
    x, y, few = x[:count], y[:count], 3 * batch
    net = dl.nnsetup(size, seed=0, **settings)
    if setting is None:
        train = functools.partial(dl.nntrain, net, batchsize=batch, **QUIET)
        return Trial(lambda: train(x, y), lambda: train(x[:few], y[:few], shuffle=False)[1])

    import torch

    (model, x), y = torch_twin(net, setting, x), torch.tensor(y)
    epoch = functools.partial(pytorch.epoch, model, *descent(net, model))
    return Trial(lambda: epoch(x, y, batch), lambda: epoch(x[:few], y[:few], batch, shuffle=False))


def testing(setting):
    train_x, train_y, x, y = dl.datasets.mnist(layout="nn")
    net, _ = dl.nntrain(dl.nnsetup([784, 100, 10], seed=0), train_x, train_y, seed=0, **QUIET)
    if setting is None:
        return Trial(*[lambda: dl.nntest(net, x, y, device="cpu")[0]] * 2)

    import torch

    (model, x), y = torch_twin(net, setting, x), torch.tensor(y)

    @torch.inference_mode()
    def error():
        return (model(x).argmax(1) != y.argmax(1)).float().mean().item()

    return Trial(error, error)


def autoencoder(setting):
    """The masks differ, so the answer is the first losses without masking."""
    x = dl.datasets.mnist(layout="nn")[0][:30_000]
    sae = dl.saesetup([784, 100], activation_function="sigm", learningRate=1, inputZeroMaskedFraction=0.5, seed=0)
    clean = sae.ae[0].copy()
    clean.inputZeroMaskedFraction = 0
    if setting is None:
        return Trial(
            lambda: dl.saetrain(sae, x, **QUIET), lambda: dl.nntrain(clean, x[:300], x[:300], shuffle=False, **QUIET)[1]
        )

    import torch

    model, x = torch_twin(clean, setting, x)
    loss_of, optimiser = descent(clean, model)

    def epoch():
        for rows in torch.randperm(len(x)).split(100):
            batch = x.index_select(0, rows)
            optimiser.zero_grad()
            loss = loss_of(model(torch.rand_like(batch).gt_(0.5).mul_(batch)), batch)
            loss.backward()
            optimiser.step()
            loss.item()

    return Trial(epoch, lambda: pytorch.epoch(model, loss_of, optimiser, x[:300], x[:300], 100, shuffle=False))


def coins(p):
    """Faster than torch.bernoulli."""
    return p.new_empty(p.shape).uniform_().lt_(p)


def divergence_step(v1, alpha, momentum, W, b, c, vW, vb, vc):
    h1 = coins(c.addmm(v1, W.T).sigmoid_())
    v2 = coins(b.addmm(h1, W).sigmoid_())
    h2 = c.addmm(v2, W.T).sigmoid_()
    rate, difference = alpha / len(v1), v1 - v2
    W += vW.addmm_(h1.T, v1, beta=momentum, alpha=rate).addmm_(h2.T, v2, alpha=-rate)
    b += vb.mul_(momentum).add_(difference.sum(0), alpha=rate)
    c += vc.mul_(momentum).add_((h1 - h2).sum(0), alpha=rate)
    return difference.square_().sum() / len(v1)


def contrastive_divergence(rbm, x, batch, step=divergence_step):
    """One epoch in PyTorch: its mean reconstruction error, and the new W, b and c."""
    import torch

    state = [torch.tensor(getattr(rbm, name)) for name in ("W", "b", "c", "vW", "vb", "vc")]
    batches = (x.index_select(0, rows) for rows in torch.randperm(len(x)).split(batch))
    return np.mean([step(v, rbm.alpha, rbm.momentum, *state).item() for v in batches]), state[:3]


def boltzmann(setting):
    """The samples differ, so the answer is the epoch's mean reconstruction error."""
    x = dl.datasets.mnist(layout="nn")[0][:30_000]
    rbm = dl.dbnsetup([100], x, alpha=0.1, momentum=0.5).rbm[0]
    if setting is None:
        return Trial(*[lambda: dl.rbmtrain(rbm, x, **QUIET).err[0]] * 2)

    import torch

    step, x = pytorch.tuned(setting, divergence_step, torch.tensor(x))
    return Trial(*[lambda: contrastive_divergence(rbm, x, 100, step)[0]] * 2)


def workload(name, build, goal=2, tolerance=1e-3):
    return Workload(name, functools.partial(build, None), pytorch.contestants(build, SETTINGS), goal, tolerance)


def epoch_of(size, batch, count, goal=2, **settings):
    build = functools.partial(training, size=size, batch=batch, count=count, **settings)
    return workload(f"nntrain, {'-'.join(map(str, size))}, batch {batch}", build, goal)


WORKLOADS = [
    epoch_of([784, 100, 10], 100, 60_000),
    epoch_of([784, 100, 10], 1, 2_000, learningRate=0.02),
    epoch_of([784, 1000, 1000, 10], 100, 6_000, goal=1, learningRate=0.1),
    workload("nntest, 10,000 rows", testing, goal=1, tolerance=0.003),
    workload("saetrain, 784-100, denoising", autoencoder),
    workload("rbmtrain, 784-100", boltzmann, tolerance=0.02),
]
