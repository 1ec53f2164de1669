"""Fast R-CNN: run the network once on the whole image, and cut the regions out of its map of features instead.
Source: Girshick (2015)."""

from typing import Any

import numpy as np

from deeplearn import layers as L
from deeplearn import ops
from deeplearn.detection.backbone import run_backbone
from deeplearn.detection.detector import GRID, RegionDetector
from deeplearn.layers.layer import Arrays
from deeplearn.network.tape import Tape
from deeplearn.ops import Array


class RoiPool(L.Layer):
    """A map (C, H, W, 1) and boxes (R, 4), measured in its cells -> (C, size, size, R). See ops/roi_pool.py."""

    input_count = 2

    def __init__(self, size: int, name: str | None = None) -> None:
        super().__init__(name)
        self.size = size

    def forward(self, x: tuple[Array, Array], ctx: L.Context) -> tuple[Array, Any]:
        features, boxes = x
        return ops.roi_pool(features[..., 0], boxes, (self.size, self.size)), (boxes, features.shape[1:3])

    def backward(self, saved: Any, dy: Array) -> tuple[tuple[Array, None], Arrays]:
        boxes, map_size = saved
        return (ops.roi_pool_backward(dy, boxes, map_size)[..., None], None), {}


class FastRCNN(RegionDetector):
    """What `train_fast_rcnn` gives. It cuts the regions out of one map of features."""

    KIND = "Fast R-CNN"

    def shared(self, x: Array, tape: Tape) -> L.Value:
        return run_backbone(self.networks["backbone"], x, tape)

    def region_maps(self, shared: L.Value, boxes: np.ndarray, tape: Tape) -> L.Value:
        in_cells = (boxes - (*self.lacking / 2, 0, 0)) / np.tile(self.stride, 2)
        return tape.run(RoiPool(GRID), shared, L.Value(ops.to_device(in_cells.astype(self.dtype))))
