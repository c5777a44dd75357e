"""What the scenarios are built from. Importing this starts NEURON."""

import gc
import os
import warnings

from neuron import coreneuron, h

import corerun

h.load_file("stdrun.hoc")
pc, cvode = h.ParallelContext(), h.CVode()
ON_GPU = os.environ.get("CORERUN_TEST_DEVICE") == "gpu"
_nets = []


class Net:
    """A ring of spiking cells, each with a dendrite. Scenarios add to it, and record into `record`."""

    def __init__(self, advance, count=3, gids=True):
        _nets.append(self)
        self.advance, self.keep, self.record = advance, [], {}
        self.times, self.gids = h.Vector(), h.Vector()
        self.somas, self.dendrites, self.synapses, self.clamps, self.detectors = [], [], [], [], []
        for gid in range(count):
            self.add_cell(gid, gids)
        self.links = [self.connect(k, self.synapses[(k + 1) % count], 2.3 + k) for k in range(count)]

    def add_cell(self, gid, with_gid):
        soma, dendrite = h.Section(name=f"soma{gid}"), h.Section(name=f"dendrite{gid}")
        soma.L = soma.diam = 20
        dendrite.L, dendrite.diam, dendrite.nseg = 150, 1.5, 3
        dendrite.connect(soma)
        soma.insert("hh")
        dendrite.insert("pas")
        clamp = h.IClamp(soma(0.5))
        clamp.delay, clamp.dur, clamp.amp = 1 + gid, 1e9, 0.2 + 0.05 * gid
        detector = h.NetCon(soma(0.5)._ref_v, None, sec=soma)
        if with_gid:
            pc.set_gid2node(gid, pc.id())
            pc.cell(gid, detector)
        detector.record(self.times, self.gids, gid)
        self.somas.append(soma)
        self.dendrites.append(dendrite)
        self.synapses.append(h.ExpSyn(dendrite(0.5)))
        self.clamps.append(clamp)
        self.detectors.append(detector)
        self.watch(f"v{gid}", soma(0.5)._ref_v, sec=soma)

    def connect(self, cell, target, delay, *weights):
        netcon = h.NetCon(self.somas[cell](0.5)._ref_v, target, sec=self.somas[cell])
        netcon.delay = delay
        for k, weight in enumerate(weights or [0.004]):
            netcon.weight[k] = weight
        return netcon

    def hold(self, thing):
        self.keep.append(thing)
        return thing

    def watch(self, name, *arguments, sec=None):
        self.record[name] = h.Vector().record(*arguments, sec=sec or self.somas[0])

    def start(self):
        pc.set_maxstep(10)
        h.finitialize(-65)

    def results(self, **more):
        """After a few steps of NEURON's own, which show that it has been given a state it can go on from."""
        for _ in range(60):
            h.fadvance()
        record = {name: list(values) for name, values in (self.record | more).items()}
        record["order of the spikes"] = list(self.gids)
        return {"spikes": sorted(zip(self.gids, self.times)), "record": record, "t": h.t}


def reset():
    while _nets:  # callbacks tie a Net into cycles that Python cannot see
        vars(_nets.pop()).clear()
    gc.collect()
    pc.gid_clear()
    pc.nthread(1)
    cvode.active(0)
    cvode.queue_mode(0)
    cvode.use_fast_imem(0)
    h.dt, h.steps_per_ms, h.celsius, h.secondorder, h.stoprun = 0.025, 40, 6.3, 0, 0
    h.setdt()


def run_once(scenario, route, offloaded):
    """`route` is "library", or under the layer "psolve" or "continuerun". Adds the account of each call."""
    accounts = []

    def advance(tstop):
        with coreneuron(enable=offloaded and route == "library", gpu=ON_GPU, verbose=0):
            (h.continuerun if route == "continuerun" else pc.psolve)(tstop)
        accounts.append(corerun.last_run())

    advance.route = route
    if offloaded and route != "library":
        corerun.enable(gpu=ON_GPU)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = scenario(advance)
    finally:
        corerun.disable()
        reset()
    return result | {"accounts": accounts, "warnings": [str(warning.message) for warning in caught]}


def run_both_ways(scenarios, route):
    """By name, NEURON's result and ours, or the error that one of them raised."""
    outcomes = {}
    for scenario in scenarios:
        try:
            outcomes[scenario.__name__] = [
                run_once(scenario, route, offloaded) for offloaded in (False, True)
            ]
        except RuntimeError as error:
            outcomes[scenario.__name__] = str(error)
    return outcomes
