"""Runs one network twice, in NEURON and in corerun, and compares the spikes and the time taken.

CORENEURONLIB=$PWD/build/libcorerun.so python examples/network.py [--gpu] [--cells N] [--threads N]
"""

import argparse
import random
import sys
import time

from neuron import coreneuron, h

import corerun


class Cell:
    """A soma and a random tree of dendrites, all with Hodgkin-Huxley channels, driven by a Poisson source."""

    def __init__(self, gid, pc):
        self.random = random.Random(gid)
        self.soma = h.Section(name=f"soma{gid}")
        self.soma.L = self.soma.diam = 20
        self.sections = [self.soma]
        for k in range(12):
            dendrite = h.Section(name=f"dendrite{gid}_{k}")
            dendrite.connect(self.random.choice(self.sections))
            dendrite.L, dendrite.diam, dendrite.nseg = 100, 1, 9
            self.sections.append(dendrite)
        for section in self.sections:
            section.insert("hh")
        pc.set_gid2node(gid, pc.id())
        pc.cell(gid, h.NetCon(self.soma(0.5)._ref_v, None, sec=self.soma))

        self.drive = h.NetStim()
        self.drive.start, self.drive.interval, self.drive.number, self.drive.noise = 0, 30, 1e9, 1
        self.drive.noiseFromRandom123(gid, 0, 0)
        self.synapses = [h.ExpSyn(self.soma(0.5))]
        self.netcons = [h.NetCon(self.drive, self.synapses[0], 0, 1, 0.05)]

    def connect(self, cells, pc):
        for _ in range(20):
            self.synapses.append(h.Exp2Syn(self.random.choice(self.sections)(0.5)))
            netcon = pc.gid_connect(self.random.randrange(cells), self.synapses[-1])
            netcon.weight[0], netcon.delay = 2e-4, self.random.uniform(1, 3)
            self.netcons.append(netcon)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--cells", type=int, default=128)
    parser.add_argument("--threads", type=int, default=1, help="for both simulators")
    parser.add_argument("--tstop", type=float, default=100, help="ms")
    args = parser.parse_args()

    pc = h.ParallelContext()
    cells = [Cell(gid, pc) for gid in range(args.cells)]
    for cell in cells:
        cell.connect(args.cells, pc)
    times, gids = h.Vector(), h.Vector()
    pc.spike_record(-1, times, gids)
    pc.nthread(args.threads)
    pc.set_maxstep(10)

    def run(name, tstop):
        times.resize(0)
        gids.resize(0)
        h.finitialize(-65)
        start = time.perf_counter()
        pc.psolve(tstop)
        seconds = time.perf_counter() - start
        print(f"{name:28}{seconds:8.3f} s {len(times):7} spikes", flush=True)
        return sorted(zip(times, gids)), seconds

    segments = sum(section.nseg for section in h.allsec())
    print(f"{args.cells} cells, {segments} segments, {args.tstop:g} ms")
    want, neuron_seconds = run("NEURON", args.tstop)

    # With CORENEURONLIB set, this is all that a script needs.
    coreneuron.enable, coreneuron.gpu, coreneuron.verbose = True, args.gpu, 0

    run("corerun, compiling kernels", h.dt)
    if not corerun.last_run():
        return f"NEURON did not load corerun: set CORENEURONLIB={corerun.library_path()}"
    got, seconds = run(f"corerun on the {'GPU' if args.gpu else 'CPU'}", args.tstop)
    if got != want:
        return "The spikes differ."
    print(f"The spikes are identical. Speed-up, hand-over included: {neuron_seconds / seconds:.1f}x")
    return 0


if __name__ == "__main__":
    sys.exit(main())
