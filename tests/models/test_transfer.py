"""A trained network with a new task."""

import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L
from deeplearn import ops

X = np.random.default_rng(0).random((12, 6, 6, 2))
LABELS = ["a", "b", "c"] * 4


@pytest.fixture(scope="module")
def base():
    """A graph with a skip connection, trained on two classes."""
    stem = [L.ImageInput((6, 6, 2)), L.Conv2d(3, 3, name="stem"), L.BatchNorm(name="norm"), L.ReLU(name="fork")]
    rest = [L.Conv2d(3, 3, padding="same", name="branch"), L.Addition(name="add"), L.ResidualBlock(3, name="block")]
    head = [L.GlobalAveragePool2d(name="pool"), L.FullyConnected(2), L.Softmax(), L.Classification()]
    net = dl.Network([*stem, *rest, *head], [("fork", "add")], seed=0)
    return dl.train(net, X, [0, 1] * 6, epochs=1, seed=0, verbose=False, device="numpy")


@pytest.mark.parametrize(("task", "targets"), [({"classes": 3}, LABELS), ({"responses": 1}, np.arange(12.0))])
def test_a_new_head_keeps_the_features_and_learns_its_own_task(base, task, targets):
    net = dl.models.replace_head(base, **task, seed=0)
    np.testing.assert_array_equal(net.activations(X, "pool"), base.activations(X, "pool"))
    trained = dl.train(net, X, targets, epochs=5, seed=0, verbose=False, device="numpy")
    assert trained.history.loss[-1] < trained.history.loss[0]
    assert trained.predict(X).shape == (12, *task.values())
    assert base.classes.tolist() == [0, 1]


def test_the_seed_decides_the_new_weights_and_a_head_can_be_replaced_again(base):
    first, same, other = (dl.models.replace_head(base, classes=3, seed=seed) for seed in (1, 1, 2))
    assert (first["head"].weights == same["head"].weights).all() and (
        first["head"].weights != other["head"].weights
    ).all()
    again = dl.models.replace_head(first, responses=2, learn_rate_factor=10)
    assert (again["head"].units, again["head"].learn_rate_factor) == (2, 10)


def test_frozen_layers_keep_weights_and_statistics_and_cost_no_backward_pass(base, device, monkeypatch):
    net = dl.models.replace_head(base, classes=3, seed=0).freeze(until="block")
    for backward in ("conv_backward_input", "conv_backward_weights", "batch_norm_backward", "mean_pool_backward"):
        monkeypatch.delattr(ops, backward)
    trained = dl.train(net, 0.5 * X, LABELS, epochs=4, seed=0, verbose=False, device=device)
    for path, layer in net.graph.walk():
        same = all(np.array_equal(array, trained[path].arrays()[name]) for name, array in layer.arrays().items())
        assert same == (path != "head"), path


def test_a_slowed_layer_moves_by_its_factor(base):
    net = dl.models.replace_head(base, classes=3, seed=0)
    steps = [
        dl.train(start, X, LABELS, epochs=1, seed=0, verbose=False, device="numpy")["stem"].weights
        - net["stem"].weights
        for start in (net, net.with_factors("stem", learn_rate=0.1))
    ]
    np.testing.assert_allclose(steps[1], 0.1 * steps[0], atol=1e-7)


def test_an_unclear_task_or_head_is_refused(base):
    with pytest.raises(ValueError, match="either"):
        dl.models.replace_head(base)
    with pytest.raises(ValueError, match="remove_layers"):
        dl.models.replace_head(base.remove_layers("fc1", "softmax1", "classification1"), classes=2)


@pytest.mark.slow
def test_on_flowers_frozen_features_reach_82_percent_and_fine_tuning_does_better(shared):
    """The recipe of docs/pretrained.md, as the mean of its three splits."""
    try:
        net = dl.models.pretrained("resnet18")
    except (OSError, ImportError) as error:
        pytest.skip(f"needs the Hugging Face hub: {error}")
    from benchmarks.flowers_transfer import accuracies

    splits = list(accuracies(net, dl.ImageFolder(shared / "data" / "flowers")))
    for linear, tuned in np.mean(splits, axis=0):
        assert 0.82 <= linear < tuned
