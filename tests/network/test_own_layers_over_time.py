"""A layer or a loss of one's own gives the right answer on sequences, or is refused by name."""

import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L
from tests.network.examples import Swish, Twice

RAGGED = [np.random.default_rng(T).normal(size=(T, 1)) for T in (2, 9, 5, 9)]
SERIES = RAGGED[1]


def own(function, base=L.Layer, *arguments, **attributes):
    forward = {"forward": lambda self, x, ctx: (function(x, ctx), None)}
    return type("Mine", (base,), forward | attributes)(*arguments)


def network(*middle):
    return dl.Network([L.SequenceInput(1), L.LSTM(3), *middle, L.FullyConnected(1), L.Regression()], seed=0)


def masked(x, ctx):
    return x * (np.arange(x.shape[1])[:, None] < ctx.lengths)


@pytest.mark.parametrize(
    "layer",
    [
        own(lambda x, ctx: x[:, ::2]),
        own(lambda x, ctx: x[:, :100]),
        own(lambda x, ctx: x.repeat(2, axis=1)),
        own(lambda x, ctx: x.mean(axis=1, keepdims=True)),
        own(lambda x, ctx: x.reshape(-1, x.shape[-1])),
        own(lambda x, ctx: x.swapaxes(0, 1)),
        own(lambda x, ctx: x[None]),
        own(lambda x, ctx: x[:, ::2], L.ReLU),
        Twice(own(lambda x, ctx: x[:, ::2])),
    ],
)
def test_a_layer_that_changes_the_number_of_steps_is_refused(layer):
    with pytest.raises(ValueError, match="Mine"):
        network(layer)


def test_a_layer_that_drops_only_late_steps_is_refused_when_it_does():
    with pytest.raises(ValueError, match=r"Mine.forward turned 400 steps into 300"):
        network(own(lambda x, ctx: x[:, :300])).predict(np.ones((400, 1)))


def test_a_layer_may_declare_its_shape_for_one_fixed_length():
    net = network(own(lambda x, ctx: x.reshape(-1, x.shape[-1]), output_shape=lambda self, shapes: (27,)))
    assert net.predict([SERIES, SERIES]).shape == (2, 1)
    with pytest.raises(ValueError, match="shape"):
        net.predict([SERIES[:3]] * 3)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, ctx: x[:, -1],
        lambda x, ctx: x[:, ::-1],
        lambda x, ctx: x.max(axis=1),
        lambda x, ctx: masked(x, ctx).mean(axis=1),
        lambda x, ctx: x - x.mean(axis=(1, 2), keepdims=True) if ctx.training else x,
    ],
)
def test_a_layer_that_reads_padding_takes_only_sequences_of_one_length(function):
    net = network(own(function))
    assert len(net.predict([SERIES, SERIES])) == 2
    with pytest.raises(ValueError, match=r"\(Mine\) depends on the padding"):
        net.predict(RAGGED)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, ctx: x.cumsum(axis=1),
        lambda x, ctx: masked(x, ctx).sum(axis=1) / ctx.lengths,
        lambda x, ctx: x + np.arange(16)[: x.shape[1], None],  # it has a greatest length
        lambda x, ctx: x + ctx.rng.normal(size=x.shape) if ctx.training else x,
    ],
)
def test_a_layer_that_ignores_padding_answers_as_for_each_sequence_alone(function):
    net = network(own(function))
    for together, sequence in zip(net.predict(RAGGED), RAGGED, strict=True):
        np.testing.assert_allclose(together, net.predict([sequence])[0], atol=1e-5)


@pytest.mark.parametrize(
    "layer",
    [
        own(lambda x, ctx: x.cumsum(axis=1)),
        own(lambda x, ctx: x.cumsum(axis=1), L.Tanh),
        own(lambda x, ctx: x + np.arange(x.shape[1])[:, None]),
        own(lambda x, ctx: x + np.pad(x, [(0, 0), (50, 0), (0, 0)])[:, :-50]),
        own(lambda x, ctx: masked(x, ctx).sum(axis=1)),
    ],
)
def test_a_layer_that_needs_other_steps_cannot_go_on_from_a_state(layer):
    with pytest.raises(ValueError, match=r"\(Mine\) needs the steps around"):
        network(layer).forecast(SERIES, 2)


