"""Own losses that take labels or no targets, and that report measures."""

import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L

RNG = np.random.default_rng(0)
PLACES = np.arange(30) % 3
X, WORDS = 3 * np.eye(3)[PLACES] + RNG.normal(0, 0.3, (30, 3)), np.array(["ant", "bee", "cat"])[PLACES]
CUTS = [9, 10, 19, 23]
OPTIONS = {"learn_rate": 0.02, "epochs": 10, "batch_size": 10, "seed": 0, "verbose": False}


class SquaredHinge(L.LabelOutput):
    measure_names = ("accuracy",)
    averages_steps = True

    def loss(self, y, t, ctx):
        assert t.dtype == np.int32 and t.min() >= 0
        signs = np.stack([np.where(t == k, 1, -1) for k in range(len(y))])
        margins = np.maximum(1 - signs * y, 0)
        return (margins**2).sum() / t.size, -2 * signs * margins / t.size, np.mean(y.argmax(axis=0) == t)


class Penalty(L.Output):
    takes_targets = False
    measure_names = ("size",)

    def loss(self, y, t, ctx):
        assert t is None
        N = y.shape[-1]
        return (y**2).sum() / N, 2 * y / N, np.abs(y).sum() / N

    def explain(self, at):
        return f"result = 2 * record.x[{at}] / len(record.x)"


def network(end, outputs=3, start=None):
    return dl.Network([start or L.FeatureInput(3), L.FullyConnected(outputs, name="fc"), end], seed=0)


def two_branches(start=None):
    chains = [[Penalty(name="penalty")], [start or L.FeatureInput(3), L.FullyConnected(3, name="fc"), SquaredHinge()]]
    return dl.Network(chains, [("fc", "penalty")], seed=0)


def test_an_own_loss_takes_labels_classifies_and_reports(device, tmp_path):
    net = dl.train(network(SquaredHinge()), X, WORDS, validation=(X, WORDS), device=device, **OPTIONS)
    assert net.classes.tolist() == ["ant", "bee", "cat"]
    assert net.history.accuracy[0] < net.history.accuracy[-1] == net.history.validation_accuracy[-1] == 1
    dl.save(net, tmp_path / "net.npz")
    np.testing.assert_array_equal(dl.load(tmp_path / "net.npz", layers=[SquaredHinge]).classify(X), WORDS)
    with pytest.raises(ValueError, match="The labels hold 'dog'"):
        net.trace(X[:1], ["dog"])


def test_the_outputs_need_not_be_one_for_each_class():
    class Signed(L.LabelOutput):
        def loss(self, y, t, ctx):
            e = y - (2 * t - 1)
            return (e**2).mean(), 2 * e / e.size

    labels = np.where(PLACES == 0, "ant", "other")
    net = dl.train(network(Signed(), outputs=1), X, labels, **OPTIONS)
    with pytest.raises(ValueError, match=r"1 outputs and 2 classes.*best_class"):
        net.classify(X)
    Signed.best_class = lambda self, y: y[0]
    with pytest.raises(ValueError, match="best_class must return an index"):
        net.classify(X)
    Signed.best_class = lambda self, y: y[0] > 0
    np.testing.assert_array_equal(net.classify(X), labels)


def test_a_network_may_need_no_targets_at_all(device):
    net = dl.train(network(Penalty()), X, validation=X, device=device, **OPTIONS)
    assert net.history.validation_loss[-1] < net.history.loss[0] / 20
    assert net.history.validation_size[-1] == pytest.approx(np.abs(net.predict(X)).sum(axis=1).mean(), rel=1e-4)
    with pytest.raises(ValueError, match=r"take no targets\. Leave the targets out"):
        dl.train(net, X, X, **OPTIONS)


def test_targets_are_given_only_for_the_outputs_that_take_them():
    net = dl.train(two_branches(), X, WORDS, validation=(X, {"squaredhinge1": WORDS}), **OPTIONS)
    history = net.history
    np.testing.assert_allclose(history.loss, history["penalty/loss"] + history["squaredhinge1/loss"], rtol=1e-5)
    assert {"validation_penalty/size", "validation_squaredhinge1/accuracy"} <= set(history)
    np.testing.assert_array_equal(net.classify(X), WORDS)
    with pytest.raises(ValueError, match=r"Give targets only for \['squaredhinge1'\]"):
        dl.train(net, X, (None, WORDS), **OPTIONS)
    with pytest.raises(ValueError, match="There are no labels or targets"):
        dl.train(net, X, **OPTIONS)


