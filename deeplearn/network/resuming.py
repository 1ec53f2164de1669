"""Reading a checkpoint, and checking that a run may go on from it."""

from pathlib import Path
from typing import Any

import numpy as np

from deeplearn import checks
from deeplearn.io import store
from deeplearn.network.network import Network
from deeplearn.ops.update import RULES


def read_checkpoint(path: Path, net: Network) -> tuple[Network, dict[str, Any]]:
    """The stored network, which must have the layers of `net`, and what the file holds of its run."""
    tree = store.read(path)
    if not (isinstance(tree, dict) and "run" in tree):
        raise ValueError(f"{path} is not a checkpoint. To train a saved network further, pass dl.load(path) as net.")
    with store.interpreting(path):
        stored = Network.from_description(tree, {type(layer) for _, layer in net.graph.walk()})
        _check_run(tree["run"], stored)

    def outline(net: Network) -> list[Any]:
        return [(path, type(layer), [a.shape for a in layer.arrays().values()]) for path, layer in net.graph.walk()]

    if outline(stored) != outline(net):
        raise ValueError(f"{path} is the checkpoint of a network with other layers. Pass dl.load(path) as net.")
    return stored, tree["run"]


def check_same_run(run: dict[str, Any], same: dict[str, Any], epochs: int) -> None:
    for name, value in run.get("same", {}).items():
        if same.get(name) != value:
            raise ValueError(f"The checkpoint's run had {name}={value!r}, so it cannot go on with {same.get(name)!r}.")
    if run.get("epochs", 0) > epochs:
        raise ValueError(f"The checkpoint is from epoch {run['epochs']}, but epochs={epochs} counts the whole run.")


def _check_run(run: dict[str, Any], net: Network) -> None:
    run["epochs"] = checks.whole_number("epochs", run["epochs"])
    run["same"]["seed"] = checks.whole_number("seed", run["same"]["seed"], 0)
    if not all(map(np.isscalar, run["same"].values())):
        raise ValueError("its options are not single values")
    for path, layer in net.graph.walk():
        for name in layer.parameter_names:
            kept = run["solver"].get(f"{path}/{name}")  # a frozen layer has none, and a shared one has them once
            for part in () if kept is None else RULES[run["same"]["solver"]]:
                _check_like(f"{path}/{name}/{part}", kept[part], getattr(layer, name))
    if (validation := run["validation"]) is not None:
        for name in ("last_step", "waited", "best_step"):
            checks.whole_number(name, validation[name], 0)
        validation["best_loss"] = float(validation["best_loss"])
        for path, arrays in ({} if validation["best"] is None else validation["best"]).items():
            for name, array in arrays.items():
                _check_like(f"the best {path}/{name}", array, net[path].arrays()[name])


def _check_like(name: str, array: Any, model: np.ndarray) -> None:
    if not (isinstance(array, np.ndarray) and (array.shape, array.dtype) == (model.shape, model.dtype)):
        raise ValueError(f"{name} is not an array of {model.dtype} with the shape {model.shape}")
