"""Each copy of a sweep is what a run of NEURON alone gives with that value."""

import os
import signal

import pytest

from engine.crowded import CROWDED_MODS, crowded, graded_cell
from support import BENCH, CPU, ROOT, assert_same, call, python
from support.child import advance
from support.compilers import vector_loops

TSTOP = 25

MODS = {
    "sweptleak.mod": """
NEURON { SUFFIX sweptleak NONSPECIFIC_CURRENT i RANGE g GLOBAL shift, half }
PARAMETER { g = 0.0003 shift = 0 half = -60 }
ASSIGNED { v i open }
STATE { n }
INITIAL { rate(v) n = open }
BREAKPOINT { SOLVE gate METHOD cnexp i = g*n*(v + 70 - shift) }
DERIVATIVE gate { rate(v) n' = (open - n)/5 }
PROCEDURE rate(v) { TABLE open DEPEND half FROM -100 TO 60 WITH 80 open = 1/(1 + exp((half - v)/8)) }
""",
    "sweptpool.mod": """
NEURON { POINT_PROCESS SweptPool NONSPECIFIC_CURRENT i RANGE share GLOBAL total }
PARAMETER { share = 0.01 }
ASSIGNED { i total }
INITIAL { total = 0 }
BREAKPOINT { SOLVE add i = -total }
PROCEDURE add() { total = total + share*dt }
""",
    "sweptgate.mod": """
NEURON { POINT_PROCESS SweptGate NONSPECIFIC_CURRENT i RANGE rest, kicks }
PARAMETER { rest = -60 }
ASSIGNED { v i kicks }
INITIAL { kicks = 0 }
BREAKPOINT { i = 0.02*opening(v)*(v + 80) - kicks }
FUNCTION opening(v) { TABLE DEPEND rest FROM -100 TO 60 WITH 80 opening = 1/(1 + exp((rest - v)/8)) }
NET_RECEIVE(w, extra) { kicks = kicks + w + extra }
""",
    "sweptscale.mod": """
NEURON { POINT_PROCESS SweptScale GLOBAL scale }
ASSIGNED { scale celsius }
INITIAL { scale = celsius/6.3 }
""",
    "sweptnoise.mod": """
NEURON { POINT_PROCESS SweptNoise RANGE drawn, scaled EXTERNAL scale_SweptScale }
ASSIGNED { drawn scaled scale_SweptScale }
INITIAL { drawn = normrand(0, 1) scaled = 2*scale_SweptScale }
""",
}


