"""Reports, checkpoints and input spikes that a script asks of psolve through `coreneuron`'s settings."""

from pathlib import Path

import libsonata
import numpy as np
import pytest

from psolve.ring import CELLS, MODS, build
from support import CPU, assert_same, call, corerun, read_spikes
from support.child import advance

OUTSIDER = 100
INPUTS = [2, 12.5, 20, 31]
DT = 1 / 32  # a stop then falls exactly on an input


def simulate(folder, stops, file_mode=False, callback=False):
    from neuron import coreneuron, h

    pc, h.dt = h.ParallelContext(), DT
    cells = build(h, pc)
    pc.nthread(1 if file_mode else 2)  # NEURON cannot write NetCons between threads without gids
    netcon = pc.gid_connect(OUTSIDER, cells[3].synapse)
    netcon.weight[0] = 0.004
    times, values = h.Vector([0, 10, 20, 30, 40]), h.Vector([0.12, 0.1, 0.2, 0.05, 0.12])
    values.play(cells[2].soma(0.5)._ref_gnabar_hh, times, True, sec=cells[2].soma)
    record = {f"v{gid}": cell.v for gid, cell in cells.items()}
    record["far"] = h.Vector().record(cells[8].dendrite(0.5)._ref_v, sec=cells[8].dendrite)

    def initialised():
        for gid, cell in cells.items():
            for name, number, section in [("soma", 0, cell.soma), ("dend", 7, cell.dendrite)]:
                nodes = h.Vector([segment.node_index() for segment in section])
                pc.nrnbbcore_register_mapping(gid, name, h.Vector(len(nodes), number), nodes)
        if callback:
            h.CVode().event(1, lambda: None)

    if folder:
        coreneuron.sim_config, coreneuron.save_path = f"{folder}/sim.conf", f"{folder}/saved"
        coreneuron.file_mode = file_mode
    else:
        stim, inputs = h.PatternStim(), [h.Vector(INPUTS), h.Vector(len(INPUTS), OUTSIDER)]
        stim.play(*inputs)
    return advance(h, pc, {"stops": stops, "record": record, "initialised": initialised})


@pytest.fixture(scope="module")
def want():
    return call(simulate, None, [40], mods=MODS)


def configure(folder: Path, *lines):
    (folder / "inputs").write_text("".join(f"{t} {OUTSIDER}\n" for t in INPUTS))
    (folder / "sim.conf").write_text("\n".join([f"outpath={folder}", f"pattern={folder}/inputs", *lines]))


@pytest.mark.parametrize("file_mode", [False, True], ids=["direct", "files"])
def test_reports_are_written_and_neuron_gets_its_results(want, tmp_path, device, file_mode):
    configure(tmp_path, "report=v", "report=v,dend,gids=8,name=far")
    assert_same(want, call(simulate, tmp_path, [40], file_mode, device=device, mods=MODS))
    somas, far = (libsonata.ElementReportReader(tmp_path / f"{n}.h5")["All"].get() for n in ("v", "far"))
    expected = np.array([want["record"][f"v{gid}"][:-1] for gid in range(CELLS)]).T
    np.testing.assert_allclose(somas.data, expected, atol=1e-4)
    assert far.ids.tolist() == [[8, 7]]
    np.testing.assert_allclose(far.data[:, 0], want["record"]["far"][:-1], atol=1e-4)
    assert not (tmp_path / "out.dat").exists()


def test_the_command_goes_on_from_psolves_checkpoint(want, tmp_path):
    configure(tmp_path)
    first = call(simulate, tmp_path, [12.5, 17], device=CPU, mods=MODS)
    corerun("--restore", tmp_path / "saved", "-e", 40, "-o", tmp_path / "rest", "-p", tmp_path / "inputs")
    spikes = sorted(first["spikes"] + read_spikes(tmp_path / "rest" / "out.h5"))
    assert_same({"spikes": want["spikes"]}, {"spikes": spikes})


def with_nodes_not_yet_numbered(folder):
    from neuron import h

    pc = h.ParallelContext()
    cells = build(h, pc)
    for gid in cells:
        pc.nrnbbcore_register_mapping(gid, "soma", h.Vector(1), h.Vector(1))
    pc.set_maxstep(10)
    h.finitialize(-65)
    pc.nrncore_write(f"{folder}/model")
    return advance(h, pc, {"tstop": 20})["spikes"]


def test_a_mapping_onto_other_cells_is_ignored_with_a_warning(tmp_path):
    spikes = call(with_nodes_not_yet_numbered, tmp_path, mods=MODS)
    done = corerun("-d", tmp_path / "model", "-e", 20, "-o", tmp_path)
    assert done.stderr.count("the section mapping is ignored") == 1
    assert_same({"spikes": spikes}, {"spikes": read_spikes(tmp_path / "out.h5")})


def test_a_run_has_both_reports_and_callbacks(want, tmp_path):
    configure(tmp_path, "report=v")
    assert_same(want, call(simulate, tmp_path, [40], False, True, device=CPU, mods=MODS))
    somas = libsonata.ElementReportReader(tmp_path / "v.h5")["All"].get()
    expected = np.array([want["record"][f"v{gid}"][:-1] for gid in range(CELLS)]).T
    np.testing.assert_allclose(somas.data, expected, atol=1e-4)
