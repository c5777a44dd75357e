"""Writes a workload as a dataset, at sizes that NEURON would take minutes to build.

    python datasets.py KIND CELLS DIR

The networks of workloads.py are laid out with numpy, all cells at once. `cortex` and `channels` are built by
several NEURON processes, a part each.
"""

import argparse
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

import mechanisms
from common import DT, GIANT_EVERY, GIANT_SCALE, INPUTS, KINDS, RING, WITH_GAPS

Array = NDArray[Any]
SOMA, DENDRITE_STEP, RA = 12.6157, 12.5, 100  # um, um, ohm cm
MOST_DENDRITES = 46
DETECTOR, PROCESS, VOLTAGE = 0, 1, -1


class AllDraws:
    """common.Draws for every cell at once. Cells outside `where` draw nothing."""

    def __init__(self, cells: int) -> None:
        self.x = (np.arange(1, cells + 1, dtype=np.uint64) * np.uint64(2654435761)).astype(np.uint32)

    def __call__(self, n: int | Array, where: bool | Array = True) -> Array:
        self.x = np.where(where, self.x * np.uint32(1664525) + np.uint32(1013904223), self.x)
        return (self.x >> np.uint32(8)).astype(np.int32) % n


@dataclass
class Trees:
    """A cell's nodes are the soma's two ends around its middle, then each dendrite's segments and far end."""

    nodes: dict[str, Array]
    somas: Array
    dendrite_segments: Array
    dendrites: Array  # per cell: how many
    middles: Array  # per cell and dendrite: the node at 0.5


