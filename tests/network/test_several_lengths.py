"""Networks with several sequence inputs, each with lengths of its own."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deeplearn as dl
from deeplearn import layers as L
from deeplearn import ops
from deeplearn.ops.dispatch.replay import MAX_SHAPES
from deeplearn.training.sequence_samples import Batching
from tests.network.examples import same_arrays, train
from tests.network.test_sequences import sequences

LEFT, RIGHT = [4, 1, 17, 2, 3, 9], [2, 19, 1, 5, 3, 4]


def is_real(x, lengths):
    return np.arange(x.shape[1])[:, None] < lengths


class AddMean(L.Layer):
    """Adds the mean of the second sequence to each step of the first."""

    input_count = 2

    def forward(self, x, ctx):
        shares = is_real(x[1], ctx.input_lengths[1]) / ctx.input_lengths[1]
        return x[0] + (x[1] * shares).sum(axis=1, keepdims=True), shares

    def backward(self, shares, dy):
        return (dy, dy.sum(axis=1, keepdims=True) * shares), {}


class Product(L.Layer):
    input_count = 2

    def forward(self, x, ctx):
        return x[0] * x[1], x

    def backward(self, x, dy):
        return (dy * x[1], dy * x[0]), {}


class Both(L.Block):
    """One layer reads each sequence, and the outputs are in the opposite order."""

    input_count = output_count = 2

    def __init__(self):
        super().__init__(name="both")
        self.conv = L.Conv1d(3, 2)

    def forward(self, x, run):
        left, right = run(self.conv, x[0]), run(self.conv, x[1])
        return right, left


def two_inputs(join):
    """`join` gets the right sequence first, so the output has that one's steps."""
    left = [L.SequenceInput(3, name="left"), L.BiLSTM(1, name="encoder")]
    right = [L.SequenceInput(3, name="right"), L.Conv1d(3, 2, name="conv"), join, L.FullyConnected(2), L.Regression()]
    return dl.Network([left, right], [("encoder", join.name)], seed=0, dtype=np.float64)


def data(left=LEFT, right=RIGHT):
    return (sequences(left), sequences(right, seed=1)), sequences(right, 2, seed=2)


def alone(x, n):
    return tuple([part[n]] for part in x)


@settings(max_examples=10)
@given(st.lists(st.tuples(st.integers(1, 20), st.integers(1, 20)), min_size=1, max_size=6), st.integers(1, 4))
def test_a_prediction_does_not_depend_on_its_batch(device, lengths, batch_size):
    net, (x, _) = two_inputs(AddMean("join")), data(*zip(*lengths, strict=True))
    y = net.predict(x, batch_size=batch_size, device=device)
    encoded = net.activations(x, "encoder", batch_size=batch_size, device=device)
    assert [(len(a), len(b)) for a, b in zip(encoded, y, strict=True)] == lengths
    for n in range(len(y)):
        np.testing.assert_allclose(y[n], net.predict(alone(x, n), device="numpy")[0], atol=1e-10)


def test_the_loss_is_the_mean_over_the_steps_that_the_output_has():
    net, (x, t) = two_inputs(AddMean("join")), data()
    trace = net.trace(x, t)
    wanted = ((np.vstack(net.predict(x)) - np.vstack(t)) ** 2).sum(axis=1).mean() / 2
    validated = train(net, x, t, validation=(x, t), batch_size=2, epochs=1, learn_rate=1e-14)
    assert trace.loss == pytest.approx(wanted) and validated.history.validation_loss[-1] == pytest.approx(wanted)
    assert trace.lengths.tolist() == trace["encoder"].lengths.tolist() == LEFT
    assert trace["join"].lengths.tolist() == RIGHT
    assert dl.gradcheck(net, x, t).ok


def test_an_explanation_reads_the_lengths_of_its_own_layer():
    net, (x, t) = two_inputs(AddMean("join")), data()
    for layer, of, index in [("conv", "y", (1, 18, 0)), ("conv", "dx", (1, 7, 0)), ("encoder", "y", (2, 16, 1))]:
        explanation = dl.explain(net, x, layer, index, targets=t, of=of)
        assert explanation.value == pytest.approx(explanation.stored) and explanation.stored != 0


