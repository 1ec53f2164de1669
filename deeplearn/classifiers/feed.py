"""How mlp's rows reach the network: from a scaled copy if they are few, and else scaled a batch at a time."""

from collections.abc import Sequence

import numpy as np

from deeplearn.classifiers.examples import Examples
from deeplearn.classifiers.pipeline import Function, Pipeline, Step, by_blocks
from deeplearn.classifiers.scaling import ZScore
from deeplearn.ops.batch import STORED_TYPES
from deeplearn.training import Column

MOST_COPIED = 2**22  # numbers. A copy saves scaling each batch, and at this size it costs 16 MB.


class Feed:
    """The samples are x[chosen] and y[chosen], and a batch of x goes through `scaled`. Build it inside `ops.using`."""

    def __init__(self, examples: Examples, steps: Sequence[Step], dtype: np.dtype) -> None:
        x, self.y, _, self.chosen = examples
        self.scaled: Function = lambda batch: batch
        readable = x.size > MOST_COPIED and x.flags.c_contiguous and x.dtype in STORED_TYPES
        match steps:
            case [] if readable:
                pass
            case [ZScore() as scaling] if readable and scaling.suits(dtype):
                self.scaled = scaling.of_columns(dtype)
            case _:
                prepare = Pipeline(steps, dtype=dtype).outputs if steps else np.asarray
                x = by_blocks(lambda rows: prepare(examples.x[rows]), self.chosen, x.shape[1])
                self.y, self.chosen = self.y[self.chosen], np.arange(len(x))
        self.x = Column(x, dtype)