def test_no_call_of_an_own_loss_sees_padding(device):
    seen = []

    class Watching(Penalty):
        def loss(self, y, t, ctx):
            seen.append((ctx.lengths == y.shape[1]).all() and (y != 0).all())
            return super().loss(y, t, ctx)

    x = np.split(X, CUTS)
    net = dl.Network([L.SequenceInput(3), L.FullyConnected(2), Watching()], seed=0)
    net["fc1"].learn_rate_factor = {"bias": 0}  # so that y is 0 over the padding
    dl.train(net, x, validation=(x, None), device=device, **OPTIONS | {"learn_rate": 1e-4})
    assert seen and all(seen)


@pytest.mark.parametrize("batch_size", [1, 2, 5])
def test_validation_on_sequences_does_not_depend_on_its_batches(batch_size):
    x, t = np.split(X, CUTS), np.split(WORDS, CUTS)
    options = OPTIONS | {"learn_rate": 1e-4, "epochs": 1, "batch_size": batch_size}
    net = dl.train(two_branches(L.SequenceInput(3)), x, t, validation=(x, t), **options)
    for name, loss in net.trace(x, t).losses.items():
        assert net.history[f"validation_{name}/loss"][-1] == pytest.approx(loss, rel=1e-5)
    assert [len(labels) for labels in net.classify(x)] == [len(steps) for steps in x]


def test_reports_and_metrics_may_derive_a_measure_from_the_means():
    class Squared(L.Output):
        reports = 1

        def loss(self, y, t, ctx):
            return ((y - t) ** 2).mean(), 2 * (y - t) / y.size, (t**2).mean()

        def metrics(self, loss, power):
            return {"relative": loss / power}

    history = dl.train(network(Squared()), X, X, validation=(X, X), **OPTIONS).history
    assert history.validation_relative[-1] == pytest.approx(history.validation_loss[-1] / np.mean(X**2), rel=1e-5)


@pytest.mark.parametrize(
    ("names", "more", "message"),
    [
        ((), (0.5,), "one number for each of its measure_names"),
        (("a", "b"), (0.5,), "one number for each of its measure_names"),
        (("a",), ({"a": 0.5},), "one number for each of its measure_names"),
        (("a",), (np.ones(3),), r"a measure of shape \(3,\)"),
        ("accuracy", (0.5,), "must be a tuple of names"),
        (("loss",), (0.5,), "already uses the name 'loss'"),
    ],
)
def test_measures_that_do_not_match_their_names_are_refused(names, more, message):
    kind = type("Loss", (L.Output,), {"measure_names": names, "loss": lambda self, y, t, ctx: (0.0, y, *more)})
    with pytest.raises((TypeError, ValueError), match=message):
        network(kind()).trace(X, X)


def test_gradcheck_takes_each_kind_of_loss_and_catches_a_wrong_one():
    class Wrong(Penalty):
        def loss(self, y, t, ctx):
            loss, dy, size = super().loss(y, t, ctx)
            return loss, -dy, size

    assert dl.gradcheck(SquaredHinge(), (3, 5)).ok and dl.gradcheck(SquaredHinge(), (3, 4), WORDS[:4]).ok
    assert dl.gradcheck(Penalty(), (3, 5)).ok and dl.gradcheck(network(Penalty()), X[:4]).ok
    assert dl.gradcheck(two_branches(L.SequenceInput(3)), [X[:2], X[2:5]], [WORDS[:2], WORDS[2:5]]).ok
    assert dl.gradcheck(Wrong(), (3, 5)).mistakes == ["sign"]
    assert list(dl.gradcheck(network(Wrong(name="wrong")), X[:4]).culprits) == ["wrong"]


def test_trace_and_explain_need_no_targets_for_a_loss_that_takes_none():
    net = network(Penalty(name="out"))
    assert net.trace(X).loss == pytest.approx((net.predict(X) ** 2).sum() / len(X))
    for explanation in (
        dl.explain(net, X, "out", (1, 2), of="dx"),
        dl.explain(net, X, "fc", (1, 2), of="dweights"),
        dl.explain(two_branches(), X, "penalty", (1, 2), targets=WORDS, of="dx"),
    ):
        assert explanation.value == pytest.approx(explanation.stored, rel=1e-5) and explanation.stored != 0


def test_diagnose_compares_with_the_own_loss_of_a_constant_answer():
    x, words = np.tile(X, (10, 1)), np.tile(WORDS, 10)  # more than it measures, so that it picks a sample
    diagnosis = dl.diagnose(dl.train(network(SquaredHinge()), X, WORDS, **OPTIONS), x, words)
    assert diagnosis.ok and diagnosis.loss < diagnosis.guessing_loss / 3
    assert "rate too low" in dl.diagnose(network(SquaredHinge()), x, words, learn_rate=1e-6).kinds
    assert np.isfinite(dl.diagnose(two_branches(), x, words, validation=(X, WORDS)).guessing_loss)
    assert dl.diagnose(network(Penalty()), x, validation=X).loss > 0
