"""The engine keeps the model while the script talks. tests/random_stops.py tries the routes to the model."""

import os
import shutil
import warnings

import pytest

from cable_networks import use_layer
from psolve import ring
from support import CPU, FAST_COMPILER, assert_same, call, run
from support.child import advance
from support.compilers import cache_by_compiler
from support.mpi import call_on_ranks, needs_mpi


class Cable:
    def __init__(self):
        from neuron import h

        h.load_file("stdrun.hoc")
        h.cvode.use_fast_imem(True)
        self.h, self.pc, self.seen = h, h.ParallelContext(), []
        self.soma = h.Section().insert("hh")
        self.soma.L, self.soma.diam, self.soma.nseg = 400, 2, 61
        self.clamp = h.IClamp(self.soma(0.1))
        self.clamp.dur, self.clamp.amp = 1e9, 0.2
        self.trace = h.Vector().record(self.soma(0.9)._ref_v)
        self.pointers, self.currents = h.PtrVector(61), h.Vector(61)
        for k, segment in enumerate(self.soma):
            self.pointers.pset(k, segment._ref_i_membrane_)

    def gather(self):
        self.pointers.gather(self.currents)
        self.seen += [self.currents[5], self.h.t]

    def every(self, interval, action):
        def again():
            action()
            self.h.cvode.event(self.h.t + interval, again)

        self.h.cvode.event(interval, again)

    def events(self):
        self.every(0.1, self.gather)
        self.pc.psolve(10)

    def each_step(self):
        self.h.cvode.extra_scatter_gather(0, gather := self.gather)
        self.pc.psolve(10)
        self.h.cvode.extra_scatter_gather_remove(gather)

    def loop(self):
        for _ in range(400):
            self.h.fadvance()
            self.gather()
            self.soma(0.5).v += 0.01

    def whole_sections(self):
        """How hoc and Python set a range variable along a section, and a plot without a window."""
        self.h("objref shape\nshape = new PlotShape(0)")
        self.h("proc close() { forall { m_hh *= 0.99  h_hh(0.2:0.7) = 0.6:0.5 }  shape.flush() }")
        for step in range(400):
            self.h.fadvance()
            self.h.close()
            if step % 7 == 0:
                self.soma.n_hh = 0.3
            self.gather()

    def batch(self):
        self.h.batch_save()
        self.h.batch_save(self.soma(0.5)._ref_v, self.soma(0.5)._ref_m_hh)
        self.h.batch_run(10, 0.5, "batch.txt")
        with open("batch.txt") as file:
            self.seen += [round(float(word), 2) for line in file.readlines()[2:] for word in line.split()]

    def noise(self):
        noise = self.h.Random()
        noise.Random123(1, 2, 3)
        noise.normal(0.2, 0.01)
        noise.play(self.clamp._ref_amp)
        self.h.continuerun(10)


# Random.play cannot be undone, so it is last.
WAYS = ["events", "each_step", "loop", "whole_sections", "batch", "noise"]


def talk(ways):
    import corerun

    cable, results = Cable(), {}
    use_layer()
    for way in ways:
        cable.seen = []
        cable.pc.set_maxstep(10)
        cable.h.finitialize(-65)
        getattr(cable, way)()
        account = corerun.last_run()
        results[way] = {
            "spikes": [],
            "record": {"v": list(cable.trace), "seen": cable.seen},
            "account": account,
        }
    return results


@cache_by_compiler
def talks(device):
    return call(talk, WAYS, device=device, expect_engine=False)


@pytest.mark.parametrize("way", WAYS)
def test_the_model_is_not_handed_over_at_each_stop(way, device):
    got = talks(device)[way]
    assert_same(talks(None)[way], got)
    assert (got["account"]["steps"], got["account"]["in_place_steps"]) == (400, 0)
    assert got["account"]["hand_overs"] == 1


def count_with_globals():
    import corerun

    cable = Cable()
    use_layer()
    cable.h.finitialize(-65)
    cable.h("for usetable_hh = 0, 1 { continuerun(t + 2) }\nfor celsius = 6, 8 { continuerun(t + 2) }")
    assert not os.environ["CORERUN_TEST_DEVICE"] or corerun.last_run()["mode"] == "engine"
    return {"spikes": [], "record": {"v": list(cable.trace), "after": [cable.h.usetable_hh, cable.h.celsius]}}


