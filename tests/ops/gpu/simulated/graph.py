"""A CUDA graph that runs its kernels one by one, the latest first wherever its edges allow, so a missing edge shows.

Kernels never overlap, so this cannot show whether one calls wait_for_turn() in time.
"""

import weakref

from tests.ops.gpu.simulated import kernels


class Graph:
    def __init__(self, calls, edges, early_start):
        needs = {number: set() for number in range(len(calls))}
        for i, j in edges:
            needs[j].add(i)
        self.calls = []
        while needs:
            latest = next(j for j in reversed(needs) if needs.keys().isdisjoint(needs[j]))
            del needs[latest]
            self.calls.append(calls[latest])
        self.chunks = [weakref.ref(chunk) for call in calls for chunk in kernels.chunks_of(call)]

    def launch(self):
        assert all(chunk() is not None for chunk in self.chunks), "a graph's memory has been freed"
        for call in self.calls:
            kernels.launch(call)
