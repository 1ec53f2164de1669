"""What a stored learner holds beside its network: its options, its optimiser's state and its latest samples."""

import dataclasses
import inspect
from typing import Any, NoReturn

import numpy as np

from deeplearn import checks
from deeplearn.network import Network
from deeplearn.ops.update import RULES
from deeplearn.training.schedules import ByStep, Cosine
from deeplearn.training.solvers import Solver

SOLVER_OPTIONS = tuple(inspect.signature(Solver.of).parameters)


def plain(run: dict[str, Any]) -> dict[str, Any]:
    """A file holds no code, so of a user's own schedule it can only note that there was one."""
    schedule = run["options"].get("schedule")
    described = dataclasses.asdict(schedule) if type(schedule) is Cosine else schedule and "function"
    return run | {"options": run["options"] | {"schedule": described}}


def checked(run: dict[str, Any], net: Network) -> dict[str, Any]:
    """The reverse of `plain`. Check the types and the shapes of what the file holds."""
    schedule = run["options"]["schedule"]
    schedule = Cosine(**schedule) if isinstance(schedule, dict) else schedule and ByStep(_missing_schedule)
    for name in ("steps", "training_passes"):
        run[name] = checks.whole_number(name, run[name], least=0)
    run["missed"] = {name: checks.whole_number("missed", n, 0, run["steps"]) for name, n in run["missed"].items()}
    for path, layer, name in net.graph.learnt():
        for part in RULES[run["options"]["solver"]]:
            kept, w = run["solver"][f"{path}/{name}"][part], getattr(layer, name)
            if (kept.shape, kept.dtype) != (w.shape, w.dtype):
                raise ValueError(f"the optimiser's state for {path}/{name} does not suit that parameter")
    for batch in run["recent"]:
        if not isinstance(batch["lengths"], dict):  # an older file has one array for all the inputs, or None
            batch["lengths"] = dict.fromkeys(net.graph.inputs, batch["lengths"])
    for name, layer in net.graph.inputs.items():
        checks.number("The largest value", run["first_largest"][name])
        for batch in run["recent"]:
            _check_samples(batch["arrays"][name], batch["lengths"].get(name), layer.shape)
    return run | {"options": run["options"] | {"schedule": schedule}}


def _check_samples(array: np.ndarray, lengths: np.ndarray | None, shape: tuple[int, ...]) -> None:
    checks.finite_range("The latest samples", array)
    if len(shape) == 2:
        is_right = array.ndim == 3 and lengths is not None and lengths.shape == array.shape[:1]
        is_right = is_right and bool(np.isin(lengths, np.arange(1, array.shape[1] + 1)).all())  # type: ignore[arg-type]
    else:
        is_right = array.shape[1:] == (*shape[1:], shape[0])
    if not is_right:
        raise ValueError("its latest samples do not suit its input layer")


def _missing_schedule(step: int) -> NoReturn:
    raise ValueError(
        "This learner was saved with a schedule of your own, and a file holds no code. "
        "Hand it back before the next update: learner.schedule = dl.ByStep(function)."
    )
