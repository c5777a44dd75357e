"""Times a whole psolve on one core: NEURON, the wheel's CoreNEURON, and corerun with each C compiler.

    python bench/psolve.py [KIND:CELLS ...] [--compilers gcc,clang]

Each figure includes the hand-over, and is the shortest of some runs with a warm kernel cache. The exit status
is 1 if corerun's spikes are not NEURON's.
"""

import argparse
import json
import sys
from typing import Any

import engines
from engines import Workload
from run import parse_workload

WORKLOADS = ["ring:256", "active:256", "points:4096", "cortex:16"]


def solve(workload: Workload, *options: object, **env: object) -> dict[str, Any]:
    return engines.script("workloads.py", workload, *options, **env)[0]


def measure(workload: Workload, compilers: list[str], repeats: int) -> bool:
    reference = solve(workload)
    peer = engines.coreneuron_library(workload.kind, "")
    seconds = {"NEURON": reference["seconds"]}
    seconds["CoreNEURON"] = min(
        solve(workload, "--offload", "--permute", permute, CORENEURONLIB=peer)["seconds"]
        for permute in (0, 1)
    )
    same = True
    # In turn, since a shared machine's speed drifts. The first round may have to compile.
    for compiler in compilers * (repeats + 1):
        ours = solve(
            workload, "--offload", CORENEURONLIB=engines.BUILD / "libcorerun.so", CORERUN_CC=compiler
        )
        seconds[compiler] = min(ours["seconds"], seconds.get(compiler, ours["seconds"]))
        same &= ours["raster"] == reference["raster"]
    print(json.dumps({"workload": str(workload), "same_spikes": same, "seconds": seconds}), flush=True)
    return same


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", type=parse_workload, metavar="KIND:CELLS")
    parser.add_argument("--compilers", default="cc")
    parser.add_argument("--tstop", type=float, default=100, help="ms")
    parser.add_argument("--repeats", type=int, default=2, help="of corerun")
    args = parser.parse_args()
    sizes = args.workloads or [parse_workload(name) for name in WORKLOADS]
    workloads = [Workload(kind, cells, args.tstop) for kind, cells in sizes]
    verdicts = [measure(workload, args.compilers.split(","), args.repeats) for workload in workloads]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
