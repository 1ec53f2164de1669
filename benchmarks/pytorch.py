"""PyTorch's side of the CPU workloads: its training loop, and the settings that are tried for it."""

import functools
from collections.abc import Callable
from typing import Any

from benchmarks.workload import Contestant, Trial, Workload
from deeplearn.training.samples import batch_sizes

SETTINGS = ("eager", "channels-last", "compiled")


def contestants(build: Callable[..., Trial], settings: tuple[str, ...] = SETTINGS) -> dict[str, Contestant]:
    """`build(setting)` under each of the settings."""
    return {f"PyTorch {setting}": functools.partial(build, setting) for setting in settings}


def row(
    name: str,
    build: Callable[..., Trial],
    settings: tuple[str, ...] = SETTINGS[:2],
    tolerance: float = 3e-3,
    goal: float = 0.8,
    **sizes,
) -> Workload:
    """A workload that by default must be about level with PyTorch. `build(None, **sizes)` is our side."""
    build = functools.partial(build, **sizes)
    return Workload(name, functools.partial(build, None), contestants(build, settings), goal, tolerance)


def tuned(setting: str, model: Any, x: Any) -> tuple[Any, Any]:
    """The model and its data, as tensors, under one of the SETTINGS."""
    import torch

    if setting != "eager" and x.ndim == 4:
        model, x = model.to(memory_format=torch.channels_last), x.contiguous(memory_format=torch.channels_last)
    return (torch.compile(model, dynamic=False) if setting == "compiled" else model), x


def epoch(
    model: Any, loss_of: Callable, optimiser: Any, x: Any, y: Any, batch: int, shuffle: bool = True
) -> list[float]:
    """Train on tensors that are already in memory, with no DataLoader and in our batch sizes, and return the losses."""
    import torch

    losses = []
    for rows in (torch.randperm(len(x)) if shuffle else torch.arange(len(x))).split(batch_sizes(len(x), batch)):
        optimiser.zero_grad()
        loss = loss_of(model(x[rows]), y[rows])
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses
