"""A script does not wait for the tuned kernels, nor again for each edit."""

import os
import time
from pathlib import Path

from support import CPU, FAST_COMPILER, assert_same, call
from support.mods import compile_mods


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


def edit_between_runs():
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
    for edit in edits:
        edit()
        h.run()
        compilations.append((corerun.last_run() or {}).get("compilations"))
    return {
        "spikes": [],
        "record": {name: list(vector) for name, vector in record.items()},
        "compilations": compilations,
    }


def test_edits_between_brief_runs_cost_one_compilation(tmp_path):
    got = call(
        edit_between_runs,
        device=CPU,
        expect_engine=False,
        env={"CORERUN_CACHE": tmp_path, "CORERUN_CC": FAST_COMPILER},
    )
    assert_same(call(edit_between_runs), got)
    assert got["compilations"] == [1, 1, 0, 0, 0]
