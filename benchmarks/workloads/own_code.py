"""A student's own code beside the same code in PyTorch: an activation function, a loss, and a loop on dl.Learner."""

import dataclasses
import functools

import numpy as np

import deeplearn as dl
from benchmarks import pytorch
from benchmarks.workload import Trial
from benchmarks.workloads.layer_networks import classifier, digits, torch_twin, training
from benchmarks.workloads.network_uses import Swish
from deeplearn import layers as L


def small_cnn(count, activation):
    """Two convolutions on MNIST. The first has the given activation function."""
    first = [L.Conv2d(5, 8), activation, L.MaxPool2d(2, stride=2)]
    second = [L.Conv2d(5, 16), L.ReLU(), L.MaxPool2d(2, stride=2)]
    x, labels, _, _ = dl.datasets.mnist(layout="images")
    return classifier((28, 28, 1), [*first, *second], 10), x[:count], labels[:count]


def perceptron(count):
    x, labels, _, _ = dl.datasets.mnist(layout="images")
    return classifier((28, 28, 1), [L.FullyConnected(100), L.ReLU()], 10), x[:count], labels[:count]


def own_loop(setting, make, batch, wants_dx=False):
    """The loop of docs/own-loops.md, with AdamW. With `wants_dx`, ours also finds dx, which PyTorch is spared."""
    net, x, labels = make()
    few = 3 * batch
    if setting is None:
        scores, one_hot = dl.Network(net.layers[:-2]), np.eye(10, dtype=np.float32)[labels]

        def epoch(count, shuffle):
            learner, losses = dl.Learner(scores, solver="adamw", inputs=x[:few], device="cpu"), []
            for images, t in dl.batches(x[:count], one_hot[:count], batch_size=batch, shuffle=shuffle):
                y, saved = learner.forward(images)
                e = np.exp(y - y.max(axis=1, keepdims=True))
                p = e / e.sum(axis=1, keepdims=True)
                losses.append(-np.log((p * t).sum(axis=1)).mean())
                _, gradients = learner.backward(saved, (p - t) / len(t), dx=wants_dx)
                learner.update(gradients)
            learner.network()
            return losses

        return Trial(lambda: epoch(len(x), True), lambda: epoch(few, False))

    import torch

    layers, model, inputs = torch_twin(net, setting, x, x[:few].mean(axis=(0, 1, 2)))
    biases = [p for name, p in layers.named_parameters() if name.endswith("bias")]
    others = [p for name, p in layers.named_parameters() if not name.endswith("bias")]
    optimiser = torch.optim.AdamW([{"params": others}, {"params": biases, "weight_decay": 0}], fused=True)
    run, y = functools.partial(pytorch.epoch, model, torch.nn.functional.cross_entropy, optimiser), torch.tensor(labels)
    return Trial(lambda: run(inputs, y, batch), lambda: run(inputs[:few], y[:few], batch, shuffle=False))


def twice_as_fast(name, build, **sizes):
    return dataclasses.replace(pytorch.row(name, build, pytorch.SETTINGS, **sizes), goal=2)


SIZES = ((8, 4000), (32, 8000), (128, 12_800))  # the batch size, and the samples in an epoch
NETWORKS = {"small CNN": lambda count: small_cnn(count, L.ReLU()), "digits": digits, "784-100-10": perceptron}

WORKLOADS = [
    *(
        twice_as_fast(
            f"own activation, small CNN, batch {batch}",
            training,
            make=functools.partial(small_cnn, count, Swish()),
            solver="sgdm",
            batch=batch,
        )
        for batch, count in SIZES
    ),
    *(
        twice_as_fast(f"own loop, {name}, batch {batch}", own_loop, make=functools.partial(make, count), batch=batch)
        for name, make in NETWORKS.items()
        for batch, count in SIZES
    ),
    pytorch.row(
        "own loop that finds dx, small CNN, batch 32",
        own_loop,
        make=functools.partial(NETWORKS["small CNN"], 8000),
        batch=32,
        wants_dx=True,
    ),
]