def branched_cell(h, pc):
    sections = [h.Section() for _ in range(5)]
    soma = sections[0]
    for k, section in enumerate(sections):
        section.L, section.diam, section.nseg = (80 + 20 * k, 1.5, 3) if k else (18, 18, 1)
        if k:
            section.connect(sections[(k - 1) // 2])
        for name in ("sweptleak", "pas") if k else ("hh", "sweptleak"):
            section.insert(name)
    clamp, wave, times = h.IClamp(soma(0.5)), h.Vector([0, 0.5, 0.3]), h.Vector([0, 3, 30])
    clamp.dur = 1e9
    wave.play(clamp._ref_amp, times, True)
    pc.set_gid2node(7, 0)
    pc.cell(7, h.NetCon(soma(0.5)._ref_v, None, sec=soma))
    dendrites = [segment for section in sections[1:] for segment in section]
    vary = [
        (soma(0.5)._ref_gnabar_hh, [0.12, 0.2, 0.03, 0.15, 0.09]),
        ([segment._ref_g_pas for segment in dendrites], [1e-4, 2e-4, 1e-3, 5e-5, 3e-4]),
        (soma(0.5)._ref_ek, [-77, -70, -77, -85, -72]),
        (soma(0.5)._ref_cm, [1, 1.2, 0.8, 1, 2]),
    ]
    record = [soma(0.5)._ref_v, dendrites[-1]._ref_v, soma(0.5)._ref_m_hh]
    return vary, record, [sections, clamp, wave, times]


def with_globals(h, pc):
    """Only the temperature keeps copies apart, although a TABLE depends on `half`."""
    vary, record, keep = branched_cell(h, pc)
    shared = [
        (h._ref_shift_sweptleak, [30, 0, 30, -20, 0]),
        (h._ref_half_sweptleak, [-60, -90, -71.3, -60, -50]),
        (h._ref_celsius, [6.3, 12, 6.3, 12, 6.3]),
    ]
    return [vary[0], *shared], record, keep


def with_a_carried_global(h, pc):
    _, record, keep = branched_cell(h, pc)
    pool = h.SweptPool(keep[0][0](0.5))
    return [(pool._ref_share, [0.01, 0.03, -0.01])], record, [keep, pool]


def with_a_table_of_a_range_variable(h, pc):
    _, record, keep = branched_cell(h, pc)
    gate = h.SweptGate(keep[0][0](0.5))
    return [(gate._ref_rest, [-60, 0, -60, 0, -30, -30])], record, [keep, gate]


def with_a_weight_that_is_cleared(h, pc):
    """finitialize zeroes all weights but the first."""
    vary, record, keep = branched_cell(h, pc)
    gate, stim = h.SweptGate(keep[0][0](0.5)), h.NetStim()
    stim.start, gate.rest = 2, 20
    netcon = h.NetCon(stim, gate, 0, 1, 0.01)
    return [vary[0], (netcon._ref_weight[1], [5] * 5)], record, [keep, gate, stim, netcon]


def with_an_external(h, pc):
    vary, record, keep = branched_cell(h, pc)
    owner, reader = h.SweptScale(keep[0][0](0.5)), h.SweptNoise(keep[0][0](0.5))
    h.finitialize()
    return vary, [*record, reader._ref_scaled], [keep, owner, reader]


def small_network(h, pc):
    somas, keep = [h.Section() for _ in range(3)], []
    for gid, soma in enumerate(somas):
        soma.L = soma.diam = 15
        soma.insert("hh")
        pc.set_gid2node(gid, 0)
        pc.cell(gid, h.NetCon(soma(0.5)._ref_v, None, sec=soma))
        pc.source_var(soma(0.5)._ref_v, 10 * gid, sec=soma)
    synapses = [h.Exp2Syn(soma(0.5)) for soma in somas]
    ring = [pc.gid_connect(gid, synapses[(gid + 1) % 3]) for gid in range(3)]
    for gid, netcon in enumerate(ring):
        netcon.weight[0], netcon.delay = 0.003, 1.5 + gid
        keep.append(h.BenchGap(somas[gid](0.5)))
        pc.target_var(keep[-1], keep[-1]._ref_vpeer, 10 * ((gid + 1) % 3))
    pc.setup_transfer()
    noise = h.NetStim()
    noise.start, noise.noise = 0, 0.5
    noise.noiseFromRandom123(1, 2, 3)
    keep += [somas, synapses, ring, noise, h.NetCon(noise, synapses[0], 0, 0.5, 0.004)]
    vary = [
        (ring[0]._ref_weight[0], [0, 0.003, 0.01, 0.001]),
        (noise._ref_interval, [3, 5, 8, 5]),
        (synapses[2]._ref_tau2, [10, 2, 5, 1]),
    ]
    return vary, [soma(0.5)._ref_v for soma in somas], keep


def crowded_and_plastic(h, pc):
    return crowded(h, pc, plastic=True)


def outcome(gids, times, traces):
    return {"spikes": sorted(zip(gids, times)), "record": {str(k): list(row) for k, row in enumerate(traces)}}


def in_neuron(h, pc, vary, record, v_init):
    times, gids = h.Vector(), h.Vector()
    pc.spike_record(-1, times, gids)
    traces = [h.Vector().record(ref) for ref in record]
    pc.set_maxstep(10)
    untouched = [ref[0] for ref in record]
    for copy in range(len(vary[0][1])):
        for ref, value in zip(record, untouched):  # finitialize leaves what a play or a POINTER has written
            ref[0] = value
        for refs, values in vary:
            for ref in refs if isinstance(refs, list) else [refs]:
                ref[0] = values[copy]
        times.resize(0), gids.resize(0)
        h.finitialize(v_init)
        pc.psolve(TSTOP)
        yield outcome(gids, times, traces)


def leave_stale_events(h):
    """NEURON's queue keeps the events of deleted objects until the next finitialize."""
    stim, cell = h.NetStim(), h.IntFire1()
    netcon = h.NetCon(stim, cell)
    h.finitialize()
    netcon.event(5)


def both_ways(name, v_init, batch_bytes):
    from neuron import h

    import corerun
    from corerun import sweeps

    pc = h.ParallelContext()
    leave_stale_events(h)
    vary, record, _keep = globals()[name](h, pc)
    sweeps.BATCH_BYTES = dict.fromkeys(sweeps.BATCH_BYTES, batch_bytes)
    gpu = os.environ["CORERUN_TEST_DEVICE"] == "gpu"
    before = [ref[0] for ref in record]
    copies = corerun.sweep(TSTOP, vary, record, gpu, v_init=v_init)
    assert [ref[0] for ref in record] == before and h.t == 0
    again = corerun.sweep(TSTOP, [(ref, values[::-1]) for ref, values in vary], record, gpu, v_init=v_init)
    assert again.compilations == 0
    assert all((one.traces == other.traces).all() for one, other in zip(copies, reversed(again)))
    ours = [outcome(c.spike_gids.tolist(), c.spike_times.tolist(), c.traces.tolist()) for c in copies]
    return list(in_neuron(h, pc, vary, record, v_init)), ours, copies.batches


def check(model, device, v_init=-65, batch_bytes=1 << 24, mods=(MODS, BENCH / "mod" / "gaps"), flags=()):
    want, got, batches = call(
        both_ways,
        model.__name__,
        v_init,
        batch_bytes,
        device=device,
        expect_engine=False,
        mods=mods,
        flags=flags,
    )
    assert len({repr(copy["spikes"]) for copy in want}) > 2 and len(got) == len(want)
    for one, other in zip(want, got):
        assert_same(one, other)
    return batches


def test_copies_of_a_network_run_together(device):
    assert check(small_network, device) == 1


def test_a_large_sweep_runs_in_batches(device):
    assert 1 < check(branched_cell, device, v_init=-72, batch_bytes=10000) < 5


@pytest.mark.parametrize("model", [crowded, crowded_and_plastic])
@pytest.mark.parametrize("tile_nodes", [1, 60], ids=["tiles to a copy", "copies to a tile"])
def test_copies_share_parameters_and_no_state(model, tile_nodes, device):
    flags = ["--tile-nodes", tile_nodes, "--event-capacity", 1, "--threads", 2]
    assert check(model, device, mods=CROWDED_MODS, flags=flags) == 1


def interrupted_sweep():
    from neuron import h

    import corerun
    from corerun import sweeps

    vary, _, _keep = branched_cell(h, h.ParallelContext())
    sweeps.BATCH_BYTES = dict.fromkeys(sweeps.BATCH_BYTES, 10000)
    gpu = os.environ["CORERUN_TEST_DEVICE"] == "gpu"
    before = corerun.sweep(TSTOP, vary, gpu=gpu)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    with pytest.raises(KeyboardInterrupt):
        corerun.sweep(1e9, vary, gpu=gpu)
    return [
        [copy.spike_times.tolist() for copy in run] for run in (before, corerun.sweep(TSTOP, vary, gpu=gpu))
    ]


def test_ctrl_c_ends_a_sweep(device):
    before, after = call(
        interrupted_sweep, device=device, expect_engine=False, mods=[MODS, BENCH / "mod" / "gaps"]
    )
    assert any(before) and before == after


@pytest.mark.parametrize(
    ("model", "batches"),
    [
        (with_globals, 2),
        (with_a_carried_global, 3),
        (with_a_table_of_a_range_variable, 6),
        (with_a_weight_that_is_cleared, 1),
        (with_an_external, 5),
    ],
)
def test_copies_leave_each_other_alone(model, batches):
    assert check(model, CPU) == batches


def draws_and_chains():
    from neuron import h

    import corerun

    pc, sections = h.ParallelContext(), [h.Section() for _ in range(3)]
    sources = [h.SweptNoise(section(0.5)) for section in sections[:2]]
    clamps = [h.IClamp(section(0.5)) for section in sections]
    for k in range(2):
        pc.source_var(clamps[k]._ref_amp, k, sec=sections[k])
        pc.target_var(clamps[k + 1], clamps[k + 1]._ref_amp, k)
    pc.setup_transfer()
    record = [sources[0]._ref_drawn, sources[1]._ref_drawn, clamps[2]._ref_amp]
    with pytest.warns(RuntimeWarning) as warned:
        copies = corerun.sweep(h.dt, [(clamps[0]._ref_amp, range(1, 8))], record)
    return [copy.traces.tolist() for copy in copies], " ".join(str(each.message) for each in warned)


def test_every_copy_starts_alike():
    traces, warnings = call(
        draws_and_chains, device=CPU, expect_engine=False, mods=[MODS, BENCH / "mod" / "gaps"]
    )
    assert len({(first[0], second[0]) for first, second, _ in traces}) == 1 and traces[0][0] != traces[0][1]
    assert [chained for *_, chained in traces] == [[0, amp] for amp in range(1, 8)]
    assert "both a target_var and a source_var" in warnings and "statistically" in warnings


def run_alone_and_in_copies():
    from neuron import h

    import corerun

    pc = h.ParallelContext()
    soma, _dendrite = graded_cell(h, pc, 0)
    synapse = h.Exp2Syn(soma(0.5))
    pc.setup_transfer()
    advance(h, pc, {"tstop": 1})
    corerun.sweep(1, [(synapse._ref_tau2, [2, 3])])


def test_sharing_keeps_the_loops_vectorised(tmp_path):
    call(run_alone_and_in_copies, device=CPU, env={"CORERUN_DUMP": tmp_path, "CORERUN_CC": None})
    loops = {
        "#define CR_REPLICAS 1" in source.read_text(): vector_loops(source)
        for source in tmp_path.glob("*/kernel.c")
        if "#define CR_INITIAL 0" in source.read_text()
    }
    assert loops[True] >= loops[False] > 3


def refusals():
    from neuron import h

    import corerun

    pc = h.ParallelContext()
    _, (v, *_), keep = branched_cell(h, pc)
    soma = keep[0][0](0.5)
    gnabar, loose = soma._ref_gnabar_hh, h.Vector(1)

    def refused(words, vary, record=(), tstop=1):
        with pytest.raises((ValueError, TypeError, corerun.Error), match=words):
            corerun.sweep(tstop, vary, record)

    refused("at least one", [])
    refused("vary.1. has 1 values", [(gnabar, [1, 2]), (soma._ref_gl_hh, [1])])
    refused("finite", [(gnabar, [float("nan")])])
    refused("tstop", [(gnabar, [1])], tstop=-1)
    refused("_ref_", [(soma.gnabar_hh, [1])])
    refused("twice", [(gnabar, [1]), ([gnabar], [2])])
    refused("vary.0.*not a variable of the model", [(loose._ref_x[0], [1])])
    refused("vary.0.*v_init", [(v, [1])])
    refused("record.0.*GLOBAL", [(gnabar, [1])], [h._ref_celsius])
    assert len(corerun.sweep(1, [(gnabar, [])])) == 0
    handler = h.FInitializeHandler(lambda: None)
    refused("FInitializeHandler", [(gnabar, [1])])
    del handler
    owner_and_reader = [h.SweptScale(soma), h.SweptNoise(soma)]
    refused("changes scale_SweptScale.*EXTERNAL", [(gnabar, [0.1, 0.2])])
    del owner_and_reader
    return len(corerun.sweep(1, [(gnabar, [0.1, 0.2])]))


def test_mistakes_are_named():
    assert call(refusals, device=CPU, expect_engine=False, mods=[MODS, BENCH / "mod" / "gaps"]) == 2


def test_the_example_fits_and_plots(tmp_path):
    printed = python(ROOT / "examples" / "fit.py", "--generations", 3, cwd=tmp_path).stdout
    assert "after 3 generations" in printed
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("fit_features", ["--generations", 1]), ("threshold", []), ("descent", ["--iterations", 1])],
)
def test_the_other_examples_run_and_plot(name, arguments, tmp_path):
    python(ROOT / "examples" / f"{name}.py", *arguments, cwd=tmp_path)
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
