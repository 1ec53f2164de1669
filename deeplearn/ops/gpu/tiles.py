"""How the two convolution kernels share out their work. The numbers come from timings on an H100."""

import math
from typing import NamedTuple

from deeplearn.ops.gpu.sizes import WARP, balanced_size, ceil_div

SHARED_BYTES = 20 * 1024  # for a block's weights, and as much again for its slices' sums
REGISTER_BYTES = 200  # for the inputs that a thread loads ahead
LONGEST_RUN = 11
# Up to this much work: the taps and the filters of a tile, and the warps to aim for.
WEIGHT_TILES = [(2**17, 8, 4, 1024), (2**21, 8, 8, 1024), (math.inf, 12, 8, 4096)]


class ConvTiles(NamedTuple):
    """See conv.cu."""

    V: int
    TILE: int
    LANES: int
    SLICES: int
    DEPTH: int
    RUN: int


class WeightTiles(NamedTuple):
    """See conv_weights.cu."""

    V: int
    TAP_TILE: int
    FILTER_TILE: int
    DEPTH: int
    WARPS: int


def conv_tiles(rows: int, groups: int, columns: int, taps: int, width: int, pack: int, itemsize: int) -> ConvTiles:
    """Choose the largest tile that leaves work for most multiprocessors, and then slices to make up the threads."""
    for V, most_rows, least_warps in ((pack, 16, 700), (pack, 8, 96), (pack, 4, 70), (1, 4, 70), (1, 2, 0)):
        tile = balanced_size(rows, most_rows)
        warps = ceil_div(columns, WARP * V) * ceil_div(rows, tile) * groups
        if warps >= least_warps:
            break
    run = max(k for k in range(1, LONGEST_RUN + 1) if width % k == 0)
    lines = taps // run
    line_bytes = 2 * run * tile * itemsize  # its weights, in both buffers
    sum_bytes = tile * WARP * V * itemsize  # of one slice
    wanted = min(16 if V == 1 else 8, 1600 // warps, taps // 18, lines, SHARED_BYTES // max(line_bytes, sum_bytes))
    slices = 2 ** (max(wanted, 1).bit_length() - 1)  # rounded down to a power of 2
    deepest = min(SHARED_BYTES // (slices * line_bytes), REGISTER_BYTES // (run * V * itemsize))
    depth = balanced_size(ceil_div(lines, slices), max(deepest, 1))
    return ConvTiles(V, tile, WARP * max(1, 4 // slices), slices, depth, run)


def weight_tiles(filters: int, groups: int, columns: int, taps: int, pack: int) -> tuple[WeightTiles, int]:
    """Return the tiles, and the columns in each part. Several parts cost a second kernel, so short sums stay whole."""
    loads = ceil_div(columns, WARP * pack)  # of one row, for a warp
    work = (taps + 1) * filters * groups * loads
    most_taps, most_filters, warps = next(choice for limit, *choice in WEIGHT_TILES if work < limit)
    tap_tile, filter_tile = balanced_size(taps + 1, most_taps), balanced_size(filters, most_filters)
    tiles = ceil_div(taps + 1, tap_tile) * ceil_div(filters, filter_tile) * groups
    depth = min(loads, 4 // pack)
    parts = 1 if loads <= 2 * depth else max(1, min(ceil_div(loads, depth), warps // tiles))
    return WeightTiles(pack, tap_tile, filter_tile, depth, WARPS=4), ceil_div(loads, parts) * WARP * pack
