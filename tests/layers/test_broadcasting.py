"""Addition and Multiplication, where an input of 1x1xC or of C features goes with a map."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deeplearn as dl
from deeplearn import layers as L
from tests.network.examples import pictures

each_kind = pytest.mark.parametrize(("kind", "operator"), [(L.Addition, np.add), (L.Multiplication, np.multiply)])


@st.composite
def sizes(draw):
    """The sizes of two or three inputs, in any order. At least one is a map."""
    H, W, C = (draw(st.integers(1, 4)) for _ in range(3))
    others = draw(st.lists(st.sampled_from([(C,), (1, 1, C), (H, W, C)]), min_size=1, max_size=2))
    return draw(st.permutations([(H, W, C), *others]))


def merged(kind, sizes, N=3, dtype=np.float64):
    starts = [L.ImageInput(size, normalization="none") if size[1:] else L.FeatureInput(*size) for size in sizes]
    for i, start in enumerate(starts):
        start.name = f"in{i}"
    chains = [[start] for start in starts] + [[kind(len(sizes), name="it"), L.Regression()]]
    net = dl.Network(chains, [(start.name, "it") for start in starts], dtype=dtype)
    rng = np.random.default_rng(0)
    return net, tuple(rng.normal(size=(N, *size)).astype(dtype) for size in sizes)


@each_kind
@settings(max_examples=12)
@given(sizes(), st.sampled_from([1, 3, 17]))
def test_every_back_end_broadcasts_as_numpy_does(device, kind, operator, sizes, N):
    net, x = merged(kind, sizes, N)
    wanted = functools.reduce(operator, [part if part.ndim == 4 else part[:, None, None] for part in x])
    targets = net.predict(x, device="numpy") + 1
    found, plain = (net.trace(x, targets, device=name)["it"] for name in (device, "numpy"))
    np.testing.assert_allclose(found.y, wanted, atol=1e-12)
    for part, dx, plain_dx in zip(x, found.dx, plain.dx, strict=True):
        assert dx.shape == part.shape
        np.testing.assert_allclose(dx, plain_dx, atol=1e-12)


@each_kind
@settings(max_examples=12)
@given(sizes())
def test_the_gradients_match_finite_differences(kind, operator, sizes):
    report = dl.gradcheck(kind(len(sizes)), [(size[-1], *size[:-1], 2) for size in sizes])
    assert report.ok, report


@each_kind
@settings(max_examples=12)
@given(sizes(), st.data())
def test_the_explanations_give_the_stored_values(kind, operator, sizes, data):
    net, x = merged(kind, sizes)
    targets = np.ones_like(net.predict(x, device="numpy"))
    for of, array in {"y": net.trace(x)["it"].y, **{f"dx[{i}]": part for i, part in enumerate(x)}}.items():
        index = tuple(data.draw(st.integers(0, length - 1)) for length in array.shape)
        explanation = dl.explain(net, x, "it", index, targets=targets, of=of)
        assert explanation.value == pytest.approx(explanation.stored), explanation


@each_kind
@pytest.mark.parametrize("sizes", [[(3, 2, 4), (4,)], [(1, 1, 4), (3, 2, 4)], [(4,), (1, 1, 4), (3, 2, 4)]])
def test_the_export_agrees_in_onnxruntime_and_is_imported_again(kind, operator, sizes, tmp_path):
    pytest.importorskip("onnxruntime")
    from tests.exchange.onnx.support import channels_last, runtime

    net, x = merged(kind, sizes, dtype=np.float32)
    dl.to_onnx(net, tmp_path / "m.onnx")
    [theirs] = runtime(tmp_path / "m.onnx")(*(np.moveaxis(part, -1, 1).copy() for part in x))
    np.testing.assert_allclose(channels_last(theirs), net.predict(x), atol=1e-6)
    np.testing.assert_allclose(dl.from_onnx(tmp_path / "m.onnx").predict(x), net.predict(x), atol=1e-6)


def squeeze_and_excitation():
    main = [L.ImageInput((6, 5, 2)), L.Conv2d(3, 4), L.SiLU(name="map"), L.Multiplication(name="scaled")]
    gate = [L.GlobalAveragePool2d(name="squeeze"), L.FullyConnected(4), L.Sigmoid(name="gate")]
    end = [L.FullyConnected(3), L.Softmax(), L.Classification()]
    return dl.Network([main + end, gate], [("map", "squeeze"), ("gate", "scaled")], seed=0)


def test_squeeze_and_excitation_is_replayed():
    options = {"epochs": 8, "seed": 0, "verbose": False}
    plain, fast = (dl.train(squeeze_and_excitation(), *pictures(), device=name, **options) for name in ("numpy", "cpu"))
    assert dl.replay_status() == "The steps were replayed."
    np.testing.assert_allclose(fast.history.loss, plain.history.loss, rtol=1e-4)


def test_x_times_its_own_sigmoid_is_imported_as_silu_but_no_other_gate_is(tmp_path):
    pytest.importorskip("onnx")
    net, (x, _) = squeeze_and_excitation(), pictures()
    dl.to_onnx(net, tmp_path / "m.onnx")
    imported = dl.from_onnx(tmp_path / "m.onnx")
    kinds = [type(layer) for layer in imported.layers]
    assert [kinds.count(kind) for kind in (L.SiLU, L.Sigmoid, L.Multiplication)] == [1, 1, 1]
    np.testing.assert_allclose(imported.predict(x), net.predict(x), atol=1e-6)


@pytest.mark.parametrize("other", [(3,), (1,), (1, 1, 1), (3, 1, 4), (3, 2, 1)])
def test_nothing_else_is_broadcast(other):
    with pytest.raises(ValueError, match="one shape, except that 1x1xC or C features"):
        merged(L.Addition, [(3, 2, 4), other])
