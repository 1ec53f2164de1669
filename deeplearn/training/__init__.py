"""The training loop, with its batches, optimisers and callbacks. Start reading at trainer.py."""

from deeplearn.training.divergence import Diverged, Trainee
from deeplearn.training.evaluate import Evaluator
from deeplearn.training.interrupt import current_job, interrupted, keeps_work
from deeplearn.training.loop import TrainingRun, replay_status, training_run
from deeplearn.training.progress import Callback, Progress, chosen_seed
from deeplearn.training.progress_bar import ProgressBar
from deeplearn.training.samples import Column, Run, Samples
from deeplearn.training.steps import Tick