def test_lengths_follow_their_values_through_a_block():
    chains = [[L.SequenceInput(3), Both(), L.Regression()], [L.SequenceInput(3, name="right")], [L.Regression("other")]]
    net = dl.Network(chains, [("right", "both"), ("both/out2", "other")], seed=0, dtype=np.float64)
    x, t = data()[0], (sequences(RIGHT, 2), sequences(LEFT, 2))
    assert [list(map(len, y)) for y in net.predict(x)] == [RIGHT, LEFT]
    assert list(map(len, net.activations(x, "both/conv"))) == RIGHT  # its last call
    errors = [np.vstack(y) - np.vstack(targets) for y, targets in zip(net.predict(x), t, strict=True)]
    assert list(net.trace(x, t).losses.values()) == pytest.approx([(e**2).sum(axis=1).mean() / 2 for e in errors])


def test_each_result_has_the_form_of_the_input_that_it_descends_from():
    net, x = two_inputs(AddMean("join")), (sequences(LEFT), np.ones((6, 5, 3)))
    assert net.predict(x).shape == (6, 5, 2) and isinstance(net.activations(x, "encoder"), list)


def test_replayed_steps_give_an_own_layer_the_lengths_of_each_batch():
    net, (x, t) = two_inputs(AddMean("join")), data([7, 8, 8, 7, 2, 8] * 3, [5, 3, 5, 5, 4, 5] * 3)
    plain, fast = (train(net, x, t, batch_size=6, epochs=5, device=device) for device in ("numpy", "cpu"))
    assert "replayed around your own layers" in dl.replay_status()
    np.testing.assert_allclose(fast.history.loss, plain.history.loss, rtol=1e-9)


def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path):
    net, (x, t) = two_inputs(AddMean("join")), data()
    train(net, x, t, batch_size=2, epochs=2, checkpoint=tmp_path)
    resumed, unbroken = (
        train(net, x, t, batch_size=2, epochs=4, resume=tmp_path),
        train(net, x, t, batch_size=2, epochs=4),
    )
    assert same_arrays(resumed, unbroken)


@pytest.mark.parametrize("are_related", [False, True])
def test_batches_have_few_shapes_and_little_padding(are_related):
    rng = np.random.default_rng(0)
    left = rng.integers(1, 61, 5000)
    right = np.ceil(left * rng.uniform(0.8, 1.3, 5000)).astype(int) if are_related else rng.permutation(left)
    x, t = tuple([np.zeros((T, 3)) for T in lengths] for lengths in (left, right)), [np.zeros((T, 2)) for T in right]
    with ops.using("numpy"):
        samples = two_inputs(AddMean("join")).checked_data(x, t).samples(Batching(by_length=True))
        runs = [run for _ in range(10) for run in samples.plan(50, rng, shuffle=True)[1]]
    assert len({(run.size, run.shape) for run in runs}) < MAX_SHAPES
    assert sum(run.batches * run.size * sum(run.shape[0]) for run in runs) < 10 * 1.6 * (left.sum() + right.sum())


@pytest.mark.parametrize("kind", [L.Addition, L.Multiplication, L.Concatenation, Product])
def test_a_join_step_by_step_needs_equal_lengths(kind):
    net = two_inputs(kind(name="join"))
    assert list(map(len, net.predict(data(LEFT, LEFT)[0]))) == LEFT
    message = f"'join' \\({kind.__name__}\\) joins .* step by step, but sequence 1 has 3 steps in .*'right' and 2"
    for call in (net.predict, dl.Learner(net).forward):
        with pytest.raises(ValueError, match=message):
            call(data([4, 2], [4, 3])[0])  # which are padded to one shape


def test_targets_and_options_that_do_not_suit_the_lengths_are_refused():
    net, (x, t) = two_inputs(AddMean("join")), data()
    with pytest.raises(ValueError, match="Sequence 0 has 2 steps in the input 'right', but 4 in the targets"):
        train(net, x, sequences(LEFT, 2))
    with pytest.raises(ValueError, match="6 samples for 'left' but 5 samples for 'right'"):
        net.predict((x[0], x[1][1:]))
    for length in (3, "shortest"):
        with pytest.raises(ValueError, match="the inputs 'left' and 'right' differ in their lengths"):
            train(net, x, t, sequence_length=length)


def test_text_targets_are_split_by_the_vocabulary_of_their_own_input():
    letters, words = dl.Vocabulary("abc"), dl.Vocabulary("^ one two three", words=True)
    encoder = [L.SequenceInput(letters), L.GRU(8, output="last", name="encoder")]
    decoder = [L.SequenceInput(words), L.GRU(8, state_inputs=True, name="decoder"), L.FullyConnected(4)]
    net = dl.Network([encoder, [*decoder, L.Softmax(), L.Classification()]], [("encoder", "decoder")], seed=0)
    x, t = (["a", "bcb"], ["^ one", "^"]), ["one two", "three"]
    net = train(net, x, t, solver="adam", learn_rate=0.05, epochs=40)
    assert [" ".join(labels) for labels in net.classify(x)] == t


