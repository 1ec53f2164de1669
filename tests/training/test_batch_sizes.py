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
