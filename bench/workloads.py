"""The benchmark networks of benchmarks.md, built in NEURON. This file is their definition.

    python workloads.py ring|active|points|tight|gaps CELLS TSTOP [--offload] [--gpu] [--threads N]

Prints one JSON line. --offload sets coreneuron.enable, so CORENEURONLIB decides which engine runs.
"""

import argparse
import hashlib
import json
import time

from neuron import coreneuron, h

RING, INPUTS, DT = 16, 100, 0.025


class Draws:
    def __init__(self, gid):
        self.x = (gid + 1) * 2654435761 % 2**32

    def __call__(self, n):
        self.x = (1664525 * self.x + 1013904223) % 2**32
        return (self.x >> 8) % n


def synapse(segment):
    syn = h.ExpSyn(segment)
    syn.tau, syn.e = 2, 0
    return syn


class Cell:
    def __init__(self, kind, gid, pc):
        self.gid, self.draw, self.dends, self.keep = gid, Draws(gid), [], []
        self.soma = h.Section(name="soma")
        self.soma.L = self.soma.diam = 12.6157
        self.soma.Ra = 100
        self.soma.insert("hh")
        for i in range(0 if kind == "points" else 16 + self.draw(31)):
            dend = h.Section(name="dend")
            dend.connect((self.dends[self.draw(i)] if i else self.soma)(1))
            dend.nseg = 1 + 2 * self.draw(8)
            dend.L, dend.diam, dend.Ra = 12.5 * dend.nseg, 1, 100
            if kind == "active":
                dend.insert("hh")
            else:
                dend.insert("pas")
                dend.g_pas, dend.e_pas = 1e-4, -65
            self.dends.append(dend)
        detector = h.NetCon(self.soma(0.5)._ref_v, None, sec=self.soma)
        detector.threshold = -10
        pc.set_gid2node(gid, pc.id())
        pc.cell(gid, detector)

    def wire(self, cells, least_delay, pc):
        def connect(source, target, weight, delay):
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


def build(kind, count, pc):
    cells = [Cell(kind, gid, pc) for gid in range(pc.id(), count, pc.nhost())]
    for cell in cells:
        cell.wire(count, 0.1 if kind == "tight" else 1, pc)
    if kind == "gaps":  # each soma is joined to the one a ring further on, both ways
        for cell in cells:
            pc.source_var(cell.soma(0.5)._ref_v, cell.gid, sec=cell.soma)
            for other in (cell.gid - RING, cell.gid + RING):
                half = h.BenchGap(cell.soma(0.5))
                pc.target_var(half, half._ref_vpeer, other % count)
                cell.keep.append(half)
        pc.setup_transfer()
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["ring", "active", "points", "tight", "gaps"])
    parser.add_argument("cells", type=int, help=f"a multiple of {RING}")
    parser.add_argument("tstop", type=float)
    parser.add_argument("--offload", action="store_true")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()

    pc = h.ParallelContext()
    cells = build(args.kind, args.cells, pc)
    times, gids = h.Vector(), h.Vector()
    pc.spike_record(-1, times, gids)
    pc.nthread(args.threads)
    pc.set_maxstep(10)
    h.dt = DT
    h.finitialize(-65)
    coreneuron.enable, coreneuron.gpu, coreneuron.verbose = args.offload, args.gpu, 0
    start = time.perf_counter()
    pc.psolve(args.tstop)
    seconds = time.perf_counter() - start
    segments = sum(1 + sum(d.nseg for d in cell.dends) for cell in cells)
    raster = sorted((round(t / DT), int(gid)) for t, gid in zip(times, gids))
    print(
        json.dumps(
            {
                "segments": segments,
                "seconds": seconds,
                "segment_steps_per_s": segments * round(args.tstop / DT) / seconds,
                "spikes": len(raster),
                "raster": hashlib.sha256(repr(raster).encode()).hexdigest()[:12],
            }
        )
    )


if __name__ == "__main__":
    main()
