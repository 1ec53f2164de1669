import runpy
from pathlib import Path

import numpy as np
import pytest

import deeplearn as dl
from deeplearn.toolbox.cnn import cnnbp, cnnff
from deeplearn.toolbox.cnn.passes import forward_pass
from tests.toolbox.recorded import replaced

rng = np.random.default_rng(0)
X, Y = rng.random((10, 10, 12)), rng.integers(0, 3, 12)
OPTIONS = {"batchsize": 4, "numepochs": 3, "seed": 0, "verbose": False}

LAST = "        else:\n"
FORWARD = """        elif layer.type == "g":  # every other row and column, times a gain for each map
            layer.picked = below.a[:, ::2, ::2]
            layer.a = layer.picked * layer.g[:, None, None, None]
"""
BACKWARD = """        elif layer.type == "g":
            layer.dg = (da * layer.picked).sum(axis=(1, 2, 3)) / N
            above, da = da, 0 * below.a
            da[:, ::2, ::2] = above * layer.g[:, None, None, None]
"""
FF, BP = replaced(cnnff, LAST, FORWARD + LAST, "cnnff"), replaced(cnnbp, LAST, BACKWARD + LAST, "cnnbp")
CONVOLUTION = {"type": "c", "outputmaps": 2, "kernelsize": 3}
LAYERS = [{"type": "i"}, CONVOLUTION, {"type": "g", "g": np.ones(2), "parameters": ["g"]}, CONVOLUTION]
NEGATED = replaced(cnnff, "net.layers[0].a = x", "net.layers[0].a = 1 - x", "cnnff")


def test_unchanged_copies_in_another_folder_train_as_the_originals(tmp_path):
    copies = {}
    for role, module in (("ff", cnnff), ("bp", cnnbp)):
        (tmp_path / "copy.py").write_text(Path(module.__file__).read_text())
        copies[role] = runpy.run_path(str(tmp_path / "copy.py"))[f"cnn{role}"]
    net = dl.cnnsetup("2c3-2m", X, Y, seed=0)
    mine = dl.cnntrain(net, X, Y, **copies, **OPTIONS)
    assert mine.ff is copies["ff"]
    np.testing.assert_allclose(mine.ffW, dl.cnntrain(net, X, Y, **OPTIONS).ffW, atol=1e-6)


def test_a_new_type_with_weights_is_set_up_checked_trained_and_stored(tmp_path):
    net = dl.cnnsetup(LAYERS, X, Y, ff=FF, bp=BP, seed=0)
    assert net.ffW.shape == (3, 2 * 2 * 2)
    dl.cnnnumgradcheck(net, X[:, :, :3], Y[:3])
    net = dl.cnntrain(net, X, Y, momentum=0.5, **OPTIONS)
    assert (net.layers[2].g != 1).all() and (LAYERS[2]["g"] == 1).all()
    assert "picked" in repr(dl.cnnff(net, X))

    dl.save(net, tmp_path / "net.npz")
    loaded = dl.load(tmp_path / "net.npz")
    loaded.ff = FF
    np.testing.assert_array_equal(dl.cnnff(loaded, X).o, dl.cnnff(net, X).o)


def test_the_gradient_of_a_new_weight_is_checked():
    wrong = replaced(cnnbp, LAST, BACKWARD.replace(" / N", "") + LAST, "cnnbp")
    with pytest.raises(dl.WrongGradient, match=r"layers\[2\].g"):
        dl.cnnnumgradcheck(dl.cnnsetup(LAYERS, X, Y, ff=FF, bp=wrong, seed=0), X[:, :, :3], Y[:3])


def test_the_network_remembers_its_forward_pass():
    plain = dl.cnnsetup("2c3-2s", X, Y, seed=0)
    mine, reference = dl.cnntrain(plain, X, Y, ff=NEGATED, **OPTIONS), dl.cnntrain(plain, 1 - X, Y, **OPTIONS)
    np.testing.assert_allclose(dl.cnnff(mine, X).o, dl.cnnff(reference, 1 - X).o, atol=1e-5)
    assert list(dl.cnnpredict(mine, X)) == list(dl.cnnpredict(reference, 1 - X))
    assert dl.cnnapplygrads(dl.cnnbp(NEGATED(plain, X), Y)).ff is NEGATED
    assert plain.ff is None and dl.cnntrain(mine, X, Y, ff=dl.cnnff, **OPTIONS).ff is None


def test_a_stored_network_never_runs_with_the_wrong_pass(tmp_path):
    net = dl.cnntrain(dl.cnnsetup("2c3-2s", X, Y, seed=0), X, Y, ff=NEGATED, **OPTIONS)
    dl.save(net, tmp_path / "net.npz")
    loaded = dl.load(tmp_path / "net.npz")
    for use in (dl.cnntest, dl.cnntrain, dl.cnnnumgradcheck, dl.CNN.plot_mistakes, dl.CNN.plot_features):
        with pytest.raises(ValueError, match=r"net\.ff = mine\.cnnff"):
            use(loaded, X, Y)
    assert dl.cnntest(loaded, X, Y, ff=NEGATED)[0] == dl.cnntest(net, X, Y)[0]
    with pytest.raises(ValueError, match="MATLAB's cnnff would ignore"):
        dl.save_mat(tmp_path / "net.mat", {"cnn": net}, transposed=False)


def test_a_plain_function_serves_as_a_pass_and_sees_every_batch_as_numpy(device):
    seen = []

    def watching(net, x):
        seen.append((type(x), x.shape))
        return dl.cnnff(net, x)

    dl.cnntrain(dl.cnnsetup("2c3", X, Y, seed=0), X, Y, ff=watching, device=device, **OPTIONS)
    assert seen == [(np.ndarray, (1, 10, 10, 4))] * 9


def test_a_function_around_cnnff_runs_once_when_called_directly():
    @forward_pass
    def halved(net, x):
        return dl.cnnff(net, x / 2)

    net = dl.cnntrain(dl.cnnsetup("2c3", X, Y, seed=0), X, Y, ff=halved, **OPTIONS)
    for passed in (halved(net, X), dl.cnnff(net, X)):
        np.testing.assert_allclose(passed.layers[0].a[0], X / 2, atol=1e-7)


def test_a_remembered_pass_without_the_decorator_warns_that_it_may_run_twice():
    net = dl.cnnsetup("2c3", X, Y, seed=0, ff=lambda net, x: dl.cnnff(net, x / 2))
    with pytest.warns(UserWarning, match="runs twice. Decorate it") as caught:
        np.testing.assert_allclose(dl.cnnff(net, X).layers[0].a[0], X / 2, atol=1e-7)
    assert caught[0].filename == __file__


def test_a_missing_rule_or_return_is_named():
    with pytest.raises(ValueError, match=r"type 'g'.*ff="):
        dl.cnnsetup(LAYERS, X, Y)
    with pytest.raises(ValueError, match=r"type 'g'.*bp="):
        dl.cnntrain(dl.cnnsetup(LAYERS, X, Y, ff=FF), X, Y)
    with pytest.raises(TypeError, match="return net"):
        dl.cnntrain(dl.cnnsetup("2c3", X, Y), X, Y, ff=lambda net, x: None)
