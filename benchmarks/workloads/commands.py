"""Whole commands, from starting Python to its end, beside the scripts in benchmarks/scripts.py."""

import re
import subprocess
import sys

import numpy as np

import deeplearn as dl
from benchmarks import scripts
from benchmarks.files import measurements, scratch, workload, write_pictures
from benchmarks.workload import Trial
from deeplearn.cli import recipe
from deeplearn.data.bundled import bundled

PYTORCH, SCIKIT = "a PyTorch script", "a scikit-learn script"


def command(peer, folder, ours, theirs):
    """A function that runs this side's words in the folder, and gives what they print."""
    words = ["-P", scripts.__file__, *theirs] if peer else ["-m", "deeplearn", *ours]
    call = [sys.executable, *map(str, words)]
    return lambda: subprocess.run(call, cwd=folder, capture_output=True, text=True, check=True).stdout


def percentages(printed):
    return [float(number) for number in re.findall(r"([\d.]+)%", printed)]


def accuracy(printed):
    return percentages(printed.rpartition("Accuracy")[2])[0]


def classify_pictures(peer, count, size, suffix):
    folder = scratch()
    files = write_pictures(folder / "pictures", max(count, 40), size, suffix)
    images = dl.ImageFolder(folder / "pictures").split_each_label(20)[0]
    net = recipe.network(recipe.input_size(images, None), 2, seed=0)
    net = dl.train(net, images, epochs=2, seed=0, verbose=False, device="cpu")
    if peer:
        import torch

        from benchmarks.torch_layers import model_of

        mean = torch.tensor(net[0].mean).view(-1, 1, 1)
        torch.save(
            (model_of(net.replace_layer("dropout1", dl.layers.ReLU())), mean, net[0].size[:2]), folder / "net.pt"
        )
    else:
        dl.save(net, folder / "net.npz")
    path = "pictures" if count > 1 else files[0]
    run = command(peer, folder, ["classify", "net.npz", path], ["classify_pictures", path])
    return Trial(run, lambda: percentages(run()))


def train_on_pictures(peer, count, size, suffix, epochs):
    write_pictures((folder := scratch()) / "pictures", count, size, suffix)
    H, W, _ = recipe.input_size(dl.ImageFolder(folder / "pictures"), None)
    ours = ["train", "pictures", "--epochs", epochs, "--overwrite"]
    run = command(peer, folder, ours, ["train_on_pictures", "pictures", W, H, epochs])
    return Trial(run, lambda: accuracy(run()))


def train_on_table(peer, rows, epochs, folder=None):
    measurements(rows, 13).to_csv((folder := folder or scratch()) / "table.csv", index=False)
    ours = ["train", "table.csv", "--label", "kind", "--epochs", epochs, "--overwrite"]
    run = command(peer, folder, ours, ["train_on_table", "table.csv", epochs])
    return Trial(run, lambda: accuracy(run()))


def classify_table(peer, rows):
    train_on_table(peer, 2000, 100, folder := scratch()).run()
    measurements(rows, 13).to_csv(folder / "new.csv", index=False)
    run = command(peer, folder, ["classify", "net.npz", "new.csv"], ["classify_table", "new.csv"])
    return Trial(run, lambda: np.mean(["pear" in line for line in run().splitlines()]))


def demo(peer):
    run = command(peer, scratch(), ["demo"], ["demo", bundled("data") / "mnist"])
    return Trial(run, lambda: 100 - percentages(run())[0])


def row(name, build, peer, tolerance=0.05, **sizes):
    """Sides that train start from other weights, so their accuracies agree only roughly."""
    return workload(f"command, {name}", build, peer, tolerance=tolerance, repeats=1, **sizes)


SMALL, PHOTOGRAPHS = {"size": (30, 22), "suffix": "png"}, {"size": (500, 375), "suffix": "jpg"}
WORKLOADS = [
    row("classify one picture", classify_pictures, PYTORCH, 0.01, count=1, **SMALL),
    row("classify 1,000 photographs", classify_pictures, PYTORCH, 0.01, count=1000, **PHOTOGRAPHS),
    row("classify a table of 50 rows", classify_table, SCIKIT, rows=50),
    row("classify a table of 200,000 rows", classify_table, SCIKIT, rows=200_000),
    row("train on 200 small pictures", train_on_pictures, PYTORCH, count=200, epochs=10, **SMALL),
    row("train on 700 photographs", train_on_pictures, PYTORCH, count=700, epochs=4, **PHOTOGRAPHS),
    row("train on a table of 600 rows", train_on_table, SCIKIT, rows=600, epochs=1000),
    row("train on a table of 50,000 rows", train_on_table, SCIKIT, rows=50_000, epochs=100),
    row("demo", demo, PYTORCH),
]
