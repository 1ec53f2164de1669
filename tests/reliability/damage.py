"""Seeded ways to spoil a file's bytes, or a tree of plain values and arrays."""

import copy
import struct

import numpy as np

LENGTHS = [0, 1, 7, 255, 256, 2**15, 2**16 - 1, 2**24, 2**28, 2**31 - 1, 2**31, 2**32 - 1]
NUMBERS = [0, -1, 1, 2, 7, 0.5, 10**5, 10**8, 2**31, 2**62, 10**30, 10**400, 1e300, float("nan"), float("inf")]
OTHERS = [None, True, "", "x", [], {}, [[]], [1, 2], {"tuple": []}, {"layer": 0}, np.zeros(3), np.array(["x"])]


def spoiled_bytes(data, rng):
    """One to three changes: a bit, a byte, a field of length, a cut, a gap, or a stretch written twice."""
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at, count = int(rng.integers(len(data))), int(rng.integers(1, 64))
        match rng.integers(10):
            case 0 | 1:
                data[at] ^= 1 << int(rng.integers(8))
            case 2 | 3:
                data[at] = rng.integers(256)
            case 4 | 5 | 6:
                at -= at % 4
                data[at : at + 4] = struct.pack("<<<>"[rng.integers(4)] + "I", rng.choice(LENGTHS))
            case 7:
                del data[at + 1 :]
            case 8:
                del data[at + 1 : at + 1 + count]
            case 9:
                data[at:at] = data[at : at + count]
    return bytes(data)


def edited_tree(tree, rng):
    """Words for one edit, and a copy of `tree` that has it."""
    tree = copy.deepcopy(tree)
    places = list(_places(tree, ""))
    path, parent, key = places[rng.integers(len(places))]
    old = parent[key]
    if rng.random() < 0.1:
        del parent[key]
        return f"{path} removed", tree
    choices = NUMBERS + OTHERS
    if rng.random() < 0.7:  # something near the old value gets past more checks
        choices = _near(old)
    new = parent[key] = copy.deepcopy(choices[rng.integers(len(choices))])
    shown = f"{new.dtype}{new.shape}" if isinstance(new, np.ndarray) else f"{new!r:.30}"
    return f"{path} = {shown}", tree


def _near(value):
    if isinstance(value, np.ndarray):
        x = np.atleast_1d(value)
        shapes = [x[:0], x[:1], x[1:], x[None], x.T.copy(), x.ravel(), np.concatenate([x, x]), np.zeros((), x.dtype)]
        types = [x.astype(x.dtype.newbyteorder()), np.ones(x.shape, np.int8), np.ones(x.shape, complex)]
        return [*shapes, *types, x.astype(str), np.full(x.shape, np.nan), np.full(x.shape, -1e300)]
    if isinstance(value, list):
        return [value[1:], value[:-1], value[::-1], value * 2, [value]]
    return NUMBERS if isinstance(value, int | float) else OTHERS


def _places(node, path):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield f"{path}/{key}", node, key
        yield from _places(node[key], f"{path}/{key}")
