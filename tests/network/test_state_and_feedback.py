"""Stored state, forecasting and generating text."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deeplearn as dl
from deeplearn import layers as L
from tests.network.examples import same_arrays, train
from tests.network.test_sequences import network, sequences

TEXT = "the cat sat on the mat. " * 20


def writer(vocabulary, *first, one_hot=True):
    layers = [L.SequenceInput(vocabulary, one_hot=one_hot), *first, L.LSTM(24), L.FullyConnected(len(vocabulary))]
    return dl.Network([*layers, L.Softmax(), L.Classification()], seed=0)


@pytest.fixture(scope="module")
def parrot():
    x, y = dl.cut(TEXT[:-1], 50), dl.cut(TEXT[1:], 50)
    return train(writer(dl.Vocabulary(TEXT + "z")), x, y, solver="adam", learn_rate=0.03, epochs=120, device="cpu")


@settings(max_examples=6)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=5))
def test_predicting_step_by_step_equals_predicting_the_whole(device, sizes):
    net, x = network(L.LSTM(4), L.RNN(2), L.GRU(3)), np.stack(sequences([sum(sizes)] * 2))
    whole, stateful = net.predict(x, device=device), net
    for start, size in zip(np.cumsum(sizes) - sizes, sizes, strict=True):
        stateful, y = stateful.predict_and_update_state(x[:, start : start + size], device=device)
        np.testing.assert_allclose(y, whole[:, start : start + size], atol=1e-12)
    assert net[1].hidden_state is None and stateful[1].cell_state.shape == (4, 2)


def test_each_sequence_keeps_the_state_of_its_own_end(device):
    net, x = network(L.LSTM(4)), sequences([5, 9, 3])
    stateful, _ = net.predict_and_update_state([item[:-2] for item in x], device=device)
    for y, whole in zip(
        stateful.predict([item[-2:] for item in x], batch_size=2, device=device), net.predict(x), strict=True
    ):
        np.testing.assert_allclose(y, whole[-2:], atol=1e-12)
    with pytest.raises(ValueError, match="reset_state"):
        stateful.predict(x[:2])


def test_a_state_is_saved_shared_by_a_batch_and_can_be_reset(tmp_path):
    net, [x] = network(L.LSTM(4)), sequences([8])
    dl.save(net.predict_and_update_state(x[:5])[0], tmp_path / "net.npz")
    stateful = dl.load(tmp_path / "net.npz")
    for y in stateful.predict([x[5:], x[5:]]):
        np.testing.assert_allclose(y, net.predict(x)[5:])
    np.testing.assert_array_equal(stateful.reset_state().predict(x), net.predict(x))
    assert stateful[1].hidden_state is not None
    assert same_arrays(train(stateful, x, x[:, :2]), train(net, x, x[:, :2]))


@pytest.mark.parametrize("layer", [L.BiLSTM(2), L.Conv1d(3, 2), L.Tanh()], ids=repr)
def test_a_network_that_cannot_go_step_by_step_says_so(layer):
    with pytest.raises(ValueError, match="Use predict"):
        network(layer).predict_and_update_state(sequences([3]))


def test_a_layer_that_runs_twice_starts_afresh_each_time():
    class Twice(L.Block):
        def __init__(self):
            super().__init__()
            self.cell = L.LSTM(3)

        def forward(self, x, run):
            return run(self.cell, run(self.cell, x))

    net, [x] = dl.Network([L.SequenceInput(3), Twice()], seed=0), sequences([4])
    once = dl.Network([L.SequenceInput(3), net[1].cell])
    np.testing.assert_allclose(net.predict(x), once.predict(once.predict(x)), atol=1e-6)
    with pytest.raises(ValueError, match="runs 2 times"):
        net.predict_and_update_state(x)


def test_a_students_layer_carries_its_state_too(device):
    class Total(L.Layer):
        carries = ("total",)

        def forward(self, x, ctx):
            before = ctx.carried(self, "total")
            y = x.cumsum(axis=1) + (0 if before is None else before[:, None])
            ctx.write(self, total=y[:, -1])
            return y, None

    net = dl.Network([L.SequenceInput(1), Total()])
    assert net.predict_and_update_state([1, 2], device=device)[0].predict([4], device=device).item() == 7
    assert net.forecast([1, 2], 3, device=device).tolist() == [3, 6, 12]


@pytest.mark.parametrize("output", ["sequence", "last"])
def test_a_closed_loop_feeds_each_forecast_back(output, device):
    net, [x] = network(L.LSTM(4), L.GRU(3, output=output), outputs=3), sequences([5])
    forecasts = net.forecast(x, 6, device=device)
    for y in forecasts:
        np.testing.assert_allclose(y, net.predict(x)[-1], atol=1e-12)
        x = np.vstack([x, y])


def test_an_open_loop_sees_only_the_true_values_before(device):
    net, series = network(L.LSTM(4), features=1, outputs=1), np.sin(np.arange(12))
    forecasts = net.forecast(series[:7], observed=series[7:], device=device)
    np.testing.assert_allclose(forecasts, net.predict(series[:-1])[6:, 0], atol=1e-12)


def test_forecast_explains_what_it_needs():
    net, [x] = network(L.LSTM(2), outputs=3), sequences([5])
    with pytest.raises(ValueError, match=r"FullyConnected\(3\)"):
        network(L.LSTM(2)).forecast(x, 2)
    with pytest.raises(ValueError, match="either"):
        net.forecast(x)
    with pytest.raises(ValueError, match="one sequence"):
        net.forecast([x, x], 2)


def test_a_network_writes_what_it_has_learnt(parrot, device, tmp_path):
    dl.save(parrot, tmp_path / "net.npz")
    net = dl.load(tmp_path / "net.npz")
    assert net.generate("the cat", 30, temperature=0, device=device) == TEXT[7:37]
    assert net.classes.tolist() == list(net[0].vocabulary.symbols) and "z" in net.classes
    assert "".join(net.classify("the cat sat")[-4:]) == "sat "


def test_symbols_are_drawn_with_the_tempered_probabilities(parrot):
    net = parrot.copy()
    p = np.zeros(len(net.classes)) + 1e-9
    p[:3] = 0.6, 0.3, 0.1
    net[2].weights, net[2].bias = 0 * net[2].weights, np.log(p)
    text = net.generate("t", 4000, temperature=0.5, seed=0)
    np.testing.assert_allclose([text.count(c) / 4000 for c in net.classes], p**2 / (p**2).sum(), atol=0.025)
    assert text[:50] == net.generate("t", 50, temperature=0.5, seed=0) != net.generate("t", 50, temperature=0.5, seed=1)


def test_unknown_symbols_follow_the_vocabularys_rule(parrot):
    with pytest.raises(ValueError, match="Sequence 1 of x has 'd' at step 4"):
        parrot.predict(["the cat", "the dog"])
    lenient = dl.Vocabulary(TEXT, unknown="zeros")
    np.testing.assert_array_equal(writer(lenient).activations("a dog", 0), lenient.one_hot("a dog"))
    assert lenient.one_hot("a dog").sum(axis=1).tolist() == [1, 1, 0, 1, 0]


def test_words_go_through_an_embedding(device):
    words = dl.Vocabulary(TEXT, words=True)
    net = writer(words, L.Embedding(4, len(words)), one_hot=False)
    x, y = "the cat sat on the mat. the cat", "cat sat on the mat. the cat sat"
    net = train(net, x, y, solver="adam", learn_rate=0.03, epochs=80, device=device)
    assert net.generate("the cat", 4, temperature=0, device=device) == "sat on the mat."


def test_an_untrained_network_cannot_write():
    with pytest.raises(ValueError, match="trained"):
        writer(dl.Vocabulary(TEXT)).generate("the")


def test_the_network_that_remembers_shares_nothing_with_the_one_before():
    net, [x] = network(L.LSTM(4)), sequences([3])
    stateful, _ = net.predict_and_update_state(x)
    before = net.predict(x)
    stateful[1].input_weights[...] = 0
    stateful[1].bias = stateful[1].bias + 1
    np.testing.assert_array_equal(net.predict(x), before)
    np.testing.assert_array_equal(stateful.predict(x), stateful.copy().predict(x))


def test_a_network_that_is_edited_between_two_steps_is_checked_again(monkeypatch):
    net, [x] = network(L.LSTM(4), L.Tanh()), sequences([3])
    for _ in range(2):
        net, _ = net.predict_and_update_state(x)
    with monkeypatch.context() as patch, pytest.raises(ValueError, match="needs the steps around each step"):
        patch.setattr(L.Tanh, "forward", lambda self, x, ctx: (x - x.mean(axis=1, keepdims=True), None))
        net.predict_and_update_state(x)
    net, _ = net.predict_and_update_state(x)
    net[1].units = 5
    with pytest.raises(ValueError, match="Put a new layer in its place"):
        net.predict_and_update_state(x)
