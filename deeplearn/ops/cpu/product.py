"""The two matrix-like kernels that every convolution and dense layer is built on.

With the batch axis last, one row of an image is one contiguous run of W*N numbers, and a tap reads that same run,
shifted. So nothing is unfolded. With X[t, c, i, e] for what tap t reads of channel c, at place e of output row i:

    weighted_sums      y[m, i, e]  = b[m] + sum over t, c of  w[t, c, m] X[t, c, i, e]
    correlations       dw[t, c, m] =        sum over i, e of  y[m, i, e] X[t, c, i, e]

Both keep a tile of sums in registers. Rows are cut into whole registers; masks supply the padding and the rows' ends.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from deeplearn.ops.cpu.kernel import Pointer, Strided, block, column_blocks, kernel, optional, part_count, share
from deeplearn.ops.cpu.native import SCRATCH, given, inner, opaque, scratch, shifted
from deeplearn.ops.cpu.vector import (
    COLUMNS,
    ROWS,
    VECTOR_BYTES,
    add_lanewise,
    add_outer,
    add_totals,
    first,
    four_rows,
    held,
    lanes,
    load,
    load_pieces,
    mask_of,
    prefetch,
    six_rows,
    store,
    store_rows,
    total,
    two_rows,
)
from deeplearn.ops.memory import empty

DEPTH = 160  # terms summed at a time: their inputs stay in the first cache while the filters pass
FILTERS = 96  # filters at a time: their weights, or their stretch of y, stay in the second cache
STRETCH = 64  # registers of positions that `correlations` sums at a time
MOST_PARTIAL_SUMS = 16


class Tap(NamedTuple):
    """At place e of output row i, a tap reads x[c*x_plane + i*x_row + e + offset], or zero outside its ranges."""

    offset: int
    first_row: int
    end_row: int
    first_place: int
    end_place: int
    weight: int  # where its weights start


class Layout(NamedTuple):
    """The sizes of a product, and the distances between neighbours in memory."""

    groups: int
    channels: int  # in one group
    filters: int  # in one group
    rows: int
    places: int  # in one row
    x_plane: int
    x_row: int
    x_group: int
    y_plane: int
    y_row: int
    y_group: int
    w_channel: int
    w_filter: int
    w_group: int


def _size(layout: Layout, taps: int, dtype: np.dtype) -> tuple[int, float]:
    """The registers of positions in one plane, and the work in cycles."""
    registers = layout.rows * math.ceil(layout.places * dtype.itemsize / VECTOR_BYTES)
    return registers, registers * layout.groups * (layout.filters + 1) * (layout.channels * taps + 4) / 2


def weighted_sums(
    x: np.ndarray, w: np.ndarray, b: np.ndarray | None, y: np.ndarray, layout: Layout, taps: list[Tap]
) -> None:
    registers, work = _size(layout, len(taps), x.dtype)
    tiles = math.ceil(registers / COLUMNS)
    if layout.rows == 1 and layout.filters >= max(64, layout.places / 8) and layout.channels * layout.places <= 2**17:
        # A dense layer: cut it by filters, as `update` cuts the weights, and they stay in one core's cache.
        parts, across = part_count(work, max(2, layout.filters // 48)), 1
    else:
        parts = part_count(
            work, max(tiles * (layout.filters // 48 or 1), min(4, tiles * math.ceil(layout.filters / ROWS)))
        )
        across = column_blocks(parts, tiles, 1)
    table = [number for tap in taps for number in tap]
    arrays = Strided(x), Strided(w), optional(b, x.dtype), Strided(y)
    _weighted_sums(*arrays, layout, table, len(taps), across, work=work, parts=parts)


@inner
def _bits(start: int, stop: int, count: int) -> int:
    """Bits start..stop-1 of `count`."""
    return ((1 << min(max(stop, 0), count)) - 1) & -(1 << min(max(start, 0), count))


@inner
def _tap_bits(tap: Pointer, row: int, place: int, count: int) -> int:
    """The lanes in which a tap reads the image, for the register that starts at (row, place)."""
    return _bits(tap[3] - place, tap[4] - place, count) if tap[1] <= row < tap[2] else 0


@inner
def _interior(taps: Pointer, tap_count: int, s: Layout) -> tuple[int, int, int, int]:
    """The ranges of rows and of places in which no tap reads padding."""
    top, bottom, left, right = 0, s.rows, 0, s.places
    for t in range(0, 6 * tap_count, 6):
        top, bottom = max(top, taps[t + 1]), min(bottom, taps[t + 2])
        left, right = max(left, taps[t + 3]), min(right, taps[t + 4])
    return top, bottom, left, right


@inner
def _reads_padding(interior: tuple[int, int, int, int], row: int, place: int, end_place: int) -> bool:
    return not (interior[0] <= row < interior[1] and interior[2] <= place and end_place <= interior[3])


@kernel
def _weighted_sums(
    part: int,
    parts: int,
    x: Pointer,
    w: Pointer,
    b: Pointer,
    y: Pointer,
    s: Layout,
    taps: Pointer,
    tap_count: int,
    across: int,
) -> None:
    L = lanes(x)
    per_row = (s.places + L - 1) // L
    top, bottom, left, right = block(part, parts, across, (s.filters + ROWS - 1) // ROWS, s.rows * per_row, COLUMNS)
    x_starts, no_bias = scratch(0), scratch(x)
    y_starts, rows, places, masks = (
        shifted(x_starts, 4),
        shifted(x_starts, 8),
        shifted(x_starts, 12),
        shifted(x_starts, 16),
    )
    for m in range(ROWS):
        no_bias[m] = 0
    interior = _interior(taps, tap_count, s)
    blocks = (s.channels * min(max(tap_count, 1), DEPTH) + DEPTH - 1) // DEPTH
    depth = (s.channels + blocks - 1) // blocks

    for g in range(s.groups):
        for m0 in range(top * ROWS, bottom * ROWS, FILTERS):
            m1 = min(m0 + FILTERS, bottom * ROWS, s.filters)
            row, place = left // per_row, left % per_row * L
            for register in range(left, right, COLUMNS):
                inside, padded = 0, False
                for j in range(COLUMNS):
                    rows[j], places[j] = row, place
                    x_starts[j], y_starts[j] = row * s.x_row + place, row * s.y_row + place
                    if register + j < right:
                        padded |= _reads_padding(interior, row, place, min(place + L, s.places))
                        inside |= _bits(0, s.places - place, L) << j * L
                        row, place = (row, place + L) if place + L < s.places else (row + 1, 0)
                for t0 in range(0, max(tap_count, 1), DEPTH):
                    some_taps, count = shifted(taps, 6 * t0), min(DEPTH, tap_count - t0)
                    for t in range(count):
                        bits = 0 if padded else inside
                        for j in range(COLUMNS if padded else 0):
                            bits |= _tap_bits(shifted(some_taps, 6 * t), rows[j], places[j], L) << j * L
                        masks[t] = bits & inside
                    for c in range(0, s.channels, depth):
                        inputs = shifted(x, g * s.x_group + c * s.x_plane)
                        terms = (inputs, x_starts, s.x_plane, some_taps, masks, count, min(depth, s.channels - c))
                        following = depth * s.x_plane if c + depth < s.channels else COLUMNS * L - c * s.x_plane
                        for m in range(m0, m1, ROWS):
                            f, last = g * s.filters + m, min(ROWS, m1 - m) - 1
                            weights = (
                                shifted(w, g * s.w_group + c * s.w_channel + m * s.w_filter),
                                s.w_channel,
                                s.w_filter,
                            )
                            ahead = following + x_starts[m // ROWS % COLUMNS]
                            bias = shifted(b, f) if given(b) else no_bias
                            output = (
                                shifted(y, g * s.y_group + m * s.y_plane),
                                y_starts,
                                s.y_plane,
                                inside,
                                bias,
                                c + t0 == 0,
                            )
                            if last >= 4:
                                _outer_tile(six_rows(x), last, terms, weights, output, ahead)
                            elif last >= 2:
                                _outer_tile(four_rows(x), last, terms, weights, output, ahead)
                            else:
                                _outer_tile(two_rows(x), last, terms, weights, output, ahead)


@inner
def _outer_tile(tile: Any, last: int, terms: tuple, weights: tuple, output: tuple, ahead: int) -> None:
    x, x_starts, x_plane, taps, masks, tap_count, channels = terms
    w, w_channel, w_filter = weights
    starts = held(x_starts)
    for t in range(tap_count):
        if masks[t]:
            mask, x_at, w_at = mask_of(masks[t], x), taps[6 * t], taps[6 * t + 5]
            left = channels
            while left:
                tile = add_outer(tile, w, w_at, w_filter, last, load_pieces(x, x_at, starts, mask))
                prefetch(x, x_at + ahead)
                x_at, w_at, left = opaque(x_at + x_plane), opaque(w_at + w_channel), opaque(left - 1)
    y, y_starts, y_plane, inside, bias, fresh = output
    store_rows(y, y_plane, last, held(y_starts), tile, mask_of(inside, y), bias, fresh)


def correlations(
    x: np.ndarray, y: np.ndarray, dw: np.ndarray, db: np.ndarray | None, scale: float, layout: Layout, taps: list[Tap]
) -> None:
    """Also db[m] = the sum of y[m]. Parts sum their own positions, and a second launch adds those sums in order."""
    registers, work = _size(layout, len(taps), x.dtype)
    tiles = math.ceil(layout.channels * len(taps) / COLUMNS)
    parts = part_count(work, tiles * math.ceil(registers / STRETCH))
    across = min(column_blocks(parts, registers, STRETCH // 2), MOST_PARTIAL_SUMS)
    width = (tiles + 1) * COLUMNS  # of a filter's sums: one for each (tap, channel), then the bias's
    sums = empty((across, layout.groups * layout.filters, width), x.dtype)
    table = [number for tap in taps for number in tap]
    _correlations(Strided(x), Strided(y), sums, layout, table, len(taps), across, width, work=work, parts=parts)
    _gather_sums(
        sums,
        Strided(dw),
        optional(db, x.dtype),
        float(scale),
        layout,
        table,
        len(taps),
        across,
        width,
        work=sums.size / 8 + 2 * dw.size,
    )


@kernel
def _correlations(
    part: int,
    parts: int,
    x: Pointer,
    y: Pointer,
    sums: Pointer,
    s: Layout,
    taps: Pointer,
    tap_count: int,
    across: int,
    width: int,
) -> None:
    L = lanes(x)
    per_row, terms = (s.places + L - 1) // L, tap_count * s.channels
    top, bottom, left, right = block(part, parts, across, (terms + COLUMNS - 1) // COLUMNS, s.rows * per_row, 1)
    sums = shifted(sums, part // (parts // across) * s.groups * s.filters * width)
    for f in range(s.groups * s.filters):
        for k in range(top * COLUMNS, bottom * COLUMNS):
            sums[f * width + k] = 0
        if part % (parts // across) == 0:
            sums[f * width + width - 1] = 0

    # For each register of a stretch: its start in x and in y, its lanes, the tile's lanes, its row, its place
    table = scratch(0)
    starts, tap_of = shifted(table, SCRATCH - 8), shifted(table, SCRATCH - 4)
    edges, interior = shifted(table, 6 * STRETCH), _interior(taps, tap_count, s)
    stretches, blocks = (right - left + STRETCH - 1) // STRETCH, (s.filters + FILTERS - 1) // FILTERS
    for stretch in range(stretches):
        start, stop = share(stretch, stretches, right - left)
        count, edge_count = stop - start, 0
        row, place = (left + start) // per_row, (left + start) % per_row * L
        for v in range(0, 6 * count, 6):
            own, repeated = _bits(0, s.places - place, L), 0
            for j in range(COLUMNS):
                repeated |= own << j * L
            table[v], table[v + 1], table[v + 2] = row * s.x_row + place, row * s.y_row + place, own
            table[v + 3], table[v + 4], table[v + 5] = repeated, row, place
            if _reads_padding(interior, row, place, min(place + L, s.places)):
                edges[edge_count] = v
                edge_count += 1
            row, place = (row, place + L) if place + L < s.places else (row + 1, 0)

        x_next, y_next = row * s.x_row + place + taps[6 * tap_count - 6], row * s.y_row + place
        for some in range(s.groups * blocks):
            g, m0, turn = some // blocks, some % blocks * FILTERS, 0
            m1 = min(m0 + FILTERS, s.filters)
            t, c, masked_for = top * COLUMNS // s.channels, top * COLUMNS % s.channels, -1
            for k in range(top * COLUMNS, bottom * COLUMNS, COLUMNS):
                for j in range(COLUMNS):
                    starts[j], tap_of[j] = g * s.x_group + c * s.x_plane + taps[6 * t], t
                    if k + j + 1 < terms:  # spare columns repeat the last term
                        t, c = (t, c + 1) if c + 1 < s.channels else (t + 1, 0)
                if not (tap_of[0] == tap_of[COLUMNS - 1] == masked_for):
                    masked_for = tap_of[0] if tap_of[0] == tap_of[COLUMNS - 1] else -1
                    for edge in range(edge_count):
                        v, bits = edges[edge], 0
                        for j in range(COLUMNS):
                            bits |= _tap_bits(shifted(taps, 6 * tap_of[j]), table[v + 4], table[v + 5], L) << j * L
                        table[v + 3] = bits
                for m in range(m0, m1, ROWS):
                    f, last = g * s.filters + m, min(ROWS, m1 - m) - 1
                    if m0 + turn < m1:  # each tile asks for one plane of the next stretch
                        ahead = shifted(y, g * s.y_group + (m0 + turn) * s.y_plane + y_next)
                    else:
                        ahead = shifted(x, g * s.x_group + min(m0 + turn - m1, s.channels - 1) * s.x_plane + x_next)
                    turn += 1
                    args = (
                        x,
                        starts,
                        shifted(y, g * s.y_group + m * s.y_plane),
                        s.y_plane,
                        table,
                        count,
                        shifted(sums, f * width + k),
                        width,
                    )
                    if last >= 4:
                        _lanewise_tile(six_rows(x), last, args, ahead)
                    elif last >= 2:
                        _lanewise_tile(four_rows(x), last, args, ahead)
                    else:
                        _lanewise_tile(two_rows(x), last, args, ahead)

        if part % (parts // across) == 0:
            for f in range(s.groups * s.filters):
                running, plane = two_rows(y)[0], f // s.filters * s.y_group + f % s.filters * s.y_plane
                for v in range(0, 6 * count, 6):
                    running += load(y, plane + table[v + 1], mask_of(table[v + 2], y))
                sums[f * width + width - 1] += total(running)


@inner
def _lanewise_tile(tile: Any, last: int, args: tuple, ahead: Pointer) -> None:
    x, x_starts, y, y_plane, table, count, sums, width = args
    starts = held(x_starts)
    for v in range(0, 6 * count, 6):
        prefetch(ahead, 0)
        ahead = shifted(ahead, lanes(x))
        if table[v + 3]:
            inputs = load_pieces(x, table[v], starts, mask_of(table[v + 3], x))
            tile = add_lanewise(tile, y, table[v + 1], y_plane, last, table[v + 2], inputs)
    add_totals(sums, width, last, tile)


@kernel
def _gather_sums(
    part: int,
    parts: int,
    sums: Pointer,
    dw: Pointer,
    db: Pointer,
    scale: float,
    s: Layout,
    taps: Pointer,
    tap_count: int,
    across: int,
    width: int,
) -> None:
    top, bottom = share(part, parts, s.groups * s.filters)
    for f in range(top, bottom):
        row = shifted(sums, f * width)
        for k in range(0, width, COLUMNS * lanes(sums)):
            mask = first(width - k, sums)
            running = load(row, k, mask)
            for other in range(1, across):
                running += load(row, other * s.groups * s.filters * width + k, mask)
            store(row, k, running * scale, mask)
        at = f // s.filters * s.w_group + f % s.filters * s.w_filter
        for t in range(tap_count):
            for c in range(s.channels):
                dw[at + taps[6 * t + 5] + c * s.w_channel] = row[t * s.channels + c]
        if given(db):
            db[f] = row[width - 1]
