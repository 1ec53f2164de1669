"""The one training loop, and what feeds and watches it."""

from deeplearn.training.evaluate import Evaluator
from deeplearn.training.interrupt import interrupted
from deeplearn.training.loop import Callback, Diverged, Progress, Tick, chosen_seed, fit
from deeplearn.training.progress_bar import ProgressBar
from deeplearn.training.samples import Column, Run, Samples
