"""The scenarios of tests/bridge, run in NEURON and on our engine by each way in."""

import pytest

from support import CPU, GPU, ROOT, assert_same, cache_by_compiler, call

MODS = ROOT / "tests" / "bridge"
SCENARIOS = [
    "stop_and_go",
    "stop_and_go_in_threads",
    "stop_and_go_in_bins",
    "changes_between_calls",
    "structure_changed",
    "second_order_and_membrane_current",
    "odd_netcons",
    "pattern_stim",
    "records_of_inputs",
    "plays_and_samples",
    "statics_of_mechanisms",
    "longitudinal_diffusion",
    "callbacks",
    "callbacks_that_change_the_run",
    "spike_callbacks",
    "plays_into_statements",
    "plays_into_netcons",
    "saved_and_restored",
    "stopped_by_a_callback",
    "gap_junctions",
]
REAL_DEVICES = [pytest.param(CPU, id="cpu"), pytest.param(GPU, id="gpu", marks=pytest.mark.gpu)]


def run_scenarios(names, route):
    from bridge import parts, scenarios

    return parts.run_both_ways([getattr(scenarios, name) for name in names], route)


@cache_by_compiler
def outcomes(names, route, device, flags=()):
    """NEURON's result and ours for each scenario. They share a process, which is most of what they cost."""
    return call(
        run_scenarios, names, route, device=device, flags=flags, mods=MODS, expect_engine=route == "library"
    )


def check(outcome, exact=False):
    assert not isinstance(outcome, str), outcome
    want, got = outcome
    assert_same(want, got, exact)
    assert all(account and account["steps"] for account in got["accounts"]), got["warnings"]
    assert not got["warnings"]
    return got["accounts"]


def reasons_of(got):
    """What kept a run from the engine: told by last_run() if it worked in place, or else by a warning."""
    return " ".join([*got["warnings"], *(account["reason"] or "" for account in got["accounts"] if account)])
