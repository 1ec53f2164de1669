import copy
import pickle

import numpy as np
import pytest

import deeplearn as dl
from deeplearn.toolbox.steps import step
from tests.toolbox.recorded import arrays_of, assert_replayed

rng = np.random.default_rng(0)
X, LABELS = rng.random((12, 12, 23)), np.arange(23) % 3
Y = np.eye(3)[:, LABELS]
NET = dl.cnnsetup("2c3-2m-3c2-2s", X, Y, seed=0, dtype=np.float64)
QUIET = {"seed": 0, "verbose": False}


def trained(x=X, y=Y, **options):
    return dl.cnntrain(NET, x, y, **{"batchsize": 5, "numepochs": 2} | QUIET | options)


def test_a_map_and_the_features_can_be_recomputed_by_hand():
    net = dl.cnnff(trained(), X)
    c = net.layers[1]
    np.testing.assert_allclose(dl.sigm(dl.convn(X[:, :, 4], c.k[0][1], "valid") + c.b[1]), c.a[1][:, :, 4])
    np.testing.assert_array_equal(net.fv[:, 4], np.concatenate([a[:, :, 4].ravel("F") for a in net.layers[-1].a]))


def test_training_is_the_three_steps_with_momentum_decay_and_a_short_last_batch(device):
    net, velocity = NET, 0
    for alpha in (0.8, 0.4, 0.2):
        for start in range(0, 23, 5):
            net = dl.cnnbp(dl.cnnff(net, X[:, :, start : start + 5]), Y[:, start : start + 5])
            velocity = 0.9 * velocity + alpha * net.layers[1].dk
            k, net = net.layers[1].k - velocity, dl.cnnapplygrads(net, alpha=alpha, momentum=0.9)
            np.testing.assert_allclose(net.layers[1].k, k)
    fast = trained(alpha=0.8, momentum=0.9, scaling_alpha=0.5, numepochs=3, shuffle=False, device=device)
    np.testing.assert_allclose(fast.layers[1].k, net.layers[1].k, atol=1e-12)
    assert len(fast.rL) == 16


def test_the_steps_are_replayed():
    assert_replayed(lambda: trained(batchsize=2, momentum=0.5, device="cpu"))


def test_calls_change_no_argument_and_share_no_array():
    x, net = X.copy(), NET
    for call in (lambda n: dl.cnnff(n, x), lambda n: dl.cnnbp(n, Y), dl.cnnapplygrads, lambda n: dl.cnntrain(n, x, Y)):
        before, new = pickle.dumps(net), call(net)
        assert pickle.dumps(net) == before
        assert not any(np.shares_memory(a, b) for a in arrays_of(new) for b in [x, Y, *arrays_of(net)])
        net = new
    np.testing.assert_array_equal(x, X)


def test_labels_bytes_and_layouts_all_train_alike():
    pixels = (X * 255).astype(np.uint8)
    wanted = trained(pixels / 255).ffW
    for x, y in [(pixels, Y.astype(np.uint8)), (np.asfortranarray(pixels), LABELS), (pixels[:, :, None], [LABELS])]:
        np.testing.assert_allclose(trained(x, y).ffW, wanted, atol=1e-12)


def test_one_seed_gives_one_result():
    np.testing.assert_array_equal(trained().ffW, trained().ffW)
    assert not np.array_equal(trained().ffW, trained(seed=1).ffW)


@pytest.mark.parametrize("size", [(8, 6), (8, 6, 3)])
def test_one_image_is_a_batch_of_one(size):
    x = rng.random((*size, 3))
    net = dl.cnntrain(dl.cnnsetup("2c3-2s", x, [0, 1, 2], seed=0), x[..., 0], 2, **QUIET)
    np.testing.assert_allclose(dl.cnnff(net, x[..., 1]).o[:, 0], dl.cnnff(net, x).o[:, 1], atol=1e-6)
    assert dl.cnntest(net, x[..., 0], [0, 0, 1])[0] == dl.cnntest(net, x[..., 0], 2)[0]


def test_a_single_output_is_read_against_one_half():
    y = np.array([LABELS == 0])
    net = dl.cnntrain(dl.cnnsetup("2c3", X, y, seed=0), X, y, **QUIET)
    assert list(dl.cnntest(net, X, y)[1]) == list(np.flatnonzero((dl.cnnff(net, X).o > 0.5) != y))


def test_stale_fields_say_which_call_fills_them():
    passed = dl.cnnbp(dl.cnnff(NET, X), Y)
    for net in (NET, dl.cnnapplygrads(passed), dl.cnntrain(passed, X, Y, **QUIET)):
        with pytest.raises(AttributeError, match="cnnff fills it"):
            _ = net.layers[1].a
        with pytest.raises(AttributeError, match="cnnff fills it"):
            dl.cnnbp(net, Y)
    with pytest.raises(AttributeError, match="cnnbp fills it"):
        dl.cnnapplygrads(dl.cnnff(passed, X))


def test_printing_lists_fields_shapes_and_conventions():
    text = repr(dl.cnnff(NET, X))
    assert all(part in text for part in ("(2, 3, 2, 2)", "(12, 23)", "flipped", 'order="F"', "Max pooling"))
    assert repr(copy.deepcopy(NET.layers[1])).startswith("Convolution layer")


