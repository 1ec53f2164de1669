"""Drawing the next symbol from a language model's probabilities: temperature, then top-k, then top-p.

Sources: Fan, Lewis and Dauphin (2018) for top-k; Holtzman et al. (2020) for top-p, or nucleus, sampling.
"""

import numpy as np

from deeplearn import checks
from deeplearn.training import chosen_seed


class Sampler:
    """Draws k with a probability in proportion to p[k]^(1 / temperature). Temperature 0 gives the most probable.

    >>> Sampler(temperature=1, top_k=2).candidates(np.array([0.2, 0.1, 0.7]))
    array([2, 0])
    """

    def __init__(
        self, temperature: float, top_k: int | None = None, top_p: float | None = None, seed: int | None = None
    ) -> None:
        self.temperature = checks.number("temperature", temperature)
        self.top_k = None if top_k is None else checks.whole_number("top_k", top_k)
        self.top_p = None if top_p is None else checks.number("top_p", top_p)
        if self.top_p is not None and not 0 < self.top_p <= 1:
            raise ValueError(f"top_p is a share of the probability, above 0 and at most 1, but it is {top_p!r}.")
        self.rng = np.random.default_rng(chosen_seed(seed))

    def draw(self, p: np.ndarray) -> int:
        best = p.argmax()
        if not p[best] > 0:
            raise ValueError(f"The network gives the probability {p[best]}. Train it again with a lower learn_rate.")
        if self.temperature < 1e-6:
            return int(best)
        weights = (p / p[best]) ** (1 / self.temperature)
        if self.top_k is None and self.top_p is None:
            return self._weighted_choice(weights)
        symbols = self.candidates(weights)
        return int(symbols[self._weighted_choice(weights[symbols])])

    def candidates(self, weights: np.ndarray) -> np.ndarray:
        """Return the symbols that top_k and top_p keep, the likeliest first."""
        symbols = _likeliest(weights, self.top_k or len(weights))
        if self.top_p is None:
            return symbols
        sums = weights[symbols].cumsum(dtype=np.float64)
        count = sums.searchsorted(self.top_p * sums[-1]) + 1  # the fewest whose share reaches top_p
        return symbols[:count]

    def _weighted_choice(self, weights: np.ndarray) -> int:
        sums = weights.cumsum(dtype=np.float64)
        return int(sums.searchsorted(self.rng.random() * sums[-1], side="right"))


def _likeliest(p: np.ndarray, count: int) -> np.ndarray:
    """Return the indexes of the `count` largest, the largest first. Of equal ones, the lower index comes first."""
    least = np.partition(p, -count)[-count] if count < len(p) else 0
    symbols = np.flatnonzero(p >= least)
    return symbols[np.argsort(-p[symbols], kind="stable")[:count]]