def test_a_global_can_be_the_counter_of_a_loop(device):
    assert_same(call(count_with_globals), call(count_with_globals, device=device, expect_engine=False))


def fail_in_a_callback(way):
    import corerun

    cable = Cable()
    if os.environ["CORERUN_TEST_DEVICE"]:
        corerun.enable(strict=True)

    def fail_once():
        if not cable.seen and cable.pc.t(0) > 3:
            cable.seen.append(cable.soma(0.5).v)
            raise ValueError

    cable.h.finitialize(-65)
    if way == "event":
        cable.every(0.5, fail_once)
    else:
        cable.h.cvode.extra_scatter_gather(0, fail_once)
    with pytest.raises((RuntimeError, ValueError)):
        cable.h.continuerun(10)
    state = [cable.h.t, *(segment.v for segment in cable.soma), *(segment.m_hh for segment in cable.soma)]
    cable.h.finitialize(-65)
    cable.h.continuerun(5)
    return {"spikes": [], "record": {"state": state, "v": list(cable.trace)}}


@pytest.mark.parametrize("way", ["event", "within a step"])
def test_an_error_in_a_callback_leaves_neuron_where_it_would_be(way):
    assert_same(call(fail_in_a_callback, way), call(fail_in_a_callback, way, device=CPU, expect_engine=False))


def talk_on_ranks(h, pc):
    """Only the first rank's callbacks make the engine give the model back."""
    import corerun

    cable, results = Cable(), []
    synapse = h.ExpSyn(cable.soma(0.5))
    pc.set_gid2node(pc.id(), pc.id())
    pc.cell(pc.id(), h.NetCon(cable.soma(0.9)._ref_v, None, sec=cable.soma))
    link = pc.gid_connect(1 - pc.id(), synapse)
    link.delay = 0.7

    def strengthen():
        cable.seen.append(cable.soma(0.5).v)
        if pc.id() == 0 and len(cable.seen) % 97 == 0:
            link.delay += 0.1

    for within_steps in False, True:
        for layer in False, True:
            (corerun.enable if layer else corerun.disable)()
            cable.seen, link.delay, link.weight[0], cable.clamp.amp = [], 0.7, 0.02, 0.2 + 0.1 * pc.id()
            pc.set_maxstep(10)
            h.finitialize(-65)
            if within_steps:
                h.cvode.extra_scatter_gather(0, strengthen)
            else:
                cable.every(0.1, strengthen)
            pc.psolve(10)
            pc.psolve(25)
            h.cvode.extra_scatter_gather_remove(strengthen)
            results.append(
                {
                    "spikes": [],
                    "record": {"v": list(cable.trace), "seen": cable.seen},
                    "account": corerun.last_run(),
                }
            )
    return results


@needs_mpi
def test_ranks_keep_the_model_together():
    for results in call_on_ranks(2, talk_on_ranks):
        for want, got in results[:2], results[2:]:
            assert_same(want, got)
            assert (got["account"]["mode"], got["account"]["steps"]) == ("engine", 600)
            assert got["account"]["hand_overs"] < 10


def take_the_model_back_on_one_rank(h, pc):
    import corerun

    cells, results = ring.build(h, pc), []

    def between(piece):
        if pc.id() == 0:
            h.Section()
        sums.append(pc.allreduce(1 + pc.id(), 1))
        if piece == 2:
            kept.append((corerun.last_run() or {}).get("steps"))
            corerun.disable()

    for layer in False, True:
        (corerun.enable if layer else corerun.disable)()
        sums, kept = [], []
        record = {f"v{gid}": cell.v for gid, cell in cells.items()}
        model = {"stops": [3, 6, 11.3, 30], "between": between, "record": record}
        results.append(advance(h, pc, model, layer="psolve") | {"sums": sums, "steps": kept})
    return results


@needs_mpi
def test_one_of_the_ranks_can_take_the_model_back_alone():
    for want, got in call_on_ranks(2, take_the_model_back_on_one_rank, mods=ring.MODS):
        assert_same(want, got)
        assert got["sums"] == [3, 3, 3] and got["steps"] == [212]


