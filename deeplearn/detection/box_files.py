"""Ground truth from the files that labelling tools write: a table of boxes, or Pascal VOC's XML."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from deeplearn import checks
from deeplearn.data import table_values
from deeplearn.data.columns import column_places
from deeplearn.data.folders import find_files
from deeplearn.data.labels import listed
from deeplearn.data.picture_files import SIDEWAYS_TAGS, PictureHeader, find_pictures, picture_header
from deeplearn.data.table_cells import Cells
from deeplearn.data.table_layout import Table
from deeplearn.data.table_values import key_of, text_of
from deeplearn.detection.boxes import clipped
from deeplearn.detection.orientation import UNCLEAR, check_option
from deeplearn.detection.truth import GroundTruth, box_faults, boxes_on_upright, refuse

IMAGE_NAMES = (
    "image",
    "filename",
    "file_name",
    "image_name",
    "imagefilename",
    "image_path",
    "file",
    "path",
    "image_id",
)
LABEL_NAMES = ("label", "class", "label_name", "class_name", "category", "name", "class_id")
CORNER_FORMS = (("xmin", "ymin", "xmax", "ymax"), ("x_min", "y_min", "x_max", "y_max"), ("x1", "y1", "x2", "y2"))
SIZE_FORMS = (
    ("x", "y", "width", "height"),
    ("x", "y", "w", "h"),
    ("bbox_x", "bbox_y", "bbox_width", "bbox_height"),
    ("left", "top", "width", "height"),
)
PathName = str | os.PathLike


class Annotation(NamedTuple):
    """What the files say about one image."""

    place: str  # the file, or the table's first row about this image, for error messages
    names: tuple[str, ...]  # the names that the image may have, the likeliest first
    sizes: set[tuple[float, ...]]  # each (height, width) that is stated for it
    boxes: np.ndarray  # (M, 4)
    labels: np.ndarray  # (M,)
    box_places: list[str]  # where each box is written


@checks.suggests_options
def read_boxes(
    path: PathName,
    images: PathName | None = None,
    *,
    split: str | None = None,
    label: str | None = None,
    orientation: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    exact_labels: bool = False,
) -> GroundTruth:
    """Read a CSV or Excel table with a row for each box, or a Pascal VOC file, or a folder of those.

    images         the folder of the pictures; by default the one that holds `path`
    split          takes only the rows with this value in the column "split"
    label          the column of the classes, if it has an unusual name
    orientation    whether boxes on photographs with an EXIF rotation belong to the "upright" picture or to the
                   "stored" pixels; needed only if the files leave that open

    A table has the columns image, label, and x, y, width, height or xmin, ymin, xmax, ymax. A row with only an image
    stands for an image without objects. The other options are those of dl.read_table.
    """
    check_option(orientation)
    source = Path(path).expanduser()
    if source.is_dir() or source.suffix.lower() == ".xml":
        if split is not None:
            raise ValueError("Pascal VOC files have no split. Read them all, and use truth.split(fraction).")
        files = find_files(source, {".xml"}) if source.is_dir() else [source]
        if not files:
            raise ValueError(f"There are no Pascal VOC .xml files in {path}. For a table, give the file itself.")
        annotations = [_voc_annotation(file) for file in files]
    else:
        try:
            wanted = [*IMAGE_NAMES, *LABEL_NAMES, *(name for form in CORNER_FORMS + SIZE_FORMS for name in form)]
            table = Table(source, wanted, True, sheet, encoding)
            annotations = _table_annotations(source.name, table, split, label, decimal, exact_labels)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    beside = source if source.is_dir() else source.parent
    return _ground_truth(annotations, beside if images is None else Path(images).expanduser(), orientation)


def _in_split(body: Cells, split: str | None) -> Cells:
    if split is None:
        return body
    keys = np.array([key_of(cell) for cell in body.columns[column_places(["split"], body.names)[0]]])
    chosen = keys == checks.one_of("split", key_of(split), dict.fromkeys(keys.tolist()))
    return body.where(chosen)


def _table_annotations(
    file: str, table: Table, split: str | None, label: str | None, decimal: str | None, exact: bool
) -> list[Annotation]:
    have = set(map(key_of, table.names))
    form = next((form for form in CORNER_FORMS + SIZE_FORMS if have.issuperset(form)), None)
    image_name = next((name for name in IMAGE_NAMES if name in have), None)
    label = label or next((name for name in LABEL_NAMES if name in have), None)
    if form is None or image_name is None or label is None:
        raise ValueError(
            "A table of boxes needs a header that names the columns image, label, and x, y, width, height or "
            f"xmin, ymin, xmax, ymax. This one has {listed(table.names)}."
        )
    size_names = ("height", "width") if form in CORNER_FORMS else ("image_height", "image_width")
    box_places = column_places(form, table.names)
    size_places = column_places(size_names, table.names) if have.issuperset(size_names) else []
    [image_place], [label_place] = column_places([image_name], table.names), column_places([label], table.names)
    body = _in_split(table.body(box_places + size_places, decimal), split)

    has_box = ~body.part([label_place, *box_places]).empty_rows()
    objects = body.where(has_box)
    boxes = table_values.numbers(objects.part(box_places), decimal)
    if boxes.size and boxes.max() <= 1:
        raise ValueError("Its boxes lie within 0..1, so they seem to be fractions of the image. Export them in pixels.")
    if form in CORNER_FORMS:
        boxes[:, 2:] -= boxes[:, :2]
    labels = table_values.labels(objects.part([label_place]), exact)
    sizes = table_values.numbers(objects.part(size_places), decimal) if size_places else np.zeros((len(boxes), 2))

    names = np.array([text_of(cell) for cell in body.columns[image_place]])
    boxes_of = defaultdict(list)  # for each image's name, the indexes of its boxes
    for i, name in enumerate(names[has_box]):
        boxes_of[name].append(i)
    annotations = {}
    for name, row in zip(names.tolist(), body.rows, strict=True):
        if name not in annotations:
            own = boxes_of[name]
            stated = {tuple(size) for size in sizes[own].tolist() if all(size)}
            places = [f"{file}, row {objects.rows[i]}" for i in own]
            annotations[name] = Annotation(f"{file}, row {row}", (name,), stated, boxes[own], labels[own], places)
    return list(annotations.values())


def _voc_annotation(file: Path) -> Annotation:
    try:
        root = ElementTree.fromstring(file.read_bytes())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"{file} is not well-formed XML: {error}.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # without its namespace
    if root.tag != "annotation":
        raise ValueError(f"{file} starts with <{root.tag}>, not <annotation>. Export it in the format Pascal VOC.")

    def numbers(place: str, parent: ElementTree.Element, tag: str, names: Sequence[str]) -> list[float]:
        element = parent.find(tag)
        texts = ["" if element is None else element.findtext(name, "") for name in names]
        try:
            if math.isfinite(sum(values := list(map(float, texts)))):
                return values
        except ValueError:
            pass
        paths = ", ".join(f"{tag}/{name}" for name in names)
        raise ValueError(f"{place}: {paths} must be numbers, but they are {listed(list(map(str.strip, texts)))}.")

    has_size = any(size.findtext("width", "").strip() for size in root.findall("size"))
    size = numbers(file.name, root, "size", ("height", "width")) if has_size else [0.0, 0.0]
    corners, labels, places = [], [], []
    for number, element in enumerate(root.findall("object"), 1):
        places.append(f"{file.name}, object {number}")
        corners.append(numbers(places[-1], element, "bndbox", CORNER_FORMS[0]))
        labels.append(text_of(element.findtext("name", "")))
        if not labels[-1]:
            raise ValueError(f"{places[-1]} has no <name>. Give it its class.")
    first, last = np.hsplit(np.reshape(corners, (-1, 4)), 2)
    boxes = np.hstack([first - 1, last - first + (last > first)])  # VOC counts pixels from 1, and includes the last
    names = (file.stem, text_of(root.findtext("filename", "")))  # <filename> is out of date if the files were renamed
    return Annotation(file.name, names, {tuple(size)} if all(size) else set(), boxes, np.array(labels, str), places)


def _ground_truth(annotations: list[Annotation], folder: Path, orientation: str | None) -> GroundTruth:
    """Find each annotation's picture, check its boxes against it, and report all the problems together."""
    pictures, problems = _Pictures(folder), []
    boxes_of, labels_of = defaultdict(list), defaultdict(list)  # two annotations may be about one file
    for annotation in annotations:
        try:
            file = pictures.find(annotation.names)
            header = picture_header(file)
            boxes = _upright_boxes(annotation, file, header, orientation)
        except (LookupError, ValueError) as error:
            problems.append(f"{annotation.place}: {error.args[0]}")
            continue
        for i, fault in box_faults(boxes, header.size).items():
            problems.append(f"{annotation.box_places[i]}: the box in {file.name} {fault}")
        boxes_of[file].append(clipped(boxes, *header.size))
        labels_of[file].append(annotation.labels)
    refuse(problems)
    files = list(boxes_of)
    return GroundTruth.of_checked(
        files, [np.concatenate(boxes_of[file]) for file in files], [np.concatenate(labels_of[file]) for file in files]
    )


