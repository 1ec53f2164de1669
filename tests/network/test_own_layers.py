import weakref

import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L
from deeplearn.network.tape import Tape
from deeplearn.training import Column
from tests.network.examples import Choosy, PReLU, Swish, Twice, arrays, classifier, pictures, train

X, LABELS = pictures()


def test_own_layers_and_blocks_train_print_and_save(tmp_path, device):
    net = classifier(Twice(L.Conv2d(3, 2, padding="same")), PReLU(0.1), Swish(), Choosy(8))
    trained = train(net, X, LABELS, solver="adam", learn_rate=0.02, epochs=12, device=device)
    assert (trained.classify(X, device=device) == LABELS).all()
    assert (trained["prelu1"].slope != net["prelu1"].slope).all()
    assert ["2", "prelu1", "PReLU", "6x5x2", "2", "5x5", "slope=0.1"] in map(str.split, str(net).splitlines())
    dl.save(trained, tmp_path / "net.npz")
    loaded = dl.load(tmp_path / "net.npz", layers=[Twice, PReLU, Swish, Choosy])
    np.testing.assert_array_equal(loaded.predict(X), trained.predict(X))
    assert str(loaded) == str(trained)


def test_a_block_takes_each_branch_when_the_data_says_so(device):
    net = dl.Network([L.FeatureInput(2), Choosy(1), L.Regression()], seed=0)
    for sign, used, unused in [(1, "up", "down"), (-1, "down", "up")]:
        trained = train(net, np.full((8, 2), sign), np.zeros(8), batch_size=1, device=device)
        assert (trained[1].branches[used].weights != net[1].branches[used].weights).all()
        assert (trained[1].branches[unused].weights == net[1].branches[unused].weights).all()


def test_an_overriding_subclass_gets_numpy_and_runs_at_every_step(device):
    calls = []

    class Watched(L.Conv2d):
        def forward(self, x, ctx):
            calls.append((type(x), type(self.weights), ctx.training))
            return super().forward(x, ctx)

    watched = train(classifier(Watched(3, 2, name="c")), X, LABELS, epochs=4, device=device)
    plain = train(classifier(L.Conv2d(3, 2, name="c")), X, LABELS, epochs=4, device=device)
    assert calls.count((np.ndarray, np.ndarray, True)) == 12
    np.testing.assert_allclose(watched["c"].weights, plain["c"].weights, atol=1e-5)


def test_a_layer_that_overwrites_its_arguments_spoils_nothing():
    class Careless(L.Layer):
        def forward(self, x, ctx):
            x *= 2
            return x, None

        def backward(self, saved, dy):
            dy *= 2
            return dy, {}

    assert dl.gradcheck(classifier(L.Conv2d(3, 1), L.Tanh(), Careless()), X[:2], [0, 1]).ok


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda self, x, run: run(L.ReLU(), x) + x, r"L.Addition\(\)"),
        (lambda self, x, run: 2 * x, r"L.Multiplication\(\)"),
        (lambda self, x, run: np.tanh(x), "L.Tanh"),
        (lambda self, x, run: run(L.ReLU(), x.value * 2), "gradient would be lost"),
        (lambda self, x, run: x[:1], "gradient would be lost"),
        (lambda self, x, run: run(L.Conv2d(1, 2), x), "Make it in __init__"),
    ],
)
def test_arithmetic_that_would_escape_the_tape_is_refused(forward, message):
    with pytest.raises((TypeError, ValueError), match=message):
        classifier(type("Leaky", (L.Block,), {"forward": forward})())


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"forward": lambda self, x, ctx: x}, "return y, saved"),
        ({"forward": lambda self, x, ctx: (x.sum(axis=-1), x)}, "batch axis must stay last"),
        ({"backward": lambda self, x, dy: dy}, "return dx, "),
        ({"backward": lambda self, x, dy: (dy.T, {})}, "dx of shape"),
        ({"backward": lambda self, x, dy: (dy, {"slope": dy})}, r"must have the shape \(2,\)"),
        ({"backward": lambda self, x, dy: (dy, {"slop": dy})}, "Did you mean 'slope'"),
    ],
)
def test_a_broken_protocol_is_explained(methods, message):
    with pytest.raises((TypeError, ValueError), match=message):
        train(classifier(type("Broken", (PReLU,), methods)()), X, LABELS)


