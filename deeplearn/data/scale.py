"""What the numbers in users' data mean, and whether they are on the scale that a model was trained on.

The type uint8 has two uses. It holds pixels, where 255 is white and stands for 1. It also holds small counts, masks and
one-hot codes, which stand for themselves. Every model decides between the two in `Scale.read`:

    a first training          uint8 data is pixels, unless it is too faint for that
    trained on pixels         uint8 data is pixels. Floats in 0..1 count as pixels too.
    trained on other numbers  uint8 data is taken as it is

So the meaning never depends on the batch. After `Scale.read`, data that is still uint8 holds pixels.
"""

from typing import Any, NamedTuple

import numpy as np

from deeplearn import checks

WHITE = 255
MIN_BRIGHTEST_PICTURE = 32  # a set of pictures that stays below this holds counts or masks
MIN_BRIGHTEST_TABLE = 128  # a narrow table that stays below this holds measurements, not colours
MIN_ROW_OF_PIXELS = 64  # rows of this many values may be flattened pictures, and are judged as those
MAX_NOISY_PIXEL = 2  # pixels in 0..1 may have had noise added
GROSSLY_LARGER = 30  # data that is this many times as large as the training data is on another scale

KINDS = (
    None,  # not known, because the model has not been trained, or was trained elsewhere
    "bytes",  # pixels as uint8
    "fractions",  # floats in 0..1, which may be pixels
    "numbers",  # anything else
    "unrecorded",  # either of the first two. A stored network of layers may not say which, nor how faint they were.
)


def are_pixels(x: np.ndarray, *, pictures: bool) -> bool:
    """Whether x, judged by itself, holds pixels as uint8. `pictures` says that its samples are images.

    >>> are_pixels(np.uint8([0, 90, 255]), pictures=False), are_pixels(np.uint8([0, 1, 1]), pictures=False)
    (True, False)
    """
    return x.dtype == np.uint8 and _is_bright(x.max(), pictures or has_wide_rows(x))


def has_wide_rows(x: Any) -> bool:
    return x.shape[-1] >= MIN_ROW_OF_PIXELS if len(x.shape) == 2 else False


def white_of(x: Any) -> int:
    """The value in x that stands for 1. Here and in `as_floats`, uint8 data is known to be pixels."""
    return WHITE if x.dtype == np.uint8 else 1


