"""CVode's ways of use, with kernels that work in place. Random networks try the global and the local step."""

import os
from pathlib import Path

import pytest

from support import CPU, assert_same, call, python
from support.compilers import cache_by_compiler

MODS = Path(__file__).parents[1] / "mod"


def use_cvode():
    from neuron import h

    import corerun

    h.load_file("stdrun.hoc")
    cvode, results = h.cvode, {}
    soma = h.Section().insert("hh")
    soma.L, soma.diam, soma.nseg = 400, 2, 21
    clamp = h.IClamp(soma(0.1))
    clamp.delay, clamp.dur, clamp.amp = 1, 8, 0.2
    trace, seen = h.Vector().record(soma(0.9)._ref_v), []
    if os.environ["CORERUN_TEST_DEVICE"]:
        corerun.enable(strict=True)

    def tolerances():
        cvode.atolscale("m_hh", 0.01)
        h.continuerun(10)

    def states_and_rates():
        cvode.solve(3)
        states, rates = h.Vector(), h.Vector()
        cvode.states(states)
        cvode.f(h.t, states.mul(1.01), rates)
        seen.extend(rates)
        cvode.re_init()
        cvode.solve(10)

    def own_steps():
        while h.t < 10:
            h.fadvance()
            seen.append(h.dt)

    def switching():
        h.continuerun(3)
        h.cvode_active(False)
        h.dt = 0.025
        h.continuerun(6)
        h.cvode_active(True)
        cvode.re_init()
        h.continuerun(10)

    def by_ida():
        cvode.use_daspk(True)
        h.finitialize(-65)
        h.continuerun(10)

    for use in tolerances, states_and_rates, own_steps, switching, by_ida:
        h.cvode_active(True)
        h.finitialize(-65)
        use()
        results[use.__name__] = {
            "spikes": [],
            "record": {"v": list(trace), "seen": seen[:]},
            "account": corerun.last_run(),
        }
    return results


@cache_by_compiler
def uses(device):
    return call(use_cvode, device=device, flags=["--exact"], expect_engine=False)


@pytest.mark.parametrize("name", ["tolerances", "states_and_rates", "own_steps", "switching", "by_ida"])
def test_exact_gives_neurons_steps_and_bits(name):
    got = uses(CPU)[name]
    assert_same(uses(None)[name], got, exact=True)
    assert (got["account"]["mode"], got["account"]["neuron_steps"]) == ("in place", 0)
    assert got["account"]["steps"] > 5 and "CVode" in got["account"]["reason"]


def first_steps(kind):
    """A step's length follows from the right-hand side and from the Jacobian, so it tells of both."""
    from neuron import h

    import corerun

    h.load_file("stdrun.hoc")
    cells = [[h.Section(), h.Section()] for _ in range(2)]
    keep = []
    for k, (soma, dendrite) in enumerate(cells):
        dendrite.connect(soma)
        soma.L, soma.diam, soma.nseg, dendrite.L, dendrite.diam, dendrite.nseg = 30, 20, 3, 300, 2, 7
        thread_safe = ["hh", "pool", "kca", "markov", "by_area"]
        for name in thread_safe + ["hva"] * (kind != "threads"):
            soma.insert(name)
            dendrite.insert(name)
        keep += [h.IClamp(soma(0)), *(h.ExpSyn(dendrite(x)) for x in (0.2, 0.2, 1 if k == 0 else 0.7))]
        keep[-4].dur, keep[-4].amp = 1e9, 0.5 + k
    keep += [h.Exp2Syn(cells[0][1](0.4)) for _ in range(5)]
    connections = [h.NetCon(None, synapse, 0, 1, 0.002) for synapse in keep if hasattr(synapse, "e")]
    if kind == "pointer":  # to a STATE, which a trial would leave as it was
        keep.append(h.reads_state(cells[0][0](0.5)))
        keep[-1]._ref_far = cells[0][1](0.5).hva._ref_m
    h.ParallelContext().nthread(2 if kind == "threads" else 1)
    h.cvode_active(True)
    h.cvode.use_local_dt(kind == "local")
    site = cells[0][1](0.5)
    refs = {"t": h._ref_t, "v": site._ref_v, "ina": site._ref_ina, "flux": site.markov._ref_net_opening}
    record = {name: h.Vector().record(ref, sec=site.sec) for name, ref in refs.items()}
    if os.environ["CORERUN_TEST_DEVICE"]:
        corerun.enable(strict=True)
    h.finitialize(-65)
    for connection in connections:
        connection.event(0.1)
    h.cvode.solve(3)
    return {name: list(values)[:40] for name, values in record.items()}, corerun.last_run()


def first_steps_of_all():
    return {kind: first_steps(kind) for kind in ("global", "threads", "local", "pointer")}


@cache_by_compiler
def trials(device):
    mods = [MODS / "gradients" / f"{name}.mod" for name in ("hva", "pool", "kca")]
    mods += [
        MODS / "solvers" / "markov.mod",
        *(MODS / "variable_step" / f"{name}.mod" for name in ("reads_state", "by_area")),
    ]
    return call(first_steps_of_all, device=device, mods=mods, expect_engine=False)


@pytest.mark.parametrize("kind", ["global", "threads", "local", "pointer"])
def test_trials_lead_to_neurons_steps(kind):
    (wanted, _), (got, account) = trials(None)[kind], trials(CPU)[kind]
    assert len(wanted["t"]) == 40
    for name, values in wanted.items():
        assert got[name] == pytest.approx(values, rel=1e-7), name
    assert account["trials"] == 0 if kind == "pointer" else account["trials"] >= account["steps"]


SCRIPT = """
import sys
from neuron import h
import corerun
h.load_file("stdrun.hoc")
soma = h.Section().insert("hh")
soma.L, soma.diam, soma.nseg = 400, 2, 21
clamp = h.IClamp(soma(0.1))
clamp.dur, clamp.amp = 1e9, 0.2
detector, times = h.NetCon(soma(0.9)._ref_v, None, sec=soma), h.Vector()
detector.record(times)
h.cvode_active(True)
h.finitialize(-65)
h.continuerun(1)
if sys.argv[1:] and corerun.last_run():
    clamp.amp = 0.25
h.cvode.re_init()
h.continuerun(200)
"""


def test_verify_judges_by_neurons_own_spread(tmp_path):
    (tmp_path / "model.py").write_text(SCRIPT)
    done = python("-m", "corerun", "--verify", "model.py", cwd=tmp_path, device=CPU)
    assert "NEURON's own differ by" in done.stdout and "same results" in done.stdout
    done = python("-m", "corerun", "--verify", "model.py", "cheat", cwd=tmp_path, device=CPU, check=False)
    assert done.returncode == 1 and "DIFFERENT" in done.stdout