class PaddedInput(L.Input):
    """Takes a list of (T, F) sequences, pads them with `padding`, and tells the later layers their lengths."""

    def __init__(self, features, steps, padding=0):
        super().__init__((features, steps))
        self.padding = padding

    def columns(self, x, dtype, training=False):
        padded = np.full((len(x), *self.shape[::-1]), float(self.padding))
        for row, sequence in zip(padded, x, strict=True):
            row[: len(sequence)] = sequence
        return [Column(padded, dtype, (0, 2, 1)), Column(np.array([len(s) for s in x]), np.int32)]

    def forward(self, x, ctx):
        values, ctx.lengths = x
        return values, None

    def backward(self, saved, dy):
        return (dy, None), {}


class RunningSum(L.Layer):
    """total += gain * x at each true step. The total carries on through ctx, and `seen` counts the training steps."""

    def setup(self, input_shapes, rng):
        return {"gain": rng.normal(size=(input_shapes[0][0], 1))}, {"seen": np.zeros(1)}

    def forward(self, x, ctx):
        mask = np.arange(x.shape[1])[:, None] < (x.shape[1] if ctx.lengths is None else ctx.lengths)
        sums, earlier = (x * mask).sum(axis=1), ctx.read(self, "total")
        total = self.gain * sums + (0 if earlier is None else earlier)
        ctx.write(self, total=total, seen=ctx.read(self, "seen") + mask.sum())
        return total, (sums, mask)

    def backward(self, saved, dy):
        sums, mask = saved
        return (self.gain * dy)[:, None] * mask, {"gain": (sums * dy).sum(axis=1, keepdims=True)}


SEQUENCES = [np.random.default_rng(length).normal(size=(length, 2)) for length in (1, 4, 2, 3)]


def sequence_network(padding):
    layers = [PaddedInput(2, 4, padding), L.FullyConnected(3), L.Tanh(), RunningSum(name="sum"), L.FullyConnected(1)]
    return dl.Network([*layers, L.Regression()], seed=0)


def test_padding_changes_nothing_for_a_masked_layer_and_its_state_is_stored(device):
    zeros, nines = (train(sequence_network(p), SEQUENCES, [1, 2, 3, 4], batch_size=3, device=device) for p in (0, 9))
    for name, array in arrays(zeros).items():
        np.testing.assert_allclose(arrays(nines)[name], array, atol=1e-6)
    np.testing.assert_allclose(nines.predict(SEQUENCES, device=device), zeros.predict(SEQUENCES), atol=1e-6)
    assert nines["sum"].seen.tolist() == [2 * 10]  # two epochs; predicting adds nothing
    assert dl.gradcheck(nines, SEQUENCES, [1, 2, 3, 4]).ok
    assert not nines.trace(SEQUENCES, [1, 2, 3, 4])["tanh1"].dy[0, 1:].any()


def test_state_carries_from_one_context_to_the_next():
    layer, x = sequence_network(0)["sum"], np.random.default_rng(0).normal(size=(3, 6, 2))
    first = L.Context()
    layer.forward(x[:, :4], first)
    in_pieces, _ = layer.forward(x[:, 4:], L.Context(state=first.state))
    np.testing.assert_allclose(in_pieces, layer.forward(x, L.Context())[0])


class AbsoluteError(L.Output):
    def loss(self, y, t, ctx):
        return np.abs(y - t).sum() / y.shape[-1], np.sign(y - t) / y.shape[-1]


class Halves(L.Layer):
    output_count = 2

    def forward(self, x, ctx):
        return tuple(np.split(x, 2)), None

    def backward(self, saved, dy):
        return np.concatenate(dy), {}


