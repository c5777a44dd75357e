"""Measures the workloads on corerun and its peers, checks the spikes, and writes a table and a plot.

    python bench/run.py                              one CPU core
    python bench/run.py --gpu --peer-threads 16      the GPU, against the peers on 16 cores
    python bench/run.py --gpu --peers none ring:4096

The peers run a large workload at a smaller size, where corerun's spikes are checked too. Without NEURON among
the peers, they are checked against rasters.json. The exit status is 1 if they differ.
"""

import argparse
import dataclasses
import json
import shlex
import sys
import tempfile
from pathlib import Path

import datasets
import engines
import mechanisms
import report
from common import KINDS, RING
from engines import Result, Workload

ON_CPU = ["ring:256", "active:256", "points:4096", "tight:256", "gaps:256", "cortex:16"]
ON_GPU = [
    *["ring:256", "ring:4096", "ring:32768", "active:4096", "points:262144", "tight:4096", "gaps:4096"],
    *["uneven:4096", "cortex:2048"],
]
PEERS = ("neuron", "coreneuron", "rebuilt", "arbor")
PEER_CELLS = {"points": 4096, "cortex": 16, "channels": 16}  # a thread; 256 for the rest


def parse_workload(text: str) -> tuple[str, int]:
    kind, _, cells = text.partition(":")
    if kind not in KINDS or not cells.isdigit() or int(cells) % RING or not int(cells):
        raise argparse.ArgumentTypeError(
            f"{text}: want one of {', '.join(KINDS)}, ':' and a multiple of {RING}"
        )
    return kind, int(cells)


def stored_reference(kind: str) -> Result:
    """What `workloads.py KIND CELLS TSTOP` printed in plain NEURON."""
    entry = json.loads((mechanisms.BENCH / "rasters.json").read_text())[kind]
    workload = Workload(kind, entry["cells"], entry["tstop"])
    return Result("NEURON", "stored", workload, 0, 0, entry["spikes"], entry["raster"])


def verdict(result: Result, reference: Result) -> str:
    if result.raster is None:
        return f"count {result.spikes / max(reference.spikes, 1) - 1:+.1%}"
    return "same" if result.raster == reference.raster else "DIFFERENT"


class Benchmark:
    def __init__(self, args: argparse.Namespace, data: Path) -> None:
        self.args, self.data = args, data
        self.flags = (["--gpu"] if args.gpu else ["--threads", args.threads]) + shlex.split(args.flags)
        self.results: list[Result] = []

    def add(self, result: Result) -> Result:
        print(f"{result.workload}: {result.engine} {result.speed:.2e}", file=sys.stderr, flush=True)
        self.results.append(result)
        return result

    def corerun(self, workload: Workload, repeats: int) -> Result:
        dataset = self.data / f"{workload.kind}-{workload.cells}"
        if not (dataset / "done").exists():
            datasets.write(workload.kind, workload.cells, dataset)
            (dataset / "done").touch()
        return engines.corerun(workload, dataset, self.flags, repeats)

    def peers(self, workload: Workload) -> list[Result]:
        threads, chosen = self.args.peer_threads or self.args.threads, self.args.peers
        results = [
            engines.neuron(workload, threads) if "neuron" in chosen else None,
            engines.coreneuron(workload, threads, False) if "coreneuron" in chosen else None,
            engines.coreneuron(workload, threads, True) if "rebuilt" in chosen else None,
            engines.arbor(workload, threads, self.args.gpu) if "arbor" in chosen else None,
        ]
        return [self.add(result) for result in results if result]

    def measure(self, kind: str, sizes: list[int]) -> None:
        args = self.args
        small = min(max(sizes), PEER_CELLS.get(kind, 256) * (args.peer_threads or args.threads))
        ours = {
            cells: self.add(self.corerun(Workload(kind, cells, args.tstop), args.repeats))
            for cells in sorted({*sizes, *[small] * bool(args.peers)})
        }
        peers = self.peers(Workload(kind, small, args.tstop))
        reference = peers[0] if "neuron" in args.peers else stored_reference(kind)
        twins = [result for result in ours.values() if result.workload == reference.workload]
        check = verdict(twins[0] if twins else self.corerun(reference.workload, 1), reference)
        for result in ours.values():
            result.check = check if result in twins else f"{check} at {reference.workload.cells} cells"
        for result in peers:
            if result is not reference and result.workload == reference.workload:
                result.check = verdict(result, reference)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", type=parse_workload, metavar="KIND:CELLS")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--peer-threads", type=int, help="default: --threads")
    parser.add_argument("--peers", default=",".join(PEERS), help="some of %(default)s; or none")
    parser.add_argument("--flags", default="", help="further flags for corerun, as --flags='--exact'")
    parser.add_argument("--tstop", type=float, default=100, help="ms")
    parser.add_argument("--repeats", type=int, default=3, help="of corerun; the median counts")
    parser.add_argument("--data", type=Path, help="keep the datasets here, and use them again")
    parser.add_argument("--out", type=Path, default=engines.ROOT / "build" / "bench")
    args = parser.parse_args()
    args.peers = set(args.peers.split(",")) - {"none"}
    if not args.peers <= set(PEERS):
        parser.error(f"--peers takes {', '.join(PEERS)} or none")
    workloads = args.workloads or [parse_workload(text) for text in (ON_GPU if args.gpu else ON_CPU)]

    failures = []
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(args, (args.data or Path(scratch)).resolve())
        for kind in dict(workloads):
            try:
                benchmark.measure(kind, [cells for name, cells in workloads if name == kind])
            except RuntimeError as error:
                failures.append(kind)
                print(error, file=sys.stderr, flush=True)

    results, title = benchmark.results, report.machine(args.gpu)
    text = f"{title}; {args.tstop:g} ms of model time\n\n{report.speed_table(results)}"
    text += "".join(f"\n{kind} failed, and its figures are not checked.\n" for kind in failures)
    print(text)
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "speed.md").write_text(text)
    (args.out / "speed.json").write_text(json.dumps([dataclasses.asdict(r) for r in results], indent=1))
    if results:
        report.speed_plot(results, title, args.out / "speed.png")
    return int(bool(failures) or any(r.engine == "corerun" and "DIFFERENT" in r.check for r in results))


if __name__ == "__main__":
    sys.exit(main())