def test_a_patched_layer_loses_its_traits(monkeypatch):
    monkeypatch.setattr(L.Tanh, "forward", lambda self, x, ctx: (x.cumsum(axis=1), None))
    with pytest.raises(ValueError, match=r"\(Tanh\) needs the steps around"):
        network(L.Tanh()).predict_and_update_state(SERIES)


class CarriedSum(L.Layer):
    carries = ("total",)

    def forward(self, x, ctx):
        before = ctx.carried(self, "total")
        y = x.cumsum(axis=1) + (0 if before is None else before[:, None])
        ctx.write(self, total=y[:, ctx.lengths - 1, np.arange(x.shape[-1])])
        return y, None


@pytest.mark.parametrize("layer", [Swish(), CarriedSum()])
def test_a_layer_without_memory_or_with_carried_state_goes_on_from_a_state(layer):
    net, x = network(layer), np.stack([SERIES, -SERIES, 2 * SERIES])
    advanced = net.predict_and_update_state(x[:, :3])[0].predict_and_update_state(x[:, 3:6])[0]
    np.testing.assert_allclose(advanced.predict(x[:, 6:]), net.predict(x)[:, 6:], atol=1e-5)


def traced(loss, x, **traits):
    output = type("Loss", (L.Output,), {"loss": lambda self, y, t, ctx: loss(y - t, ctx), **traits})(name="out")
    net = dl.Network([L.SequenceInput(1), L.FullyConnected(1, name="fc"), output], seed=0, dtype=np.float64)
    net["fc"].bias = [3]
    return net.trace(x, [np.cos(sequence) for sequence in x])


@pytest.mark.parametrize(
    "loss",
    [
        lambda e, ctx: (np.abs(e).sum() / e.shape[-1], np.sign(e) / e.shape[-1]),
        lambda e, ctx: (np.cosh(e).mean(), np.sinh(e) / e.size),
        lambda e, ctx: ((masked(e, ctx) ** 2).mean(), 2 * masked(e, ctx) / e.size),
    ],
)
def test_an_own_loss_is_the_mean_of_what_each_sequence_gives_alone(loss):
    together, alone = traced(loss, RAGGED), [traced(loss, [sequence]) for sequence in RAGGED]
    assert together.loss == pytest.approx(np.mean([trace.loss for trace in alone]))
    assert together["fc"].gradients["bias"] == pytest.approx(np.mean([t["fc"].gradients["bias"] for t in alone]))


def test_a_loss_that_averages_steps_counts_each_step_alike():
    def by_step(e, ctx):
        return (masked(e, ctx) ** 2).sum() / ctx.lengths.sum(), 2 * masked(e, ctx) / ctx.lengths.sum()

    apart, joined = traced(by_step, RAGGED, averages_steps=True), traced(by_step, [np.concatenate(RAGGED)])
    assert apart.loss == pytest.approx(joined.loss)
    assert apart["fc"].gradients["bias"] == pytest.approx(joined["fc"].gradients["bias"])


def test_training_with_an_own_loss_does_not_count_padding(device):
    class AbsoluteError(L.Output):
        def loss(self, y, t, ctx):
            return np.abs(y - t).sum() / y.shape[-1], np.sign(y - t) / y.shape[-1]

    net = dl.Network([L.SequenceInput(1), L.FullyConnected(1, initializer="zeros", name="fc"), AbsoluteError()])
    net["fc"].bias = [5]
    targets = [np.full_like(sequence, 5) for sequence in RAGGED]
    trained = dl.train(net, RAGGED, targets, epochs=2, seed=0, verbose=False, device=device)
    assert max(trained.history.loss) == 0


def test_a_layer_that_reads_a_later_step_is_told_to_declare_its_shape():
    class SecondStep(L.Layer):
        def forward(self, x, ctx):
            return x[:, 1], None

    with pytest.raises(ValueError, match=r"SecondStep.*one step.*output_shape"):
        dl.Network([L.SequenceInput(2), SecondStep()])
