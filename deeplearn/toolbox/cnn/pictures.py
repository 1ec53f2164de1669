"""A CNN's pictures: its arrays handed to `dl.plot`. Each takes that function's options, such as title= and file=."""

from typing import Any

import numpy as np

import deeplearn.toolbox as toolbox  # the passes import the network, so they are looked up when a picture is drawn
from deeplearn import checks
from deeplearn.toolbox import inputs
from deeplearn.toolbox.model import plots


class Pictures:
    def plot_loss(self: Any, **options: Any) -> Any:
        """The smoothed loss `rL` of the last training."""
        return plots().loss(self.rL, **{"ylabel": "Smoothed loss rL"} | options)

    def plot_kernels(self: Any, layer: int | None = None, **options: Any) -> Any:
        """The kernels of one layer, by default the first that has any."""
        convolutions: list[Any] = [i for i, each in enumerate(self.layers) if each.type == "c"] or [None]
        layer = convolutions[0] if layer is None else layer
        if layer is None or layer not in convolutions:
            raise ValueError(f"Only convolution layers have kernels: choose layer from {convolutions}, not {layer!r}.")
        return plots().kernels(self.layers[layer].k, "toolbox", **{"title": f"layers[{layer}].k"} | options)

    def plot_maps(self: Any, x: Any, index: int = 0, **options: Any) -> Any:
        """Every layer's maps, and the outputs, for the image x or for image number `index` of x."""
        images = _images(self, x)
        if checks.whole_number("index", index, 0) >= images.shape[3]:
            raise ValueError(f"index must be below {images.shape[3]}, the number of images, but it is {index}.")
        net = toolbox.cnnff(self, images[..., index, None].transpose(1, 2, 0, 3))
        maps = {f"layers[{i}].a ({layer.type})": layer.a[..., 0] for i, layer in enumerate(net.layers)}
        return plots().maps(maps | {"o": net.o[:, 0]}, **options)

    def plot_features(self: Any, x: Any, y: Any, **options: Any) -> Any:
        """The feature vectors `fv` of some images of each class."""
        from deeplearn.toolbox.cnn.cnntest import collect

        images = _images(self, x)
        labels = _labels(self, y, images)
        return plots().features(collect(type(self).checked(self), images, "fv").T, labels, **options)

    def plot_mistakes(self: Any, x: Any, y: Any, **options: Any) -> Any:
        """Images that the network gets wrong, with what it took them for."""
        images = _images(self, x)
        pictures = images.transpose(3, 1, 2, 0)  # (N, H, W, C)
        return plots().mistakes(pictures, _labels(self, y, images), toolbox.cnnpredict(self, x), **options)


def _images(net: Any, x: Any) -> np.ndarray:
    from deeplearn.toolbox.cnn.images import read_images

    return read_images(net, x)


def _labels(net: Any, y: Any, images: np.ndarray) -> np.ndarray:
    return inputs.labels_of(inputs.targets(y, images.shape[3], len(net.ffW), samples_last=True))
