"""What a user of PyTorch or scikit-learn would run in place of each command: python scripts.py NAME ARGUMENTS.

Each function imports only what it needs, since starting up is part of a command's time. None imports deeplearn.
"""

import gzip
import math
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np


def read_pictures(files, width, height):
    """Floats (N, C, H, W) in 0..1, with the channels last in memory."""
    import torch
    from PIL import Image

    def read(file):
        picture = Image.open(file)
        picture.draft(None, (2 * width, 2 * height))
        return np.atleast_3d(picture.resize((width, height), Image.BILINEAR))

    with ThreadPoolExecutor(2) as pool:
        pictures = list((pool.map if files[0].stat().st_size > 2000 else map)(read, files))
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2) / 255


def classify_pictures(path):
    import torch

    model, mean, (height, width) = torch.load("net.pt", weights_only=False)
    files = sorted(Path(path).glob("*/*")) or [Path(path)]
    model = model.eval().to(memory_format=torch.channels_last)
    with torch.inference_mode():
        scores = torch.cat([model(x - mean) for x in read_pictures(files, width, height).split(64)]).softmax(1)
    for file, row in zip(files, scores.numpy(), strict=True):
        print(file, "ab"[row.argmax()], f"{row.max():.1%}", sep="\t")


def train_on_pictures(folder, width, height, epochs):
    """The network and the recipe of `deeplearn train`, with the held-out pictures tested after each epoch."""
    import torch
    from torch import nn
    from torch.nn import functional

    torch.manual_seed(0)
    files = sorted(Path(folder).glob("*/*"))
    x, y = (
        read_pictures(files, int(width), int(height)),
        torch.tensor([file.parent.name == "b" for file in files]).long(),
    )
    x -= x.mean((0, 2, 3), keepdim=True)
    layers, (channels, H, W), filters = [], x.shape[1:], 16
    while max(H, W) > 4:
        layers += [nn.Conv2d(channels, filters, 3, padding=1), nn.BatchNorm2d(filters), nn.ReLU(True), nn.MaxPool2d(2)]
        channels, filters, H, W = filters, min(2 * filters, 128), H // 2, W // 2
    model = nn.Sequential(*layers, nn.Dropout(0.3), nn.Flatten(), nn.Linear(channels * H * W, 2))
    model = model.to(memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(model.parameters(), 0.002, weight_decay=1e-4, fused=True)
    training, held_out = torch.randperm(len(x)).tensor_split([round(0.85 * len(x))])
    for epoch in range(int(epochs)):
        optimiser.param_groups[0]["lr"] = 0.001 * (1 + math.cos(math.pi * epoch / int(epochs)))
        model.train()
        for rows in training[torch.randperm(len(training))].split(32):
            moves = torch.eye(2, 3) / torch.empty(len(rows), 1, 1).uniform_(0.95, 1.15)
            moves[:, :, 2].uniform_(-1 / 8, 1 / 8)
            batch = functional.grid_sample(
                x[rows], functional.affine_grid(moves, x[rows].shape, False), align_corners=False
            )
            optimiser.zero_grad()
            functional.cross_entropy(model(batch.contiguous(memory_format=torch.channels_last)), y[rows]).backward()
            optimiser.step()
        with torch.inference_mode():
            accuracy = (model.eval()(x[held_out]).argmax(1) == y[held_out]).float().mean()
    torch.save(model.state_dict(), "net.pt")
    print(f"Accuracy: {accuracy:.1%}")


def train_on_table(path, epochs):
    import pandas as pd
    from sklearn.model_selection import train_test_split
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    frame = pd.read_csv(path)
    labels = frame.pop("kind").to_numpy(str)
    x, test_x, y, test_y = train_test_split(frame.to_numpy(np.float32), labels, test_size=0.15, random_state=0)
    steps = {"solver": "sgd", "learning_rate_init": 0.3, "momentum": 0.8, "batch_size": min(1000, len(x))}
    network = MLPClassifier(10, max_iter=int(epochs), n_iter_no_change=int(epochs), random_state=0, **steps)
    model = make_pipeline(StandardScaler(), network).fit(x, y)
    Path("net.pickle").write_bytes(pickle.dumps(model))
    print(f"Accuracy: {model.score(test_x, test_y):.1%}")


def classify_table(path):
    import pandas as pd

    model = pickle.loads(Path("net.pickle").read_bytes())
    scores = model.predict_proba(pd.read_csv(path).drop(columns="kind").to_numpy(np.float32))
    rows = zip(model.classes_[scores.argmax(1)].tolist(), scores.max(1).tolist(), strict=True)
    print("\n".join(f"{path}:{n}\t{label}\t{score:.3f}" for n, (label, score) in enumerate(rows, 2)))


def demo(folder):
    """One epoch of 6c-2s-12c-2s on MNIST, its test error, and a picture of one digit's maps."""
    import torch
    from matplotlib.figure import Figure
    from torch import nn

    def read(name, offset):
        data = gzip.decompress(Path(folder, f"{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(data, np.uint8, offset=offset))

    torch.manual_seed(0)
    x, test_x = (read(f"{part}-images-idx3", 16).view(-1, 1, 28, 28) / 255 for part in ("train", "t10k"))
    y, test_y = torch.eye(10)[read("train-labels-idx1", 8).long()], read("t10k-labels-idx1", 8)
    stages = [nn.Sequential(nn.Conv2d(*maps, 5), nn.Sigmoid(), nn.AvgPool2d(2)) for maps in ((1, 6), (6, 12))]
    model = nn.Sequential(*stages, nn.Flatten(), nn.Linear(192, 10), nn.Sigmoid())
    for parameter in model.parameters():
        (nn.init.xavier_uniform_ if parameter.ndim > 1 else nn.init.zeros_)(parameter)
    model = model.to(memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(model.parameters(), 1, fused=True)
    for rows in torch.randperm(len(x)).split(50):
        optimiser.zero_grad()
        (nn.functional.mse_loss(model(x[rows]), y[rows], reduction="sum") / 100).backward()
        optimiser.step()
    with torch.inference_mode():
        wrong = torch.cat([model(part) for part in test_x.split(250)]).argmax(1) != test_y
        maps = [model[:depth](test_x[:1])[0] for depth in range(3)]
    figure = Figure()
    for axes, layer in zip(figure.subplots(3), maps, strict=True):
        axes.imshow(np.hstack(list(layer.numpy())))
    figure.savefig("demo.png")
    print(f"Test error: {wrong.float().mean():.2%}")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