WITH_A_DISPLAY = """
import sys
from neuron import h
import corerun
if sys.argv[1:]:
    corerun.enable(strict=True)
h.load_file("nrngui.hoc")
soma = h.Section().insert("hh")
soma.L, soma.diam, soma.nseg = 400, 2, 61
clamp = h.IClamp(soma(0.1))
clamp.dur, clamp.amp = 1e9, 0.2
graph = h.Graph()
graph.addvar("v", soma(0.9)._ref_v)
h.graphList[0].append(graph)
h.tstop = 10
h.run()
x, y = h.Vector(), h.Vector()
graph.getline(-1, x, y)
steps = (corerun.last_run() or {}).get("steps")
class Button:  # a panel reads its fields whenever the interface gets a turn, which is when it serves clicks
    @property
    def pressed(self):
        h.stoprun = h.t > 5
        return h.stoprun
h.xpanel("stop")
h.xvalue("pressed", (Button(), "pressed"))
h.xpanel()
h.tstop = 1e4
h.run()
print(repr((list(y), steps, h.t)))
"""


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs Xvfb")
def test_graphs_get_their_points_and_the_interface_can_stop_the_run():
    def shown(*words):
        env = {"NEURON_MODULE_OPTIONS": None, "CORERUN_CC": FAST_COMPILER}
        return eval(
            run("xvfb-run", "-a", "python", "-c", WITH_A_DISPLAY, *words, env=env).stdout.splitlines()[-1]
        )

    (want, _, _), (got, steps, stopped_at) = shown(), shown("layer")
    assert len(want) == 401 and got == pytest.approx(want, abs=1e-4)
    assert steps == 400 and 5 < stopped_at < 1e4


def end_half_a_step_later():
    import corerun

    cable, ends = Cable(), []
    if os.environ["CORERUN_TEST_DEVICE"]:
        corerun.enable(strict=True)
    cable.h.dt = 0.1
    for steps in range(40, 60):
        cable.h.finitialize(-65)
        cable.h.continuerun(0.1 * steps + 0.05)
        ends.append(cable.h.t)
    return ends


def test_continuerun_compares_times_as_hoc_does():
    assert call(end_half_a_step_later, device=CPU, expect_engine=False) == call(end_half_a_step_later)


def switch_cvode():
    """stdrun.hoc goes by using_cvode_, as it was when the run began, and not by CVode itself."""
    cable, ends = Cable(), []
    h = cable.h
    use_layer()
    for switch in "behind stdrun's back", "in a callback":
        h.cvode_active(switch != "in a callback")
        h.cvode.active(False)
        h.dt = 0.025
        h.finitialize(-65)
        if switch == "in a callback":
            h.cvode.event(0.5, lambda: h.cvode_active(True))
        h.continuerun(1)
        ends += [h.t, len(cable.trace)]
    h.cvode.active(False)
    with warnings.catch_warnings(record=True) as said:
        h.continuerun(2)
    return ends, [str(warning.message) for warning in said]


def test_continuerun_ends_as_stdrun_does_when_cvode_is_switched():
    want, _ = call(switch_cvode)
    got, said = call(switch_cvode, device=CPU, expect_engine=False, env={"CORERUN_ARGS": "--exact"})
    assert got == want and want[0] > 1.01
    assert any("CVode's matrix" in message for message in said)


def call_back_from_bins():
    """With several threads, NEURON puts the callbacks into the bins."""
    import corerun

    cable, results = Cable(), []
    h, other = cable.h, cable.h.Section().insert("pas")
    cable.pc.nthread(2)
    h.cvode.queue_mode(1, 0)
    for layer in False, True:
        (corerun.enable if layer else corerun.disable)()
        for pieces_before in [], [0.2, 0.5]:  # after the second piece the engine keeps the model
            seen = []
            cable.pc.set_maxstep(10)
            h.finitialize(-65)
            for end in pieces_before:
                cable.pc.psolve(end)
            for time in 1, 2.01, 3:
                h.cvode.event(time, lambda seen=seen: seen.extend([h.t, cable.soma(0.5).v, other.v]))
            cable.pc.psolve(6)
            results.append({"spikes": [], "record": {"seen": seen}, "account": corerun.last_run()})
    return results


def test_callbacks_in_the_bin_queue_are_not_lost():
    results = call(call_back_from_bins, device=CPU, expect_engine=False)
    for want, got in zip(results[:2], results[2:]):
        assert len(want["record"]["seen"]) == 9
        assert_same(want, got)
        assert "bin queue and several threads" in got["account"]["reason"]
