"""mlp and nnrbf against scikit-learn, on generated tables."""

import functools
import warnings

import numpy as np

import deeplearn as dl
from benchmarks.workload import Trial, Workload


def table(rows, features, classes):
    """Overlapping classes, each of several heaps, in a ten-dimensional part of the space."""
    if features == 2:
        return dl.datasets.fruit(rows)
    rng = np.random.default_rng(0)
    heaps = rng.integers(5 * classes, size=rows)
    hidden = 2 * rng.standard_normal((5 * classes, 10), "f4")[heaps] + rng.standard_normal((rows, 10), "f4")
    x = hidden @ rng.standard_normal((10, features), "f4") + rng.standard_normal((rows, features), "f4")
    return x, heaps % classes


def perceptron(threads, shape, epochs, batch=1000):
    """Both sides standardise, and train a network of the same size on the same rows, in batches of the same size.

    Ours is timed with its defaults, so it also clips and measures errors, and has ELU units where the peer has its
    cheaper ReLU. The answer is the outputs after five plain steps of ReLU units on one batch, from the same weights.
    """
    x, labels = table(*shape)
    train, held_out = dl.split(labels, 0.8, seed=0)
    x, labels, validation = x[train], labels[train], (x[held_out], labels[held_out])
    ours = functools.partial(dl.mlp, validation=validation, batch=batch, verbose=False, seed=0, device="cpu")
    start = ours(x, labels, rate=0, iters=1, activation="relu")
    if threads is None:
        return Trial(
            lambda: ours(x, labels, iters=epochs),
            lambda: ours(x, labels, init=start, iters=5, batch=len(x), decay=0, clip=None).predict(x[:50]),
        )

    from sklearn.neural_network import MLPClassifier
    from sklearn.preprocessing import StandardScaler
    from threadpoolctl import threadpool_limits

    warnings.simplefilter("ignore")  # about stopping at max_iter
    threadpool_limits(threads or None)
    settings = {"activation": "relu", "solver": "sgd", "alpha": 0, "n_iter_no_change": 10**9, "random_state": 0}
    settings |= {"learning_rate_init": 0.3, "momentum": 0.8, "nesterovs_momentum": False}
    peer = functools.partial(MLPClassifier, (10,), **settings)

    def outputs():
        z = StandardScaler().fit_transform(x)
        net = peer(max_iter=1, batch_size=len(x), warm_start=True).fit(z, labels)
        net.coefs_, net.intercepts_ = [start[1].w1.T.copy(), start[1].w2.T.copy()], [start[1].b1, start[1].b2]
        return net.set_params(max_iter=5).fit(z, labels).predict_proba(z[:50])

    return Trial(
        lambda: peer(max_iter=epochs, batch_size=batch).fit(StandardScaler().fit_transform(x), labels), outputs
    )


def radial(threads, rows, classes=8, units=5):
    """The two sides' k-means start from other centres, so the answer is the accuracy on the first 2,000 rows."""
    x, labels = table(rows, 103, classes)
    if threads is None:
        fit = functools.partial(dl.nnrbf, x, labels, units, seed=0)
        return Trial(fit, lambda: np.mean(fit().classify(x[:2000]) == labels[:2000]))

    from sklearn.cluster import KMeans
    from sklearn.linear_model import Ridge
    from sklearn.metrics.pairwise import euclidean_distances
    from sklearn.preprocessing import StandardScaler
    from threadpoolctl import threadpool_limits

    threadpool_limits(threads or None)

    def recipe():
        z, centres, widths = StandardScaler().fit_transform(x), [], []
        for label in range(classes):
            members = z[labels == label]
            clusters = KMeans(units, n_init=1, max_iter=20, random_state=0).fit(members)
            squares = np.bincount(clusters.labels_, clusters.transform(members).min(axis=1) ** 2)
            centres.append(clusters.cluster_centers_)
            widths.append(3 * np.sqrt(squares / np.bincount(clusters.labels_)))
        phi = np.exp(euclidean_distances(z, np.vstack(centres), squared=True) / (-2 * np.concatenate(widths) ** 2))
        return Ridge(1e-6, solver="cholesky").fit(phi, np.eye(classes)[labels]), phi

    def accuracy():
        outputs, phi = recipe()
        return np.mean(outputs.predict(phi[:2000]).argmax(axis=1) == labels[:2000])

    return Trial(recipe, accuracy)


def workload(name, build, goal, tolerance=1e-3, **sizes):
    build = functools.partial(build, **sizes)
    peers = {"scikit-learn": functools.partial(build, 0), "scikit-learn, one thread": functools.partial(build, 1)}
    return Workload(name, functools.partial(build, None), peers, goal, tolerance)


WORKLOADS = [
    workload("mlp, 260 x 2, 1,000 epochs", perceptron, 5, shape=(260, 2, 3), epochs=1000),
    workload("mlp, 10,000 x 200, 100 epochs", perceptron, 2, shape=(10_000, 200, 16), epochs=100),
    workload("nnrbf, 38,000 x 103, 40 units", radial, 2, 0.02, rows=38_000),
    workload("nnrbf, 380,000 x 103, 40 units", radial, 2, 0.02, rows=380_000),
]
