"""The accuracies that docs/accuracy.md reports, as means over seeds.

A mean of n seeds has a standard error of the standard deviation / sqrt(n). Each limit for Indian Pines lies more than
three standard errors below the measured mean, so that other seeds or another CPU's rounding do not fail it.
"""

import numpy as np
import pytest

import deeplearn as dl

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("train", "units", "least"),
    [
        (dl.nnrbf, 5, 0.757),  # mean 0.7625, standard deviation 0.0058, 40 seeds
        (dl.nnrbf, 20, 0.83),  # mean 0.8380, standard deviation 0.0047, 20 seeds
        (dl.mlp, 10, 0.85),  # mean 0.8583, standard deviation 0.0097, 20 seeds
        (dl.mlp, 50, 0.88),  # mean 0.8891, standard deviation 0.0042, 20 seeds
    ],
)
def test_indian_pines(train, units, least):
    x, labels = dl.datasets.indian_pines()
    accuracies = []
    for seed in range(20):
        a, b = dl.split(labels, 0.5, seed=seed)
        accuracies.append(np.mean(train(x[a], labels[a], units, seed=seed, verbose=False).classify(x[b]) == labels[b]))
    print(f"{train.__name__}, {units} units: {np.mean(accuracies):.4f} from {np.round(accuracies, 4)}")
    assert np.mean(accuracies) >= least


def test_small_digits():
    layers = ["conv", [5, 5, 1, 10], "bnorm", "mpool", 3, "relu", "conv", [5, 5, 10, 20], "bnorm", "mpool", 2, "relu"]
    errors = []
    for seed in range(5):
        x, labels, test_x, test_labels = dl.datasets.small_digits(seed=seed)
        first = dl.deepnet(x, labels, [*layers, "conv", [5, 5, 20, 10]], seed=seed, verbose=False)
        further = dl.deepnet(x, labels, init=first, seed=seed, verbose=False)
        errors.append([dl.mean_class_error(test_labels, p.classify(test_x)) for p in (first, further)])
        assert np.abs(further.fold().predict(test_x) - further.predict(test_x)).max() < 1e-5
    print(f"deepnet, 20 and 40 epochs: {np.mean(errors, axis=0).round(4)} from {np.round(errors, 3).T}")
    assert (np.mean(errors, axis=0) <= [0.068, 0.058]).all()
