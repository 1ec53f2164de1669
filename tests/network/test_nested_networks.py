"""A network as a layer of another network, or of a block."""

import copy

import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L
from tests.network.examples import pictures

SIZE = (6, 5, 2)
OPTIONS = {"epochs": 4, "seed": 0, "verbose": False}
X, LABELS = pictures()
PIXELS = (255 * (X - X.min()) / np.ptp(X)).astype(np.uint8)


def encoder_layers():
    return [L.Conv2d(3, 3, name="conv"), L.BatchNorm(name="norm"), L.ReLU(), L.FullyConnected(4, name="code")]


def head():
    return [L.FullyConnected(3, name="fc"), L.Softmax(), L.Classification()]


def encoder(seed=0, **options):
    return dl.Network([L.ImageInput(SIZE, name="in", **options), *encoder_layers()], seed=seed)


def trained(x=PIXELS, **options):
    net = dl.Network([L.ImageInput(SIZE, name="in", **options), *encoder_layers(), *head()], seed=0)
    return dl.train(net, x, LABELS, **OPTIONS)


class Twins(L.Block):
    input_count = 2

    def __init__(self, network, name=None):
        super().__init__(name)
        self.left, self.others = network, {"right": [network]}
        self.size = network[0].size  # so its constructor needs a real network, also when a file is read

    def forward(self, x, run):
        return run(L.Multiplication(), run(self.left, x[0]), run(self.others["right"], x[1]))


def siamese(network, **options):
    chain = [L.ImageInput(SIZE, name="a"), Twins(network, name="twins"), *head()]
    return dl.Network([chain, [L.ImageInput(SIZE, name="b")]], [("b", "twins")], seed=0, **options)


def arrays_and_settings(net):
    return copy.deepcopy(net.description()["layers"])


def test_nested_training_equals_flat_training(device):
    inner, end = encoder(), dl.Network([L.FeatureInput(4), *head()], seed=1)
    flat = dl.Network([*inner.layers, *end.layers[1:]])
    nested = dl.Network([L.ImageInput(SIZE), inner, end, L.Classification()])
    flat, nested = (dl.train(net, X, LABELS, device=device, **OPTIONS) for net in (flat, nested))
    np.testing.assert_allclose(nested.history.loss, flat.history.loss, rtol=1e-4)
    np.testing.assert_allclose(nested.predict(X), flat.predict(X), atol=1e-5)
    np.testing.assert_allclose(nested.activations(X, "subnetwork1/conv"), flat.activations(X, "conv"), atol=1e-5)
    assert nested.parameter_count == flat.parameter_count
    assert nested.ready().extents["subnetwork1/conv"][0].field == (3, 3)


def test_a_nested_network_is_replayed():
    net = dl.Network([L.ImageInput(SIZE), trained(), L.Classification()])
    dl.train(net, PIXELS, LABELS, **OPTIONS | {"epochs": 8, "device": "cpu"})
    assert dl.replay_status() == "The steps were replayed."


