"""Plays into GLOBALs and celsius, and records of and POINTERs to them."""

import os
import warnings

import numpy as np
import pytest

from support import CPU, ROOT, assert_same, call

MODS = ROOT / "tests" / "mod" / "globals"
TSTOP = 8
CELSIUS_PLAYED = ["celsius", "lagging table", "table under psolve", "Nernst", "derived", "derived in a table"]


class Cells:
    def __init__(self, h):
        h.load_file("stdrun.hoc")
        self.h, self.keep, self.sections = h, [], [h.Section() for _ in range(2)]
        for k, section in enumerate(self.sections):
            section.L, section.diam, section.nseg = 300, 2 + k, 5
            for name in "hh", "warm", "extracellular", "coupling":
                section.insert(name)
            for segment in section:
                segment.coupling.resistance = 40 * segment.x**2
                segment.coupling._ref_field = segment._ref_e_extracellular
                segment.warm._ref_drive = h._ref_current_coupling if k else h._ref_shift_warm
        self.wave = self.play([0, 2, -1, 0], h._ref_current_coupling, h.Vector([0, 1, 3, 5]), True)

    def play(self, values, ref, *how):
        self.keep += [*how, self.h.Vector(values)]
        self.keep[-1].play(ref, *how)
        return self.keep[-1]

    def warm_up(self):
        return self.play([8, 12, 9, 20], self.h._ref_celsius, self.h.Vector([0, 1.02, 1.02, 10]), True)

    def derive_from_celsius(self):
        for section in self.sections:
            section.insert("adjusted")

    def follow_concentrations(self):
        """One section's ek comes from the Nernst equation at every step, the other's at the start."""
        for every_step, section in enumerate(reversed(self.sections)):
            self.h.ion_style("k_ion", 1, 2, 1, every_step, 0, sec=section)


def simulate(name):
    from neuron import h

    import corerun

    cells, seen = Cells(h), []
    refs = {f"v{k}": section(0.9)._ref_v for k, section in enumerate(cells.sections)}
    refs |= {"current": h._ref_current_coupling, "steady": h._ref_steady_warm, "celsius": h._ref_celsius}
    cells.play(40 + 5 * np.sin(np.arange(80)), h._ref_shift_warm, 0.1)
    if name in ("hoc's t", "t under psolve"):
        cells.sections[0](0.5).warm._ref_drive = h._ref_t
    if name.startswith("derived"):
        cells.derive_from_celsius()
        h.usetable_adjusted = "table" in name
    if name in CELSIUS_PLAYED:
        h.usetable_hh = name != "celsius"
        cells.warm_up()
    if name == "Nernst":
        cells.follow_concentrations()
        refs["ek"] = cells.sections[0](0.5)._ref_ek
    if name == "set by some":
        refs["peak"] = h._ref_peak_warm
    record = {key: h.Vector().record(ref) for key, ref in refs.items()}
    record["tau"] = h.Vector().record(h._ref_tau_warm, 0.5)
    if device := os.environ["CORERUN_TEST_DEVICE"]:
        corerun.enable(gpu=device == "gpu", strict=True)

    def look_and_change():
        seen.extend([h.current_coupling, h.steady_warm])
        h.shift_warm = 10

    h.ParallelContext().set_maxstep(10)
    h.finitialize(-65)
    h.cvode.event(2.01, look_and_change)
    for stop in TSTOP / 2, TSTOP:
        (h.ParallelContext().psolve if "psolve" in name else h.continuerun)(stop)
        seen.extend([h.current_coupling, h.shift_warm, h.steady_warm, h.celsius, h.factor_adjusted])
    record = {key: list(vector) for key, vector in record.items()}
    return {"spikes": [], "record": record | {"seen": seen}, "account": corerun.last_run()}


def account_of(name, device):
    want, got = (call(simulate, name, device=one, mods=MODS, expect_engine=False) for one in (None, device))
    assert max(want["record"]["v0"]) > 0
    assert_same(want, got)
    return got["account"]


@pytest.mark.parametrize("name", ["mechanisms' own", *CELSIUS_PLAYED, "hoc's t"])
def test_globals_are_played_recorded_and_pointed_to_on_the_engine(name, device):
    account = account_of(name, device)
    assert account["in_place_steps"] == 0 and account["hand_overs"] <= 2


@pytest.mark.parametrize("name", ["t under psolve", "set by some"])
def test_what_hangs_on_other_instances_works_in_place(name):
    account = account_of(name, CPU)
    assert (
        account["mode"] == "in place"
        and ("hoc's t" if name == "t under psolve" else "GLOBAL") in account["reason"]
    )


def sweep_waves(gpu):
    from neuron import h

    import corerun

    cells = Cells(h)
    h.usetable_hh = 0
    cells.warm_up()
    cells.follow_concentrations()
    ref, waves = cells.sections[1](0.9)._ref_v, np.outer([0.1, 1, 2], cells.wave)
    copies = corerun.sweep(TSTOP, [(cells.wave, waves)], [ref], gpu=gpu)
    with pytest.raises(ValueError, match=r"vary\[0\]"):
        corerun.sweep(TSTOP, [(h._ref_current_coupling, [1, 2])], gpu=gpu)
    trace, want = h.Vector().record(ref), {}
    for k, wave in enumerate(waves):
        cells.wave.from_python(wave)
        h.finitialize(-65)
        h.continuerun(TSTOP)
        want[k] = list(trace)
    return want, {k: copy.traces[0].tolist() for k, copy in enumerate(copies)}


def test_each_copy_of_a_sweep_plays_its_own_wave_into_a_global(device):
    want, got = call(sweep_waves, device.gpu, device=device, mods=MODS, expect_engine=False)
    assert max(want["0"]) < 0 < max(want["2"])
    assert_same({"spikes": [], "record": want}, {"spikes": [], "record": got})


def sweep_temperatures():
    from neuron import h

    import corerun

    cells = Cells(h)
    h.usetable_hh = 0
    cells.derive_from_celsius()
    ref, played = cells.sections[1](0.9)._ref_v, cells.warm_up()
    waves = np.outer([0.5, 1, 2], played)
    copies = corerun.sweep(TSTOP, [(played, waves)], [ref])
    trace, want = h.Vector().record(ref), {}
    for k, wave in enumerate(waves):
        played.from_python(wave)
        h.finitialize(-65)
        h.continuerun(TSTOP)
        want[k] = list(trace)
    return want, {k: copy.traces[0].tolist() for k, copy in enumerate(copies)}


def test_copies_at_different_temperatures_do_not_share_what_is_derived_from_them():
    want, got = call(sweep_temperatures, device=CPU, mods=MODS, expect_engine=False)
    assert want["0"] != want["2"]
    assert_same({"spikes": [], "record": want}, {"spikes": [], "record": got})


def play_on_threads(count):
    from neuron import h

    import corerun

    h.load_file("stdrun.hoc")
    somas = [h.Section().insert("hh") for _ in range(2)]
    clamp, ramp, times = h.IClamp(somas[0](0.5)), h.Vector([6, 20]), h.Vector([0, 1])
    h.usetable_hh = 0
    h.ParallelContext().nthread(count, 0)
    ramp.play(clamp, h._ref_celsius, times, True)
    corerun.enable(strict=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        h.finitialize(-65)
        h.continuerun(1)
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize("count", [1, 2])
def test_a_play_into_a_global_is_warned_of_with_several_threads(count):
    messages = call(play_on_threads, count, device=CPU, expect_engine=False)
    assert sum("several threads" in message for message in messages) == (count > 1)
