"""Cells that are driven by two waveforms between them, in each of the ways to play one."""

import numpy as np

CELLS, POINTS, TSTOP = 12, 400, 60


def run(dataset):
    """Writes the dataset, and returns NEURON's spikes."""
    from neuron import h

    import corerun

    pc, kept = h.ParallelContext(), []
    times = h.Vector(0.15 * np.arange(POINTS) + 0.01)
    waves = [h.Vector(0.2 + 0.2 * np.sin(np.arange(POINTS) / period)) for period in (9, 14)]
    for gid in range(CELLS):
        soma = h.Section()
        soma.L, soma.diam = 20 + gid, 20
        soma.insert("hh")
        clamp = h.IClamp(soma(0.5))
        clamp.dur = 1e9
        wave = waves[gid % 2] if gid < 6 else waves[gid % 2].c()
        wave.play(clamp._ref_amp, *[(times, True), (times,), (0.13,)][gid % 3])
        pc.set_gid2node(gid, 0)
        pc.cell(gid, h.NetCon(soma(0.5)._ref_v, None, sec=soma))
        kept.append((soma, clamp, wave))
    when, who = h.Vector(), h.Vector()
    pc.spike_record(-1, when, who)
    pc.set_maxstep(10)
    h.finitialize(-65)
    corerun.write_dataset(str(dataset))
    pc.psolve(TSTOP)
    return sorted([int(gid), t] for t, gid in zip(when, who))
