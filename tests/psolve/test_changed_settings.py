"""Settings that change between or within runs, and the habits of NEURON's psolve."""

import pytest

from psolve.outcomes import check, reasons_of
from support import CPU, assert_same, cache_by_compiler, call, difference
from support.mpi import call_on_ranks, needs_mpi

MODS = {
    "tally.mod": """
: Counts its NetCons at each input, and keeps the count in a Vector and behind a POINTER, if it has them.
NEURON { POINT_PROCESS Tally RANGE n POINTER out, held }
ASSIGNED { n out held }
NET_RECEIVE(w) {
    n = 0
    FOR_NETCONS(u) { n = n + 1 }
    if (nrn_pointing(out)) { out = n }
    VERBATIM
    if (_p_held && vector_capacity((IvocVect*)_p_held) > 6) { vector_vec((IvocVect*)_p_held)[6] = n; }
    ENDVERBATIM
}
PROCEDURE hold() {
    VERBATIM
    *(IvocVect**)&_p_held = vector_arg(1);
    ENDVERBATIM
}
"""
}


def one_cell(advance):
    from bridge.parts import Net, h

    net = Net(advance, 1)
    net.watch("t", h._ref_t)
    net.watch("amp", net.clamps[0]._ref_amp)
    return h, net


def t_is_set(advance):
    """Ignored by a long psolve, obeyed by a short one, and obeyed along with a new dt."""
    h, net = one_cell(advance)
    net.start()
    ends = []
    advance(5)
    for t, dt, tstop in (0, 0.025, 10), (20, 0.025, 25), (24, 0.025, 25.05), (26, 0.05, 30):
        h.t, h.dt = t, dt
        advance(tstop)
        ends.append(h.t)
    return net.results(ends=ends)


def stopped_on_the_way_to_a_far_end(advance):
    """With more steps than an int holds, psolve looks at stoprun after each."""
    h, net = one_cell(advance)
    net.detectors[0].record(lambda: setattr(h, "stoprun", 1))
    net.start()
    advance(1e9)
    return net.results()


def played_vector(net, h, continuous=False):
    plan, times = net.hold(h.Vector(10)), net.hold(h.Vector(range(10)))
    plan.play(net.clamps[0]._ref_amp, times, continuous)
    return plan, times


def plays_into_plays(advance):
    """Into the values and the times of a stepwise play, and the values of a continuous one."""
    h, net = one_cell(advance)
    plan, times = played_vector(net, h)
    ramp = net.hold(h.Vector([0, 0, 0]))
    ramp.play(net.somas[0](0.5)._ref_el_hh, net.hold(h.Vector([0, 4, 8])), True)
    for value, target in (0.5, plan._ref_x[6]), (7.6, times._ref_x[7]), (-30, ramp._ref_x[2]):
        net.hold(h.Vector([value])).play(target, net.hold(h.Vector([2.5])))
    net.start()
    advance(9)
    return net.results()


def play_of_a_record(advance):
    h, net = one_cell(advance)
    net.start()
    for _ in range(4):
        h.fadvance()
    net.record["t"].play(net.somas[0](0.5)._ref_el_hh, 0.5)
    net.start()
    advance(6)
    return net.results()


def tally(net, h):
    target = net.hold(h.Tally(net.somas[0](0.5)))
    return target, net.connect(0, target, 0.5)


def pointer_into_a_play(advance):
    h, net = one_cell(advance)
    plan, _ = played_vector(net, h)
    plan.fill(0.3)
    target, _link = tally(net, h)
    target._ref_out = plan._ref_x[6]
    net.start()
    advance(9)
    return net.results()


def verbatim_into_a_play(advance):
    h, net = one_cell(advance)
    plan, _ = played_vector(net, h)
    plan.fill(0.3)
    target, _link = tally(net, h)
    target.hold(plan)
    net.start()
    advance(9)
    return net.results()


def verbatim_reads_a_record(advance):
    h, net = one_cell(advance)
    target, _link = tally(net, h)
    target.hold(net.record["amp"])
    net.start()
    advance(9)
    return net.results()


def netcon_added_in_time(advance):
    h, net = one_cell(advance)
    target, _link = tally(net, h)
    net.hold(h.NetCon(None, target))
    net.watch("n", target._ref_n)
    net.start()
    advance(9)
    return net.results()


