"""The pretrained networks: where their weights come from, and how they expect their pictures."""

import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from deeplearn import checks
from deeplearn import layers as L
from deeplearn.data import Preparation
from deeplearn.data.bundled import bundled
from deeplearn.data.scale import PIXELS
from deeplearn.layers import initializers, settings
from deeplearn.models import resnet, vgg
from deeplearn.models.weights import Architecture, fill, read_weights
from deeplearn.network import Network

IMAGENET_MEAN = (0.485, 0.456, 0.406)  # of red, green and blue, for pixels in 0..1
IMAGENET_STD = (0.229, 0.224, 0.225)


class Model(NamedTuple):
    architecture: Callable[[], Architecture]
    repository: str  # on the Hugging Face hub
    authors: str  # of the weights
    licence: str
    interpolation: str = "bicubic"  # these two are as in the repository's config.json
    share: float = 0.95


MODELS = {
    "resnet18": Model(resnet.resnet18, "timm/resnet18.a1_in1k", "Wightman, Touvron and Jégou", "Apache-2.0"),
    "resnet50": Model(resnet.resnet50, "timm/resnet50.a1_in1k", "Wightman, Touvron and Jégou", "Apache-2.0"),
    "vgg16": Model(vgg.vgg16, "timm/vgg16.tv_in1k", "the torchvision authors", "BSD-3-Clause", "bilinear", 0.875),
}


@checks.suggests_options
def pretrained(name: str, *, size: int | tuple[int, int] = 224, folder: str | os.PathLike | None = None) -> Network:
    """The network "resnet18", "resnet50" or "vgg16", with its ImageNet weights. The first call downloads them.

    It takes picture files, or RGB arrays of uint8 or of 0..1, and normalises them itself.

    size     the input's side, or (rows, columns). The ResNets take any, though they were trained on 224.
    folder   holds a model.safetensors, to be read instead of the download
    """
    model = MODELS[checks.one_of("name", name, MODELS)]
    H, W = settings.pair("size", size)
    if name == "vgg16" and (H, W) != (224, 224):
        raise ValueError(f"The layer fc6 of vgg16 has weights for pictures of 224x224 only, but size is {size!r}.")
    weights = read_weights(model.repository, folder)

    start = L.ImageInput((H, W, 3), normalization="zscore", mean=IMAGENET_MEAN, std=IMAGENET_STD, name="data")
    start.preparation = Preparation((H, W), 3, "crop", model.interpolation, model.share)
    start.input_scale = PIXELS  # so that floats in 0..255 are refused
    start.credit = f"Pretrained on ImageNet by {model.authors} ({model.repository}). Licence: {model.licence}."
    layers, names_in_file = model.architecture()
    with initializers.weights_from_a_file():
        net = Network([start, *layers, L.Softmax(name="prob"), L.Classification(name="output")], seed=0)
    fill(net, names_in_file, weights)
    net["output"].classes = imagenet_classes()
    net.trained = True
    return net


def imagenet_classes() -> np.ndarray:
    """The names of ImageNet's 1,000 classes, in the usual order.

    >>> imagenet_classes()[[0, 985]].tolist()
    ['tench', 'daisy']
    """
    return np.array((bundled("data") / "imagenet" / "classes.txt").read_text(encoding="utf-8").splitlines())
