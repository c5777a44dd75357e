"""Two cells with every feature that a sweep has to copy or to share."""

from support import BENCH, ROOT

CROWDED_MODS = [
    BENCH / "mod" / "gaps",
    ROOT / "tests" / "bridge" / "flip.mod",
    ROOT / "tests" / "mod" / "explicit" / "through_pointer.mod",
    *(ROOT / "tests" / "mod" / "verbatim" / f"{name}.mod" for name in ("serialised", "train_in_field")),
]


def graded_cell(h, pc, gid):
    soma, dendrite = h.Section(), h.Section()
    soma.L = soma.diam = 15
    dendrite.L, dendrite.diam, dendrite.nseg = 150, 1, 3 + gid
    dendrite.connect(soma)
    for k, segment in enumerate([*soma.insert("hh"), *dendrite.insert("hh").insert("pas")]):
        segment.gnabar_hh, segment.ek, segment.cm = 0.14 - 0.02 * k, -77 - k, 1 + k / 10
    for segment in dendrite:
        segment.g_pas, segment.e_pas = 2e-4 * segment.x, -65 - segment.x
    pc.set_gid2node(gid, 0)
    pc.cell(gid, h.NetCon(soma(0.5)._ref_v, None, sec=soma))
    pc.source_var(soma(0.5)._ref_v, gid, sec=soma)
    return soma, dendrite


def crowded(h, pc, plastic=False):
    """All that copies share, and all that they must not. `plastic` adds changing weights and VERBATIM."""
    h.CVode().use_fast_imem(1)
    cells = [graded_cell(h, pc, gid) for gid in range(2)]
    gaps = [h.BenchGap(soma(0.5)) for soma, _ in cells]
    for gid, gap in enumerate(gaps):
        pc.target_var(gap, gap._ref_vpeer, 1 - gid)
    pc.setup_transfer()
    synapses = [h.Exp2Syn(segment) for _, dendrite in cells for segment in dendrite]
    stim, pattern = h.NetStim(), h.PatternStim()
    stim.interval = 9.1
    vectors = [h.Vector(values) for values in ([3.3, 14.1], [50, 50], [1.2, 8.8, 17], [0.02, -0.01, 0.05])]
    pattern.play(*vectors[:2])
    netcons = [h.NetCon(stim, synapse) for synapse in synapses]
    netcons += [pc.gid_connect(50, synapses[1]), pc.gid_connect(0, synapses[4])]
    played, steered = h.IClamp(cells[0][0](0.5)), h.IClamp(cells[1][0](0.5))
    played.dur = steered.dur = 1e9
    vectors[3].play(played, played._ref_amp, vectors[2])
    probe = h.through_pointer(cells[1][1](0.9))
    probe._ref_far, probe._ref_command = cells[1][0](0.5)._ref_v, steered._ref_amp
    record = [cells[1][0](0.5)._ref_v, cells[0][1](0.5)._ref_i_membrane_, synapses[5]._ref_g, probe._ref_i]
    record += [played._ref_amp, steered._ref_amp]
    keep = [cells, gaps, synapses, stim, pattern, vectors, netcons, played, steered, probe]
    if plastic:
        flip, failing = h.Flip(cells[0][0](0.5)), h.serialised(cells[1][0](0.5))
        failing.prepare(3, vectors[2])
        train = h.train_in_field()
        train.play(vectors[2])
        netcons += [h.NetCon(train, synapses[5]), h.NetCon(stim, flip), h.NetCon(stim, failing)]
        netcons[-2].weight[1] = 1.7
        record += [flip._ref_echoes, flip._ref_timeouts, flip._ref_ups, failing._ref_g]
        keep += [flip, failing, train]
    for k, netcon in enumerate(netcons):
        netcon.weight[0], netcon.delay = 0.0002 * (1 + k % 5), 0.31 + 0.173 * k
    for k, synapse in enumerate(synapses):
        synapse.tau1 = 0.1 + k / 20
    vary = [
        (stim._ref_start, [0, 0, 2, 0, 5.5, 0, 1, 3, 0, 30, 0.4]),  # at 0 it fires during the initialisation
        (synapses[0]._ref_tau2, [2 + k for k in range(11)]),
        (cells[0][0](0.5)._ref_gkbar_hh, [0.036 - 0.001 * k for k in range(11)]),
    ]
    return vary, record, keep
