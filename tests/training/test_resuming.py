"""resume= goes on with the run that it is asked to, or says why it cannot."""

import os
import shutil

import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L
from deeplearn.io import store
from tests.network.examples import PReLU, classifier, convnet, pictures, same_arrays, train

X, LABELS = pictures()


def network(seed=0, **options):
    return convnet(L.Dropout(0.2, name="drop"), seed=seed, **options)


def edited(layer, name, value, net=None):
    net = net or network()
    setattr(net[layer], name, value)
    return net


@pytest.fixture
def run(tmp_path):
    train(network(), X, LABELS, epochs=4, checkpoint=tmp_path / "run")
    return tmp_path / "run"


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (lambda: convnet(L.Dropout(0.5, name="drop")), "probability=0.2 in 'drop', not 0.5"),
        (lambda: edited("drop", "probability", 0.5), "probability=0.2 in 'drop', not 0.5"),
        (lambda: edited("norm", "decay", 0.1), "decay=None"),
        (lambda: edited("in", "normalization", "zscore"), "normalization='zerocenter'"),
        (lambda: edited("in", "mean", [5, 5]), "mean="),
        (lambda: edited("out", "classes", ["c", "b", "a"]), "classes="),
        (lambda: edited("out", "class_weights", [1, 2, 3]), "class_weights=None"),
        (lambda: edited("fc", "bias", [1, 2, 3]), "other first weights"),
        (lambda: network().freeze("conv"), "'conv' not frozen"),
        (lambda: network().with_factors("fc", learn_rate=10), "other factors"),
        (lambda: network(dtype=np.float64), "dtype=float32"),
        (lambda: train(network(), X, LABELS, seed=1), "other first weights"),
    ],
)
def test_a_network_that_the_checkpoint_would_replace_unnoticed_is_refused(changed, message, run):
    with pytest.raises(ValueError, match=f"{message}.*leave resume= out"):
        train(changed(), X, LABELS, epochs=5, resume=run)


def test_an_edited_checkpoint_is_refused(run):
    with pytest.raises(ValueError, match="other weights"):
        train(edited("fc", "bias", [0, 0, 0], dl.load(run / "epoch_0004.npz")), X, LABELS, epochs=5, resume=run)


def test_other_frozen_weights_are_refused(tmp_path):
    train(network().freeze("conv"), X, LABELS, checkpoint=tmp_path)
    with pytest.raises(ValueError, match="other frozen weights in 'conv'"):
        train(network(seed=1).freeze("conv"), X, LABELS, resume=tmp_path)


def test_any_network_of_the_run_or_a_fresh_draw_may_be_given(run):
    whole = train(network(), X, LABELS, epochs=5)
    for net in (network(), network(seed=None), whole, *map(dl.load, run.iterdir())):
        assert same_arrays(train(net, X, LABELS, epochs=5, resume=run), whole)


def test_further_training_of_a_trained_network_can_be_resumed(tmp_path):
    start = train(network(), X, LABELS, seed=1).freeze("conv")
    train(start, X, LABELS, checkpoint=tmp_path)
    assert same_arrays(train(start, X, LABELS, epochs=3, resume=tmp_path), train(start, X, LABELS, epochs=3))


def test_layers_of_ones_own_are_compared_by_their_arguments(tmp_path):
    class Fading(PReLU):
        def __init__(self, strength=1.0):
            super().__init__()
            self.strength = strength

        def backward(self, x, dy):
            self.strength /= 2
            return super().backward(x, dy)

    train(classifier(Fading()), X, LABELS, checkpoint=tmp_path)
    assert len(train(classifier(Fading()), X, LABELS, epochs=3, resume=tmp_path).history.loss) == 9
    with pytest.raises(ValueError, match="strength="):
        train(classifier(Fading(3.0)), X, LABELS, epochs=3, resume=tmp_path)


def test_a_checkpoint_that_does_not_record_its_first_weights_or_its_data_can_be_resumed(run):
    tree = store.read(run / "epoch_0004.npz")
    del tree["run"]["origin"], tree["run"]["data"]
    store.write(run / "epoch_0004.npz", tree)
    assert same_arrays(train(network(), X, LABELS, epochs=5, resume=run), train(network(), X, LABELS, epochs=5))