def test_frozen_layers_stay_and_the_original_is_not_changed():
    inner = trained().freeze(until="norm")
    before = arrays_and_settings(inner)
    net = dl.train(dl.Network([L.ImageInput(SIZE), inner.as_layer("it"), inner[-1]]), PIXELS // 2, LABELS, **OPTIONS)
    np.testing.assert_equal(arrays_and_settings(inner), before)
    for path, name in [("in", "mean"), ("conv", "weights"), ("norm", "variance")]:
        np.testing.assert_array_equal(getattr(net[f"it/{path}"], name), getattr(inner[path], name))
    assert not np.array_equal(net["it/code"].weights, inner["code"].weights)
    assert "it/classification1" not in net and net.freeze("it")["it/code"].frozen


def test_several_inputs_and_outputs_become_ports():
    main = [L.FeatureInput(2, name="u"), L.Concatenation(name="both"), L.FullyConnected(3), L.Regression(name="r")]
    side = [L.Slice(1, 3, name="part"), L.Regression(name="s")]
    inner = dl.Network([main, [L.FeatureInput(1, name="v")], side], [("v", "both"), ("both", "part")], seed=0)
    net = dl.Network([L.FeatureInput(2, name="x"), L.Regression(name="first")]).disconnect("x", "first")
    net = net.add_layers([[inner], [L.FeatureInput(1, name="z")], [L.Regression(name="second")]])
    for source, destination in [("x", "in1"), ("z", "in2")]:
        net = net.connect(source, f"subnetwork1/{destination}")
    net = net.connect("subnetwork1/out1", "first").connect("subnetwork1/out2", "second")
    x = np.arange(8.0).reshape(4, 2), np.ones((4, 1))
    for found, wanted in zip(net.predict(x), inner.predict(x), strict=True):
        np.testing.assert_array_equal(found, wanted)
    assert dl.gradcheck(net, x, (np.ones((4, 3)), np.ones((4, 2)))).ok


def test_a_network_takes_over_the_name_of_the_layer_that_it_replaces():
    net = dl.Network([L.ImageInput(SIZE), L.FullyConnected(4, name="body"), *head()]).replace_layer("body", encoder())
    assert net.activations(X, "body/code").shape == (len(X), 4)


def test_an_output_layer_sees_the_sigmoid_at_the_end_of_a_nested_network():
    inner, rows = dl.Network([L.FeatureInput(60), L.Sigmoid()]), PIXELS.reshape(-1, 60)
    for end in (L.Regression(), L.BinaryClassification()):
        net = dl.Network([L.FeatureInput(60), inner, end])
        assert net.trace(rows / 255, rows).loss == pytest.approx(net.trace(rows / 255, rows / 255).loss)


def test_a_network_that_runs_twice_shares_its_weights():
    inner = encoder()
    net = siamese(inner, dtype=np.float64)
    assert net.parameter_count == inner.parameter_count + 15
    trace = net.trace((X, X[::-1]), LABELS)
    shares = [trace[f"twins/left/code{call}"].gradients["weights"] for call in ("", "#2")]
    np.testing.assert_allclose(trace.gradients["twins/left/code"]["weights"], sum(shares))
    assert dl.gradcheck(net, (X[:3], X[3:6]), LABELS[:3]).ok
    assert dl.gradcheck(Twins(inner), [(2, 6, 5, 3)] * 2).ok
    assert inner["code"].weights.dtype == np.float32


def test_freezing_a_block_freezes_its_copy_of_a_network():
    block = Twins(inner := encoder())
    block.frozen = True
    assert block.frozen and not inner["conv"].frozen


def test_a_block_with_a_network_is_stored_resumed_and_exported(tmp_path):
    x = X, X[::-1]
    dl.train(siamese(encoder()), x, LABELS, checkpoint=tmp_path / "run", **OPTIONS | {"epochs": 2})
    net = dl.train(siamese(encoder()), x, LABELS, resume=tmp_path / "run", **OPTIONS)
    np.testing.assert_array_equal(net.predict(x), dl.train(siamese(encoder()), x, LABELS, **OPTIONS).predict(x))
    dl.save(net, tmp_path / "net.npz")
    loaded = dl.load(tmp_path / "net.npz", layers=[Twins])
    assert str(loaded) == str(net) and loaded["twins"].left is loaded["twins"].others["right"][0]
    np.testing.assert_array_equal(loaded.predict(x), net.predict(x))

    pytest.importorskip("onnxruntime")
    from tests.exchange.onnx.support import runtime

    dl.to_onnx(net, tmp_path / "m.onnx")
    [y] = runtime(tmp_path / "m.onnx")(*(np.moveaxis(part, -1, 1).astype(np.float32) for part in x))
    np.testing.assert_allclose(y, net.predict(x), atol=1e-5)


def test_a_nested_network_is_explained_diagnosed_and_explored():
    net = dl.Network([L.ImageInput(SIZE), trained().as_layer("it"), L.Classification()])
    for layer, of in [("it", "dx"), ("it/in", "y"), ("it/conv", "dweights")]:
        explanation = dl.explain(net, PIXELS, layer, (1, 1, 1, 1), targets=LABELS, of=of)
        assert explanation.value == pytest.approx(explanation.stored, rel=1e-4)
    assert "it/conv" in str(dl.diagnose(net, PIXELS, LABELS))
    assert "it/conv" in dl.explore(net, PIXELS)._repr_html_()


@pytest.mark.parametrize("method", [dl.saliency, dl.gradcam])
def test_attribution_finds_the_scores_and_the_maps_inside_a_nested_network(method):
    inner = trained()
    net = dl.Network([L.ImageInput(SIZE), inner, inner[-1]])
    wanted = method(inner, PIXELS[:4])
    assert wanted.any()
    np.testing.assert_allclose(method(net, PIXELS[:4]), wanted, atol=1e-6)


def test_a_block_may_hold_one_whose_setup_adds_layers():
    class Stage(L.Block):
        def __init__(self):
            super().__init__()
            self.block = L.ResidualBlock(3)

        def forward(self, x, run):
            return run(self.block, x)

    assert "stage1/block/skip_conv" in dl.Network([L.ImageInput(SIZE), Stage()])


# Normalisation


@pytest.mark.parametrize("normalization", ["zerocenter", "zscore", "none"])
@pytest.mark.parametrize("x", [PIXELS, PIXELS / 255, PIXELS.astype(float)], ids=["bytes", "fractions", "numbers"])
def test_a_trained_network_gets_its_data_as_in_its_own_training(normalization, x, tmp_path):
    inner = trained(x, normalization=normalization).freeze(until="fc")
    twice_nested = dl.Network([L.ImageInput(SIZE), inner])
    for start in ([L.ImageInput(SIZE), inner], [inner[0], inner], [L.ImageInput(SIZE), twice_nested]):
        net = dl.Network([*start[:1], start[1].as_layer("it"), *head()], seed=0)
        np.testing.assert_array_equal(net.activations(PIXELS, "it"), inner.predict(PIXELS))
        dl.save(dl.train(net, x[:6], LABELS[:6], **OPTIONS), tmp_path / "net.npz")
        np.testing.assert_array_equal(dl.load(tmp_path / "net.npz").activations(PIXELS, "it"), inner.predict(PIXELS))


def test_default_centring_also_gives_way_across_layers_without_weights():
    inner = trained().freeze(until="fc")
    net = dl.train(dl.Network([L.ImageInput(SIZE), L.Dropout(0.1), inner, *head()], seed=0), PIXELS, LABELS, **OPTIONS)
    np.testing.assert_array_equal(net.activations(PIXELS, "subnetwork1"), inner.predict(PIXELS))


def test_after_a_layer_with_weights_both_input_layers_keep_their_normalisation():
    inner = trained()
    net = dl.Network([L.ImageInput(SIZE), L.Conv2d(1, 2), inner.as_layer("it"), L.Classification()], seed=0)
    net = dl.train(net, PIXELS, LABELS, **OPTIONS)
    assert net[0].mean.all()
    np.testing.assert_array_equal(net["it/in"].mean, inner["in"].mean)


def test_the_outer_input_layer_takes_over_what_the_inner_one_knows():
    inner = trained()
    inner["in"].credit = "Trained by a test."
    net = dl.Network([L.ImageInput(SIZE), inner])
    assert net.credit == dl.Network([L.FeatureInput(60), L.Reshape(SIZE), inner]).credit == inner.credit
    with pytest.raises(ValueError, match="Divide by 255"):
        net.predict(PIXELS.astype(float))

    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame({"a": [1.0, 2, 4], "b": [3.0, 0, 9]})
    inner = dl.Network([L.FeatureInput(2, normalization="zscore"), *head()], seed=0)
    inner = dl.train(inner, table, [0, 1, 2], **OPTIONS)
    net = dl.Network([L.FeatureInput(2), inner])
    np.testing.assert_array_equal(net.predict(table[["b", "a"]]), inner.predict(table))


def test_the_outer_input_layers_measure_what_an_untrained_inner_one_asks_for():
    net = dl.train(siamese(encoder(normalization="zscore")), (3 * X + 1, X - 5), LABELS, **OPTIONS)
    trace = net.trace((3 * X + 1, X - 5))
    for call in ("twins/left/in", "twins/left/in#2"):
        np.testing.assert_allclose([trace[call].y.mean(), trace[call].y.std()], [0, 1], atol=1e-5)


@pytest.mark.parametrize("normalization", ["zerocenter", "zscore", "none"])
@pytest.mark.parametrize("path", ["it", "it/subnetwork1"])
def test_a_part_that_is_taken_out_again_brings_the_normalisation_of_its_training(normalization, path, tmp_path):
    middle = dl.Network([L.ImageInput(SIZE), encoder()]).as_layer("it")
    net = dl.Network([L.ImageInput(SIZE, normalization=normalization), middle, *head()], seed=0)
    net = dl.train(net, PIXELS, LABELS, **OPTIONS)
    dl.save(net, tmp_path / "net.npz")
    for whole in (net, dl.load(tmp_path / "net.npz")):
        for start in ([L.ImageInput(SIZE)], [whole[0]], [whole[0], L.Dropout()]):
            part = dl.Network([*start, whole[path]])
            np.testing.assert_array_equal(part.predict(PIXELS), net.activations(PIXELS, "it"))
            assert not part[0].has_yet_to_measure


def test_a_trained_siamese_network_can_be_built_again_from_its_layers():
    x = X + 1, 2 * X
    net = dl.train(siamese(encoder()), x, LABELS, **OPTIONS)
    again = dl.Network([[layer] for layer in net.layers], net.connections)
    np.testing.assert_array_equal(again.predict(x), net.predict(x))
    branch = dl.Network([L.ImageInput(SIZE), net["twins/left"]])
    np.testing.assert_allclose(branch.predict(x[0]), net.trace(x)["twins/left"].y, atol=1e-5)


def test_time_stamps_need_the_inner_network_s_own_input_layer():
    x = 1.7e9 + np.arange(6.0)[:, None]
    inner = dl.Network([L.FeatureInput(1, normalization="zscore"), *head()], seed=0)
    inner = dl.train(inner, x, np.arange(6) % 3, **OPTIONS)
    np.testing.assert_array_equal(dl.Network([inner[0], inner]).predict(x), inner.predict(x))
    with pytest.raises(ValueError, match=r"\[net\[0\], net"):
        dl.Network([L.FeatureInput(1), inner])


# Sequences


def test_a_nested_recurrent_network_ignores_padding_and_carries_its_state():
    inner = dl.Network([L.SequenceInput(2, std=3), L.RNN(3), L.FullyConnected(2), L.Regression()], seed=0)
    net = dl.Network([L.SequenceInput(2), inner, L.Regression()])
    x = [np.random.default_rng(T).normal(size=(T, 2)) for T in (5, 2)]
    np.testing.assert_array_equal(np.vstack(net.predict(x)), np.vstack(inner.predict(x)))
    remembering, _ = net.predict_and_update_state(x[0][:3])
    np.testing.assert_allclose(remembering.predict(x[0][3:]), inner.predict(x[0])[3:], atol=1e-6)


def test_symbols_are_checked_for_a_nested_embedding():
    net = dl.Network([L.SequenceInput(1), dl.Network([L.SequenceInput(1), L.Embedding(2, 4)])])
    with pytest.raises(ValueError, match="whole numbers from 0 to 3"):
        net.predict([[1, 4]])


class Borrower(L.Block):
    def forward(self, x, run):
        return run(encoder(), x)


def twice(network):
    return [L.FeatureInput(2), network, network]


def small():
    return dl.Network([L.FeatureInput(2), L.FullyConnected(2)])


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (lambda: [L.ImageInput(SIZE, normalization="zscore"), trained()], "normalised twice.*normalization='none'"),
        (lambda: [L.ImageInput(SIZE, mean=0.5), L.MaxPool2d(1), encoder(mean=0.4)], "normalised twice"),
        (lambda: [L.ImageInput(SIZE, mean=0.5), trained(normalization="none")], "trained on data as it is"),
        (lambda: [L.ImageInput(SIZE), L.Conv2d(1, 2), encoder(normalization="zscore")], "cannot measure"),
        (lambda: [trained(normalization="none")[0], trained(PIXELS.astype(float))], "Put an L.Scaling"),
        (lambda: [L.ImageInput((7, 5, 2)), encoder()], "'subnetwork1/in'.*7x5x2.*built for 6x5x2"),
        (lambda: [L.ImageInput(SIZE), L.GlobalAveragePool2d(), small()], r"L.Flatten\(\)"),
        (lambda: [L.ImageInput(SIZE), encoder(), L.Classification()], "Softmax"),
        (lambda: [L.ImageInput(SIZE), encoder().remove_layers("norm")], "Nothing feeds"),
        (lambda: [L.ImageInput(SIZE), Borrower()], "Keep that in an attribute"),
        (lambda: twice(small()), "run the layer twice in one L.Block"),
        (
            lambda: [L.SequenceInput(dl.Vocabulary("ab")), dl.Network([L.SequenceInput(dl.Vocabulary("bc"))])],
            "different vocabularies",
        ),
    ],
)
def test_what_would_give_a_wrong_answer_is_refused(layers, message):
    with pytest.raises(ValueError, match=message):
        dl.Network(layers())
