"""Tables and plots."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from engines import Result

COLOURS = {
    "corerun": "#0072b2",
    "NEURON": "#999999",
    "CoreNEURON": "#e69f00",
    "CoreNEURON rebuilt": "#d55e00",
    "Arbor": "#009e73",
}


def machine(gpu: bool) -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [os.uname().machine]
    text = f"{names[0]}, {os.cpu_count()} cores"
    if gpu and shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        text += "; " + subprocess.run(query, capture_output=True, text=True).stdout.partition("\n")[0]
    return text


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        return "" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)

    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(cell, line))} |\n" for line in lines)


def speed_table(results: list[Result]) -> str:
    def row(result: Result) -> list[object]:
        ours = [r for r in results if r.engine == "corerun" and r.workload == result.workload]
        ratio = ours[0].speed / result.speed if ours and result is not ours[0] else None
        setup = [result.details.get(f"{cache}_seconds") for cache in ("cold", "warm")]
        figures = [f"{result.speed:.2e}", ratio, result.seconds, *setup, result.spikes]
        return [result.workload, result.engine, *figures, result.check, result.setting]

    header = [
        "workload",
        "engine",
        "segment-steps/s",
        "corerun's lead",
        "run, s",
        "set-up cold, s",
        "warm, s",
    ]
    return table([*header, "spikes", "against NEURON", "setting"], map(row, results))


def speed_plot(results: list[Result], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.2 + 0.28 * len(results)), layout="constrained")
    axes = figure.subplots()
    labels = [f"{result.workload}, {result.engine}" for result in results]
    speeds = [result.speed for result in results]
    bars = axes.barh(labels, speeds, color=[COLOURS[result.engine] for result in results], log=True)
    axes.bar_label(bars, fmt="%.2e", padding=3)
    axes.invert_yaxis()
    axes.set(xlabel="segment-steps per second", xlim=(min(speeds) / 3, max(speeds) * 3), title=title)
    figure.savefig(path, dpi=110)
