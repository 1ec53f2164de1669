"""A short run of every trainer, for the tests that all of them must pass."""

import numpy as np

import deeplearn as dl
from deeplearn import layers as L
from tests.network.examples import convnet, pictures

IMAGES, LABELS = pictures(24, (6, 6, 1))
ROWS, STACK = IMAGES.reshape(24, -1), np.moveaxis(IMAGES[..., 0], 0, -1)
TARGETS = (LABELS[:, None] == np.unique(LABELS)).astype(float)


def cnntrain(rate=1, **options):
    net = dl.cnnsetup("2c3", STACK, TARGETS.T, seed=0)
    return lambda: dl.cnntrain(net, STACK, TARGETS.T, alpha=rate, batchsize=8, numepochs=2, **options)


def nntrain(rate=0.1, **options):
    nn = dl.nnsetup([36, 5, 3], output="linear", seed=0)
    nn.learningRate = rate
    return lambda: dl.nntrain(nn, ROWS, TARGETS, batchsize=8, numepochs=2, **options)[0]


def saetrain(rate=1, **options):
    sae = dl.saesetup([36, 5, 4], seed=0)
    sae.ae[1].learningRate = rate
    return lambda: dl.saetrain(sae, ROWS, batchsize=8, **options)


def rbmtrain(rate=0.1, **options):
    rbm = dl.dbnsetup([5], ROWS, alpha=rate).rbm[0]
    return lambda: dl.rbmtrain(rbm, ROWS, batchsize=8, numepochs=2, **options)


def dbntrain(rate=0.1, **options):
    dbn = dl.dbnsetup([5, 4], ROWS, alpha=0.1)
    dbn.rbm[1].alpha = rate
    return lambda: dl.dbntrain(dbn, ROWS, batchsize=8, **options)


def caetrain(rate=0.1, **options):
    cae = _scae().cae[0]
    cae.alpha = rate
    return lambda: dl.caetrain(cae, STACK, batchsize=8, rounds=4, **options)


def scaetrain(rate=0.1, **options):
    scae = _scae()
    scae.cae[1].alpha = rate
    return lambda: dl.scaetrain(scae, STACK, batchsize=8, rounds=4, **options)


def layer_network(rate=0.01, **options):
    net = convnet(size=(6, 6, 1))
    options |= {"epochs": 3, "batch_size": 8, "validation": (IMAGES, LABELS), "keep": "best"}
    return lambda: dl.train(net, IMAGES, LABELS, learn_rate=rate, **options)


def mlp(rate=0.3, **options):
    return lambda: dl.mlp(ROWS, LABELS, 3, iters=6, test_each=2, rate=rate, **options)


def deepnet(rate=0.01, **options):
    architecture = ["conv", [3, 3, 1, 2], "bnorm", "relu", "conv", [4, 4, 2, 3]]
    return lambda: dl.deepnet(IMAGES, LABELS, architecture, epochs=2, batch=8, rate=rate, **options)


def detector(rate=0.001, **options):
    truth = dl.detection.digit_scenes(2, size=48, digits=1, heights=(16, 20), seed=0)
    backbone = dl.Network([L.ImageInput((48, 48, 1)), L.Conv2d(8, 4, stride=8), L.ReLU()], seed=0)
    return lambda: dl.detection.train_faster_rcnn(truth, backbone, epochs=2, learn_rate=rate, **options)


def _scae():
    layer = {"outputmaps": 2, "inputkernel": 3, "outputkernel": 3, "scale": 1}
    return dl.scaesetup([layer, layer], STACK, seed=0)


# Each takes a learning rate and options, and gives a function that calls the trainer and nothing else.
TRAINERS = [layer_network, cnntrain, nntrain, saetrain, rbmtrain, dbntrain, caetrain, scaetrain, mlp, deepnet, detector]
QUIET = {"seed": 0, "verbose": False, "device": "numpy"}


def stored_arrays(tree):
    """Every array of floats that `dl.save` would store of a model, apart from its record of training."""
    if hasattr(tree, "description"):
        return stored_arrays(tree.description())
    if isinstance(tree, dict):
        tree = [value for name, value in tree.items() if name not in ("history", "result", "rL", "err")]
    if isinstance(tree, list | tuple):
        return [array for item in tree for array in stored_arrays(item)]
    return [tree] if isinstance(tree, np.ndarray) and tree.dtype.kind == "f" else []


def same_model(first, second):
    arrays = stored_arrays(first), stored_arrays(second)
    return len(arrays[0]) == len(arrays[1]) > 0 and all(map(np.array_equal, *arrays))
