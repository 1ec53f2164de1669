"""Finding picture files, and reading each as a viewer shows it: upright, with 8 bits a channel.

Pillow is imported on first use, to keep `import deeplearn` quick.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from deeplearn.data.bounded_files import open_bounded
from deeplearn.data.folders import find_files

if TYPE_CHECKING:
    from PIL.Image import Image

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pbm", ".pgm", ".ppm"),
    *(".heic", ".heif", ".avif"),  # these cannot be read, but photographs must not be left out in silence
}
MAX_PIXELS = 120_000_000
ORIENTATION = 0x0112  # the EXIF tag


class BrokenPicture(ValueError):
    """A file that cannot be read as a picture."""


def find_pictures(root: Path) -> list[Path]:
    return find_files(root, SUFFIXES)


def open_picture(path: str | os.PathLike, needed: int | None = None) -> Image:
    """The first frame of a file, in the mode "L" or "RGB", or "LA" or "RGBA" if it has transparency.

    A JPEG whose sides are far longer than `needed` pixels is decoded at a reduced size, which is much faster.
    """
    from PIL import ImageOps

    with _opened(path) as picture:
        if needed:
            picture.draft(None, (2 * needed, 2 * needed))
        picture.load()
        ImageOps.exif_transpose(picture, in_place=True)
        return _eight_bits(picture)


def picture_size(path: str | os.PathLike) -> tuple[int, int]:
    """The height and the width of the upright picture, from the file's header."""
    with _opened(path) as picture:
        on_its_side = picture.format != "TIFF" and picture.getexif().get(ORIENTATION) in (5, 6, 7, 8)
        return picture.size if on_its_side else (picture.height, picture.width)  # Pillow turns a TIFF's size itself


@contextlib.contextmanager
def _opened(path: str | os.PathLike) -> Iterator[Image]:
    from PIL import Image, UnidentifiedImageError

    with open_bounded(path) as file:
        try:
            picture = Image.open(file, formats=FORMATS)
            if picture.width * picture.height > MAX_PIXELS:
                raise ValueError(f"it has {picture.height}x{picture.width} pixels, and the limit is {MAX_PIXELS:,}")
            yield picture
        except UnidentifiedImageError:
            raise BrokenPicture(f"{path} is not a picture in one of the formats {', '.join(FORMATS)}.") from None
        except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
            raise BrokenPicture(f"{path} cannot be read: {str(error).rstrip('.')}.") from error


def _eight_bits(picture: Image) -> Image:
    from PIL import Image

    if picture.mode[0] in "IF":  # Pillow's own conversion would cut these off at 255
        values, white = np.asarray(picture), 1 if picture.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= white:
            raise ValueError(f"its values must lie in 0..{white}, but they go from {values.min()} to {values.max()}")
        return Image.fromarray(np.rint(values * np.float32(255 / white)).astype(np.uint8))
    mode = ("L" if picture.mode in ("1", "L", "LA") else "RGB") + ("A" if picture.has_transparency_data else "")
    return picture if picture.mode == mode else picture.convert(mode)


def on_backdrop(picture: Image, color: str = "white") -> Image:
    """`picture` without transparency, as "L" or "RGB"."""
    from PIL import Image

    if not picture.mode.endswith("A"):
        return picture
    backdrop = Image.new(picture.mode[:-1], picture.size, color)
    backdrop.paste(picture.convert(backdrop.mode), mask=picture.getchannel("A"))
    return backdrop
