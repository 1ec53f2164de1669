import shutil
import signal
import tempfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import deeplearn as dl
from deeplearn import layers as L
from deeplearn.cli import main, recipe

STROKES = {
    "1": [(100, 40), (96, 200)],
    "4": [(110, 40), (55, 145), (150, 145), (118, 145), (118, 80), (116, 210)],
    "7": [(50, 50), (150, 46), (90, 210)],
}


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    """Reddish and bluish pictures of several sizes."""
    folder, rng = tmp_path_factory.mktemp("colours"), np.random.default_rng(0)
    for name, colour in {"red": (200, 40, 40), "light blue": (90, 140, 220)}.items():
        (folder / name).mkdir()
        for n in range(10):
            pixels = colour + rng.integers(-30, 30, (8 + n % 3, 14, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{n}.png")
    return folder


@pytest.fixture(scope="module")
def colour_net(colours, tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "net.npz"
    assert main(["train", str(colours), "-o", str(path)]) == 0
    return path


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    return dl.datasets.digit_folders(tmp_path_factory.mktemp("digits"), per_class=100)


@pytest.fixture(scope="module")
def digit_net(digits):
    assert main(["train", str(digits), "-o", str(digits / "net.npz"), "--epochs", "8"]) == 0
    return digits / "net.npz"


@pytest.fixture
def drawings(tmp_path):
    for digit, stroke in STROKES.items():
        paper = Image.new("RGB", (500, 300), "white")
        ImageDraw.Draw(paper).line(stroke, fill="darkred", width=6)
        paper.save(tmp_path / f"drawn {digit}.png")
    return [tmp_path / f"drawn {digit}.png" for digit in STROKES]


@pytest.fixture
def during_training(monkeypatch):
    """Have something happen after each epoch."""

    def arrange(event):
        train = dl.train
        monkeypatch.setattr(dl, "train", lambda *x, callbacks, **o: train(*x, callbacks=[*callbacks, event], **o))

    return arrange


def labels_in(out):
    return [line.split("\t")[1] for line in out.splitlines()]


def test_a_trained_network_classifies_files_and_folders(cli, colours, colour_net):
    status, out, _ = cli("classify", colour_net, colours / "red" / "3.png", colours / "light blue")
    assert status == 0 and labels_in(out) == ["red"] + ["light blue"] * 10
    assert dl.load(colour_net)[0].size == (9, 14, 3)


@pytest.mark.parametrize("size", [(1, 1, 1), (1, 64, 3), (5, 3, 1), (28, 28, 1), (48, 64, 3), (224, 224, 3)])
def test_the_default_network_fits_any_size(size):
    net = recipe.network(size, classes=3, seed=0)
    assert net.predict(np.zeros((2, *size)), device="numpy").shape == (2, 3)
    assert net.parameter_count < 600_000


def test_one_picture_of_each_class_is_enough(cli, colours):
    shutil.copytree(colours, "few", ignore=shutil.ignore_patterns("[1-9].png"))
    assert cli("train", "few", "--epochs", 2)[0] == 0
    assert list(dl.load("net.npz").classes) == ["light blue", "red"]


def test_bad_arguments_are_refused_before_training(refused, colours, monkeypatch):
    monkeypatch.setattr(dl, "train", None)
    Path("mine.npz").write_text("mine")
    assert "--overwrite" in refused("train", colours, "-o", "mine.npz")
    assert "no folder" in refused("train", colours, "-o", "missing/net.npz")
    assert "is a folder" in refused("train", colours, "-o", ".")
    assert "no folder" in refused("train", "missing")
    assert "two subfolders" in refused("train", colours / "red")
    for option, value in [("--epochs", 0), ("--size", 0), ("--size", 10**6), ("--hold-out", 15), ("--seed", -1)]:
        assert option in refused("train", colours, option, value)
    assert Path("mine.npz").read_text() == "mine"


def test_a_broken_picture_is_named_before_training(refused, colours):
    shutil.copytree(colours, "some")
    Path("some/red/4.png").write_text("not a picture")
    assert "4.png" in refused("train", "some")


def test_overwrite_replaces_the_file(cli, colours):
    Path("net.npz").write_text("old")
    assert cli("train", colours, "--epochs", 1, "--overwrite")[0] == 0
    assert dl.load("net.npz").history


def test_a_file_that_appears_during_training_is_kept_and_so_is_the_network(cli, colours, during_training):
    during_training(lambda _: Path("net.npz").write_text("another run's"))
    status, _, errors = cli("train", colours, "--epochs", 1)
    assert status == 1 and "net-2.npz" in errors[-1]
    assert Path("net.npz").read_text() == "another run's" and dl.load("net-2.npz").history


def test_the_network_outlives_its_output_folder(cli, colours, during_training, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    Path("stick").mkdir()
    during_training(lambda _: Path("stick").rmdir())
    status, _, errors = cli("train", colours, "--epochs", 1, "-o", "stick/net.npz")
    [rescued] = tmp_path.glob("*/net.npz")
    assert status == 1 and str(rescued) in errors[-1] and dl.load(rescued).history


def test_ctrl_c_keeps_the_network_so_far_and_the_old_one(cli, colours, during_training):
    Path("net.npz").write_text("old")
    during_training(lambda _: signal.raise_signal(signal.SIGINT))
    status, _, errors = cli("train", colours, "--overwrite")
    assert status == 130 and "net-stopped.npz" in errors[-1]
    assert Path("net.npz").read_text() == "old" and dl.load("net-stopped.npz").history


def test_ctrl_c_while_saving_loses_nothing(cli, colours, monkeypatch):
    save, handler = dl.save, signal.getsignal(signal.SIGINT)
    monkeypatch.setattr(dl, "save", lambda *x: (signal.raise_signal(signal.SIGINT), save(*x)))
    assert cli("train", colours, "--epochs", 1)[0] == 0
    assert dl.load("net.npz").history and signal.getsignal(signal.SIGINT) is handler


def test_drawn_digits_are_read_without_any_option(cli, digit_net, drawings):
    _, out, _ = cli("classify", digit_net, *drawings)
    assert labels_in(out) == list(STROKES) and out.count("drawn digit") == 3
    assert "drawn digit" not in cli("classify", digit_net, *drawings, "--no-digit")[1]


def test_files_in_mnists_form_are_classified_as_from_python(cli, digit_net, digits):
    _, out, _ = cli("classify", digit_net, digits / "5")
    assert labels_in(out) == list(dl.load(digit_net).classify(digits / "5")) and "drawn" not in out


def test_a_network_trained_on_dark_digits_gets_dark_digits(cli, drawings):
    layers = [L.ImageInput((28, 28, 1)), L.FullyConnected(2), L.Softmax(), L.Classification()]
    dl.save(dl.train(dl.Network(layers), np.full((2, 28, 28), 0.87), [0, 1], epochs=1, verbose=False), "dark.npz")
    status, out, _ = cli("classify", "dark.npz", *drawings)
    assert status == 0 and "drawn digit" not in out


def test_a_toolbox_cnn_reads_drawn_digits(cli, drawings):
    x, y, _, _ = dl.datasets.mnist(layout="cnn", dtype=np.uint8)
    cnn = dl.cnntrain(dl.cnnsetup("6c-2m-12c-2m", x, y, seed=0), x, y, numepochs=2, seed=0, verbose=False)
    dl.save(cnn, "cnn.npz")
    assert labels_in(cli("classify", "cnn.npz", *drawings)[1]) == list(STROKES)


def test_one_bad_file_does_not_cost_the_other_answers(cli, colours, colour_net):
    Path("notes.png").write_text("not a picture")
    status, out, errors = cli("classify", colour_net, "missing.png", colours / "red" / "0.png", "notes.png")
    assert status == 1 and labels_in(out) == ["red"]
    assert len(errors) == 2 and "missing.png" in errors[0] and "notes.png" in errors[1]


def test_what_cannot_classify_pictures_is_refused(refused, colours, colour_net):
    picture = colours / "red" / "0.png"
    dl.save(dl.Network([L.FeatureInput(2), L.FullyConnected(1), L.Regression()]), "table.npz")
    assert "not trained to classify pictures" in refused("classify", "table.npz", picture)
    assert "0.png" in refused("classify", picture, colour_net)
    assert "missing.npz" in refused("classify", "missing.npz", picture)
    assert "28x28" in refused("classify", colour_net, picture, "--digit")


def test_python_reads_drawings_as_the_command_does(cli, digit_net, drawings):
    net = dl.load(digit_net)
    assert list(net.classify(drawings)) == list(STROKES)
    lines = cli("classify", digit_net, *drawings)[1].splitlines()
    assert [line.split("\t")[2] for line in lines] == [f"{p.max():.1%}" for p in net.predict(drawings)]


def test_a_folder_in_the_place_of_the_network_is_told_the_order(refused, colours, colour_net):
    assert "The network comes first" in refused("classify", colours, colour_net)
