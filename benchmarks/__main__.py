"""Time each workload in deeplearn and in its peers, each in its own process, and print the ratios."""

import argparse
import importlib
import json
import pkgutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks import workloads
from benchmarks.workload import Contestant, Workload

OURS = "deeplearn"
LEAST_SECONDS = 0.5  # short runs are repeated until they have taken this long in all


def all_workloads() -> dict[str, Workload]:
    modules = [
        importlib.import_module(f"{workloads.__name__}.{m.name}") for m in pkgutil.iter_modules(workloads.__path__)
    ]
    return {workload.name: workload for module in modules for workload in module.WORKLOADS}


def measure(contestant: Contestant, repeats: int) -> dict:
    trial = contestant()
    answer = np.asarray(trial.answer(), float).ravel().tolist()
    trial.run()
    times: list[float] = []
    while len(times) < repeats or sum(times) < LEAST_SECONDS:
        start = time.perf_counter()
        trial.run()
        times.append(time.perf_counter() - start)
    return {"seconds": min(times), "answer": answer, "megabytes": peak_megabytes()}


def peak_megabytes() -> float:
    """The most memory that this process has held, where the system tells."""
    status = Path("/proc/self/status")
    return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024 if status.exists() else float("nan")


def measure_apart(workload: Workload, contestant: str) -> dict:
    command = [sys.executable, "-m", "benchmarks", "--only", workload.name, contestant]
    finished = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, cwd=Path(__file__).parents[1])
    return json.loads(finished.stdout.splitlines()[-1])


def compare(workload: Workload, compiled: bool) -> str:
    """One row of the table."""
    ours = measure_apart(workload, OURS)
    peers = {name: measure_apart(workload, name) for name in workload.peers if compiled or "compiled" not in name}
    for name, peer in peers.items():
        tolerance = workload.tolerance * np.abs(peer["answer"]).max()
        problem = f"{workload.name}: deeplearn and {name} compute different things"
        np.testing.assert_allclose(
            ours["answer"], peer["answer"], rtol=0, atol=tolerance, equal_nan=False, err_msg=problem
        )
    name, best = min(peers.items(), key=lambda item: item[1]["seconds"])
    ratio = best["seconds"] / ours["seconds"]
    verdict = f"{workload.goal:g}x" + ("" if ratio >= workload.goal else ", missed")
    times = f"{1000 * ours['seconds']:.4g} | {1000 * best['seconds']:.4g} | {name}"
    return (
        f"| {workload.name} | {times} | {ratio:.2f}x | {verdict} | {ours['megabytes']:.0f} / {best['megabytes']:.0f} |"
    )


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the workloads whose name holds one of these")
    parser.add_argument("--compiled", action="store_true", help="try torch.compile too, which takes much longer")
    parser.add_argument("--gpu", action="store_true", help="run the GPU workloads instead")
    parser.add_argument("--only", nargs=2, metavar=("WORKLOAD", "CONTESTANT"), help="time one side here, as JSON")
    arguments, known = parser.parse_args(), all_workloads()
    if arguments.only:
        workload, name = known[arguments.only[0]], arguments.only[1]
        print(json.dumps(measure(workload.ours if name == OURS else workload.peers[name], workload.repeats)))
        return 0

    chosen = [w for w in known.values() if w.gpu == arguments.gpu and any(s in w.name for s in arguments.words or [""])]
    if not chosen:
        parser.error(f"no workload matches. The names are: {'; '.join(known)}")
    print(
        "| Workload | deeplearn, ms | Peer, ms | Fastest peer | Ratio | Goal | Peak MB, ours / peer |\n|" + " --- |" * 7
    )
    failures = 0
    for workload in chosen:
        try:
            print(compare(workload, arguments.compiled), flush=True)
        except (AssertionError, subprocess.CalledProcessError) as error:
            print(f"{workload.name} failed: {error}", file=sys.stderr)
            failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
