"""cnntrain with validation data."""

import numpy as np
import pytest

import deeplearn as dl
from deeplearn.toolbox.cnn.passes import backward_pass

RNG = np.random.default_rng(0)
LABELS = np.arange(60) % 3
X = RNG.random((8, 8, 60)) / 2
X[2 * LABELS, :, np.arange(60)] += 0.5
TRAINING, HELD_OUT = (X[:, :, :40], LABELS[:40]), (X[:, :, 40:], LABELS[40:])
OPTIONS = {"batchsize": 5, "numepochs": 3, "seed": 0, "verbose": False}


@pytest.fixture
def start():
    return dl.cnnsetup("2c3-2s", *TRAINING, seed=0)


def test_the_curves_hold_each_epochs_loss_and_error_and_leave_the_training_alone(start, device):
    cnn = dl.cnntrain(start, *TRAINING, *HELD_OUT, device=device, **OPTIONS)
    for epochs in (1, 2, 3):
        plain = dl.cnntrain(start, *TRAINING, device=device, **OPTIONS | {"numepochs": epochs})
        for curve, (x, y) in ((cnn.loss.train, TRAINING), (cnn.loss.val, HELD_OUT)):
            assert curve.e[epochs - 1] == pytest.approx(dl.cnnbp(dl.cnnff(plain, x), y).L, rel=1e-5)
            assert curve.e_frac[epochs - 1] == dl.cnntest(plain, x, y)[0]
    np.testing.assert_array_equal(cnn.ffW, plain.ffW)
    np.testing.assert_array_equal(cnn.rL, plain.rL)


def test_the_curves_are_shown_stored_and_cleared_by_the_next_training(start, tmp_path, capsys):
    cnn = dl.cnntrain(start, *TRAINING, *HELD_OUT, plot=tmp_path / "curves.png", **OPTIONS | {"verbose": True})
    assert f"validation error rate={cnn.loss.val.e_frac[-1]:.4g}" in capsys.readouterr().err
    assert (tmp_path / "curves.png").stat().st_size > 1000
    assert [list(line.get_ydata()) for line in cnn.plot_loss().axes[0].lines] == [cnn.loss.train.e, cnn.loss.val.e]
    dl.save(cnn, tmp_path / "cnn.npz")
    assert list(dl.load(tmp_path / "cnn.npz").loss.val.e) == cnn.loss.val.e
    assert not hasattr(dl.cnntrain(cnn, *TRAINING, **OPTIONS), "loss")
    assert len(cnn.loss.val.e) == 3


def test_an_own_backward_pass_gives_the_loss(start):
    @backward_pass
    def doubling(net, y):
        net = dl.cnnbp(net, y)
        net.L = 2 * net.L
        return net

    usual, own = (dl.cnntrain(start, *TRAINING, *HELD_OUT, bp=bp, **OPTIONS) for bp in (None, doubling))
    assert own.loss.val.e == pytest.approx([2 * e for e in usual.loss.val.e], rel=1e-4)


def test_measurements_have_no_error_rate():
    y = RNG.random((1, 60))
    cnn = dl.cnntrain(dl.cnnsetup("2c3-2s", X, y, seed=0), X, y, X, y, **OPTIONS)
    assert (len(cnn.loss.val.e), cnn.loss.val.e_frac) == (3, [])


def test_wrong_validation_data_is_explained(start):
    with pytest.raises(TypeError, match="both val_x and val_y"):
        dl.cnntrain(start, *TRAINING, HELD_OUT[0], **OPTIONS)
    with pytest.raises(ValueError, match=r"In the validation data.*\(8, 8, N\)"):
        dl.cnntrain(start, *TRAINING, HELD_OUT[0][:6], HELD_OUT[1], **OPTIONS)
