from random_networks import MODS, compare_seeds, try_seeds
from support import CPU, EMULATED, FAST_COMPILER, call


def test_random_networks_agree_with_neuron(device):
    seeds = range(8)
    differences, spikes = compare_seeds(seeds, device)
    assert differences == []
    assert spikes > 10 * len(seeds)


def test_random_networks_are_exact(monkeypatch):
    monkeypatch.setenv("CORERUN_CC", FAST_COMPILER)
    differences, spikes = compare_seeds(range(24, 36), CPU, exact=True)
    assert differences == []
    assert spikes > 120


def solve_in_hines_order(seeds):
    """Layers and split cells are solved in another order than NEURON's even so, and agree to rounding."""
    return [try_seeds(seeds, False, False, kind)[0] for kind in ("layered", "split")]


def test_layers_and_split_cells_agree_under_exact(monkeypatch):
    monkeypatch.setenv("CORERUN_CC", FAST_COMPILER)
    got = call(
        solve_in_hines_order, list(range(6)), device=CPU, flags=["--exact"], mods=MODS, expect_engine=False
    )
    assert got == [[], []]


def test_scripts_that_talk_by_random_routes_agree_with_neuron(device, monkeypatch):
    monkeypatch.setenv("CORERUN_CC", FAST_COMPILER)
    differences, spikes = compare_seeds(range(12 if device == EMULATED else 60), device, kind="talking")
    assert differences == [] and spikes > 100


def test_a_free_end_keeps_its_voltage_when_a_script_writes_its_neighbours(monkeypatch):
    monkeypatch.setenv("CORERUN_CC", FAST_COMPILER)
    ending_with_such_a_write = [567, 934]
    assert compare_seeds(ending_with_such_a_write, CPU, kind="talking")[0] == []


def talk_with_references_unwatched(seeds):
    from neuron import h

    from corerun import _watch

    def is_for_references(entry):
        return getattr(entry, "__objclass__", entry) is type(h._ref_t)

    watched = _watch.entry_points
    _watch.entry_points = lambda: [entry for entry in watched() if not is_for_references(entry)]
    return try_seeds(seeds, False, False, "talking")


def test_those_scripts_notice_a_route_that_is_left_unwatched(monkeypatch):
    monkeypatch.setenv("CORERUN_CC", FAST_COMPILER)
    differences, _ = call(
        talk_with_references_unwatched, list(range(60)), device=CPU, mods=MODS, expect_engine=False
    )
    assert differences


def test_the_variable_step_gives_neurons_bits(monkeypatch):
    monkeypatch.setenv("CORERUN_CC", FAST_COMPILER)
    differences, spikes = compare_seeds(range(20), CPU, exact=True, kind="variable")
    assert differences == [] and spikes > 100


def test_a_detector_that_fires_at_a_power_of_two_comes_after_the_events_due_then(monkeypatch):
    monkeypatch.setenv("CORERUN_CC", FAST_COMPILER)
    assert compare_seeds([2169, 2331], CPU, kind="tied")[0] == []  # in these, that time is 16 ms
