"""The network and the options with which `deeplearn train` learns from any folder of pictures."""

import math
from typing import Any

import numpy as np

import deeplearn as dl
from deeplearn import layers as L
from deeplearn.data.picture_files import on_backdrop, open_picture
from deeplearn.training.schedules import half_cosine

LONGEST_SIDE = 64  # larger pictures are reduced to this, unless a size is asked for
PICTURES_LOOKED_AT = 60
BATCH_SIZE, STEPS = 32, 1000


def input_size(images: dl.ImageFolder, side: int | None) -> tuple[int, int, int]:
    """Return (H, W, C) with the median aspect ratio of a sample of the pictures, in colour if any of those is."""
    shapes, colour = [], False
    for i in np.unique(np.linspace(0, len(images) - 1, PICTURES_LOOKED_AT).astype(int)):
        picture = np.asarray(on_backdrop(open_picture(images.files[i], needed=LONGEST_SIDE)).convert("RGB"))
        shapes.append(picture.shape[:2])
        colour = colour or bool((picture != picture[:, :, :1]).any())
    typical: np.ndarray = np.median(shapes, axis=0)
    scale = (side or min(LONGEST_SIDE, typical.max())) / typical.max()
    H, W = (max(round(length * scale), 1) for length in typical)
    return H, W, 3 if colour else 1


def network(size: tuple[int, int, int], classes: int, seed: int) -> dl.Network:
    """Build a CNN whose stages halve the feature maps and double the filters, until a map is at most 4 pixels long."""
    layers: list[L.Layer] = [L.ImageInput(size)]
    filters, (H, W, _) = 16, size
    while True:
        layers += [L.Conv2d(3, filters, padding="same"), L.BatchNorm(), L.ReLU()]
        pool = (min(H, 2), min(W, 2))
        if max(H, W) > 4:
            layers.append(L.MaxPool2d(pool, stride=pool))
            filters, H, W = min(2 * filters, 128), H // pool[0], W // pool[1]
        if max(H, W) <= 4:
            break
    return dl.Network([*layers, L.Dropout(0.3), L.FullyConnected(classes), L.Softmax(), L.Classification()], seed=seed)


def options(size: tuple[int, int, int], pictures: int, epochs: int | None, reflect: bool) -> dict[str, Any]:
    """Return dl.train's options: Adam with cosine decay of the learning rate, and mild augmentation."""
    count = int(np.clip(round(STEPS / math.ceil(pictures / BATCH_SIZE)), 4, 60)) if epochs is None else epochs
    H, W, _ = size
    return {
        "solver": "adam",
        "learn_rate": 0.002,
        "epochs": count,
        "batch_size": BATCH_SIZE,
        "schedule": half_cosine(count),
        "augment": dl.Augmenter(shift_x=W / 16, shift_y=H / 16, scale=(0.95, 1.15), reflect_x=reflect),
    }
