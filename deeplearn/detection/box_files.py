"""Ground truth from the files that labelling tools write: a table of boxes, or Pascal VOC's XML."""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from deeplearn import checks
from deeplearn.data import table_values
from deeplearn.data.columns import column_places
from deeplearn.data.folders import find_files
from deeplearn.data.labels import listed
from deeplearn.data.picture_files import ON_ITS_SIDE, BrokenPicture, PictureHeader, find_pictures, picture_header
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


class Entries(NamedTuple):
    """What the files say. Each of the N entries is one box, or an image without any."""

    place: Callable[[int], str]  # where an entry stands
    names: Sequence[tuple[str, ...]]  # by which each image may go, the likeliest first
    image: np.ndarray  # (N,): each entry's index in `names`
    sizes: np.ndarray  # (N, 2): the height and width that the image had when it was labelled, or zeros
    has_box: np.ndarray  # (N,), of which M are True
    boxes: np.ndarray  # (M, 4)
    labels: np.ndarray  # (M,)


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
        entries = _voc_entries(files)
    else:
        checks.one_of("decimal", decimal, (None, ".", ","))
        try:
            wanted = [*IMAGE_NAMES, *LABEL_NAMES, *(name for form in CORNER_FORMS + SIZE_FORMS for name in form)]
            table = Table(source, wanted, True, sheet, encoding)
            entries = _table_entries(source.name, table, split, label, decimal, exact_labels)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    beside = source if source.is_dir() else source.parent
    return _assembled(entries, beside if images is None else Path(images).expanduser(), orientation)


def _in_split(body: Cells, split: str | None) -> Cells:
    if split is None:
        return body
    keys = np.array([key_of(cell) for cell in body.columns[column_places(["split"], body.names)[0]]])
    chosen = keys == checks.one_of("split", key_of(split), dict.fromkeys(keys.tolist()))
    return body.where(chosen)


def _table_entries(
    file: str, table: Table, split: str | None, label: str | None, decimal: str | None, exact: bool
) -> Entries:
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
    sizes = np.zeros((len(has_box), 2))
    if size_places:
        sizes[has_box] = table_values.numbers(objects.part(size_places), decimal)
    cells, image = table_values.numbered(body.columns[image_place].tolist())
    names = [(text_of(cell),) for cell in cells]
    return Entries(lambda i: f"{file}, row {body.rows[i]}", names, image, sizes, has_box, boxes, labels)


def _voc_entries(files: list[Path]) -> Entries:
    """Each file has an entry for its image, and then one for each object."""
    stated, sizes, corners, labels = zip(*map(_voc_file, files), strict=True)
    names = [(file.stem, name) for file, name in zip(files, stated, strict=True)]  # renaming leaves <filename> stale
    image = np.repeat(np.arange(len(files)), [1 + len(own) for own in labels])
    number = np.arange(len(image)) - np.searchsorted(image, image)  # of each object in its file

    def place(i: int) -> str:
        return files[image[i]].name + (f", object {number[i]}" if number[i] else "")

    first, last = np.hsplit(np.array(list(itertools.chain(*corners))).reshape(-1, 4), 2)
    boxes = np.hstack([first - 1, last - first + (last > first)])  # VOC counts pixels from 1, and includes the last
    own_sizes = np.array(sizes)[image] * (number == 0)[:, None]
    return Entries(place, names, image, own_sizes, number > 0, boxes, np.array(list(itertools.chain(*labels))))


def _voc_file(file: Path) -> tuple[str, list[float], list[list[float]], list[str]]:
    """The name and the size of its image, and the corners and the label of each object."""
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
        raise ValueError(
            f"{file.name}{place}: {paths} must be numbers, but they are {listed(list(map(str.strip, texts)))}."
        )

    has_size = any(size.findtext("width", "").strip() for size in root.findall("size"))
    size = numbers("", root, "size", ("height", "width")) if has_size else [0.0, 0.0]
    corners, labels = [], []
    for number, thing in enumerate(root.findall("object"), 1):
        corners.append(numbers(f", object {number}", thing, "bndbox", CORNER_FORMS[0]))
        labels.append(text_of(thing.findtext("name", "")))
        if not labels[-1]:
            raise ValueError(f"{file.name}, object {number} has no <name>. Give it its class.")
    return text_of(root.findtext("filename", "")), size, corners, labels