def test_a_learner_takes_and_gives_lists(device, tmp_path):
    net, (x, t) = two_inputs(AddMean("join")), data()
    learner, trace = dl.Learner(net, device=device), net.trace(x, t)
    for _ in range(5):  # the later passes are replayed
        y, saved = learner.forward(x)
        dx, gradients = learner.backward(saved, [(a - b) / sum(RIGHT) for a, b in zip(y, t, strict=True)])
    for name, lengths, found in zip(("left", "right"), (LEFT, RIGHT), dx, strict=True):
        wanted = [steps[:T] for steps, T in zip(trace[name].dx, lengths, strict=True)]
        assert list(map(len, found)) == lengths
        np.testing.assert_allclose(np.vstack(found), np.vstack(wanted), atol=1e-10)
    np.testing.assert_allclose(gradients["encoder"]["bias"], trace.gradients["encoder"]["bias"], atol=1e-10)
    with pytest.raises(ValueError, match=r"with the lengths \[2, 19"):
        learner.backward(saved, sequences(LEFT, 2))


def test_a_learner_measures_and_stores_statistics_of_both_inputs(tmp_path):
    chains = [[L.SequenceInput(3), L.GlobalAveragePool1d(name=name)] for name in "ab"]
    chains[1] += [L.Concatenation(name="join"), L.BatchNorm(name="norm")]
    learner, x = dl.Learner(dl.Network(chains, [("a", "join")], dtype=np.float64)), data()[0]
    y, saved = learner.forward(x)
    learner.update(learner.backward(saved, y)[1])
    dl.save(learner, tmp_path / "learner.npz")
    means = [np.mean([steps.mean(axis=0) for steps in part], axis=0) for part in x[::-1]]
    np.testing.assert_allclose(dl.load(tmp_path / "learner.npz").network()["norm"].mean, np.hstack(means))


def test_an_own_layer_may_repeat_features_over_the_steps_of_the_only_sequence():
    class Repeat(L.Layer):
        def output_shape(self, input_shapes):
            return (input_shapes[0][0], 1)

        def forward(self, x, ctx):
            return np.repeat(x[:, None], ctx.lengths.max(), axis=1), None

    net = dl.Network([L.SequenceInput(3), L.GRU(2, output="last"), Repeat(), L.BiLSTM(2)], seed=0)
    x = sequences([3, 1, 2])
    np.testing.assert_allclose(net.predict(x)[1], net.predict(x[1]), atol=1e-6)


def test_tokens_from_a_picture_have_no_padding_beside_a_sequence_that_has():
    picture = [L.ImageInput((3, 2, 2)), L.Tokens(), L.Conv1d(3, 2, name="conv"), L.BiLSTM(1, name="encoder")]
    caption = [L.SequenceInput(2), L.CrossAttention(1, initializer="glorot", name="join"), L.Regression()]
    net = dl.Network([picture, caption], [("encoder", "join")], seed=0, dtype=np.float64)
    x = np.random.default_rng(0).random((3, 3, 2, 2)), sequences([2, 9, 1], 2)
    assert net.activations(x, "encoder").shape == (3, 6, 2) and list(map(len, net.predict(x))) == [2, 9, 1]
    np.testing.assert_allclose(net.predict(x)[2], net.predict(alone(x, 2))[0], atol=1e-12)
    for layer in ("conv", "encoder"):
        explanation = dl.explain(net, x, layer, (2, 5, 1))
        assert explanation.value == pytest.approx(explanation.stored) and explanation.stored != 0


def test_cross_attention_takes_batches_that_come_from_a_list(device):
    net, (x, t) = two_inputs(L.CrossAttention(1, initializer="glorot", name="join")), data()
    options = {"epochs": 6, "seed": 0, "verbose": False}
    from_arrays = dl.train(net, x, t, batch_size=6, device="numpy", **options)
    from_batches = dl.train(net, [(x, t)], device=device, **options)
    assert device == "numpy" or dl.replay_status() == "The steps were replayed."
    np.testing.assert_allclose(from_batches.history.loss, from_arrays.history.loss, rtol=1e-9)
    augmented = dl.train(net, x, t, batch_size=6, augment=lambda x, t, rng: (x, t), device=device, **options)
    np.testing.assert_allclose(augmented.history.loss, from_arrays.history.loss, rtol=1e-9)
