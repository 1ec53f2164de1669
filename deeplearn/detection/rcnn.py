"""R-CNN: cut out each proposed region, bring it to one size, and run the network on it. Simple, but the network runs
2000 times for one image. Source: Girshick, Donahue, Darrell and Malik (2014)."""

import numpy as np

from deeplearn import layers as L
from deeplearn import ops
from deeplearn.detection.backbone import run_backbone
from deeplearn.detection.boxes import around, centres
from deeplearn.detection.detector import GRID, RegionDetector
from deeplearn.network.tape import Tape
from deeplearn.ops import Array

CONTEXT = 1.5  # a cut-out is this much larger than its box, so that the network sees where the object ends


class RCNN(RegionDetector):
    """What `train_rcnn` gives. It runs the network on each region."""

    KIND = "R-CNN"

    def shared(self, x: Array, tape: Tape) -> L.Value:
        return L.Value(x)  # nothing but the pixels

    def region_maps(self, shared: L.Value, boxes: np.ndarray, tape: Tape) -> L.Value:
        width, height = (GRID * self.stride + self.lacking).tolist()
        frames = ops.to_device(around(centres(boxes), CONTEXT * boxes[:, 2:]).astype(self.dtype))
        cut_outs = ops.roi_pool(shared.array[..., 0], frames, (height, width))  # (C, height, width, R)
        return run_backbone(self.networks["backbone"], cut_outs, tape)
