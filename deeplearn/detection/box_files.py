"""Ground truth from the files that labelling tools write: a table of boxes, or Pascal VOC's XML."""

import os
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from deeplearn import checks
from deeplearn.data import table_values
from deeplearn.data.labels import listed
from deeplearn.data.picture_files import BrokenPicture, find_pictures, picture_size
from deeplearn.data.table_values import Cells, key_of, text_of
from deeplearn.data.tables import column_places, read_cells
from deeplearn.detection.truth import GroundTruth, box_fault, refuse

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


class Entry(NamedTuple):
    """One box, or an image without any, and where the file says so."""

    place: str
    names: Sequence[str]  # by which the image may go, the likeliest first
    box: Any = None
    label: Any = None
    size: Any = None  # the (height, width) that the image had when it was labelled


@checks.suggests_options
def read_boxes(
    path: PathName,
    images: PathName | None = None,
    *,
    split: str | None = None,
    label: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    exact_labels: bool = False,
) -> GroundTruth:
    """Read a CSV or Excel table with a row for each box, or a Pascal VOC file, or a folder of those.

    images    the folder of the pictures; by default the one that holds `path`
    split     takes only the rows with this value in the column "split"
    label     the column of the classes, if it has an unusual name

    A table has the columns image, label, and x, y, width, height or xmin, ymin, xmax, ymax. A row with only an image
    stands for an image without objects. The other options are those of dl.read_table.
    """
    source = Path(path).expanduser()
    if source.is_dir() or source.suffix.lower() == ".xml":
        if split is not None:
            raise ValueError("Pascal VOC files have no split. Read them all, and use truth.split(fraction).")
        files = sorted(f for f in source.rglob("[!.]*") if f.suffix.lower() == ".xml") if source.is_dir() else [source]
        if not files:
            raise ValueError(f"There are no Pascal VOC .xml files in {path}. For a table, give the file itself.")
        entries = [entry for file in files for entry in _voc_entries(file)]
    else:
        checks.one_of("decimal", decimal, (None, ".", ","))
        try:
            wanted = [*IMAGE_NAMES, *LABEL_NAMES, *(name for form in CORNER_FORMS + SIZE_FORMS for name in form)]
            body, separator = read_cells(source, wanted, True, sheet, encoding)
            entries = _table_entries(source.name, _in_split(body, split), label, (decimal, separator), exact_labels)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    beside = source if source.is_dir() else source.parent
    return _assembled(entries, beside if images is None else Path(images).expanduser())


def _in_split(body: Cells, split: str | None) -> Cells:
    if split is None:
        return body
    keys = np.array([key_of(cell) for cell in body.values[:, column_places(["split"], body.names)[0]]])
    chosen = keys == checks.one_of("split", key_of(split), dict.fromkeys(keys.tolist()))
    return Cells(body.values[chosen], body.rows[chosen], body.names)


def _table_entries(file: str, body: Cells, label: str | None, marks: tuple[Any, str], exact: bool) -> list[Entry]:
    have = set(map(key_of, body.names))
    form = next((form for form in CORNER_FORMS + SIZE_FORMS if have.issuperset(form)), None)
    image_name = next((name for name in IMAGE_NAMES if name in have), None)
    label = label or next((name for name in LABEL_NAMES if name in have), None)
    if form is None or image_name is None or label is None:
        raise ValueError(
            "A table of boxes needs the columns image, label, and x, y, width, height or xmin, ymin, xmax, ymax. "
            f"This one has {listed(body.names)}."
        )

    def columns(names: Sequence[str], rows: Any = slice(None)) -> Cells:
        places = column_places(names, body.names)
        return Cells(body.values[rows][:, places], body.rows[rows], [body.names[place] for place in places])

    filled = np.array([any(text_of(cell) for cell in row) for row in columns([label, *form]).values])
    boxes = table_values.numbers(columns(form, filled), *marks)
    if boxes.size and boxes.max() <= 1:
        raise ValueError("Its boxes lie within 0..1, so they seem to be fractions of the image. Export them in pixels.")
    if form in CORNER_FORMS:
        boxes[:, 2:] -= boxes[:, :2]
    objects = zip(boxes, table_values.labels(columns([label], filled), exact).tolist(), strict=True)
    size_names = ("height", "width") if form in CORNER_FORMS else ("image_height", "image_width")
    sizes = iter(table_values.numbers(columns(size_names, filled), *marks) if have.issuperset(size_names) else [])
    entries = []
    for row, [name], has_box in zip(body.rows, columns([image_name]).values, filled, strict=True):
        details = (*next(objects), next(sizes, None)) if has_box else ()
        entries.append(Entry(f"{file}, row {row}", [text_of(name)], *details))
    return entries


