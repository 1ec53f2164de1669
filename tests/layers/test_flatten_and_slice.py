import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deeplearn as dl
from deeplearn import layers as L
from tests.network.examples import pictures

OPTIONS = {"epochs": 5, "seed": 0, "verbose": False}


def image_network(*middle):
    end = [L.FullyConnected(3), L.Softmax(), L.Classification()]
    return dl.Network([L.ImageInput((6, 5, 2)), L.Conv2d(2, 3), *middle, *end], seed=0)


def context_network(flatten=None):
    start = [L.SequenceInput(1), L.Embedding(4, 5), flatten or L.Flatten(steps=3, name="flat")]
    return dl.Network([*start, L.FullyConnected(5), L.Softmax(), L.Classification()], seed=0)


def test_flattening_before_a_fully_connected_layer_changes_nothing(device):
    x, labels = pictures()
    nets = [dl.train(image_network(*middle), x, labels, device=device, **OPTIONS) for middle in ([], [L.Flatten()])]
    np.testing.assert_array_equal(nets[0].predict(x), nets[1].predict(x))


@settings(max_examples=8)
@given(st.integers(1, 5), st.integers(1, 4), st.integers(1, 3))
def test_flattening_over_time_is_a_reshape(device, T, F, N):
    x = np.arange(N * T * F, dtype=np.float32).reshape(N, T, F)
    net = dl.Network([L.SequenceInput(F), L.Flatten(steps=T)])
    np.testing.assert_array_equal(net.predict(x, device=device), x.reshape(N, -1))
    assert dl.gradcheck(L.Flatten(steps=T), (F, T, N)).ok


def test_a_network_over_a_fixed_context_learns_the_first_symbol():
    x = np.random.default_rng(0).integers(5, size=(200, 3, 1))
    net = dl.train(context_network(), x, x[:, 0, 0], solver="adam", learn_rate=0.1, batch_size=20, **OPTIONS)
    assert (net.classify(x) == x[:, 0, 0]).all()


@pytest.mark.parametrize("lengths", [[3, 2], [3, 4], [6, 6]])
def test_sequences_of_another_length_are_refused(lengths):
    x = [np.zeros((T, 1)) for T in lengths]
    with pytest.raises(ValueError, match=rf"'flat' \(Flatten\) takes .* exactly 3 steps, .* has {lengths[1]}"):
        context_network().predict(x)


def test_flattened_sequences_cannot_be_trained_in_pieces():
    with pytest.raises(ValueError, match="leave sequence_length out"):
        dl.train(context_network(), np.zeros((5, 3, 1)), np.arange(5), sequence_length=2, **OPTIONS)


def test_a_block_may_flatten_over_time():
    class Flat(L.Block):
        def forward(self, x, run):
            return run(L.Flatten(steps=3), x)

    x, net = np.arange(6).reshape(2, 3, 1) % 5, context_network(Flat())
    np.testing.assert_array_equal(net.predict(x), context_network().predict(x))
    with pytest.raises(ValueError, match="exactly 3 steps"):
        net.predict([x[0], x[1, :2]])


def test_an_exported_flatten_is_imported_again(tmp_path):
    pytest.importorskip("onnx")
    net, (x, _) = image_network(L.Flatten()), pictures()
    dl.to_onnx(net, tmp_path / "flat.onnx")
    np.testing.assert_allclose(dl.from_onnx(tmp_path / "flat.onnx").predict(x), net.predict(x), atol=1e-6)


@given(st.none() | st.integers(-5, 5), st.none() | st.integers(-5, 5))
def test_a_slice_follows_python_s_rules_but_is_never_empty(start, stop):
    x, layers = np.arange(10.0).reshape(2, 5), [L.FeatureInput(5), L.Slice(start, stop)]
    if x[:, start:stop].size:
        np.testing.assert_array_equal(dl.Network(layers).predict(x), x[:, start:stop])
        assert dl.gradcheck(layers[1], (5, 2)).ok
    else:
        with pytest.raises(ValueError, match="at least one"):
            dl.Network(layers)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([L.SequenceInput(2), L.Flatten()], r"L.Flatten\(steps=8\)"),
        ([L.ImageInput((2, 2)), L.Flatten(steps=2)], "no sequence"),
        ([L.FeatureInput(4), L.Slice(2, 5)], "2:5, which .* within 0:4"),
        ([L.FeatureInput(4), L.Slice(-5, None)], "within 0:4"),
    ],
)
def test_an_unsuitable_input_is_refused_in_building(layers, message):
    with pytest.raises(ValueError, match=message):
        dl.Network(layers)
