"""psolve through CORENEURONLIB: what goes in and comes back, options, refusals and interrupts."""

import ctypes
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from psolve.outcomes import MODS, REAL_DEVICES, SCENARIOS, check, outcomes
from support import (
    CPU,
    EMULATED,
    assert_same,
    call,
    corerun,
    environment,
    offload,
    python,
    read_spikes,
    run,
)


@pytest.mark.parametrize("real_device", REAL_DEVICES)
@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario_agrees_with_neuron(name, real_device):
    accounts = check(outcomes(tuple(SCENARIOS), "library", real_device)[name])
    assert {account["device"] for account in accounts} == {real_device.name}


@pytest.mark.parametrize(
    ("device", "flags"), [(CPU, ("--exact",)), (EMULATED, ())], ids=["exact", "emulated"]
)
@pytest.mark.parametrize("name", ["stop_and_go", "plays_and_samples"])
def test_scenario_agrees_in_other_modes(name, device, flags):
    check(outcomes(("stop_and_go", "plays_and_samples"), "library", device, flags)[name], exact=bool(flags))


def test_later_calls_reuse_the_plan_and_the_kernels():
    results = outcomes(tuple(SCENARIOS), "library", CPU)
    for account in check(results["stop_and_go"])[1:]:
        assert (account["plan_reused"], account["compilations"]) == (True, 0)
    assert not check(results["structure_changed"])[1]["plan_reused"]


def test_neurons_threads_become_the_engines():
    results = outcomes(tuple(SCENARIOS), "library", CPU)
    assert [check(results[name])[0]["threads"] for name in SCENARIOS[:2]] == [1, 2]


def use_options():
    from neuron import coreneuron, h

    import corerun
    from bridge.parts import Net, pc

    net, seen = Net(None), {}

    def spikes(name, advance):
        net.start()
        advance()
        seen[name] = [list(net.times), h.t, corerun.last_run() and corerun.last_run()["steps"]]

    spikes("neuron", lambda: pc.psolve(20))
    offload()
    spikes("six digits", lambda: pc.psolve(1000.025))
    spikes("nrncore_run", lambda: pc.nrncore_run("--tstop 20 --verbose 0", 1))
    with coreneuron(file_mode=True):
        spikes("file_mode", lambda: pc.psolve(20))
    with coreneuron(cell_permute=1, warp_balance=4, prcellstate=1):
        spikes("accepted", lambda: pc.psolve(20))
    net.start()
    pc.nrncore_write("written")
    with coreneuron(file_mode=True, model_path="written", skip_write_model_to_disk=True):
        pc.psolve(20)
    seen["files"] = sorted(when for _, when in read_spikes("out.dat"))
    seen["cell states"] = {path.name: path.read_text() for path in Path().glob("*.corenrn")}
    return seen


@pytest.fixture(scope="module")
def options():
    return call(use_options, device=CPU)


@pytest.mark.parametrize("name", ["nrncore_run", "file_mode", "accepted"])
def test_other_ways_in_give_neurons_spikes(options, name):
    assert options["neuron"][0]
    assert options[name] == [*options["neuron"][:2], 800]


def test_tstop_keeps_all_its_digits(options):
    assert options["six digits"][2] == 40001


def test_a_model_already_written_is_run_from_its_files(options):
    assert options["files"] == pytest.approx(options["neuron"][0], abs=1e-6)


def test_prcellstate_shows_the_cell_before_and_after(options):
    states = options["cell states"]
    assert sorted(states) == ["1_cpu_init.corenrn", "1_cpu_t20.000000.corenrn"]
    assert all(text.startswith("gid = 1\n") for text in states.values())
    assert "\nt = 19.99999" in states["1_cpu_t20.000000.corenrn"]


def test_verbose_and_model_stats_decide_what_is_printed():
    script = """
import sys
from neuron import coreneuron
from bridge.parts import Net, pc
net = Net(None)
for settings in ({"verbose": 0}, {"verbose": 2}, {"verbose": 0, "model_stats": True}):
    net.start()
    with coreneuron(enable=True, **settings):
        pc.psolve(5)
    for stream in (sys.stdout, sys.stderr):
        print("|", file=stream, flush=True)
"""
    done = python("-c", script, device=CPU)
    out, err = ([part.strip() for part in text.split("|\n")[:3]] for text in (done.stdout, done.stderr))
    assert (out[0], err[0], out[1], err[2]) == ("", "", "", "")
    assert "12 segments" in err[1]
    assert "hh" in out[2]


