"""One measurement of one workload on one engine, each in a process of its own."""

import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py

import mechanisms
from common import DT, raster_hash

ROOT = mechanisms.BENCH.parent
BUILD = Path(os.environ.get("CORERUN_BUILD", ROOT / "build")).resolve()


@dataclass(frozen=True)
class Workload:
    kind: str
    cells: int
    tstop: float

    def __str__(self) -> str:
        return f"{self.kind} {self.cells}"


@dataclass
class Result:
    engine: str
    setting: str
    workload: Workload
    segments: int
    seconds: float  # of the run phase
    spikes: int
    raster: str | None = None
    check: str = ""
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def speed(self) -> float:
        """Segment-steps a second."""
        return self.segments * round(self.workload.tstop / DT) / self.seconds


def execute(command: Sequence[object], **env: object) -> tuple[str, int]:
    """Returns the output and the peak resident memory in bytes."""
    words = [str(word) for word in command]
    path = os.pathsep.join(filter(None, [str(ROOT / "python"), os.environ.get("PYTHONPATH")]))
    settings = {name: str(value) for name, value in env.items()}
    settings = (
        os.environ | {"PYTHONPATH": path, "NEURON_MODULE_OPTIONS": "-nogui", "CORERUN_WAIT": "1"} | settings
    )
    with tempfile.TemporaryDirectory() as folder:
        # A child's ru_maxrss starts at its parent's, so a small process in between does the waiting.
        timed = [sys.executable, "-S", "-c", PEAK_MEMORY, *words]
        done = subprocess.run(timed, cwd=folder, env=settings, capture_output=True, text=True)
    output, _, kilobytes = done.stdout.rpartition("\n")
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} failed:\n{output[-500:]}{done.stderr[-2000:]}")
    return output, 1024 * int(kilobytes)


PEAK_MEMORY = """
import os, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", usage.ru_maxrss, end="")
sys.exit(status != 0)
"""


def script(name: str, workload: Workload, *options: object, **env: object) -> tuple[dict[str, Any], str]:
    """Returns the script's JSON line and all its output."""
    arguments = [workload.kind, workload.cells, workload.tstop, *options]
    output, _ = execute([sys.executable, mechanisms.BENCH / name, *arguments], **env)
    return json.loads(re.findall(r"^\{.*\}$", output, re.M)[-1]), output


def threads_text(threads: int) -> str:
    return f"{threads} thread{'s' * (threads > 1)}"


def run_dataset(dataset: Path, tstop: float, flags: Sequence[object], **env: object) -> dict[str, Any]:
    """The command's summary, with the raster's hash, the set-up time and the peak memory."""
    with tempfile.TemporaryDirectory() as out:
        outputs = ["-o", out, "--summary", Path(out, "summary.json")]
        _, peak = execute([BUILD / "corerun", "-d", dataset, "-e", tstop, *outputs, *flags], **env)
        summary: dict[str, Any] = json.loads(Path(out, "summary.json").read_text())
        with h5py.File(Path(out, "out.h5")) as file:
            (spikes,) = file["spikes"].values()
            summary["raster"] = raster_hash(spikes["timestamps"][:].tolist(), spikes["node_ids"][:].tolist())
    summary["setup_seconds"] = sum(
        summary[f"{part}_seconds"] for part in ("read", "initialise", "plan", "compile", "upload")
    )
    return summary | {"peak_bytes": peak}


def time_dataset(dataset: Path, tstop: float, flags: Sequence[object], repeats: int) -> dict[str, Any]:
    """The summary of the median run, with the set-up times on an empty cache and on a warm one."""
    with tempfile.TemporaryDirectory() as cache:
        runs = [run_dataset(dataset, tstop, flags, CORERUN_CACHE=cache) for _ in range(repeats)]
    if len({run["raster"] for run in runs}) > 1:
        raise RuntimeError(f"{dataset.name}: repeated runs gave different spikes")
    median = sorted(runs, key=lambda run: run["run_seconds"])[(repeats - 1) // 2]
    details = median | {"cold_seconds": runs[0]["setup_seconds"]}
    if repeats > 1:
        details["warm_seconds"] = runs[-1]["setup_seconds"]
    return details


def corerun(workload: Workload, dataset: Path, flags: Sequence[object], repeats: int) -> Result:
    details = time_dataset(dataset, workload.tstop, flags, repeats)
    figures = [details[name] for name in ("segments", "run_seconds", "spikes", "raster")]
    result = Result("corerun", " ".join(map(str, flags)), workload, *figures)
    result.details = details
    return result


def neuron(workload: Workload, threads: int) -> Result:
    got, _ = script("workloads.py", workload, "--threads", threads)
    figures = [got[name] for name in ("segments", "seconds", "spikes", "raster")]
    return Result("NEURON", threads_text(threads), workload, *figures)


def coreneuron_library(kind: str, flags: str) -> Path:
    if folder := mechanisms.build(kind, flags):
        return next(folder.glob("*/libcorenrnmech.so"))
    spec = importlib.util.find_spec("neuron")
    assert spec and spec.origin
    return Path(spec.origin).parent / ".data" / "lib" / "libcorenrnmech_internal.so"


def trial(workload: Workload) -> Workload:
    return Workload(workload.kind, workload.cells, workload.tstop / 10)


def coreneuron(workload: Workload, threads: int, rebuilt: bool) -> Result:
    """The wheel's, or with its mechanisms `rebuilt` for this processor; the better of its orders of nodes."""
    library = coreneuron_library(workload.kind, mechanisms.NATIVE if rebuilt else "")

    def measure(load: Workload, permute: int) -> Result:
        options = ["--offload", "--threads", threads, "--permute", permute, "--verbose", 2]
        got, output = script("workloads.py", load, *options, CORENEURONLIB=library, OMP_NUM_THREADS=threads)
        seconds = float(re.findall(r"Solver Time : (\S+)", output)[-1])
        name, setting = (
            "CoreNEURON" + " rebuilt" * rebuilt,
            f"{threads_text(threads)}, cell_permute {permute}",
        )
        return Result(name, setting, load, got["segments"], seconds, got["spikes"], got["raster"])

    return measure(workload, min((0, 1), key=lambda permute: measure(trial(workload), permute).seconds))


def arbor(workload: Workload, threads: int, gpu: bool) -> Result | None:
    """The best of three sizes of cell group. None if Arbor is not installed, or cannot state the model."""
    if not importlib.util.find_spec("arbor") or workload.kind in ("uneven", "cortex", "channels"):
        return None

    def measure(load: Workload, group: int) -> Result:
        got, _ = script("arbor_workloads.py", load, "--threads", threads, "--group", group, *["--gpu"] * gpu)
        setting = f"{threads_text(threads)}, {got['build']}, groups of {group}"
        return Result("Arbor", setting, load, got["segments"], got["seconds"], got["spikes"])

    groups = sorted({1, 16, max(1, workload.cells // threads)})
    return measure(workload, min(groups, key=lambda group: measure(trial(workload), group).seconds))
