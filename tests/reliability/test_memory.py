"""Memory follows the batch: not the number of steps, and not the data. Run with -s -m "" to see the figures."""

import gc
import tracemalloc

import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L
from tests.ops.support import traced_memory
from tests.reliability.kinds import QUIET, classifier

SIDE, BATCH = 16, 10
DEEPNET = ["conv", [5, 5, 1, 4], "bnorm", "mpool", [4, 4], "relu", "conv", [3, 3, 4, 3]]


def rows(x):
    return x.reshape(len(x), -1)


def cnn(x, y, epochs):
    x = np.moveaxis(x, 0, -1)
    dl.cnntest(dl.cnntrain(dl.cnnsetup("2c-4s", x, y, seed=0), x, y, batchsize=BATCH, numepochs=epochs, **QUIET), x, y)


def nn(x, y, epochs):
    net, _ = dl.nntrain(dl.nnsetup([SIDE**2, 8, 3], seed=0), rows(x), y, batchsize=BATCH, numepochs=epochs, **QUIET)
    dl.nntest(net, rows(x), y)


def network(x, y, epochs):
    net = classifier(L.ImageInput((SIDE, SIDE)), L.Conv2d(5, 2), L.BatchNorm(), L.ReLU(), L.MaxPool2d(4, stride=4))
    dl.train(net, x, y, epochs=epochs, batch_size=BATCH, **QUIET).classify(x)


def sequences(x, y, epochs):
    net = classifier(L.SequenceInput(SIDE), L.LSTM(4, output="last"))
    dl.train(net, x, y, epochs=epochs, batch_size=BATCH, **QUIET).classify(x)


def mlp(x, y, epochs):
    dl.mlp(rows(x), y, 8, iters=epochs, batch=BATCH, **QUIET).classify(rows(x))


def deepnet(x, y, epochs):
    dl.deepnet(x, y, DEEPNET, epochs=epochs, batch=BATCH, **QUIET).classify(x)


def peak(door, samples, epochs):
    """The most bytes that training and then testing hold at one time, beside the data; and the data's bytes."""
    x, y = np.random.default_rng(0).random((samples, SIDE, SIDE), np.float32), np.arange(samples) % 3
    gc.collect()
    with traced_memory():
        door(x, y, epochs)
        return tracemalloc.get_traced_memory()[1], x.nbytes


every_door = pytest.mark.parametrize("door", [cnn, nn, network, sequences, mlp, deepnet], indirect=True)


@pytest.fixture
def door(request):
    x = np.zeros((300, SIDE, SIDE), np.float32)
    request.param(x, np.arange(300) % 3, 1)  # so that kernels are loaded before anything is measured
    return request.param


@every_door
def test_ten_thousand_more_steps_cost_only_their_history(door):
    (short, _), (long, _) = peak(door, 1250, epochs=2), peak(door, 1250, epochs=102)
    print(f"{door.__name__}: {short / 1e6:.1f} MB, and {long / 1e6:.1f} MB with 100 more epochs")
    assert long - short < 2e6


@pytest.mark.slow
@every_door
def test_ten_times_the_data_costs_no_more_than_the_data(door):
    (small, few), (large, many) = peak(door, 10_000, epochs=1), peak(door, 100_000, epochs=1)
    growth = (large - small) / (many - few)
    print(f"{door.__name__}: {small / 1e6:.1f} MB, then {large / 1e6:.1f} MB: {growth:.2f} for each byte of data")
    assert growth < 0.15


@pytest.mark.parametrize("door", [mlp, deepnet], indirect=True)
def test_holding_rows_out_makes_no_copy_of_the_data(door):
    held, data = peak(door, 50_000, epochs=1)
    assert held < 0.4 * data
