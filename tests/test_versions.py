"""NEURON 8.2.7 and the nightly build, which tools/setup installs apart from the release."""

import os
import warnings

import numpy as np
import pytest

import random_networks
from support import CASES, CPU, ROOT, assert_same, call, corerun, read_spikes, simulate

FOLDERS = {"8.2.7": ROOT / ".venv" / "neuron8", "9.1": ROOT / ".venv" / "nightly"}
MODS = ROOT / "tests" / "mod" / "neuron8"
on_8 = pytest.mark.parametrize("version", ["8.2.7"], indirect=True)


@pytest.fixture(params=FOLDERS)
def version(request, monkeypatch):
    folder = FOLDERS[request.param]
    if not folder.exists():
        pytest.skip("needs tools/setup test")
    monkeypatch.syspath_prepend(folder)  # for its nrnivmodl
    monkeypatch.setenv("PYTHONPATH", str(folder))
    return request.param


def loaded_version():
    import neuron

    return neuron.__version__


def test_it_is_that_version(version):
    assert call(loaded_version).startswith(version)


@pytest.mark.parametrize("name", ["two_clamps", "delay_extremes", "play_step", "record_interval"])
def test_case_agrees_under_the_layer(version, name):
    assert_same(*(simulate(CASES / name, device, layer="continuerun") for device in (None, CPU)))


@on_8
def test_random_networks_agree(version):
    differences, spikes = random_networks.compare_seeds(range(7), CPU)
    assert not differences and spikes > 50


def with_units_and_noise(h, pc, legacy, generator):
    h.nrnunit_use_legacy(legacy)
    soma = h.Section().insert("hh").insert("oldca")
    soma.L = soma.diam = 20
    stim, synapse, random = h.NetStim(), h.ExpSyn(soma(0.5)), h.Random()
    stim.start, stim.interval, stim.noise = 0, 4, 1
    if generator == "bare":
        stim.noiseFromRandom123(1, 2, 3)
    else:
        getattr(random, generator)(1, 2)
        random.negexp(1)
        stim.noiseFromRandom(random)
    pc.set_gid2node(0, 0)
    pc.cell(0, h.NetCon(soma(0.5)._ref_v, None, sec=soma))
    record = {name: h.Vector().record(getattr(soma(0.5), f"_ref_{name}")) for name in ("v", "cai", "eca")}
    return {
        "stops": [9, 25],
        "record": record,
        "keep": [soma, stim, synapse, random, h.NetCon(stim, synapse, 0, 1, 0.02)],
    }


@on_8
@pytest.mark.parametrize(("legacy", "generator"), [(0, "Random123"), (1, "MCellRan4"), (1, "bare")])
def test_its_units_its_c_and_its_netstim_give_its_bits(version, legacy, generator):
    parameters = {"legacy": legacy, "generator": generator}
    want, got = (
        simulate(with_units_and_noise, device, parameters, MODS, "psolve", flags=["--exact"])
        for device in (None, CPU)
    )
    assert want["spikes"]
    assert_same(want, got, exact=True)


def sweep_and_save(folder):
    from neuron import h

    import corerun

    pc = h.ParallelContext()
    model = with_units_and_noise(h, pc, 1, "bare")
    segment, times = model["keep"][0](0.5), h.Vector()
    (copy,) = corerun.sweep(25, [(segment._ref_gl_hh, [0.0005])], [segment._ref_eca])
    segment.gl_hh = 0.0005
    pc.spike_record(0, times, ids := h.Vector())
    pc.set_maxstep(10)
    h.finitialize(-65)
    corerun.write_dataset(folder)
    pc.psolve(25)
    return list(zip(ids, times)), list(model["record"]["eca"]), copy.traces[0].tolist()


@on_8
def test_sweeps_and_datasets_keep_its_legacy_units(version, tmp_path):
    spikes, want, got = call(sweep_and_save, tmp_path / "model", mods=MODS)
    np.testing.assert_allclose(got, want, rtol=1e-9)
    done = corerun("-d", "model", "-e", 25, "-o", "out", "--allow-verbatim", cwd=tmp_path)
    assert "legacy" not in done.stderr
    assert_same({"spikes": spikes}, {"spikes": read_spikes(tmp_path / "out" / "out.h5")})


def fail_and_fall_back():
    from neuron import h

    import corerun

    h.load_file("stdrun.hoc")
    _soma = h.Section().insert("hh")
    corerun.enable(gpu=os.environ["CORERUN_TEST_DEVICE"] == "gpu")
    h.finitialize(-65)
    h.cvode.event(1, lambda: 1 / 0)
    with pytest.raises(RuntimeError):
        h.continuerun(2)
    h.finitialize(-65)
    h.continuerun(2)
    steps = corerun.last_run()["steps"]
    h.cvode_active(True)
    h.finitialize(-65)
    with warnings.catch_warnings(record=True) as seen:
        h.continuerun(2)
    return steps, h.t, [str(warning.message) for warning in seen]


@on_8
def test_a_failed_callback_ends_its_run_and_a_missing_mode_is_named(version):
    steps, t, (message,) = call(fail_and_fall_back, device=CPU, expect_engine=False)
    assert (steps, t) == (80, 2) and "needs NEURON 9" in message and "CVode" in message
