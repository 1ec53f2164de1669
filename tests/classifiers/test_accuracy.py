"""The accuracies that docs/speed.md reports: means over the seeds 0 to 4."""

import numpy as np
import pytest

import deeplearn as dl

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("train", "units", "least"), [(dl.nnrbf, 5, 0.76), (dl.nnrbf, 20, 0.83), (dl.mlp, 10, 0.85), (dl.mlp, 50, 0.88)]
)
def test_indian_pines(train, units, least):
    x, labels = dl.datasets.indian_pines()
    accuracies = []
    for seed in range(5):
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
