"""Seeded random networks, compared with NEURON. To try many seeds by hand:

PYTHONPATH=tests python tests/random_networks.py FIRST END [--device cpu|emulated|gpu] [--jobs N] ...
"""

import argparse
import gc
import importlib.metadata
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import cable_networks
import random_stops
import tied_networks
from support import BENCH, CPU, EMULATED, GPU, call, difference, offload
from support.child import advance, last_summary

MODS = [
    BENCH / "mod" / "gaps",
    tied_networks.MODS,
    *(BENCH / "mod" / "cortex" / f"cx_{name}.mod" for name in ("cahva", "pool", "sk", "gaba")),
]
SEEDS_PER_PROCESS = 400


class Network:
    """Unless `varied`, every network has every mechanism with unequal parameters, so that all share their
    kernels. Without `ties`, no two events reach one target at once, which NEURON's threads would order."""

    THREADS = (1, 1, 1, 2, 3)

    def __init__(self, h, pc, seed, ties, varied):
        self.h, self.pc, self.ties, self.varied = h, pc, ties, varied
        self.random = random.Random(seed)
        self.pick, self.uniform = self.random.choice, self.random.uniform
        h.dt = self.pick([0.025, 0.025, 0.0125, 0.05, 1 / 32])
        h.celsius = self.uniform(6, 16)
        h.secondorder = self.pick([0, 0, 1, 2])
        self.threads = self.pick(self.THREADS)
        # NEURON itself refuses a delay of a step or less between threads.
        self.least_delay = self.pick([0, 0, h.dt, 0.1, 1]) + (2 * h.dt if self.threads > 1 else 0)
        self.keep, self.points, self.netcons, self.sources, self.record = [], [], [], [], {}
        self.cells = [self.cell() for _ in range(self.random.randint(2, 7))]
        self.segments = [segment for cell in self.cells for section in cell for segment in section]
        self.add_clamps()
        self.add_stimulators(seed)
        self.add_relays()
        self.add_synapses(seed)
        if self.random.random() < 0.3:
            self.add_gaps()
        elif not varied:
            self.add_idle_gaps()
        pc.nthread(self.threads)
        for k in range(3):
            self.watch(f"v{k}", self.pick(self.segments)._ref_v)

    def some(self, most):
        return range(self.random.randint(0 if self.varied else 2, most))

    def watch(self, name, ref, owner=None):
        self.record[name] = self.h.Vector().record(*[owner] * bool(owner), ref)

    def give_gid(self, netcon):
        gid = 3 * len(self.sources) + self.random.randrange(3)
        self.pc.set_gid2node(gid, 0)
        self.pc.cell(gid, netcon)
        self.sources.append(gid)

    def add_detector(self, segment):
        netcon = self.h.NetCon(segment._ref_v, None, sec=segment.sec)
        netcon.threshold = self.uniform(-30, 0)
        self.give_gid(netcon)

    def cell(self):
        sections = [self.h.Section()]
        soma = sections[0]
        soma.L = soma.diam = self.uniform(10, 30)
        shape = self.pick([lambda: soma, lambda: sections[-1], lambda: self.pick(sections)])
        for _ in range(self.pick([0, 1, 3, 6, 12] if self.varied or len(self.sources) > 1 else [2, 7])):
            section = self.h.Section()
            section.connect(shape()(self.pick([1, 1, 1, 0, 0.5, 0.3])), self.pick([0, 0, 0, 1]))
            section.nseg, section.L = self.pick([1, 2, 3, 7]), self.uniform(10, 120)
            section.diam = self.uniform(0.5, 3)
            sections.append(section)
        for section in sections:
            self.add_membrane(section, section is soma)
        self.add_detector(soma(0.5))
        if len(sections) > 1 and self.random.random() < 0.3:
            self.add_detector(sections[-1](0.5))
        return sections

    def add_membrane(self, section, soma):
        section.Ra, section.cm = self.uniform(50, 200), self.uniform(0.8, 1.5)
        if soma or self.random.random() < 0.3:
            section.insert("hh")
            for segment in section:
                segment.hh.gnabar = self.uniform(0.1, 0.14)
        if not soma:
            section.insert("pas")
            section.g_pas, section.e_pas = self.uniform(5e-5, 3e-4), self.uniform(-70, -60)
        if self.random.random() < 0.2 or (soma and not self.varied and len(self.sources) < 2):
            for name in ("cx_cahva", "cx_sk", "cx_pool"):
                section.insert(name)
            section.gbar_cx_cahva, section.gbar_cx_sk = self.uniform(1e-4, 2e-3), self.uniform(1e-4, 1e-3)

    def add_clamps(self):
        for k in self.some(4):
            clamp = self.h.IClamp(self.pick(self.cells)[0](0.5))
            clamp.delay, clamp.dur, clamp.amp = self.uniform(0, 5), self.uniform(1, 30), self.uniform(0.1, 1)
            self.points.append(clamp)
            if k == 0:
                times = self.h.Vector(sorted(self.pick([1, 5, self.uniform(0, 30)]) for _ in range(5)))
                times[0], times[4] = 0, 30
                values = self.h.Vector([self.uniform(-0.1, 0.6) for _ in range(5)])
                values.play(clamp, clamp._ref_amp, times, True)
                self.keep += [times, values]

    def add_source(self, process):
        self.points.append(process)
        if self.random.random() < 0.7:
            self.give_gid(self.h.NetCon(process, None))
        else:
            self.sources.append(process)

    def add_stimulators(self, seed):
        for k in self.some(4):
            stim = self.h.NetStim()
            stim.start, stim.interval = self.pick([0, 1, 2]) * k + self.pick([0, 0.01]), self.uniform(1, 8)
            stim.number, stim.noise = self.pick([1, 3, 1e9]) + k, 0 if k == 0 else self.uniform(0.1, 1)
            stim.noiseFromRandom123(seed, k, 0)
            self.add_source(stim)

    def add_relays(self):
        """IntFire2 is never refractory, so it listens only to what was made before it: no loop runs away."""
        relays = []
        for _ in self.some(3):
            relay = self.h.IntFire1()
            relay.tau, relay.refrac = self.uniform(2, 10), self.uniform(1, 4)
            self.add_source(relay)
            relays.append(relay)
        for _ in self.some(2):
            relay = self.h.IntFire2()
            relay.taum, relay.taus, relay.ib = self.uniform(2, 5), self.uniform(6, 9), self.uniform(0, 1.3)
            self.connect(relay, self.uniform(0.2, 1), self.least_delay + self.uniform(0, 2))
            self.add_source(relay)
        for relay in relays:
            for _ in range(self.random.randint(1, 3) if self.ties else 1):
                self.connect(relay, self.uniform(0.4, 1.5), self.delay())

    def delay(self):
        steps = self.random.randrange(60) * self.h.dt
        extra = [0, 0, steps, steps + self.h.dt / 2, self.uniform(0, self.h.dt), self.uniform(0, 8), 1e7]
        return self.least_delay + self.pick(extra)

    def connect(self, target, weight, delay):
        source = self.pick(self.sources)
        if isinstance(source, int):
            netcon = self.pc.gid_connect(source, target)
        else:
            netcon = self.h.NetCon(source, target)
        netcon.weight[0], netcon.delay = weight, delay
        self.netcons.append(netcon)

    def synapse(self, kind, seed):
        # Now and then on the end of a section, which has no area.
        site = self.pick(self.segments)
        synapse = kind(site.sec(self.pick([0, 1])) if self.random.random() < 0.1 else site)
        if kind == self.h.ExpSyn:
            synapse.tau, synapse.e = self.uniform(0.5, 4), self.uniform(-10, 10)
        elif kind == self.h.Exp2Syn:
            synapse.tau1, synapse.tau2 = self.uniform(0.1, 0.5), self.uniform(1, 5)
        else:
            synapse.chance = self.uniform(0.3, 1)
            synapse.rng.set_ids(seed, len(self.points), 1)
        self.points.append(synapse)
        return synapse

    def add_synapses(self, seed):
        drawing = [self.h.CxGaba] if hasattr(self.h, "CxGaba") else []
        for kind in (self.h.ExpSyn, self.h.Exp2Syn, *drawing):
            for _ in self.some(12):
                synapse = self.synapse(kind, seed)
                for _ in range(self.pick([0, 1, 2, 5]) if self.ties and kind not in drawing else 1):
                    self.connect(synapse, self.uniform(0.001, 0.02), self.delay())
                self.watch(str(kind), synapse._ref_g, synapse)

    def add_gaps(self):
        ends = self.random.sample(self.segments, min(len(self.segments) // 2, self.pick([1, 2, 3])) * 2)
        for k, segment in enumerate(ends):
            self.pc.source_var(segment._ref_v, k, sec=segment.sec)
            half = self.h.BenchGap(segment)
            half.g = self.uniform(1e-4, 2e-3)
            self.pc.target_var(half, half._ref_vpeer, k ^ 1)
            self.points.append(half)
        self.pc.setup_transfer()

    def add_idle_gaps(self):
        for _ in range(2):
            half = self.h.BenchGap(self.pick(self.segments))
            half.g, half.vpeer = self.uniform(1e-5, 1e-4), self.uniform(-70, -60)
            self.points.append(half)

    def between(self, stop):
        """Changes something, and sometimes leaves the next stretch to NEURON."""
        if self.netcons:
            self.pick(self.netcons).weight[0] *= self.uniform(0.5, 1.5)
        self.pick(self.cells)[0].gnabar_hh *= self.uniform(0.9, 1.1)
        offload(self.random.random() < 0.75)

    def final(self):
        values = {"v": [segment.v for cell in self.cells for section in cell for segment in section.allseg()]}
        for name in ("m_hh", "n_hh", "ina", "cai", "eca", "z_cx_sk", "i_pas"):
            values[name] = [getattr(segment, name) for segment in self.segments if hasattr(segment, name)]
        for name in ("g", "i", "m", "last"):
            values[f"point {name}"] = [getattr(point, name) for point in self.points if hasattr(point, name)]
        return values

    def model(self):
        on_grid = [self.random.randint(1, 600) * self.h.dt for _ in range(self.pick([0, 1, 2]))]
        stops = sorted([*on_grid, *(self.uniform(0.2, 30) for _ in range(self.pick([0, 1]))), 20])
        hooks = {"between": self.between, "final": self.final}
        return {"stops": stops, "record": self.record, "v_init": self.uniform(-70, -62)} | hooks


class ReseededNetwork(Network):
    """Seeds its streams again between runs, and runs several trials."""

    def between(self, stop):
        super().between(stop)
        streams = [point.rng for point in self.points if hasattr(point, "rng")]
        streams += [point.ranvar for point in self.points if hasattr(point, "ranvar")]
        for stream in self.random.sample(streams, min(len(streams), self.pick([0, 1, 4]))):
            if self.random.random() < 0.7:
                stream.set_ids(*(self.random.randrange(1000) for _ in range(3)))
            else:
                stream.set_seq(self.random.randrange(40))
        if self.random.random() < 0.4:
            self.h.Random().Random123_globalindex(self.random.randrange(1000))
        if self.random.random() < 0.4:
            self.trials |= {f"{name} at {stop}": values for name, values in super().final().items()}
            self.h.finitialize(-65)

    def final(self):
        return super().final() | self.trials

    def model(self):
        self.trials = {}
        return super().model() | {"stops": [*sorted(self.uniform(1, 10) for _ in range(3)), 12]}


class ThreadedNetwork(Network):
    """Has several threads, in each of which the cells write a GLOBAL."""

    THREADS = (2, 2, 3)

    def add_membrane(self, section, soma):
        super().add_membrane(section, soma)
        if soma or self.random.random() < 0.3:
            section.insert("share")
            section.part_share = self.uniform(0, 20)

    def final(self):
        return super().final() | {"seen": [cell[0](0.5).seen_share for cell in self.cells]}


class VariableStepNetwork(Network):
    """Runs under CVode, with a global or a local step. With threads, NEURON's global step does not repeat."""

    THREADS = (1, 1, 2)

    def add_gaps(self):
        self.add_idle_gaps()

    def between(self, stop):
        self.h.cvode.re_init()

    def run(self, stop):
        ways = [self.h.continuerun, self.h.cvode.solve] + [self.pc.psolve] * (self.least_delay > 0.05)
        self.pick(ways)(stop)

    def watch(self, name, ref, owner=None):
        if owner:  # a local step must know the cell
            super().watch(name, ref, owner)

    def final(self):
        self.h.cvode.use_local_dt(False)
        self.h.cvode_active(False)
        return super().final()

    def model(self):
        self.h.load_file("stdrun.hoc")
        self.h.cvode_active(True)
        self.h.cvode.use_local_dt(self.threads > 1 or self.random.random() < 0.3)
        self.h.cvode.condition_order(self.pick([1, 2]))
        self.h.cvode.atol(self.pick([1e-2, 1e-3, 1e-5]))
        return super().model() | {"run": self.run}


class LayeredNetwork(cable_networks.Layers, Network):
    pass


class SplitNetwork(cable_networks.Splits, Network):
    pass


class TalkingNetwork(random_stops.Talk, Network):
    pass


NETWORKS = {
    "plain": Network,
    "reseeded": ReseededNetwork,
    "threaded": ThreadedNetwork,
    "layered": LayeredNetwork,
    "split": SplitNetwork,
    "talking": TalkingNetwork,
    "variable": VariableStepNetwork,
}

# Seeds take these in turn.
KINDS = ["plain", "tied", "reseeded", "tied", "threaded", "plain", "layered", "split"]


def build(h, pc, seed, kind, exact, varied):
    h.Random().Random123_globalindex(0)
    h.CVode().use_mxb(False)  # NEURON keeps the sparse matrix of an earlier network's layers
    kinds = KINDS[:-2] if exact else KINDS  # the last two solve in another order than NEURON
    kind = kind or kinds[seed % len(kinds)]
    if kind == "tied":
        return tied_networks.TiedNetwork(h, pc, seed)
    return NETWORKS[kind](h, pc, seed, not exact, varied)


def try_seeds(seeds, exact, varied, kind):
    """Returns the differences, and the number of spikes that were compared."""
    from neuron import h

    import corerun

    pc, flags, device = h.ParallelContext(), os.environ["CORERUN_ARGS"], os.environ["CORERUN_TEST_DEVICE"]

    def run(seed, device):
        print("seed", seed, device, file=sys.stderr, flush=True)
        os.environ["CORERUN_TEST_DEVICE"] = device
        try:
            model = build(h, pc, seed, kind, exact, varied).model()
            if device and "run" in model:
                corerun.enable(gpu=device == "gpu", strict=True)
            return advance(h, pc, model, "run" in model)
        finally:
            model = None
            pc.gid_clear()
            gc.collect()
            pc.nthread(1)

    differences, spikes = [], 0
    for seed in seeds:
        pick = random.Random(seed).choice
        options = pick(["", "--threads 2"]), pick(["", "--tile-nodes 1", "--tile-nodes 60"])
        os.environ["CORERUN_ARGS"] = " ".join([flags, *options, pick(["", "", "--event-capacity 1"])])
        want, before = run(seed, ""), last_summary()
        got = run(seed, device)
        assert last_summary() != before, f"seed {seed} did not reach our engine"
        corerun.disable()
        if why := difference(want, got, exact):
            differences.append(f"seed {seed}: {why}")
        spikes += len(want["spikes"])
    return differences, spikes


def compare_seeds(seeds, device, exact=False, varied=False, kind=None):
    flags = ["--exact"] * exact
    return call(
        try_seeds,
        list(seeds),
        exact,
        varied,
        kind,
        device=device,
        flags=flags,
        mods=MODS[:-1] if importlib.metadata.version("neuron").startswith("8.") else MODS,  # it has no RANDOM
        expect_engine=False,
    )


def main():
    devices = {device.name: device for device in (CPU, EMULATED, GPU)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int)
    parser.add_argument("--device", choices=devices, default="cpu")
    parser.add_argument("--exact", action="store_true")
    parser.add_argument("--varied", action="store_true", help="vary the mechanisms, and so the kernels")
    parser.add_argument("--kind", choices=[*NETWORKS, "tied"], help="by default the seed decides")
    parser.add_argument("--jobs", type=int, default=1, help="processes at a time")
    args = parser.parse_args()
    seeds = range(args.first, args.end)
    size = min(SEEDS_PER_PROCESS, -(-len(seeds) // args.jobs))
    shares = [seeds[k : k + size] for k in range(0, len(seeds), size)]

    def compare(share):
        return compare_seeds(share, devices[args.device], args.exact, args.varied, args.kind)

    failed = 0
    with ThreadPoolExecutor(args.jobs) as pool:
        for share, (differences, spikes) in zip(shares, pool.map(compare, shares)):
            print(*differences, f"{share}: {spikes} spikes, {len(differences)} differ", sep="\n", flush=True)
            failed += len(differences)
    print(f"{len(seeds)} networks, {failed} differ")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
