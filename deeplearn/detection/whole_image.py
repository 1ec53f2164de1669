"""A classifier's scores for every window of a large image, without computing anything twice.

Neighbouring windows share nearly all their pixels, and so nearly all their convolutions. Three changes let the layers
run on the whole image:

1. A fully connected layer is a convolution whose kernel is as large as one window's map.
2. A global pool is an ordinary pool of that size.
3. A stride of 2 would keep only every second window. To keep them all, the layer runs with a stride of 1, and its even
   and odd rows and columns go on as four separate images of the batch. At the end they are woven together again.

This is exact only if no layer pads: inside the image, a window has real pixels where the classifier would see zeros.
Source: Giusti, Ciresan, Masci, Gambardella and Schmidhuber (2013), on fast image scanning with max-pooling networks.
"""

import copy
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from deeplearn import layers as L
from deeplearn import ops
from deeplearn.network import Network
from deeplearn.ops import Array
from deeplearn.training import Column, Evaluator, Samples

POINTWISE = (
    *(L.ImageInput, L.BatchNorm, L.CrossChannelNorm, L.Dropout, L.Softmax),
    *(L.ReLU, L.LeakyReLU, L.ELU, L.Tanh, L.Sigmoid),
)
POOLS: dict[type, type] = {L.GlobalMaxPool2d: L.MaxPool2d, L.GlobalAveragePool2d: L.AveragePool2d}
SLIDING = (L.Conv2d, L.MaxPool2d, L.AveragePool2d, L.GlobalMaxPool2d, L.GlobalAveragePool2d)
TILE, TILES = 128, 16  # the image is worked through in batches of tiles, so memory does not grow with it
SMALL_IMAGE = 2**15  # values. A pass of its own would take more Python than arithmetic.


class Stage(NamedTuple):
    layer: L.Layer
    size: tuple[int, ...]  # of one window's map after the layer
    split: int = 1  # the stride that the layer gave up
    relu: bool = False  # a batch normalisation does the work of the ReLU after it


def obstacle(net: Network) -> str | None:
    """Why the windows cannot share their work, if there is a reason."""
    names, extents = list(net.graph.layers), net.ready().extents
    if sorted(net.connections) != sorted(itertools.pairwise(names)):
        return "the network is not a plain chain"
    for before, layer in zip([names[0], *names], net.layers, strict=False):
        shape = extents[before][0].shape
        if type(layer) in SLIDING and (window := layer.sliding_window(shape)):
            if any(window.padding) or window.stride[0] != window.stride[1]:
                return f"{layer.name!r} pads its input" if any(window.padding) else f"{layer.name!r} has two strides"
        elif type(layer) not in (*POINTWISE, L.FullyConnected, L.Classification, L.Regression):
            return f"{layer.name!r} is a {type(layer).__name__}"
    return None


