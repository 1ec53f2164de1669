"""Data sets to learn on. MNIST ships with deeplearn; the flowers are downloaded once."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from deeplearn import checks
from deeplearn.data.bundled import bundled
from deeplearn.data.idx import read_idx


@checks.suggests_options
def mnist(
    layout: str = "cnn", *, folder: str | os.PathLike | None = None, dtype: DTypeLike = np.float32
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """train_x, train_y, test_x, test_y: 60,000 and 10,000 upright digits, light on dark, in 0..1.

        layout      x                y
        "cnn"       (28, 28, N)      one-hot (10, N)
        "nn"        (N, 784)         one-hot (N, 10)
        "images"    (N, 28, 28, 1)   integers (N,)

    `folder` holds any other set of four idx files, such as Fashion-MNIST. `dtype=np.uint8` keeps the pixels as bytes,
    which every network here reads as value/255.

    >>> train_x, train_y, test_x, test_y = mnist("cnn")
    >>> train_x.shape, test_y.shape
    ((28, 28, 60000), (10, 10000))
    """
    checks.one_of("layout", layout, ("cnn", "nn", "images"))
    pixel_type = np.dtype(np.uint8) if np.dtype(dtype) == np.uint8 else checks.float_dtype(dtype)
    source = bundled("data") / "mnist" if folder is None else Path(folder).expanduser()
    train, test = _read_part(source, "train"), _read_part(source, "t10k", "test")
    if train[0].shape[1:] != test[0].shape[1:]:
        raise ValueError(f"{source} has training images {train[0].shape} but test images {test[0].shape}.")
    classes = int(max(train[1].max(), test[1].max())) + 1
    return *_arrange(*train, classes, layout, pixel_type), *_arrange(*test, classes, layout, pixel_type)


def _read_part(folder: Path, *prefixes: str) -> tuple[np.ndarray, np.ndarray]:
    """The (N, H, W) images and (N,) labels of the training or the test part."""
    images, labels = (read_idx(_find_idx(folder, prefixes, content)) for content in ("images", "labels"))
    if images.ndim != 3 or labels.shape != images.shape[:1]:
        raise ValueError(
            f"The {prefixes[0]} files in {folder} must hold (N, H, W) images and (N,) labels, "
            f"but they hold {images.shape} and {labels.shape}. Do they belong to one set?"
        )
    return images, labels


def _find_idx(folder: Path, prefixes: tuple[str, ...], content: str) -> Path:
    named = [path for prefix in prefixes for path in sorted(folder.glob(f"*{prefix}-{content}?idx?-ubyte*"))]
    files = [path for path in named if path.is_file() and path.name[0] != "." and path.name.endswith(("ubyte", ".gz"))]
    if not files:
        expected = f"{prefixes[0]}-{content}-idx{3 if content == 'images' else 1}-ubyte.gz"
        raise FileNotFoundError(f"There is no {expected} in {folder}. Give the folder that holds the four idx files.")
    if len({path.name.partition("idx")[0][:-1] for path in files}) > 1:
        names = ", ".join(path.name for path in files)
        raise ValueError(f"{folder} holds several sets ({names}). Give each set a folder of its own.")
    return files[0]


def _arrange(
    images: np.ndarray, labels: np.ndarray, classes: int, layout: str, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray]:
    """Every layout is a view of memory in which a sample's values lie together, so batches are cheap to gather."""
    x = images if dtype == np.uint8 else np.divide(images, 255, dtype=dtype)  # (N, H, W)
    if layout == "images":
        return x[..., None], labels.astype(np.int64)
    y = np.eye(classes, dtype=np.result_type(dtype, np.float32))[labels]  # (N, classes)
    if layout == "nn":
        return x.reshape(len(x), -1), y
    return x.transpose(1, 2, 0), y.T
