"""The layer: corerun.enable() and python -m corerun, on scripts that know nothing of either."""

import ctypes
import os
import warnings

import pytest

from psolve.outcomes import MODS, REAL_DEVICES, SCENARIOS, check, outcomes
from support import CPU, assert_same, call, python
from support.mpi import call_on_ranks, needs_mpi

# NEURON refuses to hand these to CoreNEURON, or aborts.
ALL = (*SCENARIOS, "sources_without_gids", "pointers_outside_the_cells", "channel_builder", "old_stimuli")


@pytest.mark.parametrize("real_device", REAL_DEVICES)
@pytest.mark.parametrize("route", ["continuerun", "psolve"])
@pytest.mark.parametrize("name", ALL)
def test_scenario_agrees_with_neuron(name, route, real_device):
    check(outcomes(ALL, route, real_device)[name])


def test_a_callback_every_millisecond_keeps_the_plan():
    (account,) = check(outcomes(ALL, "continuerun", CPU)["callbacks"])
    assert account["plans"] <= 1
    assert account["steps"] + account["neuron_steps"] == 800


def try_fall_backs():
    """For each: NEURON's result, the layer's, its warnings, and the error under `strict`."""
    from neuron import coreneuron, h

    import corerun
    from bridge.parts import Net, cvode, pc, reset

    def variable_step(net):
        cvode.active(1)

    def self_queue(net):
        cvode.queue_mode(False, True)

    def linear_mechanism(net):
        parts = net.hold([h.Matrix(1, 1, 2), h.Matrix(1, 1, 2), h.Vector(1), h.Vector([0.1])])
        net.hold(h.LinearMechanism(*parts, 0.5, sec=net.somas[0]))

    def own_advance(net):
        h("proc advance() { fadvance()  IClamp[0].amp += 1e-4 }")

    h("begintemplate Pen\npublic plot, flush\nproc plot() {\n}\nproc flush() {\n}\nendtemplate Pen")
    h.stdrun_quiet = 1

    def graph(net):
        h.graphList[1].append(h.Pen())

    def untranslatable(net):
        net.hold(h.Logbook(net.somas[0](0.5)))

    channel = h.KSChan(1)
    channel.name("Single")
    channel.add_ksstate(channel.add_ksstate(None, "C").gate(), "O")
    opening = channel.add_transition(0, 1)
    for direction in (0, 1):
        opening.set_f(direction, 1, h.Vector([1]))
    channel.single(1)

    def single_channel(net):
        net.hold(h.Single(net.somas[0](0.5))).Nsingle = 0

    def own_loop(tstop):
        while h.t < tstop:
            h.fadvance()

    def in_a_batch(tstop):
        h.batch_run(tstop, 1, "batch.txt")

    def with_coreneuron_set(tstop):
        with coreneuron(enable=bool(enabled)):
            pc.psolve(tstop)

    def attempt(add, advance):
        net = Net(None)
        add(net)
        net.start()
        try:
            advance(5)
            advance(10)
            return net.results()
        except RuntimeError as error:
            return str(error)
        finally:
            h("proc advance() {\n fadvance()\n}")
            h.graphList[1].remove_all()
            cvode.queue_mode(False, False)
            reset()

    cases = {
        "CVode": (variable_step, h.continuerun),
        "variable step": (variable_step, cvode.solve),
        "batch_run": (lambda net: None, in_a_batch),
        "advance()": (own_advance, h.continuerun),
        "graphs": (graph, h.continuerun),
        "fadvance() loop": (lambda net: None, own_loop),
        "self queue": (self_queue, with_coreneuron_set),
        # From here on NEURON keeps its sparse solver, which rounds otherwise than the engine.
        "LinearMechanism": (linear_mechanism, h.continuerun),
        "Logbook": (untranslatable, h.continuerun),
        "bbcore_write": (lambda net: net.hold(h.Brittle(net.somas[0](0.5))), h.continuerun),
        "single channels": (single_channel, h.continuerun),
    }
    seen = {}
    for name, case in cases.items():
        enabled = False
        want = attempt(*case)
        enabled = True
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            corerun.enable()
            got = attempt(*case)
        last = corerun.last_run()
        corerun.enable(strict=True)
        seen[name] = [want, got, last, [str(warning.message) for warning in caught], attempt(*case)]
        corerun.disable()
    return seen


