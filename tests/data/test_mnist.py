import gzip
import hashlib
import struct

import numpy as np
import pytest

import deeplearn as dl
from deeplearn.data.idx import read_idx


def idx_bytes(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


@pytest.fixture
def small_set(tmp_path):
    """Three classes of 4x6 pictures, named and packed in the ways that downloads are."""
    images = np.arange(5 * 4 * 6).reshape(5, 4, 6)
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx_bytes(images)))
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(idx_bytes(np.array([0, 1, 2, 1, 0])))
    (tmp_path / "t10k-images.idx3-ubyte").write_bytes(idx_bytes(images[:2]))
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(idx_bytes(np.array([0, 1])))
    return tmp_path


def test_the_bundled_digits_are_the_originals():
    train_x, train_y, test_x, test_y = dl.datasets.mnist("images", dtype=np.uint8)
    assert train_x.shape == (60000, 28, 28, 1) and train_y.dtype == np.int64
    sums = [hashlib.md5(idx_bytes(part.squeeze())).hexdigest()[:8] for part in (train_x, train_y, test_x, test_y)]
    assert sums == ["6bbc9ace", "a25bea73", "2646ac64", "27ae3e4e"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_layouts_hold_the_same_upright_pictures(small_set, dtype):
    images, labels, _, _ = dl.datasets.mnist("images", folder=small_set, dtype=dtype)
    maps, columns, _, test_columns = dl.datasets.mnist("cnn", folder=small_set, dtype=dtype)
    rows, one_hot, _, _ = dl.datasets.mnist("nn", folder=small_set, dtype=dtype)
    assert images.dtype == columns.dtype == dtype and images[1, 2, 3, 0] == dtype(24 + 12 + 3) / 255
    np.testing.assert_array_equal(maps[:, :, 1], images[1, :, :, 0])
    np.testing.assert_array_equal(rows[1], images[1].ravel())
    np.testing.assert_array_equal(columns.argmax(axis=0), labels)
    np.testing.assert_array_equal(columns.T, one_hot)
    assert test_columns.shape == (3, 2) and maps[:, :, 1].flags.c_contiguous


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "incomplete"),
        (b"<html>Not found</html>", "not an idx file"),
        (idx_bytes(np.ones((2, 3)))[:-1], "incomplete"),
        (idx_bytes(np.ones((2, 3))) + b"x", "goes on after"),
        (gzip.compress(idx_bytes(np.ones((2, 3))), mtime=0)[:-4], "incomplete"),
        (struct.pack(">HBB3I", 0, 8, 3, 2**31, 28, 28), "may hold"),
    ],
    ids=["empty", "web page", "short", "long", "short gzip", "huge"],
)
def test_a_bad_idx_file_is_explained(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_idx(tmp_path / "file")


def test_a_wrong_layout_or_folder_is_explained(small_set):
    with pytest.raises(ValueError, match="Did you mean 'images'"):
        dl.datasets.mnist("image")
    with pytest.raises(FileNotFoundError, match="train-images-idx3-ubyte"):
        dl.datasets.mnist(folder=small_set / "absent")
    (small_set / "t10k-labels-idx1-ubyte").write_bytes(idx_bytes(np.array([0, 1, 1])))
    with pytest.raises(ValueError, match="one set"):
        dl.datasets.mnist(folder=small_set)
    (small_set / "letters-train-images-idx3-ubyte").write_bytes(b"")
    with pytest.raises(ValueError, match="several sets"):
        dl.datasets.mnist(folder=small_set)


@pytest.mark.parametrize(("kind", "first"), [("digits", 0), ("letters", 1)])
def test_emnist_comes_upright_and_with_labels_from_zero(tmp_path, kind, first):
    images = np.arange(3 * 4 * 4).reshape(3, 4, 4)
    for part in "train", "test":
        (tmp_path / f"emnist-{kind}-{part}-images-idx3-ubyte").write_bytes(idx_bytes(images.transpose(0, 2, 1)))
        (tmp_path / f"emnist-{kind}-{part}-labels-idx1-ubyte").write_bytes(idx_bytes(np.arange(3) + first))
    train_x, train_y, test_x, test_y = dl.datasets.mnist("nn", folder=tmp_path, dtype=np.uint8)
    assert train_x.tolist() == test_x.tolist() == images.reshape(3, 16).tolist()
    assert train_y.tolist() == test_y.tolist() == np.eye(3).tolist()
