"""Large arrays take other paths through the kernels than the small ones of tests/ops: packs, slices, partial sums."""

from functools import partial

import numpy as np
import pytest

from deeplearn import ops
from deeplearn.inspection import back_ends as cases
from deeplearn.ops import Window

pytestmark = pytest.mark.skipif(not ops.has_gpu(), reason="needs CuPy and an NVIDIA GPU")


def conv(x_shape, w_shape, **window):
    return partial(cases.convolution, x_shape=x_shape, w_shape=w_shape, window=Window(w_shape[:2], **window))


LARGE = {
    "lab conv 1": conv((1, 28, 28, 50), (5, 5, 1, 6)),
    "lab conv 2": conv((6, 12, 12, 50), (5, 5, 6, 12)),
    "same conv": conv((16, 14, 14, 128), (3, 3, 16, 32), padding=(1, 1, 1, 1)),
    "strided conv": conv((3, 40, 40, 64), (7, 7, 3, 20), stride=(2, 2), padding=(2, 3, 2, 3)),
    "depthwise conv": conv((24, 15, 15, 33), (3, 3, 1, 24), padding=(1, 1, 1, 1)),
    "wide conv": conv((2, 1, 400, 6), (1, 221, 2, 9)),
    "deep conv": conv((96, 4, 4, 2), (3, 3, 96, 130)),
    "dense": partial(cases.dense, inputs=784, outputs=100, samples=100),
    "dense of one sample": partial(cases.dense, inputs=3001, outputs=517, samples=1),
    "dense of many samples": partial(cases.dense, inputs=33, outputs=50, samples=20000),
    "pool": partial(cases.pooling, shape=(8, 27, 27, 128), window=Window((3, 3), (2, 2), (0, 1, 0, 1))),
    "global pool": partial(cases.pooling, shape=(16, 14, 14, 64), window=Window((14, 14))),
    "activations": partial(cases.activations, shape=(300, 500)),
    "normalisation": partial(cases.normalisation, shape=(4, 28, 28, 128)),
    "normalisation of odd sizes": partial(cases.normalisation, shape=(2, 27, 27, 33)),
    "many samples": partial(cases.losses, classes=3, samples=40001),
    "many classes": partial(cases.losses, classes=1000, samples=40),
    "arithmetic": partial(cases.arithmetic, rows=12, columns=20000),
    "batches": partial(cases.batches, shape=(8, 70, 90, 3)),
    "many slots": partial(cases.updates, sizes=(300000, *range(1, 70))),
    "recurrence in registers": partial(cases.recurrence, T=9, N=4, H=100),
    "recurrence from memory": partial(cases.recurrence, T=4, N=2, D=1, H=301),
    "recurrence too wide for a block": partial(cases.recurrence, T=2, N=2, D=1, H=1030),
    "sequences": partial(cases.sequences, T=50, N=300, F=37),
    "long replay": partial(cases.replay, steps=150),
}


@pytest.mark.parametrize("dtype", cases.TOLERANCES)
@pytest.mark.parametrize("name", LARGE)
def test_large_arrays_give_the_plain_results(name, dtype):
    assert cases.largest_error(LARGE[name], "gpu", dtype) <= cases.TOLERANCES[dtype]


def test_the_variance_survives_a_large_mean_and_an_outlier():
    x = (1000 + np.random.default_rng(0).standard_normal((2, 100_000))).astype(np.float32)
    x[0, 0] = 0
    with ops.using("gpu"):
        var = ops.to_numpy(ops.moments(ops.to_device(x))[1])
    np.testing.assert_allclose(var, x.astype(np.float64).var(axis=1), rtol=1e-4)
