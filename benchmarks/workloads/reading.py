"""Readers and commands, beside the plain library calls that do the same job with fewer checks."""

import atexit
import gzip
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import deeplearn as dl
from benchmarks.workload import Trial, Workload
from benchmarks.workloads.layer_networks import digits, flowers
from deeplearn.data.bundled import bundled


def scratch():
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    return folder


def checksum(read):
    return Trial(read, lambda: np.mean(read(), dtype=float))


def mnist(ours):
    def by_hand():
        files = [bundled("data") / "mnist" / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k")]
        pixels = [np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8, offset=16) for file in files]
        train, _ = (np.divide(part, 255, dtype=np.float32) for part in pixels)
        return train

    return checksum((lambda: dl.datasets.mnist(layout="nn")[0]) if ours else by_hand)


def table(ours, rows):
    import pandas as pd

    path, rng = scratch() / "table.csv", np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((rows, 20)).round(5)).add_prefix("feature")
    frame.assign(kind=rng.choice(["apple", "pear"], rows)).to_csv(path, index=False)
    return checksum(
        (lambda: dl.read_table(path, "kind")[0]) if ours else lambda: pd.read_csv(path).drop(columns="kind").to_numpy()
    )


def pictures(ours, count, side):
    from PIL import Image

    folder, rng = scratch(), np.random.default_rng(0)
    files = [folder / "ab"[n % 2] / f"{n}.jpg" for n in range(count)]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).resize((2 * side, 3 * side // 2)).save(file)

    def by_hand():
        with ThreadPoolExecutor(2) as pool:
            return np.stack(
                list(pool.map(lambda file: np.asarray(Image.open(file).resize((side, side), Image.BILINEAR)), files))
            )

    return checksum((lambda: dl.ImageFolder(folder, size=side).read_all()) if ours else by_hand)


def stored(ours):
    net, path = flowers(5)[0], scratch() / "net.npz"
    if ours:
        dl.save(net, path)
        return checksum(lambda: dl.load(path).layers[1].weights)

    import torch

    from benchmarks.torch_layers import model_of

    torch.save(model_of(net), path)
    return checksum(lambda: torch.load(path, weights_only=False)[1].weight.detach().numpy())


CLASSIFY_IN_PYTORCH = """
import sys, numpy, torch
from PIL import Image
model, mean = torch.load(sys.argv[1], weights_only=False)
with torch.inference_mode():
    print(model.eval()(torch.tensor(numpy.array(Image.open(sys.argv[2])))[None, None] / 255 - mean).argmax().item())
"""


def classify_command(ours):
    from PIL import Image

    folder, (net, x, labels) = scratch(), digits(5000)
    net = dl.train(net, x, labels, epochs=2, seed=0, verbose=False, device="cpu")
    Image.fromarray((255 * x[1, :, :, 0]).round().astype(np.uint8)).save(folder / "digit.png")
    if ours:
        dl.save(net, folder / "net.npz")
        command = [sys.executable, "-m", "deeplearn", "classify", "net.npz", "digit.png"]
    else:
        import torch

        from benchmarks.torch_layers import model_of

        torch.save((model_of(net), net.layers[0].mean.item()), folder / "net.pt")
        command = [sys.executable, "-c", CLASSIFY_IN_PYTORCH, "net.pt", "digit.png"]

    def run():
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout

    return Trial(run, lambda: [1 + int(word) for word in run().split() if word.isdigit()])


def workload(name, build, peer, **sizes):
    return Workload(name, lambda: build(True, **sizes), {peer: lambda: build(False, **sizes)}, 0.8, 0.01)


WORKLOADS = [
    workload("read, MNIST", mnist, "gzip and NumPy"),
    workload("read, table of 200 x 20", table, "pandas", rows=200),
    workload("read, table of 100,000 x 20", table, "pandas", rows=100_000),
    workload("read, 2,000 small pictures", pictures, "Pillow, two threads", count=2000, side=28),
    workload("read, 300 photographs", pictures, "Pillow, two threads", count=300, side=224),
    workload("read, the stored flowers network", stored, "torch.load"),
    workload("command, classify one picture", classify_command, "a PyTorch script"),
]
