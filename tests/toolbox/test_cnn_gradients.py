import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deeplearn as dl
from deeplearn.toolbox.cnn import cnnbp, cnnff
from tests.toolbox.recorded import replaced

rng = np.random.default_rng(0)
X, Y = rng.random((14, 10, 3)), np.array([0, 2, 1])


@st.composite
def problems(draw):
    """Layers in any order, with the input size worked out from the top down."""
    layers, size = [], np.array([draw(st.integers(1, 2)), draw(st.integers(1, 2))])
    for kind in draw(st.lists(st.sampled_from("ccsm"), max_size=4)):
        if kind == "c":
            layer = {"outputmaps": draw(st.integers(1, 2)), "kernelsize": draw(st.integers(1, 3))}
            layer["activation"] = draw(st.sampled_from(["sigm", "tanh", "relu"]))
            size += layer["kernelsize"] - 1
        else:
            layer = {"scale": draw(st.integers(1, 3 if size.max() < 8 else 1))}
            size *= layer["scale"]
        layers.insert(0, {"type": kind} | layer)
    seed, count = draw(st.integers(0, 1000)), draw(st.integers(1, 3))
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(*size, draw(st.sampled_from([1, 3])), count)), rng.random((draw(st.integers(1, 3)), count))
    return dl.cnnsetup([{"type": "i"}, *layers], x, y, seed=seed), x, y


@given(problems())
def test_gradients_agree_with_differences_for_any_architecture(problem):
    net, x, y = problem
    assert dl.cnnnumgradcheck(net, x, y) < 1e-6


def test_kinks_on_blank_backgrounds_are_no_false_alarm():
    x = np.pad(rng.random((6, 6, 2)), ((4, 4), (4, 4), (0, 0)))
    net = dl.cnnsetup("2c3-2m-4c3-2m", x, [0, 1], activation="relu", seed=0)
    for net.layers[1].activation in ("relu", "tanh"):
        assert dl.cnnnumgradcheck(net, x, [0, 1]) < 1e-6


@pytest.mark.parametrize(
    ("old", "new", "culprit"),
    [
        ('"valid")[:, :, 0]', '"valid")[::-1, ::-1, 0]', r"layers\[3\].k"),
        ("np.flip(k[i][j])", "k[i][j]", r"layers\[1\].k"),
        (" / scale**2", "", r"layers\[1\].b"),
        ("winner == u", "0 * winner == u", r"layers\[3\].k"),
        ("od @ fv.T / N", "1.001 * od @ fv.T / N", "ffW"),
        ("od.sum(axis=1) / N", "od.sum(axis=1) * np.nan", "ffb"),
    ],
    ids=["gradient not flipped", "kernel not flipped", "no pooling scale", "wrong winner", "0.1% off", "NaN"],
)
def test_planted_mistakes_fail_the_check(old, new, culprit):
    with pytest.raises(dl.WrongGradient, match=culprit):
        dl.cnnnumgradcheck(dl.cnnsetup("2c3-2s-2c3-2m", X, Y, seed=0), X, Y, bp=replaced(cnnbp, old, new, "cnnbp"))


def test_a_forward_pass_without_the_flip_fails_the_check():
    mine = replaced(cnnff, "convn(a[i], k[i][j]", "convn(a[i], np.flip(k[i][j])", "cnnff")
    with pytest.raises(dl.WrongGradient):
        dl.cnnnumgradcheck(dl.cnnsetup("2c3-2s", X, Y, seed=0), X, Y, ff=mine)


def test_gradients_put_in_by_hand_are_checked_too():
    net = dl.cnnbp(dl.cnnff(dl.cnnsetup("2c3-2s", X, Y, seed=0), X), Y)
    dl.cnnnumgradcheck(net, X, Y)
    net.layers[1].dk = net.layers[1].dk[:, :, ::-1, ::-1]
    with pytest.raises(dl.WrongGradient, match="as held by the network"):
        dl.cnnnumgradcheck(net, X, Y)
    dl.cnnnumgradcheck(net, X[::-1], Y)  # they belong to another batch