def grow_trees(cells: int, draw: AllDraws, kind: str) -> Trees:
    branched = kind != "points"
    scale = np.where((kind == "uneven") & (np.arange(cells) % GIANT_EVERY == 0), GIANT_SCALE, 1)
    dendrites = 16 + draw(31) if branched else np.zeros(cells, np.int32)
    # Column 0 is the soma, whose root node comes before it.
    nseg = np.zeros((cells, 1 + (MOST_DENDRITES if branched else 0)), np.int32)
    attached = np.zeros_like(nseg)
    nseg[:, 0] = 1
    for i in range(nseg.shape[1] - 1):
        exists = i < dendrites
        attached[:, i + 1] = 1 + draw(i, exists) if i else 0
        nseg[:, i + 1] = np.where(exists, scale * (1 + 2 * draw(8, exists)), 0)
    present = nseg > 0
    sizes = nseg + present
    sizes[:, 0] += 1
    end = np.cumsum(sizes, dtype=np.int32).reshape(sizes.shape) - 1
    first = end - nseg
    somas, count = first[:, 0], end[-1, -1] + 1
    roots, starts, ends = somas - 1, first[:, 1:][present[:, 1:]], end[present]

    parent = np.arange(-1, count - 1, dtype=np.int32)
    parent[starts] = np.take_along_axis(end, attached, 1)[:, 1:][present[:, 1:]]
    parent[roots] = -1
    area = np.full(count, np.pi * DENDRITE_STEP)
    area[somas] = np.pi * SOMA * SOMA
    area[ends] = area[roots] = 100

    def half_resistance(length: float, diam: float) -> float:  # Mohm
        return 1e-2 * RA * (length / 2) / (np.pi * diam * diam / 4)

    resistance = np.full(count, 2 * half_resistance(DENDRITE_STEP, 1))
    resistance[starts] = resistance[ends] = half_resistance(DENDRITE_STEP, 1)
    resistance[somas] = resistance[somas + 1] = half_resistance(SOMA, SOMA)
    a, b = -100 / (resistance * area[parent]), -100 / (resistance * area)
    a[roots] = b[roots] = 0

    in_dendrite = np.ones(count, bool)
    in_dendrite[ends] = in_dendrite[roots] = in_dendrite[somas] = False
    nodes = {"parent": parent, "a": a, "b": b, "area": area}
    segments = np.flatnonzero(in_dendrite).astype(np.int32)
    return Trees(nodes, somas, segments, dendrites, (first + nseg // 2)[:, 1:])


class Writer:
    def __init__(self, file: Any) -> None:
        self.file = file
        self.mechanisms = 0

    def table(self, name: str, count: int, **columns: Any) -> Any:
        group = self.file.create_group(name)
        group.attrs["count"] = count
        for key, values in columns.items():
            group[key] = values
        return group

    def mechanism(self, name: str, kind: str, node: Array | int, **fields: Any) -> tuple[int, Any]:
        """`node` is the number of instances for an artificial cell. Returns the number and the table."""
        path = f"mechanisms/{self.mechanisms}"
        group = self.table(path, node) if isinstance(node, int) else self.table(path, len(node), node=node)
        group.attrs.update(name=name, kind=kind)
        group["field_names"] = list(fields)
        for key, values in fields.items():
            group[f"fields/{key}"] = values
        self.mechanisms += 1
        return self.mechanisms - 1, group


def refs(owner: int, column: int, indices: Array) -> Array:
    return np.stack([np.full_like(indices, owner), np.full_like(indices, column), indices], 1)


def write_membranes(out: Writer, trees: Trees, active: bool, leak: float | Array) -> None:
    segments = np.sort(np.concatenate([trees.somas, trees.dendrite_segments]), kind="stable")
    excitable = segments if active else trees.somas
    out.table("nodes", len(trees.nodes["a"]), v=-65.0, **trees.nodes)
    out.mechanism("capacitance", "capacitance", segments, cm=1.0, i_cap=0.0)
    if len(trees.dendrite_segments) and not active:
        out.mechanism("pas", "density", trees.dendrite_segments, g=1e-4, e=-65.0)
    for ion, erev, inner, outer in [("na_ion", 50.0, 10.0, 140.0), ("k_ion", -77.0, 54.4, 2.5)]:
        fields = {"erev": erev, "inner": inner, "outer": outer, "current": 0.0, "didv": 0.0, "style": 8}
        out.mechanism(ion, "ion", excitable, **fields)[1].attrs["valence"] = 1
    out.mechanism("hh", "density", excitable, gl=leak)


def draw_inputs(trees: Trees, draw: AllDraws, least_delay: float) -> tuple[Array, Array, Array]:
    """The sites, source gids and delays, each by cell and input; no sites if the cells have no dendrites."""
    cells = len(trees.somas)
    sites, sources, delays = [], [], []
    for _ in range(INPUTS):
        if trees.middles.size:
            sites.append(trees.middles[np.arange(cells), draw(trees.dendrites)])
        sources.append(draw(cells))
        delays.append(least_delay + draw(40) * DT)
    return np.array(sites, np.int32).T.ravel(), np.array(sources).T.ravel(), np.array(delays).T.ravel()


def write_gaps(out: Writer, somas: Array) -> None:
    gids = np.arange(len(somas), dtype=np.int32)
    number, group = out.mechanism("BenchGap", "point", np.repeat(somas, 2), vpeer=-65.0)
    group["mod_text"] = (mechanisms.BENCH / "mod" / "gaps" / "benchgap.mod").read_text()
    peers = np.stack([gids - RING, gids + RING], 1).ravel() % len(gids)
    out.table("transfer_sources", len(gids), id=gids, ref=refs(VOLTAGE, 0, somas))
    out.table("transfer_targets", len(peers), id=peers, ref=refs(number, 0, np.arange(len(peers))))


def write_network(out: Writer, kind: str, cells: int, rate: float | None, populations: int) -> None:
    draw, gids = AllDraws(cells), np.arange(cells, dtype=np.int32)
    trees = grow_trees(cells, draw, kind)
    sites, sources, delays = draw_inputs(trees, draw, 0.1 if kind == "tight" else 1)
    population = gids.astype(np.int64) * populations // cells
    write_membranes(out, trees, kind == "active", 0.0003 + 1e-8 * population if populations > 1 else 0.0003)

    # The first synapse of each cell is the ring's. Without dendrites, a second takes all the inputs.
    targets = cells + (np.arange(len(sites), dtype=np.int32) if len(sites) else np.repeat(gids, INPUTS))
    nodes = np.concatenate([trees.somas, sites if len(sites) else trees.somas])
    synapse, _ = out.mechanism("ExpSyn", "point", nodes, tau=2.0, e=0.0)
    if kind in WITH_GAPS:
        write_gaps(out, trees.somas)

    # Each is (source gid, source row, target, delay, weight).
    links: list[tuple[Any, ...]]
    if rate is None:
        heads = gids[::RING]
        stim, _ = out.mechanism(
            "NetStim", "artificial", len(heads), start=0.0, number=1.0, ranvar=np.zeros((len(heads), 4))
        )
        stim_gids = np.full_like(heads, -1)
        links = [
            (gids - gids % RING + (gids - 1) % RING, -1, gids, 1.0, 0.05),
            (-1, cells + heads // RING, heads, 1.0, 0.05),
            (sources, -1, targets, delays, 1e-6),
        ]
    else:
        streams = np.stack([gids, *[np.zeros_like(gids)] * 3], 1)
        fields = {"interval": 1000 / (rate or 1), "start": 0.0 if rate else -1.0, "ranvar": streams}
        stim, _ = out.mechanism("NetStim", "artificial", cells, number=1e9, noise=1.0, **fields)
        stim_gids = cells + gids
        links = [(cells + sources, -1, targets, delays, 1e-6)]

    stims = np.arange(len(stim_gids), dtype=np.int32)
    out.table(
        "sources",
        cells + len(stims),
        kind=np.repeat([DETECTOR, PROCESS], [cells, len(stims)]),
        gid=np.concatenate([gids, stim_gids]),
        ref=np.concatenate([refs(VOLTAGE, 0, trees.somas), refs(stim, 0, stims)]),
        threshold=-10.0,
    )
    columns = zip(*(np.broadcast_arrays(*link) for link in links))
    gid, source, instance, delay, weight = (np.concatenate(column) for column in columns)
    indices = {"gid": gid.astype(np.int32), "source": source.astype(np.int32), "instance": instance}
    out.table("connections", len(gid), mechanism=synapse, delay=delay, **indices)
    out.table("weights", len(weight), value=weight)


def write_parts(file: Any, kind: str, cells: int, folder: Path) -> None:
    mechanisms.build(kind)
    count = max(1, min(len(os.sched_getaffinity(0)), cells // RING))
    script = [sys.executable, str(mechanisms.BENCH / "workloads.py"), kind, str(cells), "0"]
    bounds = [cells * k // count for k in range(count + 1)]
    jobs = [
        subprocess.Popen([*script, "--write", str(folder / str(k)), "--gids", *map(str, bounds[k : k + 2])])
        for k in range(count)
    ]
    if any([job.wait() for job in jobs]):  # noqa: C419 (waits for all)
        raise RuntimeError(f"NEURON could not write a part of {kind}")
    names = [f"part-{k}.h5" for k in range(count)]
    for k, name in enumerate(names):
        with h5py.File(folder / str(k) / "model.h5") as part:
            file.attrs.update(part.attrs)
            tables = part["parts"].asstr()[0] if "parts" in part else "model.h5"
        (folder / str(k) / tables).rename(folder / name)
        shutil.rmtree(folder / str(k))
    file["parts"], file["part_cost"] = names, np.diff(bounds)


def write(kind: str, cells: int, folder: Path, rate: float | None = None, populations: int = 1) -> None:
    """With a `rate` in Hz there are no rings, and the inputs come from as many Poisson sources as cells.
    `populations` of `points` or `ring` differ in a parameter."""
    folder.mkdir(parents=True, exist_ok=True)
    with h5py.File(folder / "model.h5", "w") as file:
        if kind in ("cortex", "channels"):
            write_parts(file, kind, cells, folder)
        else:
            file.attrs.update(format="corerun", version=1, dt=DT, initialised=0)
            file["globals/celsius"] = 6.3
            write_network(Writer(file), kind, cells, rate, populations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("cells", type=int, help=f"a multiple of {RING}")
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    write(args.kind, args.cells, args.folder)


if __name__ == "__main__":
    main()
