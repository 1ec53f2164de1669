"""deeplearn: deep learning in NumPy, where every number can be looked at and recomputed by hand."""

from deeplearn import ops
from deeplearn.data import datasets
from deeplearn.training import Diverged, interrupted