@pytest.mark.parametrize("second_loss", [L.Regression, AbsoluteError])
def test_a_network_of_two_inputs_and_two_losses_learns_both(second_loss, device):
    net = dl.Network(
        [
            [L.ImageInput((6, 5, 2), name="image"), L.FullyConnected(4), L.Concatenation(name="join")],
            [L.FeatureInput(1, name="extra")],
            [L.FullyConnected(8, name="both"), Halves(name="split"), L.FullyConnected(3), L.Softmax()],
            [L.Classification(name="kind")],
            [L.FullyConnected(1, name="line"), second_loss(name="size")],
        ],
        [("extra", "join/in2"), ("join", "both"), ("softmax1", "kind"), ("split/out2", "line")],
        seed=0,
    )
    extra = np.linspace(-1, 1, 24)
    x, t = (X, extra), {"size": 2 * extra, "kind": LABELS}
    net = train(net, x, t, solver="adam", learn_rate=0.02, epochs=30, validation=(x, t), device=device)
    assert (net.classify({"extra": extra, "image": X}) == LABELS).all()
    assert abs(net.predict(x)[1][:, 0] - 2 * extra).mean() < 0.25
    np.testing.assert_allclose(net.history.loss, net.history["kind/loss"] + net.history["size/loss"], rtol=1e-5)
    assert dl.gradcheck(net, (X[:2], extra[:2]), (LABELS[:2], extra[:2])).ok


def test_the_tape_frees_each_saved_value_once_backward_has_used_it():
    alive, noted = [], []

    class Hoarder(L.Layer):
        def forward(self, x, ctx):
            saved = x.copy()
            noted.append(weakref.ref(saved))
            return x, saved

        def backward(self, saved, dy):
            alive.append(sum(reference() is not None for reference in noted))
            return dy, {}

    tape = Tape(L.Context(), record=True)
    y = tape.run([Hoarder()] * 3, L.Value(np.ones((2, 2)), tracked=True))
    tape.d[y.key] = np.ones((2, 2))
    tape.backward()
    assert alive == [3, 2, 1]


@pytest.mark.parametrize("gradients", [{}, {"slope": None}])
def test_a_parameter_without_a_gradient_is_an_error_unless_it_is_frozen(gradients):
    net = classifier(L.Conv2d(1, 2), type("Lazy", (PReLU,), {"backward": lambda self, x, dy: (dy, gradients)})())
    with pytest.raises(ValueError, match="no gradient for its parameter 'slope'"):
        train(net, X, LABELS)
    assert train(net.freeze("lazy1"), X, LABELS).trained


def test_one_layer_object_in_two_places_is_refused_only_if_it_has_weights():
    conv = L.Conv2d(1, 2)
    for layers in ([conv, conv], [Twice(conv), Twice(conv)], [conv, Twice(conv)], [PReLU()] * 2, [Twice(conv)] * 2):
        with pytest.raises(ValueError, match="one and the same"):
            classifier(*layers)
    net = classifier(*[L.ReLU(), Swish(), L.Scaling(2), Twice(L.Tanh())] * 3)
    assert len(net.remove_layers("relu1").connect("in", "swish1").layers) == 15


def test_a_subclass_does_not_inherit_an_output_shape_that_its_forward_breaks():
    class Doubled(L.ReLU):
        def forward(self, x, ctx):
            return np.concatenate([x, -x]), None

    assert classifier(Doubled())["fc"].weights.shape == (3, 120)


@pytest.mark.parametrize("patched", ["class", "layer", "operation"])
def test_scan_does_not_bypass_patched_code(patched, monkeypatch):
    net, forward, dense = classifier(L.Conv2d(3, 2)), L.FullyConnected.forward, dl.ops.dense
    if patched == "class":
        monkeypatch.setattr(L.FullyConnected, "forward", lambda self, x, ctx: forward(self, 2 * x, ctx))
    elif patched == "layer":
        net["fc"].forward = lambda x, ctx: forward(net["fc"], 2 * x, ctx)
    else:
        monkeypatch.setattr(dl.ops, "dense", lambda x, w, b: 2 * dense(x, w, b))
    with pytest.warns(UserWarning, match="one by one"):
        scores = dl.detection.scan(net, X[0], device="numpy").scores
    np.testing.assert_allclose(scores[0], net.predict(X[0], device="numpy"), atol=1e-6)


def test_a_patched_layer_is_not_explained_as_the_original(monkeypatch):
    monkeypatch.setattr(L.Softmax, "forward", lambda self, x, ctx: (2 * x, None))
    with pytest.raises(ValueError, match="Softmax does not explain itself"):
        dl.explain(classifier(), X[:1], "softmax1", (0, 0))
