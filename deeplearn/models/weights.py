"""Fetching weights that PyTorch wrote, and laying them out as our layers do."""

import os
from pathlib import Path

import numpy as np

from deeplearn import checks
from deeplearn import layers as L
from deeplearn.network import Network

FILE_NAME = "model.safetensors"

Architecture = tuple[list[L.Layer], dict[str, str]]  # the layers, and {a layer's path: its name in the weights file}


def read_weights(repository: str, folder: str | os.PathLike | None = None) -> dict[str, np.ndarray]:
    """The arrays in a repository of the Hugging Face hub, which are downloaded once; or those in `folder`."""
    try:
        import huggingface_hub
        import safetensors.numpy
    except ImportError as error:
        raise checks.missing_extra("A pretrained network", error.name, "pretrained") from error

    if folder is not None:
        path = Path(folder).expanduser() / FILE_NAME
        if not path.is_file():
            raise FileNotFoundError(f"There is no {path}. Copy it from https://huggingface.co/{repository}.")
    else:
        try:
            path = Path(huggingface_hub.hf_hub_download(repository, FILE_NAME))
        except OSError as error:
            raise OSError(
                f"The weights of {repository} are not on this computer, and could not be downloaded. Connect to the "
                f"internet once, or copy {FILE_NAME} from https://huggingface.co/{repository} and pass its folder=."
            ) from error
    try:
        return safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is damaged ({error}). Delete it, and fetch it again.") from None


def fill(net: Network, names_in_file: dict[str, str], weights: dict[str, np.ndarray]) -> None:
    """Give each layer its arrays, which are taken out of `weights`. None may be missing, and none left over."""
    try:
        layers = dict(net.graph.walk())
        for path, name in names_in_file.items():
            _fill_layer(layers[path], name, weights)
        if spare := [key for key in weights if not key.endswith("num_batches_tracked")]:
            raise ValueError(f"No layer takes {spare[0]!r}.")
    except (KeyError, ValueError) as error:
        problem = f"It lacks {error}." if isinstance(error, KeyError) else error
        raise ValueError(f"This {FILE_NAME} belongs to another network. {problem}") from None


def _fill_layer(layer: L.Layer, name: str, weights: dict[str, np.ndarray]) -> None:
    w = weights.pop(f"{name}.weight")
    if isinstance(layer, L.BatchNorm):
        layer.scale, layer.offset = w, weights.pop(f"{name}.bias")
        layer.mean, layer.variance = weights.pop(f"{name}.running_mean"), weights.pop(f"{name}.running_var")
    elif isinstance(layer, L.Conv2d):
        layer.weights = w.transpose(2, 3, 1, 0)  # (filters, C, h, w) -> (h, w, C, filters)
        layer.bias = weights.pop(f"{name}.bias", layer.bias)  # before a batch normalisation there is none
    elif isinstance(layer, L.FullyConnected):
        layer.weights = np.moveaxis(w, 1, -1).reshape(len(w), -1)  # (units, C, H, W) -> (units, H W C)
        layer.bias = weights.pop(f"{name}.bias")