def netcon_added_late(advance):
    h, net = one_cell(advance)
    target, _link = tally(net, h)
    net.start()
    net.hold(h.NetCon(None, target))
    net.start()
    advance(9)
    return net.results(n=[target.n])


def secondorder_set_late(advance):
    h, net = one_cell(advance)
    net.start()
    h.secondorder = 2
    advance(9)
    return net.results()


def calls_that_end_early(advance):
    from bridge.parts import pc

    h, net = one_cell(advance)
    net.start()
    advance(5)
    failed = []

    def attempt(tstop):
        try:
            advance(tstop)
        except RuntimeError:
            failed.append(tstop)

    h.stoprun = 1
    attempt(1e9)
    h.stoprun = 0
    pc.set_maxstep(h.dt)
    attempt(7)
    pc.set_maxstep(10)
    attempt(8)
    return net.results(failed=failed)


EITHER_WAY = [t_is_set, stopped_on_the_way_to_a_far_end, plays_into_plays, play_of_a_record]
ON_THE_ENGINE = [*EITHER_WAY, netcon_added_in_time]  # NEURON aborts on handing CoreNEURON an unset POINTER
FALL_BACKS = {
    pointer_into_a_play: "POINTER out",
    verbatim_into_a_play: "changes the Vector in held",
    verbatim_reads_a_record: "is being recorded",
}
ACCIDENTS = {netcon_added_late: "FOR_NETCONS", secondorder_set_late: "secondorder"}


def run_scenarios(route):
    from bridge import parts

    under_layer = [*ON_THE_ENGINE, *FALL_BACKS, *ACCIDENTS, calls_that_end_early]
    return parts.run_both_ways(under_layer if route == "psolve" else EITHER_WAY, route)


@cache_by_compiler
def outcomes(route, device):
    return call(run_scenarios, route, device=device, mods=MODS, expect_engine=route == "library")


@pytest.mark.parametrize("scenario", ON_THE_ENGINE)
def test_the_engine_gives_neurons_result(scenario, device):
    check(outcomes("psolve", device)[scenario.__name__])


@pytest.mark.parametrize("scenario", EITHER_WAY)
def test_so_it_does_in_place_of_coreneuron(scenario):
    check(outcomes("library", CPU)[scenario.__name__])


@pytest.mark.parametrize(("scenario", "reason"), FALL_BACKS.items())
def test_a_vector_that_changes_within_a_step_is_kept_from_the_engine(scenario, reason, device):
    want, got = outcomes("psolve", device)[scenario.__name__]
    assert_same(want, got)
    assert reason in reasons_of(got)


@pytest.mark.parametrize(("scenario", "name"), ACCIDENTS.items())
def test_an_accident_of_neurons_is_named(scenario, name, device):
    want, got = outcomes("psolve", device)[scenario.__name__]
    assert difference(want, got)
    (warning,) = got["warnings"]
    assert name in warning


def test_psolve_fails_or_stops_where_neurons_does(device):
    want, got = outcomes("psolve", device)["calls_that_end_early"]
    assert want["record"]["failed"] == [7]
    assert_same(want, got)


def warnings_of_psolve(*_):
    """On several ranks, with spike_compress; on one, without set_maxstep."""
    import warnings

    from bridge.parts import corerun, h, pc

    soma = h.Section()
    pc.set_gid2node(pc.id(), pc.id())
    pc.cell(pc.id(), h.NetCon(soma(0.5)._ref_v, None, sec=soma))
    if pc.nhost() > 1:
        pc.spike_compress(3, 1)
        pc.set_maxstep(1)
    corerun.enable(strict=True)
    h.finitialize(-65)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pc.psolve(10)
    assert corerun.last_run()["steps"] == 400
    return [str(warning.message) for warning in caught]


def test_psolve_without_set_maxstep_runs_and_says_that_neuron_would_not():
    (warning,) = call(warnings_of_psolve, device=CPU, expect_engine=False)
    assert "set_maxstep" in warning


@needs_mpi
def test_spike_compress_is_named():
    first, second = call_on_ranks(2, warnings_of_psolve)
    assert len(first) == 1 and "spike_compress" in first[0] and not second
