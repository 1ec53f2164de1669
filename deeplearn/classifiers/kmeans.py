"""k-means: give each row to its nearest centre, move each centre to the mean of its rows, and repeat."""

import numpy as np

MAX_ROUNDS = 20
TRIALS = 8
SAME = 1e-10  # a squared distance between standardised rows that is only rounding


def kmeans(x: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `count` centres, and the root-mean-square distance of each one's rows. Empty clusters are dropped.

    >>> centres, radii = kmeans(np.array([[0.0], [2], [9], [9]]), 2, np.random.default_rng(0))
    >>> sorted(zip(centres.ravel().tolist(), radii.tolist()))
    [(1.0, 1.0), (9.0, 0.0)]
    """
    centres, assigned = _first_centres(x, count, rng), np.full(len(x), -1)
    for _ in range(MAX_ROUNDS):
        nearest = (np.square(centres).sum(axis=1) / 2 - x @ centres.T).argmin(axis=1)  # |x|^2 is the same for all
        if np.array_equal(nearest, assigned):
            break
        assigned = nearest
        members = assigned == np.flatnonzero(np.bincount(assigned))[:, None]  # (centres, N)
        shares = members / members.sum(axis=1, keepdims=True)
        centres = shares @ x
    variances = (shares * squared_distances(x, centres).T).sum(axis=1)
    return centres, np.sqrt(np.where(variances > SAME, variances, 0))


def squared_distances(x: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """|x - c|^2 = |x|^2 - 2 x.c + |c|^2, as (rows, centres)."""
    d2 = x @ (-2 * centres.T)
    d2 += np.vecdot(x, x)[:, None]
    d2 += np.vecdot(centres, centres)
    return np.maximum(d2, 0, out=d2)


def _first_centres(x: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007). A few rows are drawn, with chances that follow their squared
    distances from the centres so far, and the one that lowers those distances most is the next centre."""
    chosen = [rng.integers(len(x))]
    d2 = squared_distances(x, x[chosen])[:, 0]
    while len(chosen) < count and d2.max() > SAME:  # once every row lies on a centre, no more are needed
        chances = np.where(d2 > SAME, d2, 0)
        tried = rng.choice(len(x), TRIALS, p=chances / chances.sum())
        lowered = np.minimum(d2[:, None], squared_distances(x, x[tried]))  # (N, trials)
        best = lowered.sum(axis=0).argmin()
        chosen.append(tried[best])
        d2 = lowered[:, best]
    return x[chosen]
