"""The CPU takes rates from polynomials. They must change rounding alone, whatever the rates look like."""

import re

import numpy as np

from support import CPU, ROOT, assert_same, compare, python, simulate

MODS = ROOT / "tests" / "mod" / "rates"

FEATURES = [-50.137, -40.31, -30.07, -20.043]  # of narrow.mod, in mV


def held_at_voltages(h, pc):
    """No current flows, so each compartment keeps its voltage. The later runs change what the rates depend on."""
    voltages = [*FEATURES, *np.linspace(-100, 60, 77), -192, 192, -250, 300]
    cells = [h.Section().insert("narrow") for _ in voltages]
    names = ["peak", "window", "dip", "pole", "tau"]
    seen = {}

    def place():
        for cell, voltage in zip(cells, voltages):
            cell.v = voltage

    def values(run):
        return {f"{name} {run}": [getattr(cell(0.5).narrow, name) for cell in cells] for name in names}

    def change(run):
        seen.update(values(run))
        setattr(h, *[("slope_narrow", 3), ("celsius", 20), ("dt", 0.05)][run])

    return {
        "stops": [1, 2, 3, 4],
        "initialised": place,
        "between": change,
        "final": lambda: seen | values("last"),
    }


def test_narrow_features_and_changed_constants_give_neurons_states():
    want, got = (simulate(held_at_voltages, device, mods=MODS)["record"] for device in (None, CPU))
    assert want["window 0"][1] > 0.3 and want["dip 0"][2] < -0.1, "the branches are taken"
    for name, values in want.items():
        np.testing.assert_allclose(got[name], values, rtol=1e-11, err_msg=name)


def cables(h, pc, stops=(30,), with_rates=False, with_other=False):
    """Two cables that sweep through the TABLE and beyond both its ends. The other one has other shifts and powers."""
    keep, record = [], {}
    for number in range(1 + with_other):
        cable = h.Section().insert("tabled").insert("shifted")
        cable.L, cable.diam, cable.nseg = 600, 1, 75
        clamp = h.IClamp(cable(0))
        clamp.delay, clamp.dur, clamp.amp = 8, 12, 0.4
        for k, segment in enumerate(cable):
            segment.tabled.shift = segment.shifted.shift = 1.7 + number * k / 9
            segment.shifted.power = [3, 0, 1, 2.5, 7, 8, -1][number * k % 7]
        record |= {f"v {number} {x}": h.Vector().record(cable(x)._ref_v) for x in (0.01, 0.5)}
        keep += [cable, clamp]
    if with_rates:
        record["tau"] = h.Vector().record(keep[0](0.01).tabled._ref_tau)
        record["alpha"] = h.Vector().record(keep[0](0.01).shifted._ref_alpha)
    return {"stops": stops, "v_init": -85, "record": record, "keep": keep}


def test_tables_shifts_and_powers_give_neurons_voltages(device):
    want = compare(cables, device, {"with_rates": True, "with_other": True}, MODS)
    assert min(want["record"]["v 0 0.01"]) < -75 and max(want["record"]["v 0 0.01"]) > -20


def test_the_bits_depend_on_no_recording_other_cell_or_stop():
    alone = simulate(cables, CPU, mods=MODS)
    among = simulate(cables, CPU, {"with_rates": True, "with_other": True, "stops": [9, 14.5, 30]}, MODS)
    among["record"] = {name: among["record"][name] for name in alone["record"]}
    assert_same(alone, among, exact=True)


def test_the_statistics_name_the_mechanisms_that_interpolate():
    script = (
        "import corerun; from neuron import h; corerun.enable(strict=True); h.load_file('stdrun.hoc'); "
        "cell = h.Section().insert('narrow').insert('tabled').insert('shifted').insert('pas'); h.run()"
    )
    done = python("-c", script, device=CPU, mods=MODS, flags=["--model-stats"])
    named = re.search("rates from polynomials: (.*)", done.stdout)[1]
    assert sorted(named.split()) == ["narrow", "shifted", "tabled"]
