"""Overrides and outputs for a model that lives in NEURON, which takes some steps and runs callbacks."""

import os
from pathlib import Path

import libsonata
import numpy as np
import pytest

from settings.ways import INPUTS, OUTSIDER, TSTOP, Model, in_neuron
from support import CPU, assert_same, call, corerun, offload, read_spikes


def interrupted_run(flags, how):
    """Without flags plain NEURON runs it, with a PatternStim. Every kind of callback stops the engine."""
    model, calls = Model(), []
    h = model.h
    if flags is None:
        h.CVode().use_fast_imem(1)
        model.keep += [h.PatternStim(), h.Vector(INPUTS), h.Vector(len(INPUTS), OUTSIDER)]
        model.keep[-3].play(*model.keep[-2:])
        record = {name: h.Vector().record(getattr(model.somas[1](0.5), f"_ref_{name}")) for name in NAMES}
    else:
        os.environ["CORERUN_ARGS"] += f" {flags}"
        record = {}
        if how == "layer":
            import corerun

            corerun.enable(gpu=os.environ["CORERUN_TEST_DEVICE"] == "gpu", strict=True)
        else:
            offload()
    watchers = [h.NetCon(model.noise, None), h.NetCon(model.somas[0](0.5)._ref_v, None, sec=model.somas[0])]
    for watcher in watchers if how == "layer" else watchers[:1]:
        watcher.record(lambda: calls.append(h.t))
    h.finitialize(-65)
    h.CVode().event(4.01, lambda: setattr(model.somas[1](0.5), "gkbar_hh", 0.03))
    for stop in [7, 7.025, 9, TSTOP] if how == "layer" else [TSTOP]:
        (h.continuerun if how == "layer" else model.pc.psolve)(stop)
    return {"spikes": model.spikes(), "calls": calls, "values": {k: list(v) for k, v in record.items()}}


NAMES = "v", "i_membrane_"


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "inputs").write_text("".join(f"{t} {OUTSIDER}\n" for t in INPUTS))
    return tmp_path / "inputs"


@pytest.mark.parametrize("how", ["layer", "psolve"])
def test_reports_and_a_pattern_span_callbacks_and_calls(how, inputs, tmp_path, device):
    flags = f"-o {tmp_path} -p {inputs} --report v,gids=1 --report i_membrane_,gids=1,dt=0.1"
    want = call(interrupted_run, None, how)
    got = call(interrupted_run, flags, how, device=device, expect_engine=how == "psolve")
    assert_same(want, got)
    assert got["calls"] == want["calls"] != []
    v, current = (libsonata.ElementReportReader(tmp_path / f"{n}.h5")["All"].get().data[:, 0] for n in NAMES)
    np.testing.assert_allclose(v, want["values"]["v"][:-1], atol=1e-4)
    np.testing.assert_allclose(current[1:], want["values"]["i_membrane_"][4:-1:4], atol=1e-6)


def saved_at_intervals(folder, inputs):
    import h5py

    import corerun

    model, times = Model(), []
    os.environ["CORERUN_ARGS"] = f"--checkpoint {folder} --checkpoint-every 4 -p {inputs}"
    corerun.enable(strict=True)
    model.h.finitialize(-65)

    def look():
        with h5py.File(f"{folder}/model.h5") as file:
            times.append(float(file.attrs["t"]))

    for t in 5, 11:
        model.h.CVode().event(t, look)
    model.h.continuerun(12)
    return times, model.spikes()


def test_checkpoints_come_at_intervals_and_hold_the_rest_of_the_pattern(inputs, tmp_path):
    times, spikes = call(saved_at_intervals, tmp_path / "saved", inputs)
    assert times == pytest.approx([4, 8])
    corerun("--restore", tmp_path / "saved", "-e", TSTOP, "-o", tmp_path)
    assert_same(
        call(in_neuron, kwargs={"pattern": True}),
        {"spikes": sorted(spikes + read_spikes(tmp_path / "out.h5"))},
    )


def driven_in_every_way(flags, dt, celsius):
    """Returns the results of each way to step, and the script's values once the flags are gone."""
    import corerun

    model, results = Model(), []
    h = model.h
    h.dt, h.celsius, h.steps_per_ms, h.tstop = dt, celsius, 1, 15
    if flags:
        os.environ["CORERUN_ARGS"] = flags
        corerun.enable()

    def own_loop():
        while h.t < 15 - h.dt / 2:
            h.fadvance()

    def short_calls():
        while h.t < 15 - h.dt / 2:
            h.continuerun(h.t + 0.02)

    def own_advance():
        h("proc advance() { fadvance() x = t }")
        h.continuerun(15)

    for run in short_calls, lambda: model.pc.psolve(15), own_loop, h.run, own_advance:
        h.finitialize(-65)
        run()
        results.append({"spikes": model.spikes(), "t": h.t})
    os.environ["CORERUN_ARGS"] = ""
    h.finitialize(-65)
    return results, h.celsius


def test_overrides_hold_for_the_steps_that_neuron_takes():
    want, _ = call(driven_in_every_way, "", 0.01, 16)
    got, celsius = call(driven_in_every_way, "--dt 0.01 --celsius 16", 0.025, 6.3)
    for a, b in zip(want, got, strict=True):
        assert_same(a, b)
    assert celsius == 6.3


def values_after_psolve():
    model = Model()
    offload()
    model.h.finitialize(-65)
    model.pc.psolve(1)
    return [model.h.dt, model.h.celsius, model.h.Random().Random123_globalindex()]


def test_psolve_gives_the_scripts_values_back():
    assert call(values_after_psolve, device=CPU, flags=["--dt", 0.01, "-l", 16, "-s", 3]) == [0.025, 6.3, 0]


def under_cvode():
    import corerun

    model = Model()
    corerun.enable()
    model.h.cvode_active(1)
    model.h.run()


def test_a_report_is_never_dropped_by_a_fall_back():
    with pytest.raises(AssertionError, match=r"--report needs the engine.*CVode"):
        call(under_cvode, flags=["--report", "v"])


def saved_to(path, layer):
    from neuron import coreneuron

    import corerun

    model = Model()
    if layer:
        corerun.enable()
    offload()
    coreneuron.save_path = path
    model.h.finitialize(-65)
    model.pc.psolve(1)


@pytest.mark.parametrize(("name", "layer"), [("my  résultats - 1", True), ("it's my results", False)])
def test_a_save_path_is_taken_as_it_is(name, layer, tmp_path):
    call(saved_to, tmp_path / name, layer, device=CPU, expect_engine=not layer)
    assert [path.parent.name for path in Path(tmp_path).rglob("model.h5")] == [name]


def dataset_with_mapping(folder):
    import corerun

    model = Model()
    dendrite = model.h.Section()
    dendrite.connect(model.somas[0](1))
    dendrite.nseg = 3
    model.h.finitialize(-65)
    nodes = model.h.Vector([segment.node_index() for segment in dendrite])
    model.pc.nrnbbcore_register_mapping(0, "dend", model.h.Vector(3, 5), nodes)
    corerun.write_dataset(folder)


def test_a_dataset_keeps_the_section_mapping(tmp_path):
    call(dataset_with_mapping, tmp_path / "data")
    corerun("-d", tmp_path / "data", "-e", 1, "-o", tmp_path, "--report", "v,dend")
    assert libsonata.ElementReportReader(tmp_path / "v.h5")["All"].get().ids.tolist() == [[0, 5]] * 3
