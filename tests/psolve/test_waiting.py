"""A script does not wait for the tuned kernels, nor again for each edit."""

import contextlib
import os
import time
from pathlib import Path

import pytest

from support import BENCH, CPU, FAST_COMPILER, GPU, assert_same, call
from support.mods import compile_mods

CORTEX = BENCH / "mod" / "cortex"


def make_cell():
    from neuron import h

    import corerun

    corerun.enable(strict=True)
    h.load_file("stdrun.hoc")
    soma = h.Section().insert("hh")
    soma.L, soma.diam, soma.nseg = 20, 20, 3
    clamp = h.IClamp(soma(0.5))
    clamp.dur, clamp.amp = 1e9, 0.2
    return h, soma, clamp, h.Vector().record(soma(0.5)._ref_v)


def is_being_tuned():
    return any(Path(os.environ["CORERUN_CACHE"]).glob("*/*.work"))


def run_until_tuned():
    import corerun

    h, _soma, _clamp, trace = make_cell()
    runs = []
    while not runs or runs[-1]["tuning"]:
        h.run()
        runs.append(
            {"v": list(trace), "tuning": is_being_tuned(), "compilations": corerun.last_run()["compilations"]}
        )
        time.sleep(0.1)
    return runs


def run_once():
    h, _soma, _clamp, _trace = make_cell()
    h.run()
    return is_being_tuned()


def test_a_script_starts_on_quick_kernels_and_finds_the_tuned_ones_later(tmp_path):
    settings = {
        "device": CPU,
        "expect_engine": False,
        "env": {"CORERUN_CACHE": tmp_path, "CORERUN_WAIT": None, "CORERUN_CC": None},
    }
    assert call(run_once, **settings)
    runs = call(run_until_tuned, **settings)
    assert not any(run["compilations"] for run in runs)
    assert max(runs[0]["v"]) > 0 and all(run["v"] == runs[0]["v"] for run in runs)
    assert not call(run_once, **settings)


CHAOS = {
    "chaos.mod": """
: A map that doubles any error at each step or two.
NEURON { SUFFIX chaos RANGE x }
ASSIGNED { x }
INITIAL { x = 0.1 }
BREAKPOINT { SOLVE go }
PROCEDURE go() { x = 1 - 1.9 * x^2 }
"""
}


def iterate():
    import corerun

    h, soma, _clamp, _trace = make_cell()
    if not os.environ["CORERUN_TEST_DEVICE"]:
        corerun.disable()
    soma.insert("chaos")
    h.tstop = 1000
    h.run()
    return soma(0.5).x_chaos, (corerun.last_run() or {}).get("mode")


def test_a_first_run_is_exact_too(tmp_path):
    """An optimiser makes a product of a square, and pow rounds a few squares the other way."""
    built = {"NRN_NMODL_PATH": compile_mods(CHAOS, flags="-O2")}
    env = built | {"CORERUN_CACHE": tmp_path, "CORERUN_WAIT": None, "CORERUN_CC": None}
    got = call(iterate, device=CPU, flags=["--exact"], env=env, expect_engine=False)
    assert got == [call(iterate, env=built)[0], "engine"]


def edit_between_runs(only_recordings=False):
    import corerun

    h, soma, _clamp, trace = make_cell()
    if not os.environ["CORERUN_TEST_DEVICE"]:
        corerun.disable()
    record, compilations = {"v": trace}, []
    edits = [
        lambda: None,
        lambda: setattr(soma(0.1), "gnabar_hh", 0.2),
        lambda: setattr(soma(0.1), "ek", -70),
        lambda: record.update(ina=h.Vector().record(soma(0.5)._ref_ina)),
        lambda: record.update(gk=h.Vector().record(soma(0.5).hh._ref_gk)),
    ]
    if only_recordings:
        edits[1:3] = [
            lambda: record.update(i_cap=h.Vector().record(soma(0.5)._ref_i_cap)),
            lambda: record.update(slope=h.Vector().record(soma(0.5)._ref_dik_dv_)),
            lambda: record.update(leak=h.Vector().record(soma(0.5).hh._ref_il, 0.4)),
            lambda: record.update(m=h.Vector().record(soma(0.5).hh._ref_m)),
        ]
    for edit in edits:
        edit()
        h.run()
        compilations.append((corerun.last_run() or {}).get("compilations"))
    return {
        "spikes": [],
        "record": {name: list(vector) for name, vector in record.items()},
        "compilations": compilations,
    }


@pytest.mark.parametrize(
    ("only_recordings", "compilations"), [(False, [1, 1, 0, 0, 0]), (True, [1, 0, 0, 0, 0, 0, 0])]
)
def test_edits_between_brief_runs_cost_at_most_one_compilation(only_recordings, compilations, tmp_path):
    got = call(
        edit_between_runs,
        only_recordings,
        device=CPU,
        expect_engine=False,
        env={"CORERUN_CACHE": tmp_path, "CORERUN_CC": FAST_COMPILER},
    )
    assert_same(call(edit_between_runs, only_recordings), got)
    assert got["compilations"] == compilations


def run_across_the_change(log):
    """One run, which pauses halfway until the tuner, if there is one, has ended. Then a second."""
    from neuron import h

    import corerun
    import cortex

    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 1)
    if os.environ["CORERUN_TEST_DEVICE"]:
        corerun.enable(strict=True, gpu=True)
    h.load_file("stdrun.hoc")
    h.celsius = cortex.CELSIUS
    cell = cortex.Cell("channels", 6, h.ParallelContext())
    clamp = h.IClamp(cell.soma(0.5))
    clamp.dur, clamp.amp = 1e9, 1
    trace = h.Vector().record(cell.soma(0.5)._ref_v)
    h.stdinit()
    h.continuerun(10)
    with contextlib.suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
    time.sleep(0.1)  # the time between two looks
    h.continuerun(20)
    result = {"spikes": [], "record": {"v": list(trace)}}
    h.stdinit()
    h.continuerun(0.1)
    return result


def start_on_a_gpu(folder, env):
    """The results of a first and a later script, and whether each load found quickly compiled kernels."""
    env = env | {"CORERUN_CACHE": folder / "cache", "CORERUN_WAIT": None}
    settings = {"device": GPU, "flags": ["--model-stats"], "mods": CORTEX, "env": env, "expect_engine": False}
    for log in (folder / "first.log", folder / "later.log"):
        result = call(run_across_the_change, log, **settings)
        devices = [line for line in log.read_text().splitlines() if line.startswith("device:")]
        yield result, ["quickly compiled" in line for line in devices]


needs_two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core waits instead")


@needs_two_cores
def test_a_gpu_starts_on_kernels_in_parts_and_changes_over(tmp_path, mock_gpus):
    (_, first), (_, later) = start_on_a_gpu(tmp_path, mock_gpus)
    assert (first[0], first[-1], set(later)) == (True, False, {False})


@needs_two_cores
@pytest.mark.gpu
def test_a_gpus_quick_and_tuned_kernels_give_the_same_bits(tmp_path):
    (changing, first), (tuned, later) = start_on_a_gpu(tmp_path, {})
    assert (first[0], first[-1], set(later)) == (True, False, {False})
    assert changing == tuned and max(tuned["record"]["v"]) > 0
    assert_same(call(run_across_the_change, tmp_path / "neuron.log", mods=CORTEX), changing)
