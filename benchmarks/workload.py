"""What a file in benchmarks/workloads provides: a list called WORKLOADS."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple


class Trial(NamedTuple):
    run: Callable[[], Any]  # the work that is timed
    answer: Callable[[], Any]  # numbers that every contestant must agree on, such as the first losses. Called first.


Contestant = Callable[[], Trial]  # loads the data and builds the model, in a process of its own. Not timed.


@dataclass
class Workload:
    name: str
    ours: Contestant
    peers: dict[str, Contestant]  # the fastest counts. Those with "compiled" in their name run only with --compiled.
    goal: float  # the least ratio that we want
    tolerance: float = 1e-3  # on the answers, relative to their largest
    repeats: int = 3  # rounds, after one run to warm up. The one with the median ratio counts.
    gpu: bool = False