@pytest.fixture(scope="module")
def fall_backs():
    return call(try_fall_backs, device=CPU, flags=["--exact"], mods=MODS, expect_engine=False)


OBSTACLES = [
    "CVode",
    "variable step",
    "self queue",
    "LinearMechanism",
    "Logbook",
    "bbcore_write",
    "single channels",
]
OWN_STEPS = ["batch_run", "advance()", "graphs", "fadvance() loop"]


@pytest.mark.parametrize("case", OBSTACLES + OWN_STEPS)
def test_other_ways_to_run_give_neurons_bits_without_a_warning(fall_backs, case):
    want, got, last_run, messages, under_strict = fall_backs[case]
    assert_same(want, got, exact=True)
    assert_same(want, under_strict, exact=True)
    assert last_run["steps"] > 0 and last_run["neuron_steps"] == 0 and not messages


@pytest.mark.parametrize("reason", OBSTACLES)
def test_what_the_engine_cannot_run_works_in_place(fall_backs, reason):
    last_run = fall_backs[reason][2]
    assert (last_run["mode"], last_run["device"]) == ("in place", "cpu") and reason in last_run["reason"]


@pytest.mark.parametrize("case", OWN_STEPS)
def test_a_scripts_own_steps_count_from_finitialize(fall_backs, case):
    assert fall_backs[case][2]["steps"] == pytest.approx(400 + 60, abs=1)  # results() takes the 60


def run_without_any_kernel():
    from neuron import h

    import corerun

    h.load_file("stdrun.hoc")
    soma = h.Section()
    logbook = h.Logbook(soma(0.5))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        corerun.enable()
        h.run()
    last_run = corerun.last_run()
    corerun.enable(strict=True)
    with pytest.raises(RuntimeError) as error:
        h.run()
    return [str(warning.message) for warning in caught], last_run, str(error.value), logbook.hname()


def test_a_model_without_any_kernel_stays_in_neuron_with_one_warning():
    messages, last_run, error, _ = call(run_without_any_kernel, device=CPU, mods=MODS, expect_engine=False)
    assert last_run is None and len(messages) == 1
    assert "Logbook" in messages[0] and "Logbook" in error


def switch_on_and_off():
    from neuron import h

    import corerun

    corerun.enable(strict=True)  # before stdrun.hoc is loaded
    seen = {"before": corerun.last_run()}
    from bridge.parts import Net

    net, saved = Net(None), h.run
    h.tstop, h.steps_per_ms = 5.02, 10

    def run(name):
        saved()
        seen[name] = [h.t, corerun.last_run() and corerun.last_run()["steps"], list(net.times)]

    run("on")
    corerun.disable()
    run("off")
    corerun.enable(strict=True)
    run("on again")
    try:
        corerun.enable(gpu=True)
    except corerun.Error as error:
        seen["gpu"] = str(error)
    return seen


def test_run_follows_enable_and_disable():
    seen = call(switch_on_and_off, device=CPU, expect_engine=False, env={"CUDA_VISIBLE_DEVICES": ""})
    t, steps, spikes = seen["off"]
    assert seen["before"] is None and steps is None and spikes
    assert seen["on"] == seen["on again"] == [t, 204, spikes]
    assert "no GPU" in seen["gpu"]


def run_in_odd_ways():
    from neuron import coreneuron, h

    import corerun

    corerun.enable(strict=True)
    soma = h.Section()
    soma.insert("hh")
    clamp = h.IClamp(soma(0.5))
    clamp.dur = 1
    h.finitialize(-65)
    h.load_file("stdrun.hoc")
    h.graphList[0].append(h.Graph())  # without a display, nothing is plotted
    h.continuerun(1)
    seen = {"steps": corerun.last_run()["steps"]}
    h("proc init() {local k\n finitialize(-65)\n for k = 1, 200 fadvance()\n t = 0\n}")
    h.tstop = 1.5
    h.run()
    seen["steps after settling"] = corerun.last_run()["steps"]
    pc = h.ParallelContext()
    pc.set_maxstep(10)
    pc.psolve(2)
    seen |= {"step_time": pc.step_time(), "seconds": corerun.last_run()["total_seconds"]}
    with coreneuron(enable=True, verbose=0, save_path="saved"):
        pc.psolve(3)
    return seen | {"t": h.t, "saved": os.listdir("saved")}


