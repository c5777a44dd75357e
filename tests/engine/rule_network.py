"""A small network of three populations, with a projection by each kind of rule."""

COUNTS = 14, 5, 6

MODS = {
    "tiring.mod": """
NEURON { POINT_PROCESS Tiring NONSPECIFIC_CURRENT i }
ASSIGNED { v i }
STATE { g }
INITIAL { g = 0 }
BREAKPOINT { SOLVE decay METHOD cnexp i = g*v }
DERIVATIVE decay { g' = -g/2 }
NET_RECEIVE(w, left) { INITIAL { left = 1 } g = g + w*left left = left/2 }
"""
}


class Neuron:
    def __init__(self, h, pc, gid, segments):
        self.soma, self.dendrite = h.Section(), h.Section()
        self.dendrite.connect(self.soma)
        self.soma.L = self.soma.diam = 15
        self.dendrite.L, self.dendrite.diam, self.dendrite.nseg = 120, 1, segments
        self.soma.insert("hh")
        self.dendrite.insert("pas")
        self.fast = [h.ExpSyn(self.soma(0.5)), h.Exp2Syn(self.dendrite(0.7))]
        self.fast[0].tau = 1
        self.tiring = [h.Tiring(self.soma(0.5))]
        self.noise = h.NetStim()
        self.noise.start, self.noise.interval, self.noise.noise, self.noise.number = 0, 10, 1, 1e9
        self.noise.noiseFromRandom123(gid, 4, 5)
        self.drive = h.NetCon(self.noise, self.fast[0], 0, 0.3, 0.004)
        pc.set_gid2node(gid, 0)
        pc.cell(gid, h.NetCon(self.soma(0.5)._ref_v, None, -15, 1, 0, sec=self.soma))
        self.varied = [self.soma(0.5)._ref_gkbar_hh, self.drive._ref_weight[0]]


class Metronome:
    """Some start at 0, so their first spike comes from the initialisation."""

    def __init__(self, h, pc, gid):
        self.stim = h.NetStim()
        self.stim.interval = 11
        pc.set_gid2node(gid, 0)
        pc.cell(gid, h.NetCon(self.stim, None))
        self.varied = [self.stim._ref_start]


def make_cell(h, pc, kind, gid):
    return Metronome(h, pc, gid) if kind == 2 else Neuron(h, pc, gid, 3 - 2 * kind)


def values_of(kind, k):
    return [1.5 * (k // 2)] if kind == 2 else [0.03 + 0.001 * k, 0.004 + 0.0003 * k]


RULES = [
    (0, 0, "fast", {"probability": 0.3, "weight": (0.0002, 0.002), "delay": (0.5, 6)}),
    (0, 1, "tiring", {"degree": 2, "weight": 0.004, "delay": (1, 2)}),
    (1, 0, "fast", {"degree": 9, "weight": (0.0001, 0.001), "delay": 1.5}),
    (2, 0, "fast", {"degree": 4, "weight": 0.003, "delay": (0.7, 20)}),
    (2, 1, "fast", {"probability": 1, "weight": 0.0005, "delay": 3}),
    (1, 1, "fast", {"degree": 1, "weight": 0.001, "delay": (0.04, 1)}),
]


def write_network(folder):
    from neuron import h

    import corerun

    pc, network = h.ParallelContext(), corerun.Network(seed=7)
    templates = {kind: make_cell(h, pc, kind, 100 + kind) for kind in (1, 2, 0)}
    populations = []
    for kind, count in enumerate(COUNTS):
        columns = zip(*(values_of(kind, k) for k in range(count)))
        populations.append(network.population(100 + kind, count, zip(templates[kind].varied, columns)))
    projections = [
        network.connect(
            populations[source], populations[target], getattr(templates[target], synapses), **rule
        )
        for source, target, synapses, rule in RULES
    ]
    network.write(folder)
    return [network.connections(projection).tolist() for projection in projections]
