"""Some training steps of each family of models, through the public calls."""

import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L
from deeplearn import ops
from deeplearn.ops.gpu import device as gpu

pytestmark = pytest.mark.skipif(not ops.has_gpu(), reason="needs CuPy and an NVIDIA GPU")

IMAGES = np.random.default_rng(0).random((45, 12, 12), np.float32)
ROWS, LABELS = IMAGES.reshape(45, -1), np.arange(45) % 3
TARGETS = np.eye(3, dtype=np.float32)[LABELS]


def cnn(**options):
    x, y = np.moveaxis(IMAGES, 0, -1), TARGETS.T
    net = dl.cnntrain(dl.cnnsetup("3c3-2m-4c2-2s", x, y, seed=0), x, y, batchsize=10, numepochs=4, **options)
    return net.layers[1].k


def nn(**options):
    settings = {"dropoutFraction": 0.2, "nonSparsityPenalty": 0.1, "learningRate": 0.1, "scaling_learningRate": 0.5}
    net = dl.nnsetup([144, 9, 3], activation_function="sigm", output="softmax", seed=0, **settings)
    return dl.nntrain(net, ROWS, TARGETS, batchsize=10, numepochs=4, **options)[0].W[0]


def autoencoder(**options):
    sae = dl.saesetup([144, 9], inputZeroMaskedFraction=0.5, learningRate=0.1, seed=0)
    return dl.saetrain(sae, ROWS, batchsize=9, **options).ae[0].W[0]


def boltzmann_machine(**options):
    return dl.rbmtrain(dl.dbnsetup([9], ROWS, alpha=0.1).rbm[0], ROWS, batchsize=9, **options).W


def convolutional_autoencoder(**options):
    scae = dl.scaesetup([{"outputmaps": 3, "inputkernel": 3, "scale": 2, "noise": 0.2}], IMAGES, seed=0)
    return dl.scaetrain(scae, IMAGES, batchsize=9, rounds=8, **options).cae[0].ik


def trained(layers, x, **options):
    net = dl.Network([*layers, L.FullyConnected(3, name="last"), L.Softmax(), L.Classification()], seed=0)
    return dl.train(net, x, LABELS, batch_size=9, epochs=3, **options)["last"].weights


def residual_network(**options):
    layers = [L.ImageInput((12, 12, 1)), L.Conv2d(3, 4), L.BatchNorm(decay=0.1), L.ReLU(), L.MaxPool2d(2)]
    layers += [L.ResidualBlock(6, stride=2), L.Dropout(0.3), L.GlobalAveragePool2d()]
    return trained(layers, IMAGES, augment=dl.Augmenter(rotate=20), schedule=dl.Piecewise(1, 0.5), **options)


def recurrent_network(**options):
    sequences = [image[: 5 + number % 2] for number, image in enumerate(IMAGES)]
    layers = [L.SequenceInput(12), L.GRU(4), L.BiLSTM(5, output="last")]
    return trained(layers, sequences, solver="adam", clip=0.1, **options)


def deepnet(**options):
    architecture = ["conv", [9, 9, 1, 4], "bnorm", "mpool", 2, "relu", "conv", [3, 3, 4, 3]]
    return dl.deepnet(IMAGES, LABELS, architecture, batch=9, epochs=2, **options).result.last[0].weights


FAMILIES = [
    cnn,
    nn,
    autoencoder,
    boltzmann_machine,
    convolutional_autoencoder,
    residual_network,
    recurrent_network,
    deepnet,
]


@pytest.fixture
def replays(monkeypatch):
    """A list that grows by one at each launch of a graph."""
    from deeplearn.ops.gpu.driver import Graph

    launches, launch = [], Graph.launch
    monkeypatch.setattr(Graph, "launch", lambda graph: launches.append(launch(graph)))
    return launches


@pytest.mark.parametrize("family", FAMILIES)
def test_replayed_training_gives_the_plain_weights_as_numpy_and_a_seed_repeats(family, replays):
    weights, again, plain = (family(seed=0, verbose=False, device=device) for device in ("gpu", "gpu", "numpy"))
    assert replays and type(weights) is np.ndarray
    np.testing.assert_array_equal(weights, again)
    np.testing.assert_allclose(weights, plain, rtol=0, atol=2e-5 * np.abs(plain).max(), equal_nan=False)


@pytest.mark.parametrize("family", [cnn, residual_network, recurrent_network])
def test_data_that_does_not_fit_is_streamed_to_the_same_weights(family, monkeypatch, replays):
    resident = family(seed=0, verbose=False, device="gpu")
    monkeypatch.setattr(gpu, "SHARE_FOR_DATA", 0)
    replays.clear()
    np.testing.assert_array_equal(family(seed=0, verbose=False, device="gpu"), resident)
    assert replays