def try_refusals():
    """For each: the error, and whether NEURON then gave the results that it gives undisturbed."""
    from neuron import coreneuron, h

    from bridge.parts import Net, pc, reset

    def random_play(net):
        net.hold(h.Random()).play(net.clamps[0]._ref_dur)
        net.keep[-1].uniform(1e8, 1e9)

    def untranslatable(net):
        net.hold(h.Logbook(net.somas[0](0.5)))

    def played_global(net):
        h.ion_style("na_ion", 3, 2, 1, 1, 1, sec=net.somas[0])  # so that the ion reads its default
        net.hold(h.Vector([10, 11])).play(h._ref_nai0_na_ion, net.hold(h.Vector([0, 10])), True)

    def reaction(net):
        from neuron import rxd

        net.hold(rxd.Species(net.hold(rxd.Region(net.somas)), initial=1))

    def attempt(add, settings):
        net = Net(None)
        add(net)
        net.start()
        pc.psolve(4)
        error = None
        if settings is not None:
            try:
                with coreneuron(enable=True, verbose=0, **settings):
                    pc.psolve(10)
            except RuntimeError as raised:
                error = str(raised)
        pc.psolve(10)
        result = net.results()
        reset()
        return error, result

    def nothing(net):
        pass

    cases = {
        "Random.play": (random_play, {}),
        "Logbook": (untranslatable, {}),
        "GLOBAL": (played_global, {}),
        "--restore": (nothing, {"restore_path": "saved"}),
        "no GPU": (nothing, {"gpu": True}),
        "RxD": (reaction, {}),
    }
    seen = {}
    for name, (add, settings) in cases.items():
        (_, want), (error, got) = (attempt(add, how) for how in (None, settings))
        seen[name] = [error, want == got]
    return seen


@pytest.fixture(scope="module")
def refusals():
    return call(try_refusals, device=CPU, mods=MODS, env={"CUDA_VISIBLE_DEVICES": ""})


@pytest.mark.parametrize("name", ["Random.play", "Logbook", "GLOBAL", "--restore", "no GPU", "RxD"])
def test_a_refusal_names_the_cause_and_leaves_neuron_as_it_was(refusals, name):
    error, undisturbed = refusals[name]
    assert "corerun:" in error and name in error
    assert undisturbed


def interrupt_a_run():
    from neuron import h

    from bridge.parts import Net, pc

    net = Net(None)
    net.start()
    offload()
    pc.psolve(1)
    pid = os.getpid()
    if os.fork() == 0:  # a thread of Python's would wait for psolve to return
        time.sleep(0.2)
        os.kill(pid, signal.SIGINT)
        os._exit(0)
    try:
        pc.psolve(1e9)
        time.sleep(0)
    except KeyboardInterrupt:
        stopped = h.t
    got = net.results()
    offload(False)
    net.start()
    pc.psolve(min(stopped, 200))
    want = net.results()
    return {
        "stopped": stopped,
        "samples": len(got["record"]["v0"]),
        "want": want["spikes"],
        "got": [spike for spike in got["spikes"] if spike[1] < want["t"]],
    }


def test_ctrl_c_stops_the_run_and_hands_back_what_was_done():
    seen = call(interrupt_a_run, device=CPU, timeout=60)
    assert 1 < seen["stopped"] < 1e9
    assert seen["samples"] == round(seen["stopped"] / 0.025) + 61
    assert seen["got"] == seen["want"]


def test_a_terminal_shows_a_progress_bar():
    script = """
from neuron import coreneuron
from bridge.parts import Net, pc
net = Net(None)
net.record.clear()
net.start()
coreneuron.enable = True
pc.psolve(1e9)
"""
    ours, theirs = os.openpty()
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=theirs, env=environment(CPU)) as process:
        os.close(theirs)
        try:
            shown = b""
            while shown.count(b" left") < 2:
                shown += os.read(ours, 4096)
        finally:
            process.kill()
            os.close(ours)
    times = re.findall(rb"\r\[[#.]{30}\] +0%  t = (\S+) of 1e\+09 ms", shown)
    assert 0 < float(times[0]) < float(times[1])


def save_in_mid_run(directory):
    import corerun
    from bridge import scenarios
    from bridge.parts import pc, reset

    def advance_and_save(stop):
        pc.psolve(stop)
        if stop == 9:
            corerun.write_dataset(directory)

    results = []
    for advance in (pc.psolve, advance_and_save):
        results.append(scenarios.stop_and_go(advance))
        reset()
    return results