def _upright_boxes(annotation: Annotation, file: Path, header: PictureHeader, orientation: str | None) -> np.ndarray:
    """Return the boxes on the upright picture. Raise an error if it was resized, or if their orientation is unclear."""
    H, W = header.size
    is_sideways = header.orientation in SIDEWAYS_TAGS and H != W
    if orientation is None and is_sideways and annotation.sizes:
        # A quarter turn swaps the height and the width, so the size that a tool wrote down shows what it displayed.
        orientation = "stored" if annotation.sizes == {(W, H)} else "upright"
    if is_sideways and orientation == "stored":
        H, W = W, H
    if other_sizes := annotation.sizes - {(H, W)}:
        height, width = min(other_sizes)
        raise ValueError(f"{file.name} was labelled at {width:g}x{height:g}, but it is now {W}x{H}")
    boxes = boxes_on_upright(annotation.boxes, header, orientation)
    if boxes is None:
        raise ValueError(f"{file.name} {UNCLEAR}")
    return boxes


class _Pictures:
    """Finds a picture by the end of its path, with or without its suffix. Its start may be out of date."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        depth = len(folder.parts)
        for file in find_pictures(folder):
            keys = tuple(map(key_of, file.parts[depth:]))
            bare = (*keys[:-1], keys[-1].rpartition(".")[0].strip())
            for start in range(len(keys)):
                self.by_ending[keys[start:]].append(file)
                self.by_ending[bare[start:]].append(file)

    def find(self, names: Sequence[str]) -> Path:
        for name in names:
            keys = tuple(key_of(part) for part in name.replace("\\", "/").split("/") if part not in ("", "."))
            for start in range(len(keys)):
                if files := self.by_ending.get(keys[start:]):
                    return files[0] if len(files) == 1 else self._exact(files, name, names[-1])
        raise LookupError(f"there is no picture {names[-1] or names[0]!r} in {self.folder}")

    def _exact(self, files: list[Path], name: str, stated: str) -> Path:
        exact = [file for file in files if file == self.folder / name or file.name == stated]
        if len(exact) != 1:
            raise LookupError(f"{name!r} could be any of {listed(list(map(str, files)), most=3)}")
        return exact[0]
