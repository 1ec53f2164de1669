"""The toolbox convolves, which turns a kernel by 180 degrees; `ops.conv` correlates, which does not. Both are views."""

from deeplearn.ops import Array


def flipped(k: Array) -> Array:
    """The toolbox's kernels as `ops.conv` takes them: (in, out, h, w) -> (h, w, in, out)."""
    return k[:, :, ::-1, ::-1].transpose(2, 3, 0, 1)


def unflipped(w: Array) -> Array:
    """The inverse of `flipped`."""
    return w.transpose(2, 3, 0, 1)[:, :, ::-1, ::-1]
