"""Measures what lies around the speed of the run, and writes a table for each study.

    python bench/studies.py [--gpu] [--scale N] [STUDY...]

rates         routing time against the firing rate
populations   routing time against the number of populations
handover      a psolve's cost besides the run, and the cold compile of cortex
memory        bytes a segment, beside standalone CoreNEURON
growth        time and memory from a size to ten times that
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import datasets
import engines
import report
from common import RING
from engines import Workload

STUDIES = ("rates", "populations", "handover", "memory", "growth")


class Studies:
    def __init__(self, gpu: bool, scale: float, scratch: Path) -> None:
        self.gpu, self.scale, self.scratch = gpu, scale, scratch

    def size(self, on_cpu: int, on_gpu: int) -> int:
        return RING * max(1, round((on_gpu if self.gpu else on_cpu) * self.scale / RING))

    def run(self, kind: str, cells: int, tstop: float, repeats: int = 3, **options: Any) -> dict[str, Any]:
        datasets.write(kind, cells, self.scratch / "data", **options)
        runs = [
            engines.run_dataset(self.scratch / "data", tstop, ["--gpu"] * self.gpu) for _ in range(repeats)
        ]
        return min(runs, key=lambda run: run["run_seconds"])

    def routing(self, cells: int, settings: list[tuple[int, int]]) -> str:
        silent = self.run("points", cells, 100, rate=0)["run_seconds"]
        rows = []
        for rate, populations in settings:
            got = self.run("points", cells, 100, rate=rate, populations=populations)
            extra = 1e9 * (got["run_seconds"] - silent) / got["events"] if rate else None
            rows.append([rate, populations, got["kernels"], got["events"], got["run_seconds"], extra])
        header = ["rate, Hz", "populations", "kernels", "events", "run, s", "over silence, ns an event"]
        return f"{cells} point cells with 100 Poisson inputs each, 100 ms.\n\n{report.table(header, rows)}"

    def rates(self) -> str:
        return self.routing(self.size(4096, 65536), [(rate, 1) for rate in (0, 1, 10, 100)])

    def populations(self) -> str:
        return self.routing(self.size(4096, 65536), [(10, count) for count in (1, 10, 100, 1000)])

    def handover(self) -> str:
        env = {"CORENEURONLIB": engines.BUILD / "libcorerun.so", "CORERUN_CACHE": self.scratch / "cold"}
        rows = []
        for kind, cells, calls in [
            ("points", 16, 200),
            ("ring", self.size(2048, 2048), 4),
            ("cortex", 16, 4),
        ]:
            workload = Workload(kind, cells, 0.1)
            got, _ = engines.script("handover.py", workload, "--calls", calls, *["--gpu"] * self.gpu, **env)
            first, later, millions = got["first"], got["later"], got["segments"] / 1e6
            per_million = [call["ours"] / millions if millions > 0.05 else None for call in (first, later)]
            seconds = [first["compile"], first["ours"], later["ours"], later["whole"]]
            rows.append([workload, got["segments"], *seconds, *per_million])
        header = [
            "workload",
            "segments",
            "cold compile, s",
            "first hand-over, s",
            "later, s",
            "later psolve, s",
        ]
        note = (
            "A hand-over is the time inside the library, NEURON's callbacks included, less run and compile."
        )
        return f"{note}\n\n{report.table([*header, 'first, s a million', 'later, s a million'], rows)}"

    def memory(self) -> str:
        workload, folder = Workload("ring", self.size(2048, 2048), 1), self.scratch / "nrncore"
        self.run("ring", RING, 1, repeats=1)  # the compiler's own peak must not count
        got = self.run("ring", workload.cells, workload.tstop)
        engines.script("handover.py", workload, "--nrncore", folder)
        program = engines.coreneuron_library("ring", "").parents[1] / "bin" / "nrniv-core"
        _, peer = engines.execute([program, "-d", folder, "-e", workload.tstop])
        figures = {
            "corerun, on the device": got["device_bytes"],
            "corerun, peak of the process": got["peak_bytes"],
            "CoreNEURON on the CPU, peak of the process": peer,
        }
        rows = [
            [name, round(size / 1e6), round(size / got["segments"])] for name, size in figures.items() if size
        ]
        return f"{workload}, standalone.\n\n{report.table(['', 'MB', 'bytes a segment'], rows)}"

    def growth(self) -> str:
        cells, tstop = self.size(4096, 4096), 100 if self.gpu else 2
        self.run("ring", RING, 1, repeats=1)
        runs = [self.run("ring", factor * cells, tstop, repeats=2) for factor in (1, 10)]
        names = ["cells", "read_seconds", "plan_seconds", "upload_seconds", "run_seconds", "peak_bytes"]
        rows = [[name, runs[0][name], runs[1][name], runs[1][name] / (runs[0][name] or 1)] for name in names]
        return f"ring, {tstop} ms.\n\n{report.table(['', 'small', 'large', 'ratio'], rows)}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help="default: all")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of cells")
    parser.add_argument("--out", type=Path, default=engines.ROOT / "build" / "bench")
    args = parser.parse_args()
    if not set(args.studies) <= set(STUDIES):
        parser.error(f"the studies are {', '.join(STUDIES)}")
    args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, open(args.out / "studies.md", "w") as file:
        studies = Studies(args.gpu, args.scale, Path(scratch))
        print(report.machine(args.gpu), file=file)
        for name in args.studies or STUDIES:
            text = f"\n## {name}\n\n{getattr(studies, name)()}"
            for stream in (file, sys.stdout):
                print(text, end="", file=stream, flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
