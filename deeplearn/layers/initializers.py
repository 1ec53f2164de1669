"""Weight initialisation. One output reads fan_in inputs, and one input feeds fan_out outputs.

glorot          uniform on +-sqrt(6 / (fan_in + fan_out))       Glorot and Bengio (2010)
he              normal with variance 2 / fan_in                 He, Zhang, Ren and Sun (2015)
orthogonal      orthonormal columns or rows, so a product       Saxe, McClelland and Ganguli (2014)
                with it neither grows nor shrinks
narrow-normal   normal with standard deviation 0.01
transformer     normal with standard deviation 0.02             as in GPT-2 and BERT
zeros, ones
"""

import contextlib
import math
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np

from deeplearn import checks

INITIALIZERS = ("glorot", "he", "orthogonal", "narrow-normal", "transformer", "zeros", "ones")

_most_values: ContextVar[float | None] = ContextVar("most_values", default=None)


@contextlib.contextmanager
def weights_from_a_file(most_values: float = math.inf) -> Iterator[None]:
    """Layers that are built in this block draw no weights, and copy none. The file's settings may not ask for more than
    `most_values` in one array."""
    token = _most_values.set(most_values)
    try:
        yield
    finally:
        _most_values.reset(token)


def is_reading_a_file() -> bool:
    return _most_values.get() is not None


def check_initializer(name: str, value: str) -> str:
    return checks.one_of(name, value, INITIALIZERS)


def first_weights(kind: str, shape: tuple[int, ...], fan_in: int, fan_out: int, rng: np.random.Generator) -> np.ndarray:
    count = math.prod(checks.modest_shape("its weights", shape))
    if (most := _most_values.get()) is not None:
        if count > most:
            raise ValueError(f"its settings call for weights of the shape {shape}, which the file does not hold.")
        return np.zeros(shape, np.float32)
    match kind:
        case "glorot":
            limit = math.sqrt(6 / (fan_in + fan_out))
            return rng.uniform(-limit, limit, shape)
        case "he":
            return rng.normal(0, math.sqrt(2 / fan_in), shape)
        case "orthogonal":
            matrix = (math.prod(shape[:-1]), shape[-1])
            Q, R = np.linalg.qr(rng.normal(size=(max(matrix), min(matrix))))
            Q = Q * np.sign(np.diag(R))
            return (Q if Q.shape == matrix else Q.T).reshape(shape)
        case "narrow-normal":
            return rng.normal(0, 0.01, shape)
        case "transformer":
            return rng.normal(0, 0.02, shape)
    return np.ones(shape) if kind == "ones" else np.zeros(shape)
