"""Whole transformers: padding, the key-value cache, tied weights, refusals, and the tools that look inside."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deeplearn as dl
from deeplearn import layers as L
from tests.network.small_transformers import CONTEXT, KINDS, SYMBOLS, example, gpt, labels_for, scrambled, symbols, vit

QUIET = {"seed": 0, "verbose": False}


def sample(x, n):
    return tuple(part[n : n + 1] for part in x) if isinstance(x, tuple) else x[n : n + 1]


def forecaster(*middle):
    start = [L.SequenceInput(1), L.FullyConnected(4), *middle]
    return scrambled(dl.Network([*start, L.FullyConnected(1), L.Regression()], seed=0, dtype=np.float64))


@pytest.mark.parametrize("kind", KINDS)
class TestEachKind:
    def test_a_prediction_does_not_depend_on_its_batch_or_padding(self, kind, device):
        net, x, _ = example(kind)
        for n, y in enumerate(net.predict(x, device=device)):
            np.testing.assert_allclose(y, net.predict(sample(x, n), device=device)[0], atol=1e-12)

    def test_its_steps_are_replayed_and_agree_with_plain_ones(self, kind):
        net, x, targets = example(kind)
        plain, fast = (dl.train(net, x, targets, epochs=6, device=device, **QUIET) for device in ("numpy", "cpu"))
        assert dl.replay_status() == "The steps were replayed."
        np.testing.assert_allclose(fast.history.loss, plain.history.loss, rtol=1e-9)

    def test_a_stored_one_answers_as_before(self, kind, tmp_path):
        net, x, _ = example(kind)
        dl.save(net, tmp_path / "net.npz")
        loaded = dl.load(tmp_path / "net.npz")
        assert str(loaded) == str(net)
        np.testing.assert_array_equal(np.vstack(loaded.predict(x)), np.vstack(net.predict(x)))

    @pytest.mark.slow
    def test_it_passes_the_gradient_check(self, kind):
        net, x, targets = example(kind)
        assert dl.gradcheck(net, sample(x, 0), targets[:1]).ok

    def test_diagnose_finds_nothing_wrong_with_a_trained_one(self, kind):
        net, x, targets = example(kind)
        net = dl.train(net, x, targets, solver="adamw", learn_rate=0.01, epochs=60, **QUIET)
        diagnosis = dl.diagnose(net, x, targets)
        assert diagnosis.ok, diagnosis
        assert all(vitals.gradient for path, vitals in diagnosis.layers.items() if path.endswith("attention"))

    def test_its_export_takes_any_length(self, kind, tmp_path):
        pytest.importorskip("onnx")
        pytest.importorskip("onnxruntime")
        from tests.exchange.onnx.support import runtime

        net, x, _ = example(kind, np.float32)
        dl.to_onnx(net, tmp_path / "m.onnx")
        run = runtime(tmp_path / "m.onnx")
        for batch in (x, sample(x, 0), sample(x, 2)):
            if "vit" in kind:
                inputs = [np.moveaxis(batch, -1, 1).astype(np.float32)]
            else:
                inputs = [array for part in (batch if isinstance(batch, tuple) else [batch]) for array in padded(part)]
            for ours, theirs in zip(net.predict(batch), run(*inputs)[0], strict=True):
                np.testing.assert_allclose(theirs[: len(ours)], ours, atol=1e-5)


def padded(sequences):
    lengths = np.int32([len(steps) for steps in sequences])
    rows = [np.pad(steps, [(0, lengths.max() - len(steps)), (0, 0)], constant_values=3) for steps in sequences]
    return np.float32(rows), lengths


def test_a_causal_step_does_not_depend_on_later_ones():
    net, [x] = gpt(), symbols(9)
    np.testing.assert_allclose(net.predict([x[:4]])[0], net.predict([x])[0][:4], atol=1e-12)


def test_without_positions_attention_takes_no_account_of_order():
    net = forecaster(L.TransformerBlock(2))
    x, order = np.random.default_rng(0).normal(size=(5, 1)), [3, 0, 4, 1, 2]
    np.testing.assert_allclose(net.predict(x[order]), net.predict(x)[order], atol=1e-12)


def test_dropout_acts_only_in_training():
    net, x = forecaster(L.TransformerBlock(2, dropout=0.5)), np.arange(5.0)[:, None]
    np.testing.assert_array_equal(net.predict(x), forecaster(L.TransformerBlock(2)).predict(x))
    assert not np.allclose(net.trace(x, x)["transformerblock1"].y, net.trace(x)["transformerblock1"].y)


def test_a_block_that_is_frozen_before_it_is_built_stays_so():
    block = L.TransformerBlock(2)
    block.frozen = True
    assert {path for path, _, _ in forecaster(block).graph.learnt()} == {"fc1", "fc2"}


# The key-value cache


@settings(max_examples=10)
@given(st.lists(st.tuples(st.integers(1, 3), st.integers(1, 3)), min_size=1, max_size=3))
@pytest.mark.parametrize("device", ["numpy", "cpu"])
def test_pieces_of_different_lengths_give_what_the_whole_sequences_give(device, pieces):
    net, x = gpt(tied=True), symbols(CONTEXT, CONTEXT)
    whole, starts = net.predict(x, device=device), np.zeros(2, int)
    for lengths in pieces:
        parts = [slice(start, start + length) for start, length in zip(starts, lengths, strict=True)]
        piece = [steps[part] for steps, part in zip(x, parts, strict=True)]
        before = net.predict(piece, device=device)
        net, y = net.predict_and_update_state(piece, device=device)
        for n, part in enumerate(parts):
            np.testing.assert_allclose([y[n], before[n]], [whole[n][part]] * 2, atol=1e-12)
        starts += lengths
    np.testing.assert_array_equal(net["first/attention"].steps_seen, starts)
    np.testing.assert_array_equal(net.reset_state().predict(x, device=device), whole)


def test_one_prompt_s_state_serves_several_sequels_and_survives_storing(device, tmp_path):
    net, [prompt, *sequels] = gpt(), symbols(4, 2, 5)
    dl.save(net.predict_and_update_state(prompt, device=device)[0], tmp_path / "net.npz")
    _, ys = dl.load(tmp_path / "net.npz").predict_and_update_state(sequels, device=device)
    for y, sequel in zip(ys, sequels, strict=True):
        np.testing.assert_allclose(y, net.predict(np.vstack([prompt, sequel]))[4:], atol=1e-12)


@pytest.mark.parametrize("positions", [[], [L.PositionEmbedding(11, sinusoidal=True)]])
def test_a_forecast_is_what_whole_sequences_give(positions, device):
    net, series = forecaster(*positions, L.TransformerBlock(2, causal=True)), [0.5, -1.0, 0.25]
    forecast = net.forecast(series, 9, device=device)
    primed, _ = net.predict_and_update_state(series[:2], device=device)
    cache = primed["transformerblock1/attention"].key_cache.copy()
    np.testing.assert_allclose(primed.forecast(series[2:], 9, device=device), forecast, atol=1e-12)
    np.testing.assert_array_equal(primed["transformerblock1/attention"].key_cache, cache)
    np.testing.assert_allclose(net.predict([*series, *forecast[:-1]])[2:, 0], forecast, atol=1e-12)


def test_greedy_text_is_what_whole_sequences_give(device):
    net, text = gpt(start=L.SequenceInput(dl.Vocabulary("abcdefg"), one_hot=False)), "bad"
    while len(text) <= CONTEXT:
        text += net.classify(text)[-1]
    assert "bad" + net.generate("bad", CONTEXT - 2, temperature=0, device=device) == text


def test_training_keeps_no_cache_and_reads_each_piece_on_its_own():
    net, x = gpt(), symbols(3 * CONTEXT)
    pieces = np.split(x[0], 3)
    options = {"epochs": 2, "batch_size": 1, "shuffle": False, **QUIET}
    cut = dl.train(net, x, labels_for(x), sequence_length=CONTEXT, **options)
    separate = dl.train(net, pieces, np.split(labels_for(x)[0], 3), **options)
    np.testing.assert_allclose(cut.history.loss, separate.history.loss, rtol=1e-12)
    assert cut["first/attention"].key_cache is None and cut["positions"].steps_seen is None


def test_a_trace_with_a_state_shows_the_weights_over_the_cache():
    net, [x] = gpt(), symbols(6)
    primed, _ = net.predict_and_update_state(x[:4])
    whole, rest = net.trace(x)["second/attention"].by_head, primed.trace(x[4:])["second/attention"].by_head
    np.testing.assert_allclose(rest["weights"], whole["weights"][:, :, 4:], atol=1e-12)
    for layer, index, of in [
        ("positions", (0, 1, 2), "y"),
        *(("second/attention", (0, 1, t, 2), "keys") for t in (1, 5)),
    ]:
        explanation = dl.explain(primed, x[4:], layer, index, of=of)
        assert explanation.value == pytest.approx(explanation.stored)
    with pytest.raises(ValueError, match="reset_state"):
        primed.trace(x[4:], [0, 1])


# Tied weights


def test_tied_weights_are_one_parameter_with_the_sum_of_two_gradients():
    net, x, targets = example("tied gpt")
    assert net.parameter_count == gpt().parameter_count - SYMBOLS * 9
    trace = net.trace(x, targets)
    shares = trace["embedding"].gradients["weights"] + trace["head"].gradients["weights"]
    np.testing.assert_allclose(trace.gradients["embedding"]["weights"], shares)
    assert dl.explain(net, x, "head", (1, 2), targets=targets).value == pytest.approx(
        trace["head"].gradients["weights"][1, 2]
    )


def test_the_tie_survives_copying_editing_training_and_storing(tmp_path):
    net, x, targets = example("tied gpt")
    dl.save(net, tmp_path / "net.npz")
    with np.load(tmp_path / "net.npz") as file:
        assert sum(np.array_equal(array, net["embedding"].weights) for array in file.values()) == 1
    others = [
        net.copy(),
        dl.Network(net.layers, dtype=np.float32),
        net.replace_layer("embedding", L.Embedding(8, SYMBOLS)),
        dl.train(net, x, targets, epochs=1, **QUIET),
        dl.Learner(net).network(),
        dl.load(tmp_path / "net.npz"),
    ]
    for other in others:
        assert other["head"].weights is other["embedding"].weights is not net["embedding"].weights
    nested = dl.Network([L.SequenceInput(1), net.as_layer("gpt")], dtype=np.float64)
    assert nested["gpt/head"].weights is nested["gpt/embedding"].weights
    net["head"].weights = np.ones((8, SYMBOLS))
    assert (net["embedding"].weights == 1).all()


def test_freezing_the_embedding_freezes_both_uses():
    net, x, targets = example("tied gpt")
    trained = dl.train(net.freeze("embedding"), x, targets, epochs=2, **QUIET)
    np.testing.assert_array_equal(trained["head"].weights, net["head"].weights)


def test_a_learner_and_a_subclass_also_sum_the_two_gradients():
    class Mine(L.Unembedding):
        def forward(self, x, ctx):
            return super().forward(x, ctx)

    net, x, targets = example("tied gpt")
    mine = net.replace_layer("head", Mine(SYMBOLS, tied_to="embedding"))
    ours, theirs = (dl.train(each, x, targets, epochs=4, **QUIET) for each in (net, mine))
    np.testing.assert_allclose(theirs["embedding"].weights, ours["embedding"].weights, atol=1e-12)

    learner, t = dl.Learner(net), np.eye(SYMBOLS)[targets[0]][None]
    y, saved = learner.forward(x[0][None])
    _, gradients = learner.backward(saved, -t / y / len(x[0]))
    expected = net.trace(x[0], targets[0]).gradients["embedding"]["weights"]
    np.testing.assert_allclose(gradients["embedding"]["weights"], expected, atol=1e-12)


# Refusals


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        ([L.SequenceInput(6), L.TransformerBlock(4)], r"4 heads cannot share the width 6.*\[1, 2, 3, 6\]"),
        ([L.ImageInput((4, 4, 2)), L.SelfAttention(2)], r"works on sequences.*L.Tokens"),
        ([L.SequenceInput(2), L.Tokens()], "takes a map"),
        ([L.ImageInput((4, 4)), L.Tokens(class_token=True), L.PositionEmbedding(16)], r"up to 16.*Embedding\(17\)"),
        ([L.SequenceInput(1), L.Embedding(4, 5), L.Unembedding(5, tied_to="embedding")], "embedding1"),
        ([L.SequenceInput(1), L.Embedding(4, 5), L.Unembedding(6, tied_to="embedding1")], "each of 5 symbols"),
        ([L.SequenceInput(4), L.Unembedding(6, tied_to="embedding1")], "no Embedding before it"),
    ],
)
def test_a_layer_that_does_not_suit_its_place_says_why(layers, words):
    with pytest.raises(ValueError, match=words):
        dl.Network(layers)


def test_tokens_that_were_never_pooled_cannot_take_one_label():
    net, x, labels = example("vit")
    unpooled = dl.Network([layer for layer in net.layers if not isinstance(layer, L.GlobalAveragePool1d)])
    with pytest.raises(ValueError, match=r"each of 6 tokens.*GlobalAveragePool1d"):
        dl.train(unpooled, x, labels, **QUIET)


def test_a_setting_that_would_have_no_effect_is_refused():
    net = gpt()
    with pytest.raises(AttributeError, match=r"attention\.causal"):
        net["first"].causal = False
    net["positions"].sinusoidal = True
    with pytest.raises(ValueError, match="already has learnt weights"):
        net.predict(symbols(2))


def test_a_sequence_beyond_the_position_table_is_refused_before_any_layer_runs(monkeypatch):
    net, short, long = gpt(), symbols(3, 4), symbols(3, CONTEXT + 1)
    primed, _ = net.predict_and_update_state(symbols(3, CONTEXT - 3))
    monkeypatch.setattr(dl.ops, "embed", lambda *_: pytest.fail("A layer ran."))
    calls = [
        lambda: net.predict(long),
        lambda: net.trace(long),
        lambda: net.predict_and_update_state(long),
        lambda: dl.train(net, long, labels_for(long), **QUIET),
        lambda: dl.train(net, short, labels_for(short), validation=(long, labels_for(long)), **QUIET),
        lambda: dl.Learner(net).forward(long),
        lambda: primed.predict(short),
        lambda: primed.predict_and_update_state(short),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=rf"'positions'.* up to {CONTEXT} steps, but sequence 1 has {CONTEXT + 1}"):
            call()


def test_lengths_up_to_the_limit_are_not_padded_beyond_it():
    net = forecaster(L.PositionEmbedding(37), L.SelfAttention(2))
    x = [np.ones((length, 1)) for length in (37, 33, 35, 2)]
    assert [len(y) for y in dl.train(net, x, x, epochs=2, batch_size=2, **QUIET).predict(x)] == [37, 33, 35, 2]
    assert len(dl.Learner(net).forward(x)[0][0]) == 37


def test_what_needs_the_whole_input_cannot_go_on_from_a_state():
    net = forecaster(L.PositionEmbedding(9), L.TransformerBlock(2, name="block"))
    for call in (lambda: net.predict_and_update_state([1.0, 2.0]), lambda: net.forecast([1.0, 2.0], 3)):
        with pytest.raises(ValueError, match=r"'block/attention' \(SelfAttention\).*causal"):
            call()
    with pytest.raises(ValueError, match=r"'tokens' \(Tokens\)"):
        vit().predict_and_update_state(np.zeros((1, 4, 6, 2)))


def test_a_state_refuses_another_number_of_sequences_and_export(tmp_path):
    primed, _ = gpt().predict_and_update_state(symbols(2, 3))
    with pytest.raises(ValueError, match="state of 2 sequences, but it was given 3"):
        primed.predict(symbols(1, 1, 1))
    pytest.importorskip("onnx")
    with pytest.raises(ValueError, match="reset_state"):
        dl.to_onnx(primed, tmp_path / "m.onnx")


# Looking inside


@pytest.mark.parametrize("path", ["encoder/attention", "decoder/attention", "decoder/cross_attention"])
def test_every_array_of_a_head_is_explained(path):
    net, x, targets = example("translator")
    by_head, rng = net.trace(x, targets)[path].by_head, np.random.default_rng(0)
    assert len(by_head) == 12 and all(array.shape[:2] == (4, 2) for array in by_head.values())
    for of, array in by_head.items():
        for index in [(0, 1, 1, 0), (1, 0, 0, 2), tuple(rng.integers(array.shape))]:
            assert dl.explain(net, x, path, index, targets=targets, of=of).value == pytest.approx(array[index])


def test_asking_a_block_for_its_weights_names_its_attention_layer():
    with pytest.raises(ValueError, match="ask about the layer 'first/attention'"):
        dl.explain(gpt(), symbols(3), "first", (0, 0, 0, 0), of="weights")


def test_an_exercise_gives_what_one_weight_needs():
    exercise = dl.exercise(L.SelfAttention(1), of="weights")
    assert "query" in exercise.question and "keys" in exercise.question
    scores = exercise.solution["keys"] @ exercise.solution["query"] / np.sqrt(2)
    assert any(exercise.check(weight) for weight in np.exp(scores) / np.exp(scores).sum())
