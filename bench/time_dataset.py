"""Times any dataset as run.py times the workloads. Prints one JSON line.

    python bench/time_dataset.py DIR [--tstop MS] [--repeats N] [corerun's flags, such as --gpu]

The first run has an empty kernel cache. The run phase is the median of all, which must give the same spikes.
"""

import argparse
import json
import sys
from pathlib import Path

import engines


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--tstop", type=float, default=100, help="ms")
    parser.add_argument("--repeats", type=int, default=3)
    args, flags = parser.parse_known_args()
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")
    try:
        run = engines.time_dataset(args.dataset.resolve(), args.tstop, flags, args.repeats)
    except RuntimeError as error:
        sys.exit(str(error))
    shown = ("segments", "steps", "spikes", "raster", "run_seconds", "cold_seconds", "warm_seconds")
    speed = {"segment_steps_per_second": run["segments"] * run["steps"] / max(run["run_seconds"], 1e-9)}
    print(json.dumps({name: run[name] for name in shown if name in run} | speed))


if __name__ == "__main__":
    main()
