"""Draws a run's spikes, or a report, as a PNG file."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Union

try:
    import h5py
    import numpy as np
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ImportError as missing:
    raise ImportError(f"plots need {missing.name}: pip install 'corerun[plot]'") from missing

__all__ = ["raster", "traces"]

_Path = Union[str, os.PathLike[str]]
_DEFAULT_CELLS, _MOST_LABELS = 8, 12


def _spike_file(path: _Path) -> Path:
    return Path(path, "out.h5") if Path(path).is_dir() else Path(path)


def _read_spikes(path: Path) -> tuple[Any, Any]:
    if not h5py.is_hdf5(path):
        numbers = np.array(path.read_text().split(), dtype=float).reshape(-1, 2)
        return numbers[:, 0], numbers[:, 1]
    with h5py.File(path) as file:
        if "spikes" not in file:
            raise ValueError(f"{path} is not a SONATA spike file")
        groups = list(file["spikes"].values())
        gids = [group["node_ids"][()].astype(int) + group.attrs.get("gid_offset", 0) for group in groups]
        return np.concatenate([group["timestamps"][()] for group in groups]), np.concatenate(gids)


def _new_axes(label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(10, 5), dpi=120, layout="constrained")
    return figure, figure.add_subplot(xlabel="time (ms)", ylabel=label)


def raster(spikes: _Path, png: _Path, gids: Iterable[int] | None = None) -> Figure:
    """Draws an out.h5 or out.dat, or the directory that has them."""
    times, sources = _read_spikes(_spike_file(spikes))
    if gids is not None:
        wanted = np.isin(sources, list(gids))
        times, sources = times[wanted], sources[wanted]
    figure, axes = _new_axes("gid")
    rows = np.ptp(sources) + 1 if len(sources) else 1
    axes.plot(times, sources, "k|", markersize=np.clip(250 / rows, 0.7, 12), markeredgewidth=0.7)
    axes.locator_params(axis="y", integer=True)
    figure.savefig(png, format="png")
    return figure


def traces(report: _Path, png: _Path, gids: Iterable[int] | None = None) -> Figure:
    """Draws each element of these cells of a SONATA report; by default, of its first eight."""
    with h5py.File(report) as file:
        if "report" not in file:
            raise ValueError(f"{report} is not a SONATA report")
        group = next(iter(file["report"].values()))
        data, mapping = group["data"], group["mapping"]
        rows = {int(node): row for row, node in enumerate(mapping["node_ids"][()])}
        start, _, dt = mapping["time"][()]
        units = data.attrs.get("units")
        figure, axes = _new_axes(Path(report).stem + (f" ({units})" if units else ""))
        for gid in list(rows)[:_DEFAULT_CELLS] if gids is None else gids:
            if gid not in rows:
                raise ValueError(f"{report} has no gid {gid}")
            first, end = map(int, mapping["index_pointers"][rows[gid] : rows[gid] + 2])
            for element, values in zip(mapping["element_ids"][first:end], data[:, first:end].T):
                label = f"gid {gid}" + (f", element {element}" if end - first > 1 else "")
                axes.plot(start + dt * np.arange(len(values)), values, linewidth=0.8, label=label)
    if 0 < len(axes.lines) <= _MOST_LABELS:
        figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(png, format="png")
    return figure


def _is_report(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        return "report" in file


def _main() -> None:
    parser = argparse.ArgumentParser(prog="python -m corerun.plot", description=__doc__)
    parser.add_argument("file", type=_spike_file, help="out.h5, out.dat, their directory, or a report")
    parser.add_argument("png", nargs="?", help="default: beside the file")
    parser.add_argument("--gids", type=int, nargs="+", metavar="GID")
    args = parser.parse_args()
    try:
        draw = traces if _is_report(args.file) else raster
        draw(args.file, args.png or args.file.with_suffix(".png"), args.gids)
    except (OSError, ValueError) as error:
        sys.exit(f"corerun.plot: {error}")


if __name__ == "__main__":
    _main()