@pytest.fixture(scope="module")
def odd_ways():
    return call(run_in_odd_ways, device=CPU, expect_engine=False)


def test_a_late_stdrun_and_an_invisible_graph_are_no_obstacle(odd_ways):
    assert odd_ways["steps"] == 40


def test_steps_in_init_are_not_a_loop_of_the_scripts_own(odd_ways):
    assert odd_ways["steps after settling"] == 60


def test_step_time_counts_the_engines_runs(odd_ways):
    assert odd_ways["step_time"] == pytest.approx(odd_ways["seconds"])


def test_a_checkpoint_that_coreneuron_would_write_is_written(odd_ways):
    assert odd_ways["t"] == pytest.approx(3) and "model.h5" in odd_ways["saved"]


def meet_an_unknown_neuron(change):
    """Alters NEURON's memory for the time of enable(), as another version or build would have it."""
    from neuron import h

    import corerun
    from bridge.parts import Net

    neuron = ctypes.CDLL("libnrniv.so", os.RTLD_NOLOAD)
    if change == "version":
        version_of = getattr(neuron, "_Z11nrn_versioni")  # noqa: B009
        version_of.restype = ctypes.c_void_p
        byte = ctypes.c_char.from_address(version_of(0) + 2)
    else:
        thread_id = 48
        byte = ctypes.c_char.from_address(ctypes.c_void_p.in_dll(neuron, "nrn_threads").value + thread_id)
    kept, byte.value = byte.value, b"7"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        corerun.enable()
    with pytest.raises(corerun.Error) as error:
        corerun.enable(strict=True)
    byte.value = kept
    net = Net(None)
    net.start()
    h.continuerun(10)
    return [str(warning.message) for warning in caught], str(error.value), len(net.times), corerun.last_run()


@pytest.mark.parametrize(("change", "reason"), [("version", "NEURON 9.7."), ("layout", "lays out threads")])
def test_an_unknown_neuron_keeps_its_runs(change, reason):
    messages, error, spikes, last_run = call(meet_an_unknown_neuron, change, device=CPU, expect_engine=False)
    assert len(messages) == 1 and reason in messages[0] and reason in error
    assert spikes and last_run is None


def run_on_ranks(h, pc):
    """A ring across the ranks: in NEURON, on the engine, and with an obstacle on the last rank alone."""
    import corerun
    from bridge.parts import Net, cvode

    net = Net(None, gids=False)
    pc.set_gid2node(pc.id(), pc.id())
    pc.cell(pc.id(), net.detectors[2])
    link = pc.gid_connect((pc.id() + 1) % pc.nhost(), net.synapses[0])
    link.weight[0], link.delay, net.clamps[2].amp = 0.01, 1.5, 0.2 + 0.1 * pc.id()
    net.watch("every 0.1", net.somas[0](0.5)._ref_v, 0.1)

    def attempt(advance):
        net.start()
        net.times.resize(0)
        net.gids.resize(0)
        if pc.id() == 0:
            cvode.event(7, lambda: setattr(link, "delay", 2))
        advance(12)
        advance(25)
        link.delay = 1.5
        return {"steps": corerun.last_run() and corerun.last_run()["steps"]} | net.results()

    seen = {}
    for name, advance in {"psolve": pc.psolve, "continuerun": h.continuerun}.items():
        corerun.disable()
        want = attempt(advance)
        corerun.enable(strict=True)
        seen[name] = [want, attempt(advance)]
    corerun.enable()
    if pc.id() == pc.nhost() - 1:
        h("proc advance() { fadvance()  stoprun = 0 }")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        seen["obstacle"] = [want, attempt(h.continuerun)]
    return seen | {"warnings": [str(warning.message) for warning in caught]}