def test_going_back_sets_the_later_checkpoints_aside_and_the_new_branch_goes_on(run):
    before = {path.name: path.read_bytes() for path in run.iterdir()}
    options = {"learn_rate": 0.1, "checkpoint": run}
    expected = train(network(), X, LABELS, epochs=5, learn_rate=0.1, resume=run / "epoch_0001.npz")
    train(network(), X, LABELS, epochs=2, resume=run / "epoch_0001.npz", **options)
    assert same_arrays(train(network(), X, LABELS, epochs=5, resume=run, **options), expected)
    del before["epoch_0001.npz"]
    assert {path.name: path.read_bytes() for path in (run / "abandoned_1").iterdir()} == before

    train(network(), X, LABELS, epochs=5, resume=run / "epoch_0004.npz", **options)
    assert [path.name for path in (run / "abandoned_2").iterdir()] == ["epoch_0005.npz"]


def test_a_call_that_is_refused_moves_no_checkpoint(run):
    with pytest.raises(ValueError, match="batch_size"):
        train(network(), X, LABELS, batch_size=5, resume=run / "epoch_0001.npz", checkpoint=run)
    assert len(list(run.glob("epoch_*"))) == 4


def test_a_folder_that_holds_two_branches_is_refused_but_a_copied_one_is_not(run, tmp_path):
    os.utime(run / "epoch_0004.npz", (0, 0))
    assert len(train(network(), X, LABELS, epochs=4, resume=run).history.loss) == 12
    train(network(), X, LABELS, learn_rate=0.1, checkpoint=tmp_path / "other")
    shutil.copy(tmp_path / "other" / "epoch_0002.npz", run)
    with pytest.raises(ValueError, match=r"two branches.*epoch_0002\.npz"):
        train(network(), X, LABELS, epochs=5, resume=run)


@pytest.mark.parametrize(
    ("x", "labels", "message"),
    [
        (X[::-1], LABELS, "other inputs for 'in'"),
        (X / 2, LABELS, "other inputs"),
        (X[:, :, ::-1], LABELS, "other inputs"),
        (X, np.roll(LABELS, 1), "other labels or targets for 'out'"),
        (X, np.r_[LABELS[:-1], [min(set(LABELS) - {LABELS[-1]})]], "other labels"),
    ],
)
def test_other_data_of_the_same_size_is_refused(x, labels, message, run):
    with pytest.raises(ValueError, match=f"{message}.*leave resume= out"):
        train(network(), x, labels, epochs=5, resume=run)


def test_the_same_data_in_another_type_is_accepted(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=X.shape, dtype=np.uint8)
    train(network(), pixels, LABELS, checkpoint=tmp_path)
    for x in (pixels / 255, np.asfortranarray(pixels / 255, np.float32)):
        assert train(network(), x, list(LABELS), epochs=3, resume=tmp_path).history.epoch[-1] == 3


def test_other_sequences_or_other_targets_are_refused(tmp_path):
    net = dl.Network([L.SequenceInput(1), L.FullyConnected(1), L.Regression()], seed=0)
    x = [np.linspace(0, 1, length)[:, None] for length in (3, 5, 4)]
    backwards = [sequence[::-1] for sequence in x]
    train(net, x, x, checkpoint=tmp_path)
    for data, message in [((backwards, x), "other inputs"), ((x, backwards), "other labels or targets")]:
        with pytest.raises(ValueError, match=message):
            train(net, *data, epochs=3, resume=tmp_path)


@pytest.mark.parametrize("bytes_left", [0, 1000])
def test_damaged_last_checkpoints_are_reported_with_the_latest_intact_one(run, bytes_left):
    for name in ("epoch_0003.npz", "epoch_0004.npz"):
        os.truncate(run / name, bytes_left)
    with pytest.raises(ValueError, match=r"epoch_0004\.npz is .*resume=.*epoch_0002\.npz"):
        train(network(), X, LABELS, epochs=5, resume=run)
    resumed = train(network(), X, LABELS, epochs=5, resume=run / "epoch_0002.npz", checkpoint=run)
    assert same_arrays(resumed, train(network(), X, LABELS, epochs=5))
