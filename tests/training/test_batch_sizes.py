"""No trainer takes a step on a few left-over samples."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deeplearn as dl
from deeplearn import layers as L
from deeplearn.training.samples import Run, batch_sizes


@given(st.integers(1, 3000), st.integers(1, 300))
def test_every_sample_is_used_and_no_batch_is_less_than_half_full(count, batch_size):
    sizes = batch_sizes(count, batch_size)
    assert sum(sizes) == count
    assert min(sizes) >= min(count, batch_size / 2)
    assert min(sizes) > 1 or 1 in (count, batch_size)
    assert set(sizes[:-2]) <= {batch_size} and len(set(sizes)) <= 3
    if batch_size != 2:
        assert max(sizes) <= batch_size and len(sizes) == -(-count // batch_size)
    assert [run.size for run in Run.covering(count, batch_size) for _ in range(run.batches)] == sizes


@pytest.mark.parametrize(
    ("count", "batch_size", "sizes"),
    [(12, 4, [4, 4, 4]), (10, 4, [4, 4, 2]), (9, 4, [4, 3, 2]), (3, 4, [3]), (5, 2, [2, 3]), (3, 1, [1, 1, 1])],
)
def test_a_network_is_trained_on_these_batches(count, batch_size, sizes):
    """With a rate of 0 and outputs of 0, a step's loss is a multiple of the mean of its squared targets."""
    net = dl.Network([L.FeatureInput(1), L.FullyConnected(1, initializer="zeros"), L.Regression()], seed=0)
    targets = np.arange(1.0, count + 1)
    options = {"batch_size": batch_size, "learn_rate": 0, "epochs": 1, "shuffle": False, "verbose": False}
    losses = dl.train(net, np.zeros((count, 1)), targets, **options).history.loss
    batches = np.split(targets, np.cumsum(sizes)[:-1])
    assert losses == pytest.approx([np.mean(batch**2) / 2 for batch in batches])


def test_the_toolbox_shares_a_small_last_batch():
    x, y = np.random.default_rng(0).random((21, 3)), np.eye(2)[np.arange(21) % 2]
    nn = dl.nnsetup([3, 2], learningRate=0, seed=0)
    _, losses = dl.nntrain(nn, x, y, batchsize=10, shuffle=False, verbose=False)
    batches = slice(0, 10), slice(10, 16), slice(16, 21)
    assert losses == pytest.approx([dl.nnff(nn, x[rows], y[rows]).L for rows in batches], rel=1e-5)


def test_one_row_more_than_a_batch_does_not_distort_the_measured_statistics():
    """The first layer would turn a row alone into 0, and the second would then measure a variance of 32/33."""
    x = np.random.default_rng(0).normal(size=(33, 3))
    net = dl.Network([L.FeatureInput(3), L.BatchNorm(), L.BatchNorm(), L.Regression()], seed=0)
    net = dl.train(net, x, x, batch_size=32, learn_rate=0, epochs=1, seed=0, verbose=False)
    assert net[2].variance == pytest.approx(np.ones(3), abs=1e-3)


def test_toolbox_trainers_count_the_steps_when_a_lone_sample_joins_the_last_pair():
    x, options = np.random.default_rng(0).random((5, 6, 6)), {"batchsize": 2, "seed": 0, "verbose": False}
    cae = dl.scaesetup([{"outputmaps": 1, "inputkernel": 2}], x, seed=0).cae[0]
    assert len(dl.caetrain(cae, x, rounds=12, **options).rL) == 1 + 12
    rbm = dl.dbnsetup([2], x[:, 0]).rbm[0]
    assert len(dl.rbmtrain(rbm, x[:, 0], numepochs=6, **options).err) == 6
