"""The layers repeat the formulas as they were written. If a student has changed those, the layers are refused."""

import copy
import importlib
import inspect
from collections.abc import Iterable
from typing import Any

import numpy as np

from deeplearn import ops
from deeplearn.data.scale import Scale
from deeplearn.network import Network
from deeplearn.toolbox.cnn.cnnff import cnnff
from deeplearn.toolbox.cnn.network import CNN
from deeplearn.toolbox.nn.network import NN
from deeplearn.toolbox.nn.nnff import nnff
from deeplearn.toolbox.nn.nntest import nnoutput

TRIAL_SAMPLES = 8
TOLERANCE = 1e-4  # of the largest output


def checked_against(source: Any, network: Network) -> Network:
    """Return the network, unless the forward pass of its source has been edited and now gives other outputs."""
    if ops.may_be_skipped(*_forward_code(source)):
        return network
    trial = copy.deepcopy(network)
    trial[0].input_scale = Scale()  # the trial samples are not on the scale of the training data
    channels, *size = trial[0].shape
    x = np.random.default_rng(0).random((TRIAL_SAMPLES, *size, channels))
    expected = _outputs(source, x)
    if np.abs(trial.predict(x).reshape(expected.shape) - expected).max() > TOLERANCE * np.abs(expected).max():
        raise ValueError(
            f"The forward pass of this {type(source).__name__} has been edited. This call knows only the original "
            "formulas, so it would describe another network. Undo the edit, or build your version as a dl.Network."
        )
    return network


def _forward_code(source: Any) -> Iterable[Any]:
    if isinstance(source, CNN | NN):
        owners = [importlib.import_module((cnnff if isinstance(source, CNN) else nnff).__module__)]
    else:
        owners = source.steps
    for owner in owners:
        for name, member in [*vars(type(owner)).items(), *vars(owner).items()]:
            if inspect.isfunction(member) and not name.startswith("__"):
                yield from (member, inspect.unwrap(member))


def _outputs(source: Any, x: np.ndarray) -> np.ndarray:
    """What the source itself computes, with a row for each sample."""
    if not isinstance(source, CNN | NN):
        return source.outputs(x.reshape(len(x), -1))
    source = copy.deepcopy(source)
    source.largest, source.input_kind = Scale()
    return nnoutput(source, x) if isinstance(source, NN) else cnnff(source, np.moveaxis(x, 0, -1)).o.T