def _voc_entries(file: Path) -> list[Entry]:
    """VOC counts pixels from 1, and its boxes include xmax and ymax."""
    try:
        root = ElementTree.parse(file).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"{file} is not well-formed XML: {error}.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # without any namespace
    if root.tag != "annotation":
        raise ValueError(f"{file} starts with <{root.tag}>, not <annotation>. Export it in the format Pascal VOC.")

    def numbers(place: str, element: ElementTree.Element, *paths: str) -> np.ndarray:
        texts = [element.findtext(path, "").strip() for path in paths]
        try:
            return np.asarray_chkfinite(texts, float)
        except ValueError:
            raise ValueError(f"{place}: {', '.join(paths)} must be numbers, but they are {listed(texts)}.") from None

    names = [file.stem, text_of(root.findtext("filename", ""))]  # renaming both files leaves <filename> stale
    size = numbers(file.name, root, "size/height", "size/width") if root.findtext("size/width", "").strip() else None
    entries = [Entry(file.name, names, size=size)]
    for number, thing in enumerate(root.findall("object"), 1):
        place = f"{file.name}, object {number}"
        corners = numbers(place, thing, *(f"bndbox/{name}" for name in CORNER_FORMS[0]))
        if not (name := text_of(thing.findtext("name", ""))):
            raise ValueError(f"{place} has no <name>. Give it its class.")
        sides = corners[2:] - corners[:2]
        entries.append(Entry(place, names, [*corners[:2] - 1, *sides + (sides > 0)], name))
    return entries


def _assembled(entries: list[Entry], folder: Path) -> GroundTruth:
    pictures, problems = _Pictures(folder), []
    objects: dict[Path, list[Entry]] = {}
    sizes: dict[Path, tuple[int, int]] = {}
    for entry in entries:
        try:
            file = pictures.find(entry.names)
            H, W = sizes[file] = sizes.get(file) or picture_size(file)
        except (LookupError, BrokenPicture) as error:
            problems.append(f"{entry.place}: {error.args[0]}")
            continue
        if entry.size is not None and all(entry.size) and tuple(entry.size) != (H, W):
            labelled = "{1:g}x{0:g}".format(*entry.size)
            problems.append(f"{entry.place}: {file.name} was labelled at {labelled}, but it is now {W}x{H}")
        elif entry.box is not None and (fault := box_fault(entry.box, (H, W))):
            problems.append(f"{entry.place}: the box in {file.name} {fault}")
        objects.setdefault(file, []).extend([entry] * (entry.box is not None))
    refuse(problems)
    boxes, labels = ([[getattr(e, part) for e in own] for own in objects.values()] for part in ("box", "label"))
    return GroundTruth(list(objects), boxes, labels)


class _Pictures:
    """Finds a picture by the end of its path, with or without its suffix, since tools write other machines' paths."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.by_ending: dict[tuple[str, ...], list[Path]] = {}
        for file in find_pictures(folder):
            for path in {file.relative_to(folder), file.relative_to(folder).with_suffix("")}:
                for ending in _endings(path.parts):
                    self.by_ending.setdefault(ending, []).append(file)

    def find(self, names: Sequence[str]) -> Path:
        for name in names:
            for ending in _endings(PureWindowsPath(name).parts):  # which splits at both kinds of slash
                files = self.by_ending.get(ending, [])
                exact = [file for file in files if file == self.folder / name or file.name == names[-1]]
                if len(files) == 1 or len(exact) == 1:
                    return (exact or files)[0]
                if files:
                    raise LookupError(f"{name!r} could be any of {listed(list(map(str, files)), most=3)}")
        raise LookupError(f"there is no picture {names[-1] or names[0]!r} in {self.folder}")


def _endings(parts: Sequence[str]) -> list[tuple[str, ...]]:
    keys = tuple(map(key_of, parts))
    return [keys[start:] for start in range(len(keys))]
