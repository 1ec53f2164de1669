"""Readers of pictures, sounds and boxes, beside the plain library calls that do the same job with fewer checks."""

import gzip
import struct
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np

import deeplearn as dl
from benchmarks.files import checksum, scratch, workload, write_pictures
from benchmarks.workload import Trial
from deeplearn.data.bundled import bundled

PILLOW = ("Pillow, one thread", "Pillow, two threads")
CORNERS = ["xmin", "ymin", "xmax", "ymax"]


def idx_files(peer, count=None):
    """MNIST, or a set of `count` pictures in its format."""
    folder = bundled("data") / "mnist" if count is None else scratch()
    for part in ("train", "t10k") if count else ():
        pixels = np.random.default_rng(0).integers(0, 4, (count, 20, 17), np.uint8) * 85
        for name, array in ("images-idx3", pixels), ("labels-idx1", np.arange(count, dtype=np.uint8) % 7):
            header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
            (folder / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))

    def values(name, offset):
        return np.frombuffer(gzip.decompress((folder / f"{name}-ubyte.gz").read_bytes()), np.uint8, offset=offset)

    def by_hand(part):
        x = np.divide(values(f"{part}-images-idx3", 16), 255, dtype=np.float32)
        return x, values(f"{part}-labels-idx1", 8).astype(np.int64)

    if peer:
        return checksum(lambda: (*by_hand("train"), *by_hand("t10k"))[0])
    return checksum(lambda: dl.datasets.mnist(layout="images", folder=folder)[0])


def pictures(peer, count, side):
    from PIL import Image

    write_pictures(folder := scratch(), count, (2 * side, 3 * side // 2))

    def read(file):
        return np.asarray(Image.open(file).resize((side, side), Image.BILINEAR))

    def by_hand():
        with ThreadPoolExecutor(2) as pool:
            return np.stack(list((pool.map if "two" in peer else map)(read, sorted(folder.glob("*/*.jpg")))))

    return checksum(by_hand if peer else lambda: dl.ImageFolder(folder, size=side).read_all())


def sounds(peer, count, samples, channels=1, rate=None):
    from scipy.io import wavfile
    from scipy.signal import resample_poly

    folder, rng = scratch(), np.random.default_rng(0)
    for n in range(count):
        (folder / "ab"[n % 2]).mkdir(exist_ok=True)
        wavfile.write(folder / "ab"[n % 2] / f"{n}.wav", 44_100, rng.integers(0, 2**15, (samples, channels), np.int16))

    def read(file):
        recorded, x = wavfile.read(file)
        x = np.divide(x if channels == 1 else np.add(*x.T, dtype=np.float32), channels * 2**15, dtype=np.float32)
        return resample_poly(x, rate, recorded) if rate else x

    if count == 1:
        return checksum(lambda: read(folder / "a/0.wav") if peer else dl.read_wav(folder / "a/0.wav", rate)[0])
    if peer:
        return checksum(lambda: np.stack([read(file) for file in sorted(folder.glob("*/*.wav"))]))
    return checksum(lambda: dl.SoundFolder(folder, rate).read_all())


def boxes(peer, count, each, voc=False):
    """Both sides give the boxes and labels of each picture, and check that the boxes lie within it."""
    import pandas as pd
    from PIL import Image

    folder, rng = scratch(), np.random.default_rng(0)
    files = write_pictures(folder, count, (96, 80))
    corners = rng.integers(1, 40, (count * each, 4)) + np.array([0, 0, 40, 40])
    frame = pd.DataFrame(corners, columns=CORNERS)
    frame["image"] = np.repeat([str(file.relative_to(folder)) for file in files], each)
    frame["name"] = rng.choice(["cat", "dog"], len(frame))
    frame.to_csv(folder / "boxes.csv", index=False)
    for image, own in frame.groupby("image") if voc else ():
        places = ("".join(f"<{name}>{row[name]}</{name}>" for name in CORNERS) for _, row in own.iterrows())
        things = "".join(f"<object><name>cat</name><bndbox>{place}</bndbox></object>" for place in places)
        (folder / image).with_suffix(".xml").write_text(f"<annotation>{things}</annotation>")

    def checked(file, corners, labels):
        with Image.open(file) as picture:
            assert (corners[:, 2:] <= picture.size).all() and (corners[:, :2] >= 0).all()
        return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]), labels

    def from_table():
        frame = pd.read_csv(folder / "boxes.csv")
        corners, labels = frame[CORNERS].to_numpy(float), frame["name"].to_numpy()
        groups = frame.groupby("image").indices
        return [checked(folder / image, corners[rows], labels[rows])[0] for image, rows in groups.items()]

    def from_voc(file):
        things = ElementTree.parse(file).findall("object")
        corners = np.array([[thing.find("bndbox").findtext(name) for name in CORNERS] for thing in things], float)
        return checked(file.with_suffix(".jpg"), corners - [1, 1, 0, 0], [thing.findtext("name") for thing in things])

    def read():
        if not peer:
            return dl.detection.read_boxes(folder if voc else folder / "boxes.csv").boxes
        return [from_voc(file)[0] for file in sorted(folder.glob("*/*.xml"))] if voc else from_table()

    return Trial(read, lambda: np.concatenate(read()).mean(axis=0))


WORKLOADS = [
    workload("read, MNIST", idx_files, "gzip and NumPy"),
    workload("read, idx files of 300 pictures", idx_files, "gzip and NumPy", count=300),
    workload("read, 2,000 small pictures", pictures, *PILLOW, count=2000, side=28),
    workload("read, 300 photographs", pictures, *PILLOW, count=300, side=224),
    workload("read, a sound of 2 s", sounds, "SciPy", count=1, samples=88_200),
    workload(
        "read, a stereo sound of 3 min, resampled", sounds, "SciPy", count=1, samples=7_938_000, channels=2, rate=16_000
    ),
    workload("read, a folder of 1,000 sounds", sounds, "SciPy", count=1000, samples=30_000),
    workload("read, 60 boxes in a table", boxes, "pandas and Pillow", count=20, each=3),
    workload("read, 26,000 boxes in a table", boxes, "pandas and Pillow", count=2000, each=13),
    workload("read, 60 boxes in VOC files", boxes, "ElementTree and Pillow", count=20, each=3, voc=True),
    workload("read, 7,000 boxes in VOC files", boxes, "ElementTree and Pillow", count=1000, each=7, voc=True),
]
