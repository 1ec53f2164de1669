"""Recurrent layers whose initial state is an input, and whose final state is an output."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deeplearn as dl
from deeplearn import layers as L
from tests.network.examples import train
from tests.network.test_sequences import CELLS, sequences

SOURCES, TARGETS = [4, 1, 6, 2, 3], [2, 5, 1, 5, 3]


def state_links(cell):
    return [(f"encoder/out{place}", f"decoder/in{place}") for place in range(2, 2 + len(cell.carries))]


def encoder_decoder(cell, output="sequence", dtype=np.float64):
    encoder = [L.SequenceInput(3, name="source"), cell(3, state_outputs=True, name="encoder")]
    decoder = [L.SequenceInput(2, name="target"), cell(3, output=output, state_inputs=True, name="decoder")]
    end = [L.FullyConnected(2, name="fc"), L.Regression()]
    return dl.Network([encoder, [*decoder, *end]], state_links(cell), seed=0, dtype=dtype)


def pairs(sources=SOURCES, targets=TARGETS):
    return (sequences(sources, 3), sequences(targets, 2, seed=1)), sequences(targets, 2, seed=2)


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("output", ["sequence", "last"])
def test_every_input_and_output_of_the_layer_has_the_right_gradient(cell, output):
    layer = cell(2, output=output, state_inputs=True, state_outputs=True)
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(3, 4, 2)), *rng.normal(size=(len(cell.carries), 2 * cell.directions, 2)))
    assert dl.gradcheck(layer, x).ok


@pytest.mark.parametrize("cell", CELLS)
@settings(max_examples=4)
@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 4)), min_size=1, max_size=3))
def test_the_gradient_flows_back_into_the_encoder(cell, lengths):
    net, (x, t) = encoder_decoder(cell), pairs(*zip(*lengths, strict=True))
    assert dl.gradcheck(net, x, t).ok
    assert net.trace(x, t).gradients["encoder"]["input_weights"].any()


@pytest.mark.parametrize("cell", [L.RNN, L.GRU, L.LSTM])
def test_a_decoder_with_the_encoder_s_weights_goes_on_where_that_stopped(cell, device):
    whole = dl.Network([L.SequenceInput(3), cell(4, name="cell")], seed=0, dtype=np.float64)
    encoder = [L.SequenceInput(3), cell(4, state_outputs=True, name="encoder")]
    decoder = [L.SequenceInput(3), cell(4, state_inputs=True, name="decoder")]
    split = dl.Network([encoder, decoder], state_links(cell), dtype=np.float64)
    for name, array in whole["cell"].arrays().items():
        setattr(split["encoder"], name, array)
        setattr(split["decoder"], name, array)
    starts, ends = sequences(SOURCES), sequences(TARGETS, seed=1)
    wanted = whole.predict([np.vstack(pair) for pair in zip(starts, ends, strict=True)], device=device)
    for y, all_steps, T in zip(split.predict((starts, ends), device=device), wanted, SOURCES, strict=True):
        np.testing.assert_allclose(y, all_steps[T:], atol=1e-10)


@pytest.mark.parametrize("cell", CELLS)
def test_replayed_training_agrees_with_the_definitions(cell, device):
    net, (x, t) = encoder_decoder(cell), pairs()
    plain, fast = (train(net, x, t, epochs=6, device=each) for each in ("numpy", device))
    assert device == "numpy" or dl.replay_status() == "The steps were replayed."
    np.testing.assert_allclose(fast["encoder"].recurrent_weights, plain["encoder"].recurrent_weights, atol=1e-9)
    assert not np.allclose(fast["encoder"].recurrent_weights, net["encoder"].recurrent_weights)


@pytest.mark.parametrize("cell", CELLS)
def test_every_number_is_explained(cell):
    net, (x, t) = encoder_decoder(cell), pairs([2, 3], [3, 2])
    trace, states = net.trace(x, t), range(1, 1 + len(cell.carries))
    questions = [("decoder", "y", (1, 0, -1)), ("decoder", "dx[0]", (1, 1, 0)), ("decoder", "dinput_weights", (1, 1))]
    questions += [("decoder", "drecurrent_weights", (-1, 0)), ("encoder", "dx", (0, 1, 2))]
    for unit in (0, trace["decoder"].y.shape[-1] - 1):
        questions += [("decoder", f"dx[{place}]", (1, unit)) for place in states]
        questions += [("encoder", f"y[{place}]", (0, unit)) for place in states]
    for layer, of, index in questions:
        explanation = dl.explain(net, x, layer, index, targets=t, of=of)
        assert explanation.stored != 0
        assert explanation.value == pytest.approx(explanation.stored, rel=1e-9), (layer, of)


@pytest.mark.parametrize("cell", CELLS)
def test_the_export_and_the_stored_file_answer_alike(cell, tmp_path):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    from tests.exchange.onnx.support import runtime

    net, (x, _) = encoder_decoder(cell, dtype=np.float32), pairs()
    dl.save(net, tmp_path / "net.npz")
    dl.to_onnx(dl.load(tmp_path / "net.npz"), tmp_path / "net.onnx")
    onnx.checker.check_model(tmp_path / "net.onnx", full_check=True)
    names = [declared.name for declared in onnx.load(tmp_path / "net.onnx").graph.input]
    assert names == ["source", "lengths", "target", "lengths_target"]

    def padded(items, T):
        return np.float32([np.pad(item, [(0, T - len(item)), (0, 0)], constant_values=9) for item in items])

    [theirs] = runtime(tmp_path / "net.onnx")(padded(x[0], 8), np.int32(SOURCES), padded(x[1], 5), np.int32(TARGETS))
    for y, other in zip(net.predict(x), theirs, strict=True):
        np.testing.assert_allclose(other[: len(y)], y, atol=1e-5)
        assert not other[len(y) :].any()


def captioner():
    """Its state comes from features, so its one sequence may be fed piece by piece."""
    features = [L.FeatureInput(3), L.FullyConnected(4, name="start")]
    steps = [L.SequenceInput(2), L.GRU(4, state_inputs=True, name="gru"), L.FullyConnected(2), L.Regression()]
    return dl.Network([features, steps], [("start", "gru/in2")], seed=0, dtype=np.float64)


def test_the_given_state_starts_a_sequence_and_the_carried_state_goes_on():
    net, features, steps = captioner(), np.ones((1, 3)), sequences([5], 2)[0]
    remembering, first = net.predict_and_update_state((features, steps[:2]))
    _, rest = remembering.predict_and_update_state((features, steps[2:]))
    np.testing.assert_allclose(np.vstack([first, rest]), net.predict((features, steps)), atol=1e-12)


def test_training_in_pieces_reaches_the_given_state_through_the_first_piece():
    net, x, t = captioner(), (np.eye(3), sequences([6] * 3, 2)), sequences([6] * 3, 2, seed=1)
    losses = train(net, x, t, sequence_length=3, learn_rate=1e-12, epochs=1).history.loss
    assert losses.mean() == pytest.approx(net.trace(x, t).loss)
    assert (train(net, x, t, sequence_length=3, l2=0, epochs=5)["start"].weights != net["start"].weights).all()


def test_a_decoder_is_never_cut_off_from_its_source():
    net, (x, t) = encoder_decoder(L.GRU), pairs(SOURCES, SOURCES)
    for length in (2, "shortest"):
        with pytest.raises(ValueError, match=r"'decoder' \(GRU\) needs the whole of another sequence. Leave it out"):
            train(net, x, t, sequence_length=length)
    with pytest.raises(ValueError, match=r"'decoder' \(GRU\) needs the whole of another sequence. Call predict"):
        net.predict_and_update_state(x)


@pytest.mark.parametrize(
    ("encoder", "fix"), [(L.GRU(3), "state_outputs=True"), (L.GRU(5, output="last"), r"L.FullyConnected\(3\)")]
)
def test_a_state_of_the_wrong_shape_is_refused(encoder, fix):
    chains = [[L.SequenceInput(1), encoder], [L.SequenceInput(1), L.GRU(3, state_inputs=True, name="decoder")]]
    with pytest.raises(ValueError, match=f"'decoder'.*'in2' is its initial hidden_state.*3 features.*{fix}"):
        dl.Network(chains, [("gru1", "decoder")])


@pytest.mark.parametrize("cell", CELLS)
def test_outputs_gradients_and_five_adamw_steps_agree_with_pytorch(cell):
    torch = pytest.importorskip("torch")
    net, (x, t) = encoder_decoder(cell), pairs()
    theirs, shared = {"fc": torch.nn.Linear(3 * cell.directions, 2).double()}, {}
    shared["fc", "weights"], shared["fc", "bias"] = [theirs["fc"].weight], [theirs["fc"].bias]
    for name, features in (("encoder", 3), ("decoder", 2)):
        kind = getattr(torch.nn, cell.__name__.removeprefix("Bi"))
        module = theirs[name] = kind(features, 3, bidirectional=cell.directions == 2).double()
        for ours, start in (("input_weights", "weight_ih"), ("recurrent_weights", "weight_hh"), ("bias", "bias_ih")):
            shared[name, ours] = [part for key, part in module.named_parameters() if key.startswith(start)]
        for key, part in module.named_parameters():
            if key.startswith("bias_hh"):  # we have no second bias
                part.data.zero_()
    for (layer, name), parts in shared.items():
        for part, values in zip(parts, np.split(getattr(net[layer], name), len(parts)), strict=True):
            part.data.copy_(torch.tensor(values))

    def packed(items):
        return torch.nn.utils.rnn.pack_sequence([torch.tensor(item) for item in items], enforce_sorted=False)

    def outputs_and_loss():
        hs, _ = theirs["decoder"](packed(x[1]), theirs["encoder"](packed(x[0]))[1])
        y = theirs["fc"](torch.cat(torch.nn.utils.rnn.unpack_sequence(hs)))
        return y, ((y - torch.tensor(np.vstack(t))) ** 2).sum(dim=1).mean() / 2

    y, loss = outputs_and_loss()
    loss.backward()
    np.testing.assert_allclose(np.vstack(net.predict(x)), y.detach(), atol=1e-10)
    gradients = net.trace(x, t, device="cpu").gradients
    for (layer, name), parts in shared.items():
        np.testing.assert_allclose(gradients[layer][name], torch.cat([part.grad for part in parts]), atol=1e-10)

    groups = [{"params": parts, "weight_decay": 0 if name == "bias" else 0.1} for (_, name), parts in shared.items()]
    optimizer = torch.optim.AdamW(groups, lr=0.01)
    for _ in range(5):
        optimizer.zero_grad()
        outputs_and_loss()[1].backward()
        optimizer.step()
    net = train(net, x, t, solver="adamw", learn_rate=0.01, weight_decay=0.1, epochs=5, device="cpu")
    for (layer, name), parts in shared.items():
        np.testing.assert_allclose(getattr(net[layer], name), torch.cat(parts).detach(), atol=1e-7)
