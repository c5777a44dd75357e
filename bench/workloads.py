"""The benchmark networks, built in NEURON. This file and cortex.py are their definition.

    python workloads.py KIND CELLS TSTOP [--offload] [--gpu] [--threads N] [--write DIR]

Prints one JSON line. --offload sets coreneuron.enable, so CORENEURONLIB decides which engine runs.
"""

import argparse
import json
import time
from typing import Any

from neuron import coreneuron, h, load_mechanisms

import cortex
import mechanisms
from common import DT, GIANT_EVERY, GIANT_SCALE, INPUTS, KINDS, RING, WITH_GAPS, Draws, raster_hash


def synapse(segment: Any) -> Any:
    syn = h.ExpSyn(segment)
    syn.tau, syn.e = 2, 0
    return syn


class Cell:
    def __init__(self, kind: str, gid: int, pc: Any) -> None:
        self.gid, self.draw = gid, Draws(gid)
        self.dends: list[Any] = []
        self.keep: list[Any] = []
        self.soma = h.Section(name="soma")
        self.soma.L = self.soma.diam = 12.6157
        self.soma.Ra = 100
        self.soma.insert("hh")
        scale = GIANT_SCALE if kind == "uneven" and gid % GIANT_EVERY == 0 else 1
        for i in range(0 if kind == "points" else 16 + self.draw(31)):
            dend = h.Section(name="dend")
            dend.connect((self.dends[self.draw(i)] if i else self.soma)(1))
            dend.nseg = scale * (1 + 2 * self.draw(8))
            dend.L, dend.diam, dend.Ra = 12.5 * dend.nseg, 1, 100
            if kind == "active":
                dend.insert("hh")
            else:
                dend.insert("pas")
                dend.g_pas, dend.e_pas = 1e-4, -65
            self.dends.append(dend)
        self.segments = 1 + sum(dend.nseg for dend in self.dends)
        detector = h.NetCon(self.soma(0.5)._ref_v, None, sec=self.soma)
        detector.threshold = -10
        pc.set_gid2node(gid, pc.id())
        pc.cell(gid, detector)

    def wire(self, cells: int, least_delay: float, pc: Any) -> None:
        def connect(source: int, target: Any, weight: float, delay: float) -> None:
            netcon = pc.gid_connect(source, target)
            netcon.weight[0], netcon.delay = weight, delay
            self.keep += [target, netcon]

        driven = synapse(self.soma(0.5))
        connect(self.gid - self.gid % RING + (self.gid - 1) % RING, driven, 0.05, 1)
        if self.gid % RING == 0:
            stim = h.NetStim()
            stim.start, stim.number = 0, 1
            self.keep += [stim, h.NetCon(stim, driven, 0, 1, 0.05)]
        shared = None if self.dends else synapse(self.soma(0.5))
        for _ in range(INPUTS):
            target = shared or synapse(self.dends[self.draw(len(self.dends))](0.5))
            connect(self.draw(cells), target, 1e-6, least_delay + self.draw(40) * DT)


def build(kind: str, count: int, pc: Any, gids: range | None = None) -> list[Any]:
    """Builds `gids`, by default this rank's share, of a network of `count` cells."""
    if kind in mechanisms.FOLDERS and not hasattr(h, "BenchGap" if kind in WITH_GAPS else "CxGaba"):
        load_mechanisms(str(mechanisms.build(kind)))
    h.dt = DT
    if gids is None:
        gids = range(pc.id(), count, pc.nhost())
    if kind in ("cortex", "channels"):
        return cortex.build(kind, gids, count, pc)
    cells = [Cell(kind, gid, pc) for gid in gids]
    for cell in cells:
        cell.wire(count, 0.1 if kind == "tight" else 1, pc)
    if kind in WITH_GAPS:  # each soma is joined to the one a ring further on, both ways
        for cell in cells:
            pc.source_var(cell.soma(0.5)._ref_v, cell.gid, sec=cell.soma)
            for other in (cell.gid - RING, cell.gid + RING):
                half = h.BenchGap(cell.soma(0.5))
                pc.target_var(half, half._ref_vpeer, other % count)
                cell.keep.append(half)
        pc.setup_transfer()
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("cells", type=int, help=f"a multiple of {RING}")
    parser.add_argument("tstop", type=float)
    parser.add_argument("--offload", action="store_true")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--permute", type=int, default=0, help="CoreNEURON's cell_permute")
    parser.add_argument("--verbose", type=int, default=0, help="CoreNEURON's verbose")
    parser.add_argument("--write", metavar="DIR", help="write a dataset instead of running")
    parser.add_argument("--gids", type=int, nargs=2, metavar=("FIRST", "END"), help="build only these cells")
    args = parser.parse_args()

    pc = h.ParallelContext()
    cells = build(args.kind, args.cells, pc, range(*args.gids) if args.gids else None)
    times, gids = h.Vector(), h.Vector()
    pc.spike_record(-1, times, gids)
    pc.nthread(args.threads)
    pc.set_maxstep(10)
    h.finitialize(-65)
    if args.write:
        import corerun

        corerun.write_dataset(args.write)
        return
    coreneuron.enable, coreneuron.gpu, coreneuron.verbose = args.offload, args.gpu, args.verbose
    if args.permute:
        coreneuron.cell_permute = args.permute
    start = time.perf_counter()
    pc.psolve(args.tstop)
    seconds = time.perf_counter() - start
    segments = sum(cell.segments for cell in cells)
    result = {
        "segments": segments,
        "seconds": seconds,
        "segment_steps_per_s": segments * round(args.tstop / DT) / seconds,
        "spikes": len(times),
        "raster": raster_hash(times, gids),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
