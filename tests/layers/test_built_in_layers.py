import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deeplearn as dl
from deeplearn import layers as L
from tests.inspection.every_layer import CASES
from tests.network.examples import classifier, pictures, train


@pytest.mark.parametrize("kind", CASES)
@settings(max_examples=4)
@given(st.data(), st.integers(1, 2), st.booleans())
def test_backward_agrees_with_finite_differences(kind, data, N, training):
    layer, shape = data.draw(CASES[kind])
    report = dl.gradcheck(layer, [(*shape, N)] * max(1, layer.input_count), training=training)
    assert report.ok, report


@pytest.mark.parametrize(
    ("layer", "x"),
    [
        (L.Addition(3), [(2, 3)] * 3),
        (L.Multiplication(3), [(2, 3)] * 3),
        (L.Concatenation(), [(2, 2, 2, 3), (1, 2, 2, 3)]),
        (L.FullyConnected(2), (3, 4, 2)),
        (L.ResidualBlock(2, stride=2), (1, 4, 4, 2)),
        (L.FeatureInput(3, mean=[1, 2, 3], std=[4, 5, 6]), (3, 2)),
        (L.Regression(), (3, 2)),
        (L.Classification(class_weights=[1, 2, 3]), (3, 4)),
    ],
    ids=repr,
)
def test_merges_blocks_and_ends_agree_with_finite_differences(layer, x):
    report = dl.gradcheck(layer, x)
    assert report.ok, report


@given(st.integers(1, 30), st.integers(1, 7), st.integers(1, 4), st.integers(1, 3))
def test_same_padding_gives_the_input_size_over_the_stride(length, size, stride, dilation):
    conv = L.Conv2d(size, 1, stride=stride, padding="same", dilation=dilation)
    assert conv.output_shape([(1, length, 9)])[1] == math.ceil(length / stride)


@pytest.mark.parametrize(
    ("length", "size", "stride", "pads"), [(224, 7, 2, (2, 3)), (28, 3, 2, (0, 1)), (9, 4, 1, (1, 2))]
)
def test_odd_padding_goes_below_and_to_the_right(length, size, stride, pads):
    assert L.Conv2d(size, 1, stride=stride, padding="same").sliding_window((1, length, length)).padding == pads * 2


def test_fully_connected_reads_an_image_in_the_order_of_reshape():
    net, (x, _) = dl.Network([L.ImageInput((6, 5, 2)), L.FullyConnected(3)], seed=0), pictures()
    np.testing.assert_allclose(net.predict(x), x.reshape(len(x), -1) @ net[1].weights.T, atol=1e-5)


@pytest.mark.parametrize(
    ("initializer", "std"),
    [("glorot", (2 / (9 * 20 + 9 * 30)) ** 0.5), ("he", (2 / 180) ** 0.5), ("narrow-normal", 0.01)],
)
def test_first_weights_have_their_spread(initializer, std):
    conv = dl.Network([L.ImageInput((3, 3, 20)), L.Conv2d(3, 30, initializer=initializer)], seed=0)[1]
    assert conv.weights.std() == pytest.approx(std, rel=0.04)
    assert not conv.bias.any()


def test_dropout_keeps_the_mean_in_training_and_does_nothing_in_prediction():
    net, x = dl.Network([L.FeatureInput(100), L.Dropout(0.25)]), np.ones((100, 100))
    y = net.trace(x, training=True)["dropout1"].y
    assert (y == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert y.mean() == pytest.approx(1, abs=0.03)
    assert (net.predict(x) == 1).all()


@pytest.mark.parametrize(("channels", "stride", "has_skip"), [(4, 1, False), (3, 1, True), (4, 2, True)])
def test_a_residual_block_adds_its_skip_convolution_when_the_shape_changes(channels, stride, has_skip):
    net = dl.Network([L.ImageInput((5, 5, channels)), L.ResidualBlock(4, stride=stride, name="block")])
    assert ("block/skip_conv" in net) == has_skip


@pytest.mark.parametrize("as_bytes", [False, True])
@pytest.mark.parametrize(
    ("normalization", "measures", "wanted"),
    [
        ("zerocenter", [np.mean], [0]),
        ("zscore", [np.mean, np.std], [0, 1]),
        ("rescale-zero-one", [np.min, np.max], [0, 1]),
        ("rescale-symmetric", [np.min, np.max], [-1, 1]),
    ],
)
def test_input_layers_normalise_each_channel_of_the_training_data(normalization, measures, wanted, as_bytes):
    x, labels = pictures()
    x = (x * [100, 200] + 20).astype(np.uint8) if as_bytes else x * [1, 5] + [0, 2]
    net = train(classifier().replace_layer("in", L.ImageInput((6, 5, 2), normalization=normalization)), x, labels)
    y = net.activations(x, "in")
    for measure, value in zip(measures, wanted, strict=True):
        np.testing.assert_allclose(measure(y, axis=(0, 1, 2)), value, atol=1e-5)


def test_a_constant_feature_is_only_shifted():
    x = np.array([[0.1, 1], [0.1, 3], [0.1, 5]])
    net = dl.Network([L.FeatureInput(2, normalization="zscore"), L.FullyConnected(1), L.Regression()], seed=0)
    np.testing.assert_allclose(train(net, x, [1, 2, 3])[0].std, [1, x[:, 1].std()], rtol=1e-6)


def test_given_and_measured_input_statistics_stay():
    x, labels = pictures()
    given = classifier().replace_layer("in", L.ImageInput((6, 5, 2), mean=[0, 0]))
    assert not train(given, x, labels)["in"].mean.any()
    trained = train(classifier(), x, labels)
    np.testing.assert_array_equal(train(trained, x + 1, labels)["in"].mean, trained["in"].mean)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: L.Conv2d(3, 8, strides=2), "Did you mean 'stride'"),
        (lambda: L.Conv2d(3, 8, padding="Same"), "Did you mean 'same'"),
        (lambda: L.Conv2d((3, 3, 1), 8), "rows, columns"),
        (lambda: L.Conv2d(3, 0), "filters must be a whole number"),
        (lambda: L.MaxPool2d(2, padding=(1, 1, 1)), "top, bottom"),
        (lambda: L.Dropout(1), "below 1"),
        (lambda: L.ImageInput(28), r"\(28, 28, 1\)"),
        (lambda: L.ReLU(name="a/b"), "without '/'"),
        (lambda: L.Classification(classes=[1, 1]), "each class once"),
        (lambda: L.Classification(class_weights=[1, -1]), "class weight"),
    ],
)
def test_a_bad_setting_is_named_at_once(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_assigned_weights_are_copied_converted_and_checked():
    net, mine = classifier(), np.ones((3, 60))
    net["fc"].weights = mine
    mine[:] = 2
    assert net["fc"].weights.dtype == np.float32
    assert (net["fc"].weights == 1).all()
    with pytest.raises(ValueError, match=r"shape \(3, 60\), not \(60, 3\)"):
        net["fc"].weights = mine.T
