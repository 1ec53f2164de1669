"""The original's own demos on MNIST. Each must stay below its error as the mean of three seeds."""

import numpy as np
import pytest

import deeplearn as dl

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def mnist():
    return dl.datasets.mnist(layout="nn")


@pytest.fixture(scope="module")
def zscored(mnist):
    x, mu, sigma = dl.zscore(mnist[0])
    return x, mnist[1], dl.normalize(mnist[2], mu, sigma), mnist[3]


def mean_error(make, data, first=0, **options):
    x, y, test_x, test_y = data
    validation = (x[:first], y[:first]) if first else ()
    nets = [
        dl.nntrain(make(s), x[first:], y[first:], *validation, seed=s, verbose=False, **options)[0] for s in range(3)
    ]
    errors = [dl.nntest(nn, test_x, test_y)[0] for nn in nets]
    print(errors, np.mean(errors))
    return np.mean(errors)


@pytest.mark.parametrize(
    ("settings", "most"),
    [
        ({}, 0.08),
        ({"weightPenaltyL2": 1e-4}, 0.1),
        ({"dropoutFraction": 0.5}, 0.1),  # over 10 seeds the mean is 0.0887, with a standard deviation of 0.0006
        ({"activation_function": "sigm", "learningRate": 1}, 0.1),
    ],
)
def test_the_ordinary_network(zscored, settings, most):
    assert mean_error(lambda seed: dl.nnsetup([784, 100, 10], seed=seed, **settings), zscored) < most


@pytest.mark.parametrize("kept_for_validation", [0, 10_000])
def test_the_softmax_network(zscored, kept_for_validation):
    def make(seed):
        return dl.nnsetup([784, 20, 10], output="softmax", seed=seed)

    assert mean_error(make, zscored, kept_for_validation, batchsize=1000, numepochs=5) < 0.1


def test_the_denoising_autoencoder(mnist):
    def make(seed):
        sae = dl.saesetup(
            [784, 100], activation_function="sigm", learningRate=1, inputZeroMaskedFraction=0.5, seed=seed
        )
        return dl.saeunfoldtonn(dl.saetrain(sae, mnist[0], seed=seed, verbose=False), 10, learningRate=1, seed=seed)

    assert mean_error(make, mnist) < 0.16


def test_the_deep_belief_network(mnist):
    def make(seed):
        dbn = dl.dbntrain(dl.dbnsetup([100, 100], mnist[0]), mnist[0], seed=seed, verbose=False)
        return dl.dbnunfoldtonn(dbn, 10, seed=seed)

    assert mean_error(make, mnist) < 0.1
