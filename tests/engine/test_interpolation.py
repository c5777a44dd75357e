"""The CPU takes rates from polynomials. They must change rounding alone, whatever the rates look like."""

import os
import re

import numpy as np

from support import CPU, ROOT, assert_same, call, compare, python, simulate

MODS = ROOT / "tests" / "mod" / "rates"

FEATURES = [-50.137, -40.31, -30.07, -20.043, -60.078, -70.087, -80.3]  # of narrow.mod, in mV


def held_at_voltages(h, pc):
    """No current flows, so each compartment keeps its voltage. Each stop changes a constant of the rates."""
    voltages = [*FEATURES, *np.linspace(-100, 60, 77), -192, 192, -250, 300]
    cells = [h.Section().insert("narrow") for _ in voltages]
    names = ["peak", "window", "dip", "pole", "wedge", "power", "root", "tau"]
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
        np.testing.assert_allclose(
            got[name], values, rtol=1e-11, atol=1e-13 * name.startswith("root"), err_msg=name
        )


def cables(h, pc, stops=(30,), with_rates=False, with_other=False):
    """A cable that passes both ends of the TABLE. The other one has unequal shifts and powers."""
    keep, record = [], {}
    for number in range(1 + with_other):
        cable = h.Section().insert("tabled").insert("shifted").insert("steep").insert("closing")
        cable.L, cable.diam, cable.nseg = 600, 1, 75
        clamp = h.IClamp(cable(0))
        clamp.delay, clamp.dur, clamp.amp = 8, 12, 0.6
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


def record_in_a_later_run():
    from neuron import h

    import corerun

    h.load_file("stdrun.hoc")
    cable = h.Section().insert("refilled")
    cable.nseg, h.tstop = 3, 3
    if os.environ["CORERUN_TEST_DEVICE"]:
        corerun.enable()
    h.run()
    modes = [(corerun.last_run() or {}).get("mode")]
    record = {"unlisted": h.Vector().record(cable(0.9).refilled._ref_unlisted)}
    record["m"] = h.Vector().record(cable(0.9).refilled._ref_m)
    h.run()
    modes.append((corerun.last_run() or {}).get("mode"))
    return {"spikes": [], "record": {name: list(vector) for name, vector in record.items()}, "modes": modes}


def test_what_a_refilled_table_does_not_list_stays_as_in_neuron():
    want, got = (
        call(record_in_a_later_run, device=one, mods=MODS, expect_engine=False) for one in (None, CPU)
    )
    assert_same(want, got)
    assert got["modes"][0] == "engine" and got["modes"][1] != "engine"
