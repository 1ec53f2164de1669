"""What the workloads of readers, writers and commands share."""

import atexit
import functools
import shutil
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.workload import Trial, Workload

GOAL = 0.8


def scratch():
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    return folder


def checksum(read):
    return Trial(read, lambda: np.mean(read(), dtype=float))


def workload(name, build, /, *peers, tolerance=1e-3, repeats=3, **sizes):
    """`build(peer, **sizes)` gives the trial of that peer, and ours for None."""
    contestant = functools.partial(functools.partial, build, **sizes)
    return Workload(name, contestant(None), {peer: contestant(peer) for peer in peers}, GOAL, tolerance, repeats)


def write_pictures(folder, count, size, suffix="jpg"):
    """Smooth colour pictures of (width, height), in the subfolders a and b. Those in b are darker."""
    from PIL import Image

    rng = np.random.default_rng(0)
    files = [folder / "ab"[n % 2] / f"{n:05}.{suffix}" for n in range(count)]
    for n, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, (256, 128)[n % 2], (8, 8, 3), np.uint8)).resize(size).save(file)
    return sorted(files)


def measurements(rows, columns):
    """A data frame of numbers, and the column "kind", which follows from the first of them."""
    import pandas as pd

    frame = pd.DataFrame(np.random.default_rng(0).random((rows, columns)).round(5)).add_prefix("feature")
    return frame.assign(kind=np.where(frame["feature0"] < 0.5, "apple", "pear"))
