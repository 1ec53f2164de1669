"""Where a network starts: layers that check users' data, and normalise it."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from deeplearn import checks, ops
from deeplearn.data import Preparation, as_folder
from deeplearn.data.columns import column_names, matched_columns
from deeplearn.data.drawn_digit import DIGIT_LABELS, SIDE, has_mnist_form
from deeplearn.data.picture_files import picture_size
from deeplearn.layers import arithmetic
from deeplearn.layers.context import Context
from deeplearn.layers.layer import Arrays, Checks, Layer, Shape, batch_shape_text, shape_text
from deeplearn.ops import Array
from deeplearn.training import Column

NORMALIZATIONS = ("none", "zerocenter", "zscore", "rescale-zero-one", "rescale-symmetric")
CHUNK_VALUES = 2**20
MOST_CHANNELS = 2**22  # or features
INSPECTED = 100  # training pictures, to tell whether they are like MNIST's


def _check_shape(name: str, shape: Shape) -> Shape:
    channels, *plane = (checks.whole_number("size", length) for length in shape)
    checks.whole_number("The number of features or channels", channels, most=MOST_CHANNELS)
    return checks.modest_shape("One sample", (channels, *plane))


class Input(Layer):
    """y = (x - mean) / std in each channel, and dx = dy / std. uint8 data means value/255.

    The first training measures `mean` and `std` on its data, unless they were given. After that they stay.

        normalization       mean            std
        none                0               1
        zerocenter          the mean        1
        zscore              the mean        the standard deviation
        rescale-zero-one    min             max - min
        rescale-symmetric   (min + max)/2   (max - min)/2
    """

    replayable = True
    explain = arithmetic.normalized_input
    input_count = 0
    shape: Shape  # of one sample, with the channels first
    mean: Array
    std: Array
    largest: float | None = None  # the largest magnitude in the training data
    credit = ""  # the source and licence of pretrained weights. Kept here, it goes wherever net.layers[:k] goes.
    checked: ClassVar[Checks] = {
        "normalization": lambda name, value: checks.one_of(name, value, NORMALIZATIONS),
        "shape": _check_shape,
    }

    _ones: Array
    _zeros: Array

    def __init__(
        self, shape: Shape, normalization: str = "none", mean: Any = None, std: Any = None, name: str | None = None
    ) -> None:
        super().__init__(name)
        self.shape, self.normalization = shape, normalization
        self.statistics_are_given = mean is not None or std is not None
        if self.statistics_are_given and normalization == "none":
            self.normalization = "zscore"
        self.mean = _per_channel("mean", 0 if mean is None else mean, shape[0], least=-np.finfo(float).max)
        self.std = _per_channel("std", 1 if std is None else std, shape[0], least=1e-15)

    def setup(self, input_shapes: Sequence[Shape], rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        zeros, ones = np.zeros(self.shape[0]), np.ones(self.shape[0])
        return {}, {"mean": zeros, "std": ones, "_zeros": zeros, "_ones": ones}

    def receive(self, batch: Sequence[Array], ctx: Context) -> Sequence[Array]:
        """What `forward` gets of a batch of the layer's columns."""
        return batch

    def forward(self, x: Array, ctx: Context) -> tuple[Array, Any]:
        """This is batch normalisation with fixed statistics, a scale of 1 and an offset of 0."""
        if self.normalization == "none":
            return x, None
        variance = ops.multiply(self.std, self.std)
        return ops.batch_norm(x, self.mean, variance, self._ones, self._zeros, 0, False), variance

    def backward(self, variance: Any, dy: Array) -> tuple[Array, Arrays]:
        if variance is None:
            return dy, {}
        return ops.batch_norm(dy, self._zeros, variance, self._ones, self._zeros, 0, False), {}

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        return self.shape

    def summary(self) -> str:
        return "" if self.normalization == "none" else self.normalization

    def columns(self, x: Any, dtype: np.dtype, training: bool = False) -> list[Column]:
        """Users' data, checked. `forward` gets a batch of each column. With `training`, learn the statistics too."""
        data = self.samples_first(x, training)
        if data.dtype == np.uint8:
            largest = 1.0
        else:
            low, high = checks.finite_range("x", data)
            largest = max(-low, high)
        # A table may hold an outlier or a row of small numbers, so there only a mix-up of pixel scales is refused.
        if len(self.shape) == 3 or data.dtype == np.uint8 or (self.largest or 0) <= 1:
            checks.same_scale("x", largest, self.largest)
        if training:
            untouched = not (self.statistics_are_given or self.mean.any() or (self.std != 1).any())
            if self.largest is None and untouched and self.normalization != "none":
                self._measure(data)
            self.largest = max(largest, self.largest or 0)
        last = len(self.shape)
        return [Column(data, dtype, (0, last, *range(1, last)))]

    def samples_first(self, x: Any, training: bool) -> Any:
        """`x` as (N, ..., C). One sample becomes a batch of one."""
        array = checks.numeric_array("x", x)
        sample = (*self.shape[1:], self.shape[0])
        for form in (sample, sample[:-1]) if sample[-1] == 1 else (sample,):
            if form in (array.shape, array.shape[1:]):
                return array.reshape(-1, *sample)
        raise ValueError(
            f"{self.name!r} takes samples of {shape_text(self.shape)}, so x must have the shape "
            f"{batch_shape_text(sample)}, but it has {array.shape}. {self._likely_fix(array.shape, sample)}"
        )

    def _likely_fix(self, given: Shape, sample: Shape) -> str:
        if len(sample) > 1 and self.shape in (given, given[1:]):
            return f"Its channels come first: pass np.moveaxis(x, {len(given) - len(sample)}, -1)."
        if given[:-1] == sample or (sample[-1] == 1 and given[:-1] == sample[:-1]):
            return "Its samples come last: pass np.moveaxis(x, -1, 0)."
        if math.prod(given[1:]) == math.prod(sample):
            return f"Pass x.reshape{(-1, *sample)}."
        return "Change the data's size, or the input layer's."

    def _measure(self, data: Any) -> None:
        C, count = self.shape[0], math.prod(data.shape[:-1])
        unit = 255 if data.dtype == np.uint8 else 1

        def chunks() -> Iterator[np.ndarray]:
            """The data a piece at a time, as long rows that hold whole pixels."""
            step = max(1, CHUNK_VALUES // math.prod(self.shape))
            for start in range(0, data.shape[0], step):
                part = data[np.arange(start, min(start + step, data.shape[0]))]
                yield part.reshape(-1, math.prod(data.shape[-2:]) if len(self.shape) > 1 else C)

        def over_channels(combine: np.ufunc, parts: Iterator[np.ndarray]) -> np.ndarray:
            totals = [combine.reduce(part, axis=0, dtype=np.float64) for part in parts]
            return combine.reduce(np.reshape(totals, (-1, C)), axis=0)

        if self.normalization.startswith("rescale"):
            low, high = over_channels(np.minimum, chunks()), over_channels(np.maximum, chunks())
            symmetric = self.normalization == "rescale-symmetric"
            mean, std = ((low + high) / 2, (high - low) / 2) if symmetric else (low, high - low)
        else:
            mean, std = over_channels(np.add, chunks()) / count, np.zeros(C)
            if self.normalization == "zscore":
                squares = ((part - np.tile(mean, part.shape[1] // C)) ** 2 for part in chunks())
                std = np.sqrt(over_channels(np.add, squares) / count)
        varies = std > 1e-12 * abs(mean) + 1e-15  # a constant channel is only shifted
        self.mean, self.std = mean / unit, np.where(varies, std / unit, 1)


class ImageInput(Input):
    """Takes images of `size`, which is (H, W, C) or (H, W): arrays of (N, H, W, C), image files or an ImageFolder."""

    preparation: Any = None  # how picture files were resized and coloured for training

    @checks.suggests_options
    @checks.suggests_brackets("L.ImageInput((28, 28, 1))")
    def __init__(
        self,
        size: Sequence[int],
        *,
        normalization: str = "zerocenter",
        mean: Any = None,
        std: Any = None,
        name: str | None = None,
    ) -> None:
        if np.shape(size) not in ((2,), (3,)):
            raise ValueError(f"size must be (rows, columns, channels), such as (28, 28, 1), but it is {size!r}.")
        H, W, C = (checks.whole_number("size", length) for length in (*size, 1)[:3])
        super().__init__((C, H, W), normalization, mean, std, name)

    @property
    def size(self) -> Shape:
        return (*self.shape[1:], self.shape[0])

    def samples_first(self, x: Any, training: bool) -> Any:
        if training and self.preparation and self.preparation.drawings == "auto":  # the new data decides afresh
            self.preparation = dataclasses.replace(self.preparation, drawings="never")
        folder = None if isinstance(x, np.ndarray) else as_folder(x)
        if folder is None:
            return super().samples_first(x, training)
        reader = folder.reader(self.size, self.preparation)
        if training:
            self.preparation = reader.preparation
        return reader.data()

    def notice_digits(self, x: Any, pictures: Any, classes: Any) -> None:
        """After training on digits in MNIST's form, files in any other form are read as drawings.

        `x` is the training data as it was given, and `pictures` is its (N, H, W, C).
        """
        preparation = self.preparation or Preparation((SIDE, SIDE), 1)
        if self.size != (SIDE, SIDE, 1) or preparation.drawings != "never" or set(map(str, classes)) - DIGIT_LABELS:
            return
        rows = np.random.default_rng(0).integers(pictures.shape[0], size=INSPECTED)
        folder = as_folder(x)
        resized = folder is not None and any(picture_size(folder.files[row]) != (SIDE, SIDE) for row in rows)
        if not resized and all(has_mnist_form(picture[:, :, 0]) for picture in pictures[rows]):
            self.preparation = dataclasses.replace(preparation, drawings="auto")


class FeatureInput(Input):
    """Takes rows of `features` numbers: an array of (N, F). Named columns are matched with training's by name."""

    column_names: list[str] | None = None  # if training had a data frame or a table from a file

    @checks.suggests_options
    def __init__(
        self,
        features: int,
        *,
        normalization: str = "none",
        mean: Any = None,
        std: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__((checks.whole_number("features", features),), normalization, mean, std, name)

    def samples_first(self, x: Any, training: bool) -> Any:
        rows = super().samples_first(matched_columns(x, self.column_names), training)
        if training and not self.column_names and (names := column_names(x)):
            self.column_names = names
        return rows


def _per_channel(name: str, value: Any, channels: int, least: float) -> np.ndarray:
    if np.size(value) not in (1, channels):
        raise ValueError(f"{name} must be one number, or one for each of {channels} channels, not {np.shape(value)}.")
    return np.full(channels, [checks.number(name, item, least) for item in np.ravel(value).tolist()])
