"""Times whole calls in scripts that talk, step by themselves, or use CVode or fields, beside NEURON.

    python bench/scripts.py [--gpu] [--cells N] [CASE...]

Each case runs in a process of its own, with a warm kernel cache. The figure is the least of three calls.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from typing import Any

import report

NETWORK_CASES = ("quiet", "prints_from_python", "prints_from_hoc", "gathers_currents", "changes_everything")
CELL_CASES = (
    "fadvance_loop",
    "own_advance",
    "variable_step",
    "local_step",
    "linear_mechanism",
    "refused_mechanism",
    "one_compartment",
    "imposed_field",
    "double_cable",
    "outer_layers",
    "whole_cell",
    "multisplit",
)


def measure(case: str, args: argparse.Namespace) -> dict[str, Any]:
    from neuron import h

    import corerun
    import script_cases

    os.environ["CORERUN_WAIT"] = "1"
    run = getattr(script_cases, case)(*[args.cells] * (case in NETWORK_CASES))

    def timed() -> tuple[float, list[float]]:
        for netcon in h.List("NetCon"):
            if netcon.get_recordvec() is not None:
                netcon.get_recordvec().resize(0)
        h.finitialize(-65)
        start = time.perf_counter()
        seen = script_cases.silently(run)
        return time.perf_counter() - start, seen

    peer = None if args.without_neuron else min(timed() for _ in range(3))
    corerun.enable(gpu=args.gpu, strict=True)
    seconds, seen = min(timed() for _ in range(4))
    last = corerun.last_run() or {}
    result = {"seconds": seconds, "mode": last["mode"], "hand_overs": last["hand_overs"], "values": len(seen)}
    if peer:
        errors = [abs(a - b) for a, b in zip(peer[1], seen)]
        result |= {"neuron": peer[0], "difference": max(errors) if len(peer[1]) == len(seen) else None}
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=" ".join(NETWORK_CASES + CELL_CASES))
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--cells", type=int, default=4, help="of the network cases, which use cortex")
    parser.add_argument("--without-neuron", action="store_true")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.one:
        print(json.dumps(measure(args.one, args)))
        return
    rows, quiet = [], None
    for case in args.cases or NETWORK_CASES + CELL_CASES:
        done = subprocess.run([sys.executable, *sys.argv, "--one", case], stdout=subprocess.PIPE, check=True)
        got = json.loads(done.stdout.splitlines()[-1])
        quiet = got["seconds"] if case == "quiet" else quiet
        ratios = [
            got["neuron"] / got["seconds"] if "neuron" in got else None,
            got["seconds"] / quiet if quiet and case in NETWORK_CASES[:-1] else None,
        ]
        rows.append(
            [
                case,
                got["mode"],
                got["hand_overs"],
                got.get("neuron"),
                got["seconds"],
                *ratios,
                got.get("difference"),
            ]
        )
    header = [
        "case",
        "mode",
        "hand-overs",
        "NEURON, s",
        "corerun, s",
        "times NEURON's speed",
        "time over quiet's",
    ]
    print(report.table([*header, "largest difference, ms or mV"], rows))


if __name__ == "__main__":
    main()