def test_an_untrained_network_warns_at_the_users_line():
    with pytest.warns(UserWarning, match="cnn = dl.cnntrain") as caught:
        dl.cnntest(NET, X, Y)
    assert caught[0].filename == __file__


def test_assigned_weights_are_used_and_checked():
    net = NET.copy()
    net.ffW, net.ffb = np.zeros((3, 12), int), [0, 0, 0]
    assert (dl.cnnff(net, X).o == 0.5).all()
    net.layers[1].k = np.ones((3, 3))
    with pytest.raises(ValueError, match=r"layers\[1\].k must have the shape \(1, 2, 3, 3\)"):
        dl.cnnff(net, X)


@pytest.mark.parametrize("options", [{"alpha": 1e8}, {"alpha": 1e38, "momentum": 0.99}])
def test_training_that_diverges_stops_and_says_so(options):
    with pytest.raises(dl.Diverged, match="Lower alpha"):
        dl.cnntrain(dl.cnnsetup("2c3", X, Y, activation="relu", seed=0), X, Y, batchsize=5, **options, **QUIET)


WITH_NAN = np.where(np.arange(23) == 7, np.nan, X)
TABLE = X.reshape(144, 23).T


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dl.cnnsetup("2c3-3s", X, Y), r"layers\[2\].*do not divide.*10x10.*Change the scale"),
        (lambda: dl.cnnsetup("2c-2s-2c", X, Y), r"layers\[3\].*5x5 kernel.*4x4.*at most 4"),
        (lambda: dl.cnnsetup("2c-c2", X, Y), "'c2' is no layer"),
        (lambda: dl.cnnsetup([{"type": "s", "scale": 2}], X, Y), "first layer"),
        (lambda: dl.cnnsetup([{"type": "i"}, {"type": "c", "kernelSize": 3}], X, Y), "Did you mean 'kernelsize'"),
        (lambda: dl.cnnsetup([{"type": "i"}, {"type": "s"}], X, Y), r"layers\[1\].*'scale'"),
        (lambda: dl.cnnsetup("0c", X, Y), r"layers\[1\], outputmaps"),
        (lambda: dl.cnnsetup("2c", X, Y, activation="Relu"), "Did you mean 'relu'"),
        (lambda: dl.cnnsetup("2c", TABLE, Y.T), r"table.*reshape\(-1, 12, 12\)"),
        (lambda: dl.cnnsetup("2c", TABLE, LABELS), "table"),
        (lambda: dl.cnnsetup("2c", X.T, Y), "last axis"),
        (lambda: trained(TABLE), r"table.*reshape\(-1, 12, 12\)"),
        (lambda: trained(X.T), "last axis"),
        (lambda: trained(y=Y[:, :20]), "23 samples.*Slice"),
        (lambda: trained(y=Y.T), r"Pass y\.T"),
        (lambda: trained(y=LABELS + 1), "Subtract 1"),
        (lambda: trained(WITH_NAN), r"x\[0, 0, 7\] is nan"),
        (lambda: trained(y=Y * np.nan), r"y\[0, 0\] is nan"),
        (lambda: trained(X[:, :, :0], Y[:, :0]), "x is empty"),
        (lambda: trained(batchsize=0), "batchsize must be"),
        (lambda: trained(momentum=1), "momentum must be"),
        (lambda: trained(batch_size=5), "Did you mean 'batchsize'"),
        (lambda: dl.cnntrain(NET, X, Y, {"alpha": 1}), r"Pass \*\*opts"),
        (lambda: dl.cnnff(NET), r"cnnff\(net, x\): missing"),
        (lambda: dl.cnnapplygrads(NET, alfa=1), "Did you mean 'alpha'"),
        (lambda: dl.cnntest(trained(), 255 * X, Y), "Divide by 255"),
        (lambda: dl.cnntest(X, NET, Y), "first argument"),
        (lambda: dl.cnnnumgradcheck(NET, np.tile(X, 5), np.tile(Y, 5)), "at most 100"),
        (lambda: NET.ffw, "Did you mean 'ffW'"),
        (lambda: setattr(NET.layers[1], "K", 0), "Did you mean 'k'"),
        (lambda: setattr(NET.layers[2], "k", np.ones(1)), "Max pooling layer has no field 'k'"),
    ],
)
def test_bad_input_is_named_with_its_fix(call, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=message):
        call()


def test_each_picture_is_drawn(tmp_path):
    net = trained()
    for name, arguments in {
        "loss": (),
        "kernels": (3,),
        "maps": (X, 2),
        "features": (X, Y),
        "mistakes": (X, Y),
    }.items():
        figure = getattr(net, f"plot_{name}")(*arguments, file=tmp_path / f"{name}.png")
        assert figure.axes and (tmp_path / f"{name}.png").stat().st_size > 1000


@pytest.mark.parametrize("x", ["seven.png", ["one.png", "two.png"]])
def test_a_file_name_is_pointed_to_a_reader(x):
    with pytest.raises(TypeError, match=r"dl\.read_digit"):
        dl.cnnpredict(trained(), x)


def test_an_edited_step_gets_the_results_that_the_original_has_no_use_for():
    @step(type(NET), lambda net: (), unused=("a",))
    def scale_by_activity(net):
        net.ffb = net.ffb + net.layers[1].a.mean()
        return net.without_results()

    net = dl.cnnff(NET, X)
    np.testing.assert_allclose(scale_by_activity(net).ffb, net.ffb + net.layers[1].a.mean())
