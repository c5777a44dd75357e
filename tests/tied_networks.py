"""Networks in which events meet: delays, intervals, rests, plays and samples all lie on one grid."""

import random

from support import ROOT, offload

MODS = ROOT / "tests" / "mod" / "ties"


def bystanders(h):
    """Cells that are connected to nothing, and have events just after each step and twice within it.

    When NEURON queues an event that is earlier than all others, the first of those others goes to the back of
    its ties. That is an accident of which cells share the queue. These cells prevent it, unless the ties are
    only a rounding error away."""
    cells = [h.NetStim() for _ in range(3)]
    for cell, start in zip(cells, [0.5e-10, 0.25 * h.dt, 0.75 * h.dt]):
        cell.start, cell.interval, cell.number = start, h.dt, 1e9
    return cells


class TiedNetwork:
    """Every network has every mechanism with unequal parameters, so that all share their kernels.

    No event without a delay may come a rounding error before others; see `bystanders`. So WATCH and delays of
    zero need a dt that adds up exactly, and the latter do not go with inputs from detectors, which NEURON
    sends 1e-10 ms late."""

    SIZE = 1  # multiplies the numbers of cells, plays and samplers

    def __init__(self, h, pc, seed):
        self.h, self.pc, self.random = h, pc, random.Random(seed)
        self.pick, self.uniform = self.random.choice, self.random.uniform
        h.dt, h.celsius, h.secondorder = self.pick([0.025, 0.05, 1 / 16, 1 / 32, 1 / 32]), 6.3, 0
        self.grid, self.span = self.pick([1, 1, 0.5, 0.25]), self.pick([1, 2, 3, 5])
        self.watches = h.dt in (1 / 16, 1 / 32)
        self.instant = self.watches and self.pick([False, True])
        self.keep, self.record, self.sources, self.somas = bystanders(h), {}, [], []
        self.times, self.ids = h.Vector(), h.Vector()
        self.stims, self.relays = self.some(self.stimulator, 4), self.some(self.relay, 5)
        self.tallies, self.gates = self.some(self.tally, 5), self.some(self.cell, 4)
        self.random.shuffle(self.sources)
        self.add_connections()
        for k in range(2 * self.SIZE):
            self.add_play(k)
            self.add_sampler(k)

    def some(self, make, most):
        return [make(k) for k in range(self.SIZE * self.random.randint(2, most))]

    def owns(self, cell):
        return True

    def on_grid(self, least=1):
        return self.grid * self.random.randint(least, self.span)

    def stimulator(self, k):
        stim = self.h.NetStim()
        stim.start, stim.interval, stim.number = self.on_grid(0), self.on_grid() * self.pick([1, 2]), 40 + k
        self.sources.append(stim)
        return stim

    def relay(self, k):
        relay = self.h.IntFire1()
        relay.tau, relay.refrac = 3 + k, self.on_grid() if k else self.grid * (self.span + 1)
        self.sources.append(relay)
        return relay

    def tally(self, k):
        tally = self.h.Tally()
        tally.level, tally.rest = self.uniform(0.3, 0.8), self.on_grid() if k else self.grid * (self.span + 1)
        tally.lead = self.grid * (k if k < 2 else self.pick([0, 0, 1]))
        tally.first = self.on_grid(0) if k % 2 else -1
        self.sources.append(tally)
        return tally

    def cell(self, k):
        """Cells differ only by their inputs, so they often fire in the same step."""
        soma = self.h.Section()
        soma.L = soma.diam = 20
        soma.insert("hh")
        gate, clamp = self.h.Gate(soma(0.5)), self.h.IClamp(soma(0.5))
        gate.width, gate.level = (
            self.on_grid() if k else self.grid * (self.span + 1),
            (-20 if self.watches else 200) - 1e-3 * k,
        )
        clamp.dur, clamp.amp = 0.5, 1
        self.keep.append(clamp)
        self.somas.append(soma)
        self.sources += [gate, soma]
        return gate

    def netcon(self, source, target):
        if source in self.somas:
            return self.h.NetCon(source(0.5)._ref_v, target, sec=source)
        return self.h.NetCon(source, target)

    def weight(self):
        return self.pick([1.1, 1.1, 0.6, 0.1]) + self.uniform(0, 0.1)

    def add_connections(self):
        self.netcons = []
        targets = self.relays + self.tallies + self.gates
        senders = [s for s in self.sources if not (self.instant and s in self.somas)]
        for _ in range(len(targets) * self.pick([1, 2, 3])):
            netcon = self.netcon(self.pick(senders), self.pick(targets))
            netcon.delay = 0 if self.instant and self.random.random() < 0.2 else self.on_grid()
            netcon.weight[0] = self.weight()
            self.netcons.append(netcon)
        for gid, source in enumerate(self.sources):
            self.pc.set_gid2node(gid, 0)
            self.pc.cell(gid, self.netcon(source, None))

    def list_in_order(self):
        """Most spikes go to one Vector that is compared unsorted."""
        for gid in range(3, len(self.sources)):
            self.pc.spike_record(gid, self.times, self.ids)

    def played(self, k):
        """A variable, and a source of values for it."""
        if k % 2:
            return self.pick(self.tallies)._ref_salt, lambda: self.random.randrange(99)
        return self.pick(self.stims)._ref_interval, self.on_grid

    def sampled(self, k):
        return self.pick(self.tallies if k % 2 else self.gates)

    def add_play(self, k):
        target, draw = self.played(k)
        values = self.h.Vector([draw() for _ in range(12)])
        steps = self.h.Vector(sorted(self.grid * self.random.randrange(16) for _ in values))
        values.play(target, self.pick([steps, self.on_grid()]))
        self.keep += [values, steps]

    def add_sampler(self, k):
        owner = self.sampled(k)
        times = self.h.Vector(sorted({self.grid * self.random.randrange(20) for _ in range(8)}))
        when = self.pick([times, self.on_grid()])
        if self.owns(owner):
            self.record[f"samples {k}"] = self.h.Vector().record(owner._ref_code, when)
        self.keep.append(times)

    def between(self, stop):
        """Sometimes adds an event, and sometimes leaves the next stretch to NEURON."""
        if self.random.random() < 0.3:
            self.pick(self.netcons).event((self.h.t // self.grid + 2) * self.grid)
        offload(self.random.random() < 0.75)

    def final(self):
        values = {
            f"code {k}": [cell.code] for k, cell in enumerate(self.tallies + self.gates) if self.owns(cell)
        }
        values |= {f"m {k}": [relay.m] for k, relay in enumerate(self.relays) if self.owns(relay)}
        return values | {"times": self.times, "ids": self.ids}

    def model(self):
        stops = [self.grid * self.random.randint(1, 18) for _ in range(self.pick([0, 1, 2]))]
        stops = sorted({*stops, *(self.uniform(0.2, 20) for _ in range(self.pick([0, 1]))), 20})
        hooks = {"initialised": self.list_in_order, "between": self.between, "final": self.final}
        return {"stops": stops, "record": self.record} | hooks


class SpreadNetwork(TiedNetwork):
    """For any number of threads and ranks. As in most scripts, gids rise in the order of creation, and
    NetCons are made target by target. No cell fires within finitialize, where NEURON decides the order.

    Every rank makes every cell, so that all share their kernels, but connects only its own."""

    SIZE = 4

    def stimulator(self, k):
        stim = super().stimulator(k)
        stim.start += self.grid
        return stim

    def tally(self, k):
        tally = super().tally(k)
        tally.first += self.grid * (tally.first == 0)
        return tally

    def played(self, k):
        """With threads, NEURON neither plays into an artificial cell nor samples one."""
        return self.pick(self.gates)._ref_width, self.on_grid

    def sampled(self, k):
        return self.pick(self.gates)

    def owns(self, cell):
        peers = next(cells for cells in (self.gates, self.somas, self.sources) if cell in cells)
        return peers.index(cell) % self.pc.nhost() == self.pc.id()

    def add_connections(self):
        self.sources = self.stims + self.relays + self.tallies + self.gates + self.somas
        for gid, source in enumerate(self.sources):
            if self.owns(source):
                self.pc.set_gid2node(gid, self.pc.id())
                self.pc.cell(gid, self.netcon(source, None))
        for target in self.relays + self.tallies + self.gates:
            for _ in range(self.pick([1, 2, 3])):
                gid, delay, weight = self.random.randrange(len(self.sources)), self.on_grid(), self.weight()
                if self.owns(target):
                    netcon = self.pc.gid_connect(gid, target)
                    netcon.delay, netcon.weight[0] = delay, weight
                    self.keep.append(netcon)

    def model(self, stops=(20,)):
        return {"stops": stops, "record": self.record, "final": self.final}
