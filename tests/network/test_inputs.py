"""What an input layer remembers of its training data: the columns' names, and whether it was like MNIST."""

import numpy as np
import pytest
from PIL import Image

import deeplearn as dl
from deeplearn import layers as L

QUIET = {"epochs": 1, "seed": 0, "verbose": False, "device": "numpy"}
ROWS = np.random.default_rng(0).normal(size=(300, 3))


def trained(start, x, labels):
    return dl.train(
        dl.Network([start, L.FullyConnected(2), L.Softmax(), L.Classification()], seed=0), x, labels, **QUIET
    )


@pytest.fixture(params=["file", "frame"])
def table(request, tmp_path):
    """Gives the columns of ROWS that have these one-letter names."""

    def make(names):
        values = ROWS[:, ["abc".find(name) for name in names]]
        if request.param == "frame":
            return pytest.importorskip("pandas").DataFrame(values, columns=list(names))
        np.savetxt(tmp_path / "t.csv", values, delimiter=",", header=",".join(names), comments="")
        return dl.read_table(tmp_path / "t.csv")

    return make


def test_named_columns_are_matched_by_name(table, tmp_path):
    labels = (ROWS[:, 0] > 0).astype(int)
    dl.save(trained(L.FeatureInput(3), table("abc"), labels), tmp_path / "net.npz")
    net = dl.load(tmp_path / "net.npz")
    np.testing.assert_allclose(net.predict(table("czab")), net.predict(ROWS), atol=1e-6)
    again = dl.train(net, table("cab"), labels, **QUIET)
    np.testing.assert_allclose(again.predict(ROWS), dl.train(net, ROWS, labels, **QUIET).predict(ROWS), atol=1e-6)
    assert dl.diagnose(net, table("cab"), labels).loss == pytest.approx(dl.diagnose(net, ROWS, labels).loss)
    with pytest.raises(ValueError, match="no column 'c'"):
        net.predict(table("abz"))


def test_column_names_pass_through_onnx(table, tmp_path):
    pytest.importorskip("onnx")
    dl.to_onnx(trained(L.FeatureInput(3), table("abc"), np.arange(300) % 2), tmp_path / "net.onnx")
    assert dl.from_onnx(tmp_path / "net.onnx")[0].column_names == ["a", "b", "c"]


def strokes(folder, side=28, paper=0):
    """Files of an upright and a level stroke."""
    pixels = np.full((side, side), paper, np.uint8)
    pixels[2:15, 5:8] = 255 - paper
    files = [folder / f"{side} {paper} {n}.png" for n in range(2)]
    for file, picture in zip(files, (pixels, pixels.T), strict=True):
        Image.fromarray(picture).save(file)
    return files


def shrunk(files):
    return dl.ImageFolder.of_files(files, size=28, color="gray").read_all()


@pytest.mark.parametrize("form", [list, shrunk, lambda files: shrunk(files) / 255])
def test_a_network_trained_on_digits_like_mnists_reads_drawings(tmp_path, form):
    digits, drawings = strokes(tmp_path), strokes(tmp_path, 90, 255)
    net = trained(L.ImageInput((28, 28)), form(digits), [1, 7])
    wanted = net.predict([dl.read_digit(file) for file in drawings])
    np.testing.assert_allclose(net.predict(drawings), wanted, atol=0.01)
    np.testing.assert_allclose(net.predict(digits), net.predict(shrunk(digits)), atol=1e-6)
    plain = net.copy()
    plain[0].preparation = None
    only_resized = net.predict(dl.ImageFolder.of_files(drawings, fit="resize"))
    np.testing.assert_allclose(only_resized, plain.predict(shrunk(drawings)), atol=1e-6)
    retrained = dl.train(net, drawings, [1, 7], **QUIET)
    np.testing.assert_allclose(retrained.predict(drawings), retrained.predict(shrunk(drawings)), atol=1e-6)


def test_a_drawing_gives_one_answer_as_a_file_as_bytes_and_as_floats(tmp_path):
    net = trained(L.ImageInput((28, 28)), strokes(tmp_path), [1, 7])
    files = [*strokes(tmp_path, paper=255), *strokes(tmp_path, paper=170), *strokes(tmp_path)]
    pixels = shrunk(files)
    for array in (pixels, pixels / 255):
        before = array.copy()
        np.testing.assert_allclose(net.predict(array), net.predict(files), atol=1e-5)
        assert np.array_equal(array, before)


def test_noise_blank_pages_and_scanned_windows_are_not_taken_for_drawings(tmp_path):
    net = trained(L.ImageInput((28, 28)), strokes(tmp_path), [1, 7])
    plain = net.copy()
    plain[0].preparation = None
    others = np.concatenate([np.random.default_rng(0).random((20, 28, 28)), np.ones((1, 28, 28))])
    assert np.array_equal(net.predict(others), plain.predict(others))
    page = shrunk(strokes(tmp_path, paper=255))[0]
    np.testing.assert_allclose(dl.detection.scanning.each_window(net, page, 1)[0], plain.predict(page), atol=1e-6)


@pytest.mark.parametrize(("side", "paper", "labels"), [(56, 0, [1, 7]), (28, 255, [1, 7]), (28, 0, ["I", "dash"])])
def test_other_networks_only_resize_files(tmp_path, side, paper, labels):
    files = strokes(tmp_path, side, paper)
    net = trained(L.ImageInput((28, 28), normalization="none"), files, labels)
    files += strokes(tmp_path, 90, 255)
    np.testing.assert_allclose(net.predict(files), net.predict(shrunk(files)), atol=1e-6)


def test_forgotten_brackets_are_shown():
    with pytest.raises(TypeError, match=r"L\.ImageInput\(\(28, 28, 1\)\)"):
        L.ImageInput(28, 28, 1)
    for count in (1, 3):
        with pytest.raises(TypeError, match=r"dl\.Network\(\["):
            dl.Network(L.FeatureInput(2), *[L.ReLU()] * count)