def as_floats(x: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
    """A copy of the numbers that x stands for.

    >>> as_floats(np.uint8([0, 51, 255]))
    array([0. , 0.2, 1. ])
    """
    floats = x.astype(dtype, order="K")
    return floats / WHITE if x.dtype == np.uint8 else floats


def as_counts(x: Any) -> Any:
    """x in a form that is not read as pixels."""
    if x.dtype != np.uint8:
        return x
    return x.astype(np.float32) if isinstance(x, np.ndarray) else _FileBytes(x)


def read_targets(targets: np.ndarray, *, may_be_pixels: bool) -> np.ndarray:
    """uint8 targets stay uint8 only if they are pixels, and not a mask or other small numbers."""
    return targets if may_be_pixels and are_pixels(targets, pictures=True) else as_counts(targets)


def checked_kind(name: str, kind: Any) -> str | None:
    return checks.one_of(name, kind, KINDS)


class Scale(NamedTuple):
    """What a model knows about the values in its training data."""

    largest: float | None = None  # the largest magnitude, with pixels counted from 0 to 1
    kind: str | None = None  # one of KINDS

    def read(
        self, name: str, x: Any, *, pictures: bool, training: bool = False, from_files: bool = False
    ) -> tuple[Any, "Scale"]:
        """Check x. Return it as uint8 only if it holds pixels, together with the scale after training on it.

        With `from_files`, x is an array or a reader of picture files. Those are pixels, however dark they are.

        >>> x, scale = Scale().read("x", np.uint8([[0, 3]]), pictures=False, training=True)
        >>> x, scale
        (array([[0., 3.]], dtype=float32), Scale(largest=3.0, kind='numbers'))
        """
        low, high = (0, WHITE) if from_files else checks.finite_range(name, x)
        magnitude = max(-low, high)
        kind = self.kind or (_kind_of_floats(0, self.largest) if self.largest else None)
        like_pictures = pictures or has_wide_rows(x)
        if kind is None and training:
            kind = _kind_of_data(x, low, high, like_pictures)

        if x.dtype == np.uint8 and kind != "numbers":
            self._check_pixels(name, magnitude, kind, like_pictures)
        elif self.largest:
            if x.dtype == np.uint8 and magnitude > (4 if pictures else GROSSLY_LARGER) * self.largest:
                fix = "Those were not pixels in 0..1, so uint8 data and files are not divided by 255 for you."
                raise self._error(name, magnitude, f"{fix} Scale them as the training data was scaled.")
            self._check_not_larger(name, x, magnitude, self.largest, kind, pictures)
            self._check_not_smaller(name, x, magnitude, self.largest, pictures)
        x = as_counts(x) if kind == "numbers" else x
        return x, Scale(max(magnitude / white_of(x), self.largest or 0), kind)

    def _check_pixels(self, name: str, brightest: float, kind: str | None, like_pictures: bool) -> None:
        """Refuse uint8 data whose values would also make sense as they are."""
        if kind in (None, "fractions") and not like_pictures:
            ambiguous = 0 < brightest < MIN_BRIGHTEST_PICTURE
        else:
            ambiguous = 0 < brightest <= max(1, self.largest or 0) and kind != "unrecorded"
        if ambiguous:
            raise ValueError(
                f"{name} is uint8, which here means pixels from 0 to 255, but its largest value is {brightest:g}. "
                f"If its values are meant as they are, pass {name}.astype(float). If it really is that dark, "
                f"pass {name} / 255."
            )
        if self.largest and brightest / WHITE > GROSSLY_LARGER * self.largest:
            raise self._error(name, brightest / WHITE, "Scale it as the training data was scaled.")

    def _check_not_larger(
        self, name: str, x: np.ndarray, magnitude: float, trained_on: float, kind: str | None, pictures: bool
    ) -> None:
        """Refuse data such as pixels in 0..255 after training on 0..1. A table may hold a few outliers."""
        limit = GROSSLY_LARGER * trained_on
        if magnitude > limit:
            is_comparable = has_wide_rows(x) or trained_on <= MAX_NOISY_PIXEL < magnitude
            if pictures or (is_comparable and np.mean(abs(x).max(axis=-1) > limit) > 0.5):
                raise self._error(name, magnitude, "Divide by 255 if it holds pixels, or else scale it as in training.")
        trained_on_pixels = kind == "bytes" or (pictures and kind != "numbers")
        if trained_on_pixels and magnitude > max(MAX_NOISY_PIXEL, trained_on) and _are_whole(x):
            raise self._error(name, magnitude, "Divide by 255, or pass uint8 as in training: uint8 means value/255.")

    def _check_not_smaller(self, name: str, x: np.ndarray, magnitude: float, trained_on: float, pictures: bool) -> None:
        """Refuse pixels that were divided by 255 once too often. A row of a table may simply hold small numbers."""
        if not 0 < magnitude <= min(1, trained_on / 100):
            return
        are_rows_of_pixels = has_wide_rows(x) and trained_on <= WHITE and (x.dtype == bool or not _are_whole(x))
        if (pictures or are_rows_of_pixels) and trained_on > MAX_NOISY_PIXEL:
            raise self._error(name, magnitude, "Do not divide it by 255, since the training data was not.")
        if (pictures or are_rows_of_pixels) and 0.9 < trained_on <= 1 and 0.9 < WHITE * magnitude < 1.001:
            raise self._error(name, magnitude, "It seems to have been divided by 255 twice.")

    def _error(self, name: str, magnitude: float, fix: str) -> ValueError:
        return ValueError(
            f"The network was trained on values up to {self.largest:.3g}, but {name} has values up to "
            f"{magnitude:.3g}. {fix}"
        )


PIXELS = Scale(1.0, "fractions")


def _is_bright(brightest: float, pictures: bool) -> bool:
    return bool(brightest >= (MIN_BRIGHTEST_PICTURE if pictures else MIN_BRIGHTEST_TABLE))


def _kind_of_data(x: Any, low: float, high: float, pictures: bool) -> str:
    if x.dtype == np.uint8:
        return "bytes" if _is_bright(high, pictures) else "numbers"
    return _kind_of_floats(low, high)


def _kind_of_floats(low: float, high: float) -> str:
    """Noise takes pixels a little below 0. Data that was centred on 0 reaches much further down."""
    return "fractions" if high <= MAX_NOISY_PIXEL and -low <= high / 2 else "numbers"


def _are_whole(x: np.ndarray) -> bool:
    return x.dtype.kind != "f" or not (x % 1).any()


class _FileBytes:
    """Stands for a reader of picture files, and gives its pixels as floats from 0 to 255."""

    dtype = np.dtype(np.float32)

    def __init__(self, reader: Any) -> None:
        self.reader, self.shape = reader, reader.shape

    def __getitem__(self, indexes: Any) -> np.ndarray:
        return self.reader[indexes].astype(np.float32)
