"""A small network with one of everything that a file must carry. For NEURON 8.2 and 9, on any ranks."""

import math
from pathlib import Path

MODS = Path(__file__).parent / "mod"
CELLS, COUNTER, INPUT, TSTOP = 6, 50, 900, 60.0
PATTERN = [(3.1, INPUT), (3.1, INPUT + 1), (12.26, INPUT), (33.0, INPUT), (33.0, INPUT), (47.9, INPUT + 1)]


def lfp_weights(gid, compartment):
    return [1 / (1 + gid + compartment), (-1) ** compartment * 0.25]


class Cell:
    def __init__(self, h, pc, gid):
        self.soma, self.dend = h.Section(name=f"soma{gid}"), h.Section(name=f"dend{gid}")
        self.soma.L, self.soma.diam, self.soma.nseg = 20, 18 + gid, 3
        self.dend.L, self.dend.diam, self.dend.nseg = 200, 1.5, 1 + 2 * (gid % 2)
        self.dend.connect(self.soma(1))
        self.soma.insert("hh")
        self.soma.insert("pool")
        self.dend.insert("pas")
        self.dend.e_pas = -65
        self.segments = [*self.soma, *self.dend]
        self.ring, self.noise = h.Tiring(self.dend(0.5)), h.ExpSyn(self.soma(0.5))
        self.stim = h.NetStim()
        self.stim.start, self.stim.interval, self.stim.number, self.stim.noise = 0, 15, 1e9, gid % 3 / 2
        self.stim.noiseFromRandom123(gid, 7, 1)
        pc.set_gid2node(gid, pc.id())
        detector = h.NetCon(self.soma(0.5)._ref_v, None, sec=self.soma)
        detector.threshold = -10
        pc.cell(gid, detector)
        self.keep = [h.NetCon(self.stim, self.noise, 0, 0.7, 0.002 + 0.0005 * gid)]

    def listen(self, pc, gid, target, delay, weight):
        self.keep.append(pc.gid_connect(gid, target))
        self.keep[-1].delay, self.keep[-1].weight[0] = delay, weight


def couple(h, pc, cells, gaps):
    for gid, cell in cells.items():
        coupler = h.Coupler(cell.soma(0.5))
        cell.keep.append(coupler)
        coupler.g = 0.002 * (gid == 1)
        h.setpointer(cells[0 if gid == 1 else gid].soma(0.5)._ref_v, "seen", coupler)
        if gaps and gid in (3, 4):
            coupler.g_gap = 0.002
            pc.source_var(cell.soma(0.5)._ref_v, gid, sec=cell.soma)
            pc.target_var(coupler, coupler._ref_other, 7 - gid)
    if gaps:
        pc.setup_transfer()


def build(h, pc, gaps=True):
    h.CVode().cache_efficient(1)
    h.tau_pool = 17.5
    cells = {gid: Cell(h, pc, gid) for gid in range(CELLS) if gid // 2 % pc.nhost() == pc.id()}
    if 0 in cells:
        first = cells[0]
        counter, clamp = h.IntFire1(), h.IClamp(first.soma(0.5))
        counter.tau, counter.refrac, clamp.dur = 50, 2, 1e9
        pc.set_gid2node(COUNTER, pc.id())
        pc.cell(COUNTER, h.NetCon(counter, None))
        times, amplitudes = h.Vector([0, 20, 40, 100]), h.Vector([0, 0.25, 0, 0.1])
        amplitudes.play(clamp._ref_amp, times, True)
        first.keep += [counter, clamp, times, amplitudes]
        for gid in range(CELLS):
            first.listen(pc, gid, counter, 1.1 + 0.03 * gid, 0.4)
    for gid, cell in cells.items():
        cell.listen(pc, (gid - 1) % CELLS, cell.ring, 2.5 + 0.7 * gid, 0.004)
        cell.listen(pc, INPUT + gid % 2, cell.noise, 1.3, 0.004)
    couple(h, pc, cells, gaps)
    return cells


def register_sections(h, pc, cells):
    for gid, cell in cells.items():
        first = 0
        for number, (name, section) in enumerate([("soma", cell.soma), ("dend", cell.dend)]):
            nodes = [segment.node_index() for segment in section]
            factors = [w for k in range(len(nodes)) for w in lfp_weights(gid, first + k)]
            numbers = h.Vector([10 + number] * len(nodes))
            pc.nrnbbcore_register_mapping(gid, name, numbers, h.Vector(nodes), h.Vector(factors), 2)
            first += len(nodes)


def record(h, cells):
    h.CVode().use_fast_imem(1)
    traces = {}
    for gid, cell in cells.items():
        for k, segment in enumerate(cell.segments):
            traces[f"v {gid} {k}"] = segment._ref_v
            traces[f"i {gid} {k}"] = segment._ref_i_membrane_
        middle = cell.soma(0.5)
        traces |= {
            f"m_hh {gid}": middle.hh._ref_m,
            f"ko {gid}": middle._ref_ko,
            f"ina {gid}": middle._ref_ina,
        }
        traces |= {f"shell_pool[1] {gid}": middle.pool._ref_shell[1], f"Tiring.g {gid}": cell.ring._ref_g}
    return {name: h.Vector().record(reference) for name, reference in traces.items()}


def skip_forward(h, span):
    dt, h.dt, h.t = h.dt, span / 10, -1e9
    for _ in range(10):
        h.fadvance()
    h.dt, h.t = dt, 0


def run(h, pc, options):
    """Writes the files that `options` ask for, and returns NEURON's own result."""
    cells = build(h, pc, options.get("gaps", True))
    h.celsius, h.dt = options.get("celsius", 6.3), options.get("dt", 0.025)
    h.Random().Random123_globalindex(options.get("seed", 0))
    h.CVode().queue_mode(options.get("binqueue", 0), 0)
    traces = record(h, cells) if options.get("record") else {}
    if options.get("pattern"):
        stimulus, pattern = h.PatternStim(), [h.Vector(column) for column in zip(*PATTERN)]
        stimulus.play(*pattern)
    times, gids = h.Vector(), h.Vector()
    pc.spike_record(-1, times, gids)
    pc.set_maxstep(10)
    h.finitialize(options.get("voltage", -65))
    if "mapped" in options:
        register_sections(h, pc, cells)
    for key in ("nrncore", "mapped"):
        if key in options:
            pc.nrncore_write(options[key])
    if "skip" in options:
        skip_forward(h, options["skip"])
    for t, directory in options.get("datasets", []):
        import corerun

        if t:
            pc.psolve(t)
        corerun.write_dataset(directory)
    pc.psolve(TSTOP)
    assert math.isclose(h.t, TSTOP)
    spikes = sorted([int(gid), t] for gid, t in zip(gids, times))
    return {"spikes": spikes, "traces": {name: list(vector) for name, vector in traces.items()}}


def run_alone(**options):
    from neuron import h

    return run(h, h.ParallelContext(), options)
