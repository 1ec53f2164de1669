import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L

RNG = np.random.default_rng(0)
X, LABELS, SOFT = RNG.normal(size=(12, 4)), np.arange(12) % 3, RNG.dirichlet(np.ones(3), 12)
ONE_HOT = np.eye(3)[LABELS]
OPTIONS = {"learn_rate": 0.1, "epochs": 6, "batch_size": 6, "seed": 0, "verbose": False}


def network(start=None, dtype=np.float32, **options):
    end = [L.Softmax(), L.Classification(name="out", **options)]
    return dl.Network([start or L.FeatureInput(4), L.FullyConnected(3), *end], seed=0, dtype=dtype)


@pytest.mark.parametrize("options", [{}, {"class_weights": [1, 2, 3]}, {"label_smoothing": 0.1}])
@pytest.mark.parametrize("rows", [ONE_HOT, ONE_HOT.astype(np.uint8), ONE_HOT > 0, ONE_HOT.tolist()], ids=range(4))
def test_one_hot_rows_equal_labels(rows, options):
    by_rows, by_labels = (dl.train(network(**options), X, t, validation=(X, t), **OPTIONS) for t in (rows, LABELS))
    assert by_rows.history == by_labels.history
    np.testing.assert_array_equal(by_rows.classify(X), by_labels.classify(X))


def test_label_smoothing_equals_smoothed_rows_and_both_are_replayed(device):
    histories = []
    for net, t in (network(label_smoothing=0.3), LABELS), (network(), 0.7 * ONE_HOT + 0.1):
        histories.append(dl.train(net, X, t, device=device, **OPTIONS).history)
        assert device == "numpy" or dl.replay_status() == "The steps were replayed."
    np.testing.assert_allclose(histories[0].loss, histories[1].loss, rtol=1e-5)
    np.testing.assert_array_equal(histories[0].accuracy, histories[1].accuracy)


def test_the_accuracy_counts_the_most_probable_target():
    net = dl.train(network(), X, SOFT, validation=(X, SOFT), **OPTIONS)
    assert net.classes.tolist() == [0, 1, 2]
    assert net.history.validation_accuracy[-1] == pytest.approx(np.mean(net.classify(X) == SOFT.argmax(axis=1)))


def test_one_network_takes_labels_and_soft_targets_in_turn():
    words = np.array(["a", "b", "c"])[LABELS]
    net = dl.train(dl.train(network(), X, words, **OPTIONS), X, SOFT, validation=(X, words), **OPTIONS)
    assert net.history.validation_accuracy[-1] == pytest.approx(np.mean(net.classify(X) == words))


def test_columns_that_are_named_after_the_classes_are_matched():
    pandas = pytest.importorskip("pandas")
    net, frame = network(classes=["a", "b", "c"]), pandas.DataFrame(SOFT[:, ::-1], columns=["c", "b", "a"])
    assert net.trace(X, frame).loss == net.trace(X, SOFT).loss


@pytest.mark.parametrize(("targets", "smoothing"), [(SOFT, 0), (SOFT, 0.1), (LABELS, 0.1)])
def test_a_target_at_every_step_leaves_the_padding_out(targets, smoothing):
    x, t, options = np.split(X, [5, 6]), np.split(targets, [5, 6]), OPTIONS | {"batch_size": 12}
    by_step = dl.train(network(L.SequenceInput(4), label_smoothing=smoothing), x, t, **options)
    flat = dl.train(network(label_smoothing=smoothing), X, targets, **options)
    np.testing.assert_allclose(by_step.history.loss, flat.history.loss, rtol=1e-5)
    np.testing.assert_allclose(by_step.history.accuracy, flat.history.accuracy, rtol=1e-5)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (SOFT.T, r"as the toolbox has them, use \.T"),
        (LABELS[None], "ravel"),
        (np.eye(4)[LABELS], r"FullyConnected\(4\)"),
        (np.log(SOFT), "row 0 holds -.*dl.softmax"),
        (SOFT > 0.2, "BinaryClassification"),
        (5 * SOFT, "row 0 sums to 5.*Divide"),
        (np.where(ONE_HOT, np.nan, 0), "NaN|nan"),
    ],
)
def test_rows_that_are_not_probabilities_are_refused_with_the_fix(targets, message):
    with pytest.raises(ValueError, match=message):
        dl.train(network(), X, targets, **OPTIONS)


def test_sequences_may_not_mix_labels_and_rows():
    with pytest.raises(ValueError, match="labels for every sequence, or rows"):
        network(L.SequenceInput(4)).trace([X[:4], X[4:]], [LABELS[:4], SOFT[4:]])


@pytest.mark.parametrize("smoothing", [-0.1, 1, "0.1"])
def test_the_smoothing_is_a_fraction(smoothing):
    with pytest.raises(ValueError, match="label_smoothing must be"):
        L.Classification(label_smoothing=smoothing)


def test_the_tools_take_soft_targets():
    net = network(dtype=np.float64, class_weights=[1, 2, 3], label_smoothing=0.1)
    assert dl.gradcheck(net, X, SOFT).ok and dl.gradcheck(net["out"], (3, 12), SOFT.T).ok
    explanation = dl.explain(net, X, "out", (2, 1), targets=SOFT, of="dx")
    assert explanation.value == pytest.approx(explanation.stored) and explanation["target"] == SOFT[2, 1]
    shares = SOFT.mean(axis=0)
    assert dl.diagnose(network(), X, SOFT).guessing_loss == pytest.approx(-(shares * np.log(shares)).sum())
