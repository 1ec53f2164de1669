import pytest

import deeplearn as dl

SMALL = ["conv", [5, 5, 1, 4], "bnorm", "mpool", [2, 2], "relu", "conv", [3, 3, 2, 6], "bnorm", "conv", [4, 4, 6, 10]]


@pytest.fixture(scope="session")
def fruit():
    return dl.datasets.fruit()


@pytest.fixture(scope="session")
def digits():
    return dl.datasets.small_digits(20)[:2]


@pytest.fixture(scope="session")
def small():
    return SMALL


@pytest.fixture(scope="session")
def digit_net(digits):
    return dl.deepnet(*digits, SMALL, epochs=8, rate=0.01, seed=0, verbose=False)


@pytest.fixture(scope="session", params=["mlp", "nnrbf"])
def train(request):
    """Each of the classifiers for tables."""
    options = {"iters": 300} if request.param == "mlp" else {}
    return lambda *args, **more: getattr(dl, request.param)(*args, **options | {"seed": 0, "verbose": False} | more)
