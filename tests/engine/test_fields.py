"""Extracellular fields in datasets, checkpoints and sweeps. Random networks try the solver."""

import h5py
import numpy as np

from support import assert_same, call, compare, corerun, read_spikes

TSTOP = 6


def make_fibre(h):
    """A double cable, and the played field of each node (mV)."""
    h.celsius, h.dt = 20, 0.005
    sections, fields, times = [], [], h.Vector([0, 1, 1.2, 4, 4.2])
    for k in range(25):
        section, is_node = h.Section(), k % 3 == 0
        section.L, section.diam, section.Ra = (1, 3.3, 70) if is_node else (300, 6.9, 70)
        middle = section.insert("hh" if is_node else "pas").insert("extracellular")(0.5)
        middle.xraxial[0], middle.xg[0], middle.xc[0] = (3e5, 1e10, 0) if is_node else (8e4, 4e-6, 4e-4)
        if is_node:
            middle.hh.gnabar, middle.hh.gkbar, middle.hh.gl = 3.6, 1.08, 0.009
            fields.append(h.Vector([0, -1, 0, -1, 0]).mul(150 / np.hypot(1, (k - 12) / 3)))
            fields[-1].play(middle._ref_e_extracellular, times, sec=section)
        else:
            middle.pas.g, middle.pas.e = 1e-4, -65
        if sections:
            section.connect(sections[-1])
        sections.append(section)
    pc, spikes = h.ParallelContext(), h.Vector()
    pc.set_gid2node(0, 0)
    pc.cell(0, h.NetCon(sections[-1](0.5)._ref_v, None, sec=sections[-1]))
    pc.spike_record(0, spikes, ids := h.Vector())
    pc.set_maxstep(10)
    return sections, fields, spikes, [times, ids]


def run_and_save(folder):
    from neuron import h

    import corerun

    _sections, _fields, spikes, _keep = make_fibre(h)
    h.finitialize(-65)
    corerun.write_dataset(folder)
    h.ParallelContext().psolve(TSTOP)
    return [[0, t] for t in spikes]


def test_a_field_travels_through_a_dataset_and_a_checkpoint(tmp_path, device):
    want = call(run_and_save, tmp_path / "model")
    corerun("-d", "model", "-e", 1.1, "-o", "out", "--checkpoint", "saved", cwd=tmp_path, device=device)
    corerun("--restore", "saved", "-e", TSTOP, "-o", "out", cwd=tmp_path, device=device)
    assert_same({"spikes": want}, {"spikes": read_spikes(tmp_path / "out" / "out.h5")})
    with h5py.File(tmp_path / "model" / "model.h5") as file:
        assert file.attrs["version"] == 2  # which an older corerun refuses


def sweep_fields(gpu):
    from neuron import h

    import corerun

    sections, fields, _spikes, _keep = make_fibre(h)
    scales, ref = np.array([0.02, 0.5, 1, 2]), sections[-1](0.5)._ref_v
    waves = [np.outer(scales, field) for field in fields]
    copies = corerun.sweep(TSTOP, list(zip(fields, waves)), [ref], gpu=gpu)
    trace, want = h.Vector().record(ref), {}
    for k in range(len(scales)):
        for field, wave in zip(fields, waves):
            field.as_numpy()[:] = wave[k]
        h.finitialize(-65)
        h.ParallelContext().psolve(TSTOP)
        want[k] = list(trace)
    return want, {k: copy.traces[0].tolist() for k, copy in enumerate(copies)}


def test_each_copy_of_a_sweep_has_its_own_field(device):
    want, got = call(sweep_fields, device.gpu, device=device, expect_engine=False)
    assert max(want["0"]) < -50 < 0 < max(want["3"])
    assert_same({"spikes": [], "record": want}, {"spikes": [], "record": got})


def stimulate_the_old_way(h, pc):
    sections, *keep = make_fibre(h)
    h.CVode().use_fast_imem(1)
    h("{fstim(2)  fstim(0, 0.5, 0.1, 0.3, 1)  fstim(1, 1, 0.2, 0.5, -0.5)}", sec=sections[4])
    h("{fsyn(1)  fsyn(0, 0.5, 0.1, 0.2, 0.05, 0)}", sec=sections[10])
    h("{fclamp(1, 0.5)}", sec=sections[16])
    h("func set_level() { return fclamp(0, 0.6, -40) }\n{set_level()}")  # see scenarios.old_stimuli
    record = {
        f"{name} {k}": h.Vector().record(ref)
        for k in (4, 10, 16)
        for middle in [sections[k](0.5)]
        for name, ref in {
            "v": middle._ref_v,
            "vext": middle._ref_vext[0],
            "i_membrane": middle._ref_i_membrane,
            "fast i_membrane": middle._ref_i_membrane_,
        }.items()
    }
    return {"tstop": 1.5, "keep": [sections, keep], "record": record}


def test_fstim_fsyn_and_fclamp_act_inside_the_layers(device):
    assert max(compare(stimulate_the_old_way, device, layer="psolve")["record"]["vext 16"]) > 5
