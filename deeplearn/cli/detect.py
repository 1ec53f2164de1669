"""Find the handwritten digits in a picture, or a saved detector's objects. Print them, and draw them on a copy."""

import argparse
import sys
from pathlib import Path
from typing import Any

import deeplearn as dl
from deeplearn.cli.options import add_device, check_output, free_name
from deeplearn.data.picture_files import picture_header
from deeplearn.detection.images import as_image
from deeplearn.io.atomic import replacing

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("photo", type=Path, nargs="?", metavar="PHOTO", help="a picture file")
    source.add_argument(
        "--rebuild", type=Path, metavar="FILE", help="train the digit detector afresh, and save it here"
    )
    parser.add_argument("-o", "--output", type=Path, help="default: PHOTO's name with -detected, in the current folder")
    parser.add_argument("--detector", type=Path, metavar="FILE", help="from dl.save (default: the digit detector)")
    parser.add_argument("--threshold", type=float, help="the least score that counts, from 0 to 1")
    parser.add_argument("--smallest", type=float, metavar="PIXELS", help="the height of the smallest digits")
    parser.add_argument("--photos", type=Path, metavar="FOLDER", help="for --rebuild: photographs without digits")
    parser.add_argument("--overwrite", action="store_true", help="replace a file that --output or --rebuild names")
    add_device(parser)


def run(arguments: argparse.Namespace) -> int:
    from PIL import Image

    if arguments.rebuild:
        check_output(arguments.rebuild, arguments.overwrite)
        dl.save(dl.detection.train_digit_detector(arguments.photos, device=arguments.device), arguments.rebuild)
        print(f"Saved {arguments.rebuild}")
        return 0

    if arguments.photos:
        raise ValueError("--photos is only for --rebuild.")
    output = arguments.output or _unused_name(arguments.photo)
    if output.suffix.lower() not in FORMATS:
        raise ValueError(f"The output's name must end in .png or .jpg, unlike {output}.")
    check_output(output, arguments.overwrite)
    detector = _load(arguments.detector)
    if arguments.smallest is not None and not isinstance(detector, dl.detection.DigitDetector):
        raise ValueError("--smallest is only for the digit detector.")
    options = {name: value for name in ("threshold", "smallest") if (value := getattr(arguments, name)) is not None}
    image = as_image(arguments.photo)
    found = detector.detect(image, device=arguments.device, **options)
    with replacing(output) as file:
        Image.fromarray(dl.detection.annotate(image, *found)).save(file, FORMATS[output.suffix.lower()], quality=90)

    print("label", "score", "x", "y", "width", "height", sep="\t")
    for box, score, label in zip(*found.in_reading_order(), strict=True):
        print(label, f"{score:.2f}", *(f"{number:.0f}" for number in box), sep="\t")
    if picture_header(arguments.photo).orientation != 1:
        print(f"{arguments.photo} has an EXIF rotation. The boxes belong to the upright picture.", file=sys.stderr)
    print(f"Found {len(found.boxes)}. Saved {output}", file=sys.stderr)
    return 0


def _load(path: Path | None) -> Any:
    detector = dl.detection.digit_detector() if path is None else dl.load(path)
    if not hasattr(detector, "detect"):
        raise TypeError(f"{path} holds a {type(detector).__name__}, not a detector. For a classifier, use `classify`.")
    return detector


def _unused_name(photo: Path) -> Path:
    suffix = photo.suffix if photo.suffix.lower() in FORMATS else ".png"
    return free_name(Path(f"{photo.stem}-detected{suffix}"))
