"""How a picture file becomes a network's input. A network stores this, and so reads new files as it was trained."""

from __future__ import annotations

import dataclasses
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from deeplearn import checks
from deeplearn.data.drawn_digit import SIDE, has_mnist_form, read_digit
from deeplearn.data.picture_files import MAX_PIXELS, BrokenPicture, on_backdrop, open_picture

if TYPE_CHECKING:
    from PIL.Image import Image

FITS = ("resize", "crop", "pad", "center")


@dataclasses.dataclass(frozen=True)
class Preparation:
    """Make a picture grey (1 channel) or colour (3), then bring it to `size`, (H, W). None leaves either as it is.

    fit="resize"  stretches it
        "crop"    scales it to cover the size, and keeps the middle
        "pad"     scales it to fit within the size, on black
        "center"  keeps the middle, without scaling

    `interpolation` is "bilinear" or "bicubic". With a `share` below 1, "crop" keeps only that share of each side of the
    middle, as ImageNet networks expect. A picture that already has the size is left as it is.

    `drawings` says when a file goes through `read_digit` instead: "never", "always", or with "auto" unless it already
    has MNIST's form.
    """

    size: tuple[int, int] | None = None
    channels: int | None = None
    fit: str = "resize"
    interpolation: str = "bilinear"
    share: float = 1
    drawings: str = "never"

    def __post_init__(self) -> None:
        checks.one_of("channels", self.channels, (1, 3, None))
        checks.one_of("fit", self.fit, FITS)
        checks.one_of("interpolation", self.interpolation, ("bilinear", "bicubic"))
        if not 0 < self.share <= 1:
            raise ValueError(f"share must be above 0 and at most 1, but it is {self.share!r}.")
        if self.size is not None:
            object.__setattr__(self, "size", _height_and_width(self.size))
        checks.one_of("drawings", self.drawings, ("never", "auto", "always"))
        if self.drawings != "never" and (self.size, self.channels) != ((SIDE, SIDE), 1):
            raise ValueError(f"Drawn digits need a network for grey pictures of {SIDE}x{SIDE}.")

    def read(self, path: str | os.PathLike) -> np.ndarray:
        """Return the prepared picture: uint8, (H, W, C). Transparent parts are white."""
        return self.read_and_tell(path)[0]

    def read_and_tell(self, path: str | os.PathLike) -> tuple[np.ndarray, bool]:
        """Return the prepared picture, and whether it was read as a drawn digit."""
        needed = round(max(self.size) / self.share) if self.size and self.fit != "center" else None
        picture = on_backdrop(open_picture(path, needed))
        if self.channels == 1:
            picture = picture.convert("L")  # 0.299 R + 0.587 G + 0.114 B
        if self.drawings == "always" or (self.drawings == "auto" and not has_mnist_form(np.asarray(picture))):
            return np.rint(255 * read_digit(path)[:, :, None]).astype(np.uint8), True
        if self.size and self.size != (picture.height, picture.width):
            picture = self._fitted(picture, *self.size, path)
        return np.atleast_3d(np.array(picture.convert("RGB") if self.channels == 3 else picture)), False

    def _fitted(self, picture: Image, H: int, W: int, path: str | os.PathLike) -> Image:
        from PIL import Image, ImageOps

        method = Image.Resampling[self.interpolation.upper()]  # Pillow widens it when shrinking: every pixel counts
        if self.fit == "resize":
            return picture.resize((W, H), method)
        if self.fit == "crop":
            return ImageOps.fit(picture, (W, H), method, bleed=(1 - self.share) / 2)
        if self.fit == "pad":
            scale = min(H / picture.height, W / picture.width)
            picture = picture.resize([max(round(side * scale), 1) for side in picture.size], method)
        elif picture.height < H or picture.width < W:
            raise BrokenPicture(f"{path} is {picture.height}x{picture.width}: too small to cut out {H}x{W} unscaled.")
        top, left = (picture.height - H) // 2, (picture.width - W) // 2
        return picture.crop((left, top, left + W, top + H))  # beyond its edges, a picture is black

    def description(self) -> dict[str, Any]:
        return {"kind": "Preparation", **dataclasses.asdict(self)}

    @classmethod
    def from_description(cls, tree: dict[str, Any]) -> Preparation:
        return cls(**{name: value for name, value in tree.items() if name != "kind"})


def _height_and_width(size: Any) -> tuple[int, int]:
    sides = [size, size] if np.ndim(size) == 0 else list(size)
    if len(sides) != 2:
        raise ValueError(f"size must be one number or (height, width), but it is {size!r}. Channels are set apart.")
    H, W = (checks.whole_number("size", side) for side in sides)
    if H * W > MAX_PIXELS:
        raise ValueError(f"size may have up to {MAX_PIXELS:,} pixels, but it is {H}x{W}.")
    return H, W
