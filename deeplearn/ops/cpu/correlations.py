"""The weight gradient of a convolution: dw[t, c, m] = sum over i, e of y[m, i, e] X[t, c, i, e]. See product.py.

A tile is six filters by COLUMNS terms (t, c). Each sum has a register, whose lanes are added up after a stretch.
"""

import math
from typing import Any

import numpy as np

from deeplearn.ops.cpu.kernel import Pointer, Strided, block, column_blocks, kernel, optional, part_count, share
from deeplearn.ops.cpu.native import SCRATCH, given, inner, opaque, scratch, shifted
from deeplearn.ops.cpu.product import (
    FILTERS,
    STRETCH,
    Layout,
    Tap,
    interior_of,
    lane_bits,
    plain_run,
    reads_padding,
    size_of,
    tap_bits,
)
from deeplearn.ops.cpu.vector import (
    COLUMNS,
    ROWS,
    add_lanewise,
    add_totals,
    first,
    full,
    held,
    lanes,
    load,
    load_pieces,
    mask_of,
    prefetch,
    store,
    total,
)
from deeplearn.ops.dispatch.memory import empty

MAX_PARTIAL_SUMS = 16

# A stretch is a table of segments: either a run of whole registers, or one register that needs masks (RUN is 0).
X_START, Y_START, OWN_LANES, TILE_LANES, ROW, PLACE, RUN, SEGMENT = range(8)


def correlations(
    x: np.ndarray, y: np.ndarray, dw: np.ndarray, db: np.ndarray | None, scale: float, layout: Layout, taps: list[Tap]
) -> None:
    """Write dw, and db[m] = the sum of y[m]. Parts sum their own positions, and a second launch adds those sums."""
    registers, work = size_of(layout, len(taps), x.dtype)
    tiles = math.ceil(layout.channels * len(taps) / COLUMNS)
    parts = part_count(work, min(tiles * math.ceil(registers / STRETCH), MAX_PARTIAL_SUMS * math.ceil(tiles / 16)))
    across = min(column_blocks(parts, registers, STRETCH // 2), MAX_PARTIAL_SUMS)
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
    L, zero = lanes(x), full(0, x, mask_of(-1, x))
    per_row, terms = (s.places + L - 1) // L, tap_count * s.channels
    top, bottom, left, right = block(part, parts, across, (terms + COLUMNS - 1) // COLUMNS, s.rows * per_row, 1)
    sums = shifted(sums, part // (parts // across) * s.groups * s.filters * width)
    for f in range(s.groups * s.filters):
        for k in range(top * COLUMNS, bottom * COLUMNS):
            sums[f * width + k] = 0
        if part % (parts // across) == 0:
            sums[f * width + width - 1] = 0

    table = scratch(0)
    starts, tap_of = shifted(table, SCRATCH - 8), shifted(table, SCRATCH - 4)
    edges, interior = shifted(table, SEGMENT * STRETCH), interior_of(taps, tap_count, s)
    stretches, blocks = (right - left + STRETCH - 1) // STRETCH, (s.filters + FILTERS - 1) // FILTERS
    for stretch in range(stretches):
        start, stop = share(stretch, stretches, right - left)
        count, edge_count, remaining = 0, 0, stop - start
        row, place = (left + start) // per_row, (left + start) % per_row * L
        while remaining:
            v, run = SEGMENT * count, min(plain_run(interior, row, place, L), remaining)
            own, repeated = lane_bits(0, s.places - place, L), 0
            for j in range(COLUMNS):
                repeated |= own << j * L
            table[v + X_START], table[v + Y_START], table[v + OWN_LANES] = (
                row * s.x_row + place,
                row * s.y_row + place,
                own,
            )
            table[v + TILE_LANES], table[v + ROW], table[v + PLACE] = repeated, row, place
            table[v + RUN], count, remaining = run, count + 1, remaining - max(run, 1)
            if reads_padding(interior, row, place, min(place + L, s.places)):
                edges[edge_count] = v
                edge_count += 1
            place += max(run, 1) * L
            row, place = (row, place) if place < s.places else (row + 1, 0)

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
                            bits |= tap_bits(shifted(taps, 6 * tap_of[j]), table[v + ROW], table[v + PLACE], L) << j * L
                        table[v + TILE_LANES] = bits
                for m in range(m0, m1, ROWS):
                    f, last = g * s.filters + m, min(ROWS, m1 - m) - 1
                    if m0 + turn < m1:  # each tile prefetches one plane of the next stretch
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
                        _lanewise_tile((zero, zero, zero, zero, zero, zero), last, args, ahead)
                    elif last >= 2:
                        _lanewise_tile((zero, zero, zero, zero), last, args, ahead)
                    else:
                        _lanewise_tile((zero, zero), last, args, ahead)

        if part % (parts // across) == 0:
            for f in range(s.groups * s.filters):
                running, plane = zero, f // s.filters * s.y_group + f % s.filters * s.y_plane
                for v in range(0, SEGMENT * count, SEGMENT):
                    length = max(table[v + RUN] * L, min(L, s.places - table[v + PLACE]))
                    for e in range(0, length, COLUMNS * L):
                        running += load(y, plane + table[v + Y_START] + e, first(length - e, y))
                sums[f * width + width - 1] += total(running)


@inner
def _lanewise_tile(tile: Any, last: int, args: tuple, ahead: Pointer) -> None:
    x, x_starts, y, y_plane, table, count, sums, width = args
    starts = held(x_starts)
    L = lanes(x)
    for v in range(0, SEGMENT * count, SEGMENT):
        run, e = table[v + RUN], 0
        xs, ys = shifted(x, table[v + X_START]), shifted(y, table[v + Y_START])
        while e < run * L:
            prefetch(ahead, e)
            tile = add_lanewise(tile, ys, e, y_plane, last, -1, load_pieces(xs, e, starts, mask_of(-1, x)))
            e = opaque(e + L)
        if not run and table[v + TILE_LANES]:
            prefetch(ahead, 0)
            tile = add_lanewise(
                tile,
                ys,
                0,
                y_plane,
                last,
                table[v + OWN_LANES],
                load_pieces(xs, 0, starts, mask_of(table[v + TILE_LANES], x)),
            )
        ahead = shifted(ahead, max(run, 1) * L)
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