@needs_mpi
def test_ranks_run_together_also_if_one_takes_its_own_steps():
    ranks = call_on_ranks(2, run_on_ranks)
    for seen in ranks:
        for name, steps in {"psolve": 520, "continuerun": 520, "obstacle": 1000}.items():
            assert_same(*seen[name])
            assert seen[name][1]["steps"] == steps
        assert not seen["warnings"]


def interrupt_often(advance):
    from bridge.parts import Net, h

    net = Net(advance)
    net.start()
    for _ in range(1000):
        advance(h.t + h.dt)
        h.fcurrent()
    return net.results()


def run_interrupted():
    from bridge import parts

    return parts.run_both_ways([interrupt_often], "continuerun")["interrupt_often"]


def test_runs_too_short_to_pay_go_in_place():
    want, got = call(run_interrupted, device=CPU, expect_engine=False)
    assert_same(want, got)
    first, last = got["accounts"][::999]
    assert [(account["steps"], account["mode"]) for account in (first, last)] == [
        (1, "engine"),
        (1, "in place"),
    ]
    assert "too often" in last["reason"] and not got["warnings"]


PYTHON_SCRIPT = """
import sys
assert "neuron" not in sys.modules and __name__ == "__main__"
from bridge.parts import Net, corerun, h
net = Net(None)
net.start()
h.continuerun(10)
if sys.argv[1:] == ["--cheat"] and corerun.last_run():
    net.clamps[1].amp = 0
h.continuerun(30)
print("spikes", len(net.times), "steps", corerun.last_run() and corerun.last_run()["steps"])
"""

HOC_SCRIPT = """
{load_file("nrngui.hoc")}
begintemplate Runner
    public go
    external run
    proc go() { run() }
endtemplate Runner
create soma
objref clamp, detector, nil, times, runner, voltages
soma { L = 20  diam = 20  insert hh  clamp = new IClamp(0.5)  detector = new NetCon(&v(0.5), nil) }
{times = new Vector()  detector.record(times)}
{clamp.dur = 1e9  clamp.amp = 0.2  tstop = 40  voltages = new Vector()  voltages.record(&soma.v(0.5), 0.1)}
{runner = new Runner()  runner.go()  printf("spikes %d\\n", times.size())}
quit()
"""


@pytest.fixture
def scripts(tmp_path):
    (tmp_path / "model.py").write_text(PYTHON_SCRIPT)
    (tmp_path / "model.hoc").write_text(HOC_SCRIPT)
    (tmp_path / "modèle 2.HOC").write_text(HOC_SCRIPT, newline="\r\n")
    return lambda *words: python("-m", "corerun", *words, cwd=tmp_path, device=CPU, check=False)


def test_the_command_runs_a_python_script_on_the_engine(scripts):
    done = scripts("--strict", "--quiet", "model.py")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.endswith("steps 800\n")


def test_verify_confirms_a_hoc_script(scripts):
    done = scripts("--verify", "model.hoc")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "spikes 4\n" in done.stdout and "same results" in done.stdout
    assert "speed-up" in done.stdout and "1 of 1 runs" in done.stdout


def test_verify_reports_the_first_difference(scripts):
    done = scripts("--verify", "model.py", "--cheat")
    assert done.returncode == 1
    assert "DIFFERENT: in run 2, near t = 10.025 ms" in done.stdout


def test_the_command_takes_hoc_statements_and_reports_hoc_errors(scripts):
    done = scripts("-c", "{print 6 * 7}", "modèle 2.HOC")
    assert done.returncode == 0 and done.stdout.split() == ["42", "spikes", "4"]
    done = scripts("-c", "create =", "model.hoc")
    assert done.returncode == 1 and "hoc stopped at an error in create =" in done.stderr


def test_the_command_names_a_missing_script(scripts):
    done = scripts("absent.py")
    assert done.returncode == 2 and "absent.py: no such file" in done.stderr
