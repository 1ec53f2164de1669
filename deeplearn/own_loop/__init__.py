"""Writing your own training loop: `dl.Learner` and `dl.batches`."""

from deeplearn.own_loop.batches import batches
from deeplearn.own_loop.gradients import Gradients
from deeplearn.own_loop.learner import Learner