def test_write_dataset_saves_pending_events_and_leaves_neuron_as_it_was(tmp_path):
    want, got = call(save_in_mid_run, tmp_path / "model", mods=MODS)
    assert_same(want, got, exact=True)
    corerun("-d", tmp_path / "model", "-e", want["t"], "-o", tmp_path)
    later = [spike for spike in want["spikes"] if spike[1] > 9]
    assert_same({"spikes": later}, {"spikes": read_spikes(tmp_path / "out.h5")})


HOC_SCRIPT = """
{load_file("stdrun.hoc")}
create soma
objref pc, clamp, detector, times, nil, python
pc = new ParallelContext()
times = new Vector()
soma {
    L = 20  diam = 20  insert hh
    clamp = new IClamp(0.5)
    detector = new NetCon(&v(0.5), nil)
}
{clamp.dur = 1e9  clamp.amp = 0.2  tstop = 40}
{pc.set_gid2node(0, 0)  pc.cell(0, detector)  detector.record(times)  pc.set_maxstep(10)}
proc show() {local k
    for k = 0, times.size() - 1 printf("%s %.17g\\n", $s1, times.x[k])
}
{run()  show("neuron")}
{stdinit()  pc.nrncore_run("--tstop 40")  show("corerun")}
quit()
"""


def test_a_hoc_script_under_nrniv_gets_equal_spike_times(tmp_path):
    (tmp_path / "model.hoc").write_text(HOC_SCRIPT)
    done = run("nrniv", "-nobanner", "-nogui", tmp_path / "model.hoc", device=CPU)
    rows = [line.split() for line in done.stdout.splitlines()]
    want, got = ([row[1] for row in rows if row[:1] == [side]] for side in ("neuron", "corerun"))
    assert len(want) == 4 and got == want
    assert "corerun: 40 ms of 1 segments" in done.stderr


def call_many_times():
    from bridge import scenarios
    from bridge.parts import Net, h, pc

    def bytes_in_use():
        class Heap(ctypes.Structure):
            _fields_ = [(name, ctypes.c_size_t) for name in "abcdefghij"]

        mallinfo2 = ctypes.CDLL(None).mallinfo2
        mallinfo2.restype = Heap
        heap = mallinfo2()
        return heap.e + heap.h  # hblkhd and uordblks

    net = Net(None)
    scenarios.add_event_state(net)
    net.record.clear()
    offload()
    net.start()
    sizes = []
    for count in (4000, 1000):  # the first lot fills malloc's caches
        for _ in range(count):
            pc.psolve(h.t + 0.1)
        sizes.append(bytes_in_use())
    return sizes[1] - sizes[0]


def test_a_thousand_calls_leak_nothing():
    assert call(call_many_times, device=CPU, mods=MODS) < 16 * 1000  # less than the smallest block a call


GAIN = """
NEURON { POINT_PROCESS Gain  NONSPECIFIC_CURRENT i }
ASSIGNED { i }
BREAKPOINT {
VERBATIM
    i = -0.3;
ENDVERBATIM
}
"""


def run_own_files():
    from neuron import coreneuron, h

    pc, times, ids = h.ParallelContext(), h.Vector(), h.Vector()
    soma = h.Section().insert("hh")
    soma.L = soma.diam = 20
    _gain = h.Gain(soma(0.5))
    pc.set_gid2node(0, 0)
    pc.cell(0, h.NetCon(soma(0.5)._ref_v, None, sec=soma))
    pc.spike_record(0, times, ids)
    pc.set_maxstep(10)
    h.finitialize(-65)
    pc.nrncore_write("written")
    pc.psolve(20)
    want = list(zip(ids, times))
    Path("other").mkdir()
    Path("other/gain.mod").write_text(GAIN.replace("0.3", "0.4"))
    h.finitialize(-65)
    with coreneuron(enable=True, file_mode=True, model_path="written", skip_write_model_to_disk=True):
        pc.psolve(20)
        os.environ["CORERUN_ARGS"] = "--mod other"
        with pytest.raises(RuntimeError, match="not the one that NEURON has loaded"):
            pc.psolve(20)
    return want, read_spikes("out.dat")


def test_files_run_with_the_mod_texts_that_neuron_has_loaded_and_trust_no_others():
    want, got = call(run_own_files, device=CPU, mods={"gain.mod": GAIN})
    assert_same({"spikes": want}, {"spikes": got})
