"""A full disk, a kill, Ctrl-C or an error costs nothing that was saved, and no network that was trained."""

import contextlib
import errno
import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import deeplearn as dl
from tests.network.examples import convnet, pictures, same_arrays, train
from tests.reliability.kinds import IMAGES, QUIET, ROWS, stored_file

X, LABELS = pictures()
WRITERS = {
    "save": lambda path: dl.save(dl.load(stored_file("cnn")), path),
    "save_mat": lambda path: dl.save_mat(path, {"x": IMAGES}),
    "to_onnx": lambda path: pytest.importorskip("onnx") and dl.to_onnx(dl.load(stored_file("block_network")), path),
    "plot": lambda path: dl.plot.image(IMAGES[0], file=path),
}


@contextlib.contextmanager
def full_disk():
    """No file may grow past 500 bytes. Python ignores the signal that comes with that, and raises OSError."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture(params=WRITERS)
def write(request, tmp_path):
    """Writes over a file that is already there, which must still be whole and alone afterwards."""
    path = tmp_path / "old.png"
    WRITERS[request.param](path)
    path.write_bytes(b"old")
    yield lambda: WRITERS[request.param](path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


def test_a_full_disk_leaves_the_old_file_and_the_error_names_it(write):
    with pytest.raises(OSError, match=r"old\.png"), full_disk():
        write()


def test_ctrl_c_while_writing_leaves_the_old_file(write):
    with pytest.raises(KeyboardInterrupt), mock.patch.object(os, "fsync", side_effect=KeyboardInterrupt):
        write()


def test_training_outlasts_a_checkpoint_that_cannot_be_written(tmp_path):
    full = OSError(errno.ENOSPC, "No space left on device")
    with (
        mock.patch.object(os, "fsync", side_effect=[None, full, None]),
        pytest.warns(UserWarning, match="without the checkpoint of epoch 2.*No space"),
    ):
        net = train(convnet(), X, LABELS, epochs=3, checkpoint=tmp_path)
    assert same_arrays(net, train(convnet(), X, LABELS, epochs=3))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["epoch_0001.npz", "epoch_0003.npz"]


def test_a_run_that_is_killed_while_it_writes_a_checkpoint_goes_on_from_the_one_before(tmp_path):
    killed = """
import os, sys, numpy as np, psutil
from tests.network.examples import convnet, pictures, train
def doom(net):
    if net.history.epoch[-1] == 2:
        np.lib.format.write_array = lambda *_, **__: psutil.Process().kill()
train(convnet(), *pictures(), epochs=4, checkpoint=sys.argv[1], callbacks=doom)
"""
    assert subprocess.run([sys.executable, "-c", killed, tmp_path], cwd=Path(__file__).parents[2]).returncode
    assert sorted(path.name for path in tmp_path.glob("epoch*")) == ["epoch_0001.npz", "epoch_0002.npz"]
    resumed = train(convnet(), X, LABELS, epochs=4, checkpoint=tmp_path, resume=tmp_path)
    assert same_arrays(resumed, train(convnet(), X, LABELS, epochs=4))


def test_ctrl_c_during_a_checkpoint_lets_it_finish(tmp_path):
    press = mock.patch.object(os, "fsync", lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt), press:
        train(convnet(), X, LABELS, epochs=3, checkpoint=tmp_path)
    assert same_arrays(dl.load(tmp_path / "epoch_0001.npz"), train(convnet(), X, LABELS, epochs=1))
    assert dl.interrupted().history.step[-1] >= 3


def test_a_callback_that_fails_does_not_cost_the_network(tmp_path):
    def save_to_a_mistyped_folder(net):
        if net.history.epoch[-1] == 2:
            dl.save(net, tmp_path / "missing" / "net.npz")

    with pytest.raises(FileNotFoundError) as caught:
        train(convnet(), X, LABELS, epochs=3, callbacks=save_to_a_mistyped_folder)
    assert "dl.interrupted()" in caught.value.__notes__[0]
    assert same_arrays(dl.interrupted(), train(convnet(), X, LABELS, epochs=2))


def test_an_error_in_a_stack_keeps_the_whole_stack():
    dbn = dl.dbnsetup([4, 3, 2], ROWS)
    with (
        mock.patch.object(dl.training.ProgressBar, "after_epoch", side_effect=[None, BrokenPipeError]),
        pytest.raises(BrokenPipeError),
    ):
        dl.dbntrain(dbn, ROWS, numepochs=1, **QUIET | {"verbose": True})
    assert [bool(np.any(rbm.W)) for rbm in dl.interrupted().rbm] == [True, True, False]