def _assembled(entries: Entries, folder: Path, orientation: str | None) -> GroundTruth:
    pictures, problems = _Pictures(folder), {}
    files, sizes = [folder] * len(entries.names), np.zeros((len(entries.names), 2), int)
    missing, turned = {}, {}
    for k, names in enumerate(entries.names):
        try:
            files[k] = pictures.find(names)
            header = picture_header(files[k])
            sizes[k] = header.size
            if header.orientation != 1:
                turned[k] = header
        except (LookupError, BrokenPicture) as error:
            missing[k] = error.args[0]
    entries, unclear = _turned_upright(entries, turned, orientation)
    image, with_box = entries.image, np.flatnonzero(entries.has_box)
    sizes = sizes[image]  # (N, 2)

    # An entry has one problem, and a later one here takes the place of an earlier one.
    for m, fault in box_faults(entries.boxes, sizes[with_box]).items():
        problems[with_box[m]] = f"the box in {files[image[with_box[m]]].name} {fault}"
    for i in np.flatnonzero(entries.sizes.all(axis=1) & (entries.sizes != sizes).any(axis=1)):
        then, now = ("{1:g}x{0:g}".format(*size) for size in (entries.sizes[i], sizes[i]))
        problems[i] = f"{files[image[i]].name} was labelled at {then}, but it is now {now}"
    for k in unclear:  # one line for such a picture is enough
        first, *others = np.flatnonzero(image == k)
        problems[first] = f"{files[k].name} {UNCLEAR}"
        for i in others:
            problems.pop(i, None)
    problems |= {i: missing[image[i]] for i in np.flatnonzero(sizes[:, 0] == 0)}
    refuse([f"{entries.place(i)}: {problems[i]}" for i in sorted(problems)])

    files, file_of = table_values.numbered(files)  # two names may be those of one file
    owners = file_of[image[with_box]]
    order = np.argsort(owners, kind="stable")
    boxes, labels = clipped(entries.boxes, *sizes[with_box].T)[order], entries.labels[order]
    spans = list(itertools.pairwise(np.searchsorted(owners[order], np.arange(len(files) + 1)).tolist()))
    return GroundTruth.of_checked(files, [boxes[a:b] for a, b in spans], [labels[a:b] for a, b in spans])


def _turned_upright(
    entries: Entries, turned: dict[int, PictureHeader], orientation: str | None
) -> tuple[Entries, list[int]]:
    """The entries with their boxes and sizes as on upright pictures, and the images for which that is unclear."""
    boxes, sizes, unclear = entries.boxes.copy(), entries.sizes.copy(), []
    owners = entries.image[entries.has_box]
    for k, header in turned.items():
        own_entries, own_boxes = entries.image == k, owners == k
        way_up = orientation or _shown_by_size(sizes[own_entries], header)
        upright = boxes_on_upright(boxes[own_boxes], header, way_up)
        if upright is None:
            unclear.append(k)
            continue
        boxes[own_boxes] = upright
        if way_up == "stored" and header.orientation in ON_ITS_SIDE:
            sizes[own_entries] = sizes[own_entries, ::-1]
    return entries._replace(boxes=boxes, sizes=sizes), unclear


def _shown_by_size(labelled_sizes: np.ndarray, header: PictureHeader) -> str | None:
    """A quarter turn swaps the height and the width, so the size that a tool wrote down shows what it displayed."""
    H, W = header.size
    stated = {tuple(size) for size in labelled_sizes.tolist() if all(size)}
    if not stated or header.orientation not in ON_ITS_SIDE or H == W:
        return None
    return "stored" if stated == {(W, H)} else "upright"


class _Pictures:
    """Finds a picture by the end of its path, with or without its suffix, since tools write other machines' paths."""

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
