"""A step that is replayed around users' layers gives what the same step gives as Python, and calls them as often."""

import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L
from deeplearn import ops

X, LABELS = np.random.default_rng(0).normal(size=(60, 4)), np.arange(60) % 3
AROUND = "The steps were replayed around your own layers and losses, which ran each time."
CALLS = []


class Plain(L.Layer):
    def forward(self, x, ctx):
        if ctx.updates_weights:
            self.steps = getattr(self, "steps", 0) + 1
            CALLS.append((x, x.copy()))
            x = self.in_training(x, ctx) + 0.1 * ctx.rng.normal(size=x.shape)
        return x, None

    def in_training(self, x, ctx):
        return x

    def backward(self, saved, dy):
        CALLS.append((dy, dy.copy()))
        return dy, {}


class ClipsLate(Plain):
    def in_training(self, x, ctx):
        return np.minimum(x, 0) if self.steps > 12 else x


class StopsTheGradientLate(Plain):
    def backward(self, saved, dy):
        return None if self.steps > 12 else super().backward(saved, dy)[0], {}


class DrawsMoreLate(Plain):
    def in_training(self, x, ctx):
        return x * ctx.uniform(like=x) * (ctx.uniform(like=x) if self.steps > 12 else 1)


class WritesStateLate(Plain):
    def setup(self, input_shapes, rng):
        return {}, {"total": np.zeros(1)}

    def in_training(self, x, ctx):
        if self.steps > 12:
            ctx.write(self, total=ctx.read(self, "total") + 1)
        return x * (1 + 0.1 * self.total)


class WritesANumber(WritesStateLate):
    def in_training(self, x, ctx):
        ctx.write(self, total=float(self.steps))
        return x * (1 + 0.01 * self.total)


class LeavesANoteLate(Plain):
    def in_training(self, x, ctx):
        if self.steps > 12:
            ctx.note = getattr(ctx, "note", 1) / 2
        return x * getattr(ctx, "note", 1)


class OwnLoss(L.Output):
    def loss(self, y, t, ctx):
        CALLS.append((y, y.copy()))
        return abs(y - t).sum() / y.shape[-1], np.sign(y - t) / y.shape[-1]


def network(kind):
    middle = [L.FullyConnected(5), Plain(), L.Dropout(0.2), kind(), L.Dropout(0.2), L.FullyConnected(5), kind()]
    return dl.Network([L.FeatureInput(4), *middle, L.FullyConnected(3), OwnLoss()], seed=0)


def by_train(net):
    net = dl.train(net, X, np.eye(3)[LABELS], epochs=4, batch_size=10, seed=0, verbose=False, device="cpu")
    return net, dl.replay_status()


def by_learner(net):
    learner = dl.Learner(net, seed=0, device="cpu")
    for x, t in [*dl.batches(X, np.eye(3)[LABELS], batch_size=10, seed=0)] * 4:
        y, saved = learner.forward(x)
        learner.update(learner.backward(saved, (y - t) / 10)[1])
    return learner.network(), learner.replay_status()


@pytest.mark.parametrize("loop", [by_train, by_learner])
@pytest.mark.parametrize(
    "kind", [Plain, ClipsLate, StopsTheGradientLate, DrawsMoreLate, WritesStateLate, WritesANumber, LeavesANoteLate]
)
def test_replay_changes_neither_the_results_nor_the_calls(kind, loop, monkeypatch):
    def run():
        net = network(kind)
        CALLS.clear()
        net, status = loop(net)
        assert all(np.array_equal(*pair) for pair in CALLS), "an array that the layer kept has been overwritten"
        arrays = [array.tobytes() for layer in net.layers for array in layer.arrays().values()]
        return status, (arrays, [array.tobytes() for array, _ in CALLS])

    status, results = run()
    monkeypatch.setattr(ops.Replay, "_obstacle", lambda self: "of this test")
    assert results == run()[1] and len(results[1]) > 24 * 3
    assert (status == AROUND) == (kind in (Plain, ClipsLate))


def test_an_error_in_a_replayed_layer_reaches_the_user_and_keeps_the_work():
    class FailsLate(Plain):
        def in_training(self, x, ctx):
            return x if self.steps < 20 else 1 / 0

    with pytest.raises(ZeroDivisionError):
        by_train(network(FailsLate))
    assert len(dl.interrupted().history.loss) >= 18