class WholeImage:
    """A network rewritten for whole images, with windows `step` pixels apart. Use it inside `ops.using`."""

    def __init__(self, net: Network, step: int) -> None:
        self.net, self.step = net, step
        self.stages: list[Stage] = []
        self.spacing, self.splits = 1, 1  # the product of the strides that were kept, and of those given up
        extents, shape = net.ready().extents, net[0].shape
        for name, original in net.graph.layers.items():
            if isinstance(original, L.Output):
                break
            if type(original) is L.ReLU and type(self.stages[-1].layer) is L.BatchNorm:
                self.stages[-1] = self.stages[-1]._replace(relu=True)
                continue
            layer, split = _sliding(original, shape), 1
            if isinstance(layer, SLIDING):
                stride = layer.stride[0]
                if self.splits == 1 and step % (self.spacing * stride) == 0:
                    self.spacing *= stride
                else:
                    layer.stride, split = 1, stride
            vars(layer).update({key: ops.to_device(array) for key, array in layer.arrays().items()})
            shape = (*extents[name][0].shape, 1, 1)[:3]
            self.stages.append(Stage(layer, shape[1:], split))
            self.splits *= split

    def scores_of_each(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Small images go through together, one below the other. Windows that straddle two of them are dropped."""
        (h, w, C), step = self.net[0].size, self.step
        small = [image for image in images if image.size <= SMALL_IMAGE]
        tops = np.cumsum([0, *(math.ceil(len(image) / step) for image in small)])  # in steps
        if len(small) < 2 or tops[-1] * step * max(image.shape[1] for image in small) > 8 * SMALL_IMAGE:
            return [self.scores(image) for image in images]
        sheet = np.zeros((tops[-1] * step, max(image.shape[1] for image in small), C), np.result_type(*small))
        for image, top in zip(small, tops, strict=False):
            sheet[top * step :][: len(image), : image.shape[1]] = image
        together = self.scores(sheet)
        parts = (
            together[top:][: (len(image) - h) // step + 1, : (image.shape[1] - w) // step + 1]
            for image, top in zip(small, tops, strict=False)
        )
        return [next(parts) if image.size <= SMALL_IMAGE else self.scores(image) for image in images]

    def scores(self, image: np.ndarray) -> np.ndarray:
        """(H, W, C) -> (rows, columns, classes)."""
        window = self.net[0].size[:2]
        counts = [(side - w) // self.spacing + 1 for side, w in zip(image.shape, window, strict=False)]  # of windows
        tiles, (down, across), (rows, columns) = self._tiles(image, counts)

        def run(batch: Sequence[Array]) -> list[Array]:
            return [self._through(batch[0], rows, columns)]

        samples = Samples(Column(tiles, self.net.dtype, (0, 1, 2, 3)))
        joined = np.empty(
            (self.net.ready().extents[self.net.graph.ends[0]][0].shape[0], down, rows, across, columns), self.net.dtype
        )
        for indexes, (y,) in Evaluator(run, samples, TILES).batches():  # (K, N, rows, columns)
            for n, tile in enumerate(indexes):
                joined[:, tile // across, :, tile % across] = y[:, n]
        whole, skip = joined.reshape(-1, down * rows, across * columns), self.step // self.spacing
        return whole[:, : counts[0] : skip, : counts[1] : skip].transpose(1, 2, 0)

    def _tiles(self, image: np.ndarray, counts: list[int]) -> tuple[np.ndarray, list[int], list[int]]:
        """Overlapping tiles (N, C, h, w), how many there are down and across, and the windows along each tile."""
        side = math.isqrt(TILES)
        grid = [side * math.ceil(count * self.spacing / (side * TILE)) for count in counts]
        windows = [self.splits * math.ceil(count / (n * self.splits)) for count, n in zip(counts, grid, strict=True)]
        jump = [n * self.spacing for n in windows]
        size = [j - self.spacing + w for j, w in zip(jump, self.net[0].size, strict=False)]
        spare = [
            (0, max((n - 1) * j + s - have, 0)) for n, j, s, have in zip(grid, jump, size, image.shape, strict=False)
        ]
        views = sliding_window_view(np.pad(image, [*spare, (0, 0)]), size, axis=(0, 1))
        tiles = views[:: jump[0], :: jump[1]][: grid[0], : grid[1]]
        return tiles.reshape(-1, *tiles.shape[2:]), grid, windows

    def _through(self, x: Array, rows: int, columns: int) -> Array:
        """Tiles (C, H, W, N) that hold rows x columns windows -> their scores (K, N, rows, columns)."""
        N, ctx, splits = x.shape[-1], L.Context(), list[int]()
        for layer, (h, w), s, relu in self.stages:
            options = {"relu": True} if relu else {}
            x, _ = layer.forward(x, ctx, **options)
            if s > 1:
                rows, columns = rows // s, columns // s
                H, W = h + rows - 1, w + columns - 1
                phases = x[:, : H * s, : W * s].reshape(len(x), H, s, W, s, -1).transpose(0, 1, 3, 2, 4, 5)
                x = ops.reshape(phases, (len(x), H, W, -1))  # (C, H, W, s s N)
                splits.insert(0, s)
        woven = x[:, :rows, :columns].reshape(len(x), rows, columns, *np.repeat(splits, 2).astype(int).tolist(), N)
        last = woven.ndim - 1
        order = (0, last, 1, *range(3, last, 2), 2, *range(4, last, 2))
        return ops.reshape(woven.transpose(order), (len(x), N, rows * self.splits, columns * self.splits))


def _sliding(layer: L.Layer, shape: tuple[int, ...]) -> L.Layer:
    """A copy of the layer that does to each window of a large map what the layer does to one map of `shape`."""
    if type(layer) in POOLS:
        return POOLS[type(layer)](shape[1:])
    if isinstance(layer, L.FullyConnected):
        C, H, W = shape
        conv = L.Conv2d((H, W), layer.units)
        kernels = np.ascontiguousarray(layer.weights.T).reshape(H, W, C, layer.units)
        vars(conv).update(weights=kernels, bias=layer.bias, parameter_names=("weights", "bias"))
        return conv
    layer = copy.copy(layer)
    if isinstance(layer, SLIDING):
        layer.padding = 0  # "same" came to no padding for one window, but might not for a tile
    return layer
