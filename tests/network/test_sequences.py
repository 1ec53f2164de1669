"""Sequences through dl.train, predict and trace."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deeplearn as dl
from deeplearn import layers as L
from tests.network.examples import arrays, same_arrays, train
from tests.ops.support import traced_memory

CELLS = [L.RNN, L.LSTM, L.BiLSTM, L.GRU]
ragged = st.lists(st.integers(1, 6), min_size=1, max_size=4)


def sequences(lengths, features=3, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(length, features)) for length in lengths]


def network(*middle, classify=False, features=3, outputs=2, dtype=np.float64):
    end = [L.Softmax(), L.Classification()] if classify else [L.Regression()]
    return dl.Network([L.SequenceInput(features), *middle, L.FullyConnected(outputs), *end], seed=0, dtype=dtype)


def targets_for(lengths, output, classify=False):
    if output == "last":
        return np.arange(len(lengths)) % 2 if classify else sequences([len(lengths)], 2, seed=1)[0]
    return [np.arange(length) % 2 for length in lengths] if classify else sequences(lengths, 2, seed=1)


@pytest.mark.parametrize("output", ["last", "sequence"])
@pytest.mark.parametrize("cell", CELLS)
def test_outputs_and_gradients_equal_pytorchs_packed_sequences(cell, output, device):
    torch = pytest.importorskip("torch")
    rnn, lengths = torch.nn.utils.rnn, [4, 1, 7, 3, 7]
    net = dl.Network(
        [L.SequenceInput(3), cell(5, name="a"), cell(5, output=output, name="b"), L.Regression()], dtype=float, seed=0
    )
    kind = {L.RNN: torch.nn.RNN, L.GRU: torch.nn.GRU}.get(cell, torch.nn.LSTM)
    twin, D = kind(3, 5, num_layers=2, bidirectional=cell is L.BiLSTM).double(), cell.directions
    names = {"input_weights": "weight_ih", "recurrent_weights": "weight_hh", "bias": "bias_ih"}

    def parameters(level, name):
        return [getattr(twin, f"{name}_l{level}{suffix}") for suffix in ("", "_reverse")[:D]]

    for level, layer in enumerate("ab"):
        for bias in parameters(level, "bias_hh"):
            bias.data.zero_()
        for ours, theirs in names.items():
            setattr(net[layer], ours, torch.cat(parameters(level, theirs)).detach().numpy())

    x = sequences(lengths)
    inputs = [torch.tensor(item, requires_grad=True) for item in x]
    packed, final = twin(rnn.pack_sequence(inputs, enforce_sorted=False))
    if output == "last":
        y = torch.cat(list((final[0] if kind is torch.nn.LSTM else final)[-D:]), dim=1)
        t = rows = sequences([5], 5 * D, seed=1)[0]
    else:
        y, t = torch.cat(rnn.unpack_sequence(packed)), sequences(lengths, 5 * D, seed=1)
        rows = np.concatenate(t)
    loss = ((y - torch.tensor(rows)) ** 2).sum() / (2 * len(rows))
    loss.backward()

    trace = net.trace(x, t, device=device)
    np.testing.assert_allclose(np.vstack(net.predict(x, device=device)), y.detach(), atol=1e-12)
    assert trace.loss == pytest.approx(loss.item(), rel=1e-12)
    for level, layer in enumerate("ab"):
        for ours, theirs in names.items():
            expected = torch.cat([p.grad for p in parameters(level, theirs)])
            np.testing.assert_allclose(trace.gradients[layer][ours], expected, atol=1e-12)
    np.testing.assert_allclose(trace["a"].dx, rnn.pad_sequence([item.grad for item in inputs], True), atol=1e-12)


@pytest.mark.parametrize("cell", CELLS)
@settings(max_examples=8)
@given(ragged, st.sampled_from(["last", "sequence"]), st.booleans())
def test_gradients_match_finite_differences_for_ragged_batches(cell, lengths, output, classify):
    net = network(L.Conv1d(2, 2), cell(2, output=output), classify=classify)
    assert dl.gradcheck(net, sequences(lengths), targets_for(lengths, output, classify)).ok


@settings(max_examples=8)
@given(ragged, st.sampled_from(["same", "causal"]), st.integers(1, 2))
def test_embedding_convolution_and_pooling_pass_the_gradient_check(lengths, padding, dilation):
    middle = L.Embedding(2, 4), L.Conv1d(3, 2, padding=padding, dilation=dilation), L.Tanh(), L.GlobalAveragePool1d()
    x = [np.arange(length) % 4 for length in lengths]
    assert dl.gradcheck(network(*middle, features=1), x, targets_for(lengths, "last")).ok


@pytest.mark.parametrize("layer", [*(cell(2) for cell in CELLS), L.Conv1d(3, 2), L.GlobalAveragePool1d()], ids=repr)
def test_a_layer_alone_passes_the_gradient_check(layer):
    assert dl.gradcheck(layer, (2, 4, 2)).ok


@pytest.mark.parametrize(("output", "classify"), [("last", True), ("sequence", True), ("sequence", False)])
def test_padding_changes_no_prediction_loss_or_gradient(output, classify, device):
    lengths = [9, 2, 1, 21]
    x, t = sequences(lengths), targets_for(lengths, output, classify)
    net = network(L.Conv1d(3, 4), L.BiLSTM(3), L.Conv1d(4, 3), L.GRU(3, output=output), classify=classify)
    net.layers[0].mean, net.layers[0].normalization = [1, 2, 3], "zerocenter"  # so the padding is not even zero
    together = net.trace(x, t, device=device)
    alone = [net.trace(x[n : n + 1], t[n : n + 1], device=device) for n in range(4)]
    weights = lengths if output == "sequence" else None
    assert together.loss == pytest.approx(np.average([trace.loss for trace in alone], weights=weights))
    for path, gradients in together.gradients.items():
        for name, gradient in gradients.items():
            parts = [trace.gradients[path][name] for trace in alone]
            np.testing.assert_allclose(gradient, np.average(parts, axis=0, weights=weights), atol=1e-12)
    for item, y in zip(x, net.predict(x, batch_size=3, device=device), strict=True):
        np.testing.assert_allclose(net.predict([item], device=device)[0], y, atol=1e-12)


def test_a_causal_convolution_does_not_see_the_future():
    net, [x] = network(L.Conv1d(3, 4, padding="causal", dilation=2)), sequences([9])
    np.testing.assert_allclose(net.predict(x)[:5], net.predict(x[:5]))


@pytest.mark.parametrize("sequence_length", ["longest", "shortest", 4])
def test_training_is_the_same_on_every_back_end(sequence_length, device):
    lengths = [3, 9, 9, 10, 1, 14, 5, 19, 7]
    net, data = network(L.BiLSTM(4), L.GRU(3)), (sequences(lengths), targets_for(lengths, "sequence"))
    options = {"batch_size": 4, "epochs": 4, "sequence_length": sequence_length, "validation": data}
    plain, fast = (train(net, *data, device=where, **options) for where in ("numpy", device))
    np.testing.assert_allclose(fast.history.loss, plain.history.loss, rtol=1e-9)
    for name, array in arrays(plain).items():
        np.testing.assert_allclose(arrays(fast)[name], array, atol=1e-9)
    errors = np.concatenate(fast.predict(data[0])) - np.concatenate(data[1])
    assert fast.history.validation_loss[-1] == pytest.approx((errors**2).sum() / (2 * sum(lengths)))


@pytest.mark.parametrize("sequence_length", ["longest", 4])
def test_steps_are_replayed(sequence_length):
    lengths = [8] * 6 + [5] * 3
    net, data = network(L.Conv1d(2, 2), L.BiLSTM(4), L.GRU(3)), (sequences(lengths), targets_for(lengths, "sequence"))
    train(net, *data, batch_size=3, epochs=20, sequence_length=sequence_length, device="cpu")
    assert dl.replay_status() == "The steps were replayed."


def test_pieces_carry_their_state_but_batches_do_not(device):
    lengths = [7, 12, 3, 10]
    x, t = sequences(lengths), targets_for(lengths, "sequence")
    net = network(L.LSTM(4), L.RNN(2), L.GRU(3))
    still = train(net, x, t, learn_rate=0, epochs=3, batch_size=2, shuffle=False, sequence_length=5, device=device)
    errors = [((y - target) ** 2).sum(axis=1) / 2 for y, target in zip(net.predict(x), t, strict=True)]
    pieces = [[e[start : start + 5] for e in errors[n : n + 2]] for n in (0, 2) for start in (0, 5, 10)]
    expected = [steps.mean() for steps in map(np.concatenate, pieces) if len(steps)]
    np.testing.assert_allclose(still.history.loss, expected * 3)


def test_shortest_trims_each_batch():
    x, t = sequences([6, 3, 5, 9]), targets_for([0] * 4, "last")
    net, options = network(L.LSTM(3, output="last")), {"batch_size": 2, "shuffle": False}
    trimmed = [x[0][:3], x[1], x[2], x[3][:5]]
    assert same_arrays(train(net, x, t, sequence_length="shortest", **options), train(net, trimmed, t, **options))


def lengths_in_batches(lengths, targets, output="last", **options):
    """The lengths of the sequences in each batch of one epoch."""
    seen = []

    class Spy(L.Layer):
        def forward(self, x, ctx):
            seen.extend([ctx.lengths.tolist()] * ctx.updates_weights)
            return x, None

        def backward(self, saved, dy):
            return dy, {}

    are_labels = np.asarray(targets[0]).dtype.kind == "i"
    net = network(Spy(), L.GRU(2, output=output), classify=are_labels)
    train(net, sequences(lengths), targets, epochs=1, **options)
    return seen


@pytest.mark.parametrize("by_length", [True, False])
def test_every_sequence_is_used_once_an_epoch(by_length):
    lengths = [2, 40, 3, 41, 2, 42, 3, 43, 2, 44, 3, 45]
    seen = lengths_in_batches(lengths, [0, 0, 1, 1] * 3, batch_size=6, batch_by_length=by_length)
    assert sorted(seen[0] + seen[1]) == sorted(lengths)
    assert all(max(batch) < 2 * min(batch) for batch in seen) == by_length


@pytest.mark.parametrize("length_tells", [True, False])
@pytest.mark.parametrize("output", ["last", "sequence"])
@pytest.mark.parametrize("kind", ["labels", "numbers"])
def test_short_and_long_sequences_share_batches_only_if_the_length_goes_with_the_target(kind, output, length_tells):
    lengths = [3, 12] * 32
    classes = [0, 1] * 32 if length_tells else [0, 0, 1, 1] * 16
    targets = np.array(classes) if kind == "labels" else np.eye(2)[classes]
    if output == "sequence":
        targets = [np.repeat([target], length, axis=0) for target, length in zip(targets, lengths, strict=True)]
    seen = lengths_in_batches(lengths, targets, output, batch_size=16)
    assert [len(batch) for batch in seen] == [16] * 4
    assert {len(set(batch)) for batch in seen} == {2 if length_tells else 1}


@pytest.mark.parametrize("by_length", [True, False])
def test_no_batch_holds_a_few_left_over_sequences(by_length):
    seen = lengths_in_batches(range(1, 34), [0, 1] * 16 + [0], batch_size=16, batch_by_length=by_length)
    assert sorted(map(len, seen)) == [8, 9, 16]


@pytest.mark.parametrize("length_tells", [True, False])
def test_one_very_long_sequence_pads_only_a_few_others(length_tells):
    lengths = [10_000] + [3, 12] * 63 + [3]
    seen = lengths_in_batches(lengths, [0, 1] * 64 if length_tells else [0, 0, 1, 1] * 32, batch_size=64)
    assert sorted(length for batch in seen for length in batch) == sorted(lengths)
    assert [len(batch) for batch in seen if 10_000 in batch] == [8]


def test_a_network_learns_as_well_when_the_length_goes_with_the_class():
    rng = np.random.default_rng(3)
    labels = rng.integers(3, size=1200)
    x = [rng.normal(size=(6 + 7 * k + rng.integers(4), 3)) + 0.3 * np.eye(3)[k] for k in labels]
    net = dl.Network(
        [L.SequenceInput(3), L.LSTM(16, output="last"), L.FullyConnected(3), L.Softmax(), L.Classification()], seed=0
    )
    options = {"solver": "adam", "epochs": 10, "seed": 0, "verbose": False}
    default, mixed = (dl.train(net, x, labels, **options, **more) for more in ({}, {"batch_by_length": False}))
    np.testing.assert_allclose(default.history.loss, mixed.history.loss, rtol=1e-3)


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    lengths = [3, 9, 9, 10, 1, 14, 5]
    run = network(L.LSTM(3)), sequences(lengths), targets_for(lengths, "sequence")
    options = {"batch_size": 3, "sequence_length": 4}
    train(*run, epochs=2, checkpoint=tmp_path, **options)
    assert same_arrays(train(*run, epochs=4, resume=tmp_path, **options), train(*run, epochs=4, **options))


def test_statistics_come_from_the_real_steps_and_batch_norm_may_follow_the_last(device):
    x, labels = [5 + 3 * item for item in sequences([2, 30, 7, 4])], ["a", "b", "a", "b"]
    layers = [L.SequenceInput(3, normalization="zscore"), L.GRU(3, output="last"), L.BatchNorm()]
    net = dl.Network([*layers, L.FullyConnected(2), L.Softmax(), L.Classification()], seed=0)
    net = train(net, x, labels, device=device)
    np.testing.assert_allclose(net[0].mean, np.concatenate(x).mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(net[0].std, np.concatenate(x).std(axis=0), rtol=1e-5)
    np.testing.assert_allclose(net[2].mean, net.activations(x, 1).mean(axis=0), atol=1e-5)
    assert set(net.classify(x)) <= {"a", "b"}
    with pytest.raises(ValueError, match="padding"):
        network(L.BatchNorm())


def test_answers_come_in_the_form_of_the_sequences():
    net, series = network(L.LSTM(3), features=1, classify=True), np.arange(5.0)
    net = train(net, series, list("ababa"))
    assert net.predict(series).shape == net.predict(series.tolist()).shape == (5, 2)
    assert net.classify(series[:, None]).shape == (5,) and net.classify(series).dtype.kind == "U"
    assert [y.shape for y in net.predict([series, series[:2]])] == [(5, 2), (2, 2)]
    assert net.predict(np.ones((4, 5, 1))).shape == (4, 5, 2)
    assert net.activations([series, series[:2]], 1, rows=True).shape == (7, 3)
    cells = np.empty((2, 1), object)
    cells[:, 0] = series, series[:2]
    np.testing.assert_array_equal(net.predict(cells)[1], net.predict([series, series[:2]])[1])


@pytest.mark.parametrize("cell", [L.RNN, L.LSTM, L.GRU])
def test_a_trace_gives_gates_and_gradients_that_obey_the_equations(cell, device):
    net, lengths = network(cell(4, name="cell", output="last")), [6, 3]
    trace = net.trace(sequences(lengths), targets_for(lengths, "last"), device=device)
    s, record = trace["cell"].by_step, trace["cell"]
    assert trace.lengths.tolist() == lengths and all(value.shape == (2, 6, 4) for value in s.values())
    if cell is L.LSTM:
        cells = s["forget"][0, 1:] * s["cell"][0, :-1] + s["input"][0, 1:] * s["candidate"][0, 1:]
        np.testing.assert_allclose(s["cell"][0, 1:], cells)
        np.testing.assert_allclose(s["hidden"], s["output"] * np.tanh(s["cell"]))
        np.testing.assert_allclose(s["d_candidate"], s["d_cell"] * s["input"] * (1 - s["candidate"] ** 2))
    np.testing.assert_allclose(s["d_hidden"][[0, 1], [5, 2]], record.dy)
    dz = np.concatenate([s[f"d_{gate}"] for gate in cell.gate_names], axis=-1)
    np.testing.assert_allclose(dz @ net["cell"].input_weights, record.dx, atol=1e-12)
    np.testing.assert_allclose(net.trace(sequences(lengths), device=device)["cell"].by_step["hidden"], s["hidden"])


def test_memory_follows_the_steps_not_the_padding():
    def peak(lengths):
        x = sequences(lengths)
        with traced_memory():
            train(net, x, np.ones((len(x), 2)), epochs=1, batch_size=128, device="cpu").predict(x)
            return tracemalloc.get_traced_memory()[1]

    net = network(L.LSTM(8, output="last"), dtype=np.float32)
    peak([9])
    assert peak([100_000] + [5] * 127) < 25 * peak([10_000])


GOOD = sequences([4, 5, 6])
WITH_NAN = [GOOD[0], GOOD[1], np.where(np.arange(18).reshape(6, 3) == 7, np.nan, 1)]


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([GOOD[0], GOOD[1].T], r"Sequence 1 .* features by time: transpose"),
        (GOOD[1].T, r"Sequence 0 .* transpose"),
        ([GOOD[0], np.empty((0, 3))], "Sequence 1 of x is empty. Leave it out"),
        ([GOOD[0], []], "Sequence 1 of x is empty"),
        ([], "no sequences"),
        ([GOOD[0], GOOD[1][:, :2]], r"Sequence 1 .*\(steps, 3\).*\(5, 2\).* same features"),
        (WITH_NAN, "sequence 2 has nan at step 2, feature 1. Fill in"),
        (GOOD[0][0], r"step\[None\]"),
        ("some text", "vocabulary"),
        (["some", "text"], "vocabulary"),
    ],
)
def test_bad_sequences_are_named_with_a_fix(x, message):
    with pytest.raises((ValueError, TypeError), match=message):
        network(L.LSTM(2)).predict(x)


@pytest.mark.parametrize(
    ("output", "classify", "targets", "message"),
    [
        ("sequence", False, sequences([4, 4, 6], 2), "Sequence 1 has 5 steps in x, but 4 in the targets. Give one"),
        ("sequence", True, [[0] * 4, [1] * 5, [1] * 7], "Sequence 2 has 6 steps in x, but 7"),
        ("sequence", True, [0, 1, 0], "output='last'"),
        ("sequence", False, sequences([4, 5], 2), "3 sequences, but there are 2"),
        ("sequence", False, [item[:, :2] for item in WITH_NAN], "targets must .* sequence 2 has nan"),
        ("sequence", True, [[0] * 4, [1, np.nan, 1, 1, 1], [1] * 6], "sequence 1"),
        ("last", True, [[0] * 4, [1] * 5, [1] * 6], "output='sequence'"),
        ("last", True, [0, 1], "3 samples .* 2 targets"),
    ],
)
def test_bad_targets_are_named_with_a_fix(output, classify, targets, message):
    with pytest.raises(ValueError, match=message):
        train(network(L.LSTM(2, output=output), classify=classify), GOOD, targets)


def test_as_many_responses_as_steps_are_not_taken_for_a_target_a_step():
    assert train(network(L.LSTM(2, output="last")), sequences([2])[0], [[1, 2]], device="numpy").history


def test_what_could_be_read_in_two_ways_is_refused():
    net = network(L.LSTM(2), features=1)
    with pytest.raises(ValueError, match="could be one sequence"):
        net.predict([[1], [2], [3]])
    with pytest.raises(ValueError, match=r"pass list\(x\)"):
        net.predict(np.ones((4, 7)))


@pytest.mark.parametrize("symbol", [4, -1, 1.5])
def test_an_embedding_refuses_a_symbol_that_it_does_not_have(symbol):
    with pytest.raises(ValueError, match=f"0 to 3, but sequence 1 has {symbol} at step 2"):
        network(L.Embedding(2, 4), features=1).predict([np.array([0, 3]), np.array([1, 2, symbol])])


def test_recurrent_layers_need_sequences():
    with pytest.raises(ValueError, match="output='sequence'"):
        network(L.LSTM(2, output="last"), L.LSTM(2))
    with pytest.raises(ValueError, match="SequenceInput"):
        dl.Network([L.FeatureInput(3), L.GRU(2)])


def test_first_weights_are_orthogonal_with_an_open_forget_gate():
    layer = network(L.BiLSTM(5))[1]
    for R in np.split(layer.recurrent_weights, 2):
        np.testing.assert_allclose(R.T @ R, np.eye(5), atol=1e-12)
    assert layer.bias.reshape(8, 5).mean(axis=1).tolist() == [0, 1, 0, 0] * 2
