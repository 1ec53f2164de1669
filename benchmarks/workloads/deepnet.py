"""deepnet on MNIST at 16x16, with validation after every epoch."""

import copy
import functools

import numpy as np

import deeplearn as dl
from benchmarks import pytorch
from benchmarks.workload import Trial, Workload

ARCHITECTURE = [
    *("conv", [5, 5, 1, 10], "bnorm", "mpool", 3, "relu"),
    *("conv", [5, 5, 10, 20], "bnorm", "mpool", 2, "relu"),
    *("conv", [5, 5, 20, 10]),
]


def digits(per_class):
    """Training images, their labels, and a quarter as many to validate on."""
    x, labels, _, _ = dl.datasets.small_digits(per_class)
    train, held_out = dl.split(labels, 0.8, seed=0)
    return x[train], labels[train], x[held_out], labels[held_out]


def torch_twin(p):
    """The layers of the pipeline, with its weights."""
    import torch
    from torch import nn

    modules = []
    for layer in (step.layer for step in p[:-2]):
        if isinstance(layer, dl.layers.Conv2d):
            modules.append(nn.Conv2d(*layer.weights.shape[2:], layer.size))
            modules[-1].weight.data = torch.tensor(layer.weights.transpose(3, 2, 0, 1).copy())
            modules[-1].bias.data = torch.tensor(layer.bias)
        elif isinstance(layer, dl.layers.BatchNorm):
            modules.append(nn.BatchNorm2d(len(layer.scale), momentum=0.05))
        elif isinstance(layer, dl.layers.MaxPool2d):
            modules.append(nn.MaxPool2d(layer.size, layer.stride))
        else:
            modules.append(nn.ReLU(inplace=True))
    return nn.Sequential(*modules, nn.Flatten())


def training(setting, per_class, epochs):
    """The answer is the change in the first filters after five steps on one batch, from the same weights."""
    x, labels, vx, vlabels = digits(per_class)
    few = slice(None, None, len(x) // 50)
    train = functools.partial(dl.deepnet, validation=(vx, vlabels), verbose=False, seed=0, device="cpu")
    start = train(x[few], labels[few], ARCHITECTURE, rate=0, epochs=1)
    if setting is None:
        return Trial(
            lambda: train(x, labels, ARCHITECTURE, epochs=epochs),
            lambda: train(x[few], labels[few], init=start, epochs=5).result.last[0].weights - start[0].weights,
        )

    import torch

    net = torch_twin(start)
    model, x = pytorch.tuned(setting, net, torch.tensor(x)[:, None])
    vx = pytorch.tuned(setting, net, torch.tensor(vx)[:, None])[1]
    labels, vlabels = torch.tensor(labels), torch.tensor(vlabels)
    decayed = [p for m in net if isinstance(m, torch.nn.Conv2d) for p in m.parameters()]
    others = [p for m in net if isinstance(m, torch.nn.BatchNorm2d) for p in m.parameters()]
    optimiser = torch.optim.SGD([{"params": decayed, "weight_decay": 5e-4}, {"params": others}], 0.001, 0.9, fused=True)
    epoch = functools.partial(pytorch.epoch, model, torch.nn.functional.cross_entropy, optimiser, batch=50)

    def run():
        least, best = np.inf, None
        for _ in range(epochs):
            model.train()
            epoch(x, labels)
            model.eval()
            with torch.no_grad():
                error = (torch.cat([model(part) for part in vx.split(200)]).argmax(1) != vlabels).sum().item()
            if error < least:
                least, best = error, copy.deepcopy(net.state_dict())
        return best

    def change():
        for _ in range(5):
            epoch(x[few], labels[few])
        return net[0].weight.detach().numpy().transpose(2, 3, 1, 0) - start[0].weights

    return Trial(run, change)


def workload(name, goal, **sizes):
    build = functools.partial(training, **sizes)
    return Workload(f"deepnet, {name}", functools.partial(build, None), pytorch.contestants(build), goal, 0.02)


WORKLOADS = [
    workload("1,000 digits of 16x16, 20 epochs", 3, per_class=100, epochs=20),
    workload("10,000 digits of 16x16, 2 epochs", 3, per_class=1000, epochs=2),
]
