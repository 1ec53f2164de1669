"""Convert between the toolbox's kernels and those of `ops.conv`, for a pass of your own that calls `ops` directly."""

from deeplearn.ops.toolbox import flipped, unflipped

__all__ = ["flipped", "unflipped"]
