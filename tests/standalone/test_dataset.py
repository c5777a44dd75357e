"""The HDF5 dataset: what it keeps, how ranks share it, and that old ones still run."""

import itertools
import json
import shutil

import h5py
import numpy as np
import pytest

from standalone import network
from standalone.helpers import STORED, assert_spikes, contents, refusal, simulate, write_example, written
from support import COMMAND, FAST_COMPILER, call, corerun
from support.mpi import call_on_ranks, mpirun, needs_mpi


def test_a_dataset_gives_neurons_spikes(device, tmp_path):
    assert_spikes(simulate(written().dataset, tmp_path, device=device), written().spikes)
    lines = [f"{t:.8g}\t{gid}\n" for t, gid in sorted((t, gid) for gid, t in written().spikes)]
    assert (tmp_path / "out.dat").read_text() == "".join(lines)


def test_a_dataset_from_the_middle_of_a_run_keeps_state_and_pending_events(device, tmp_path):
    with h5py.File(written().midway / "model.h5") as file:
        assert set(file["events/kind"][()]) == {0, 1}
    later = [[gid, t] for gid, t in written().spikes if t > 21.5]
    assert_spikes(simulate(written().midway, tmp_path, device=device), later)


def test_exact_arithmetic_gives_neurons_times_to_the_last_bit(tmp_path):
    assert simulate(written().dataset, tmp_path, "--exact") == written().spikes


def test_the_compilers_optimisation_changes_no_bit(tmp_path):
    for name, compiler in [("fast_compile", FAST_COMPILER), ("optimised", None)]:
        flags = ["-d", written().dataset, "-e", 60, "-o", tmp_path / name, "--checkpoint", tmp_path / name]
        corerun(*flags, env={"CORERUN_CC": compiler})
    assert contents(tmp_path / "fast_compile" / "model.h5") == contents(tmp_path / "optimised" / "model.h5")


def the_documented_pair():
    from neuron import h

    somas, spikes = [h.Section(), h.Section()], [h.Vector(), h.Vector()]
    for soma in somas:
        soma.L, soma.diam = 100 / np.pi, 10
        soma.insert("hh")
    clamp, synapse = h.IClamp(somas[0](0.5)), h.ExpSyn(somas[1](0.5))
    clamp.delay, clamp.dur, clamp.amp, synapse.tau = 1, 50, 0.1, 2
    links = [h.NetCon(s(0.5)._ref_v, to, 0, 2, 0.01, sec=s) for s, to in zip(somas, [synapse, None])]
    for link, vector in zip(links, spikes):
        link.record(vector)
    h.finitialize(-65)
    for _ in range(2400):
        h.fadvance()
    return [[gid, t] for gid, vector in enumerate(spikes) for t in vector]


def test_the_h5py_example_of_the_docs_is_the_model_it_describes(tmp_path):
    want = call(the_documented_pair)
    assert len(want) > 6
    assert_spikes(simulate(write_example(tmp_path), tmp_path), want)


def test_a_dataset_that_is_not_initialised_starts_at_v_init_or_else_its_own_voltages(tmp_path):
    def first_voltages(source, *flags):
        simulate(source, tmp_path, "--report", "v", *flags, tstop=0.1)
        with h5py.File(tmp_path / "v.h5") as file:
            return list(file["report/All/data"][0])

    source = write_example(tmp_path)
    with h5py.File(source / "model.h5", "r+") as file:
        del file["nodes/v"]
        file["nodes/v"] = [-70.0, -60.0]
    corerun("convert", source, tmp_path / "same")
    corerun("convert", source, tmp_path / "set", "-v", -72)
    assert first_voltages(source) == first_voltages(tmp_path / "same") == [-70, -60]
    assert first_voltages(tmp_path / "set") == [-72, -72]
    assert first_voltages(tmp_path / "set", "-v", -61) == [-61, -61]
    assert first_voltages(tmp_path / "set", "-v", 1000) == [-70, -60]
    assert "initialised already" in refusal("convert", written().dataset, tmp_path / "set", "-v", -72)


def test_other_types_and_compression_read_the_same(tmp_path):
    source = write_example(tmp_path)
    corerun("convert", source, tmp_path / "plain")
    with h5py.File(source / "model.h5", "r+") as file:
        for name, dtype in [("nodes/parent", ">i2"), ("sources/ref", "i1"), ("connections/gid", "u8")]:
            values = file.pop(name)[()]
            file.create_dataset(
                name, data=values, dtype=dtype, compression="gzip", shuffle=True, fletcher32=True
            )
        file["sources/above"] = [False, False]
        file["notes/author"] = "anything"
    corerun("convert", source, tmp_path / "varied")
    assert contents(tmp_path / "varied" / "model.h5") == contents(tmp_path / "plain" / "model.h5")


def test_converting_a_dataset_changes_nothing(tmp_path):
    corerun("convert", written().midway, tmp_path / "once")
    corerun("convert", tmp_path / "once", tmp_path / "twice")
    assert contents(tmp_path / "twice" / "model.h5") == contents(tmp_path / "once" / "model.h5")


def test_blocks_keep_together_what_a_pointer_joins():
    with h5py.File(written().dataset / "model.h5") as file:
        starts, gids = file["sources/blocks"][()], file["sources/gid"][()]
    blocks = [sorted(gid for gid in gids[a:b] if gid >= 0) for a, b in itertools.pairwise(starts)]
    assert sorted(blocks) == [[0, 1], [2], [3], [4], [5], [network.COUNTER]]


@needs_mpi
def test_ranks_write_in_parallel_and_any_number_reads(tmp_path):
    dataset = tmp_path / "dataset"
    shutil.copytree(written().dataset, dataset)
    call_on_ranks(3, network.run, {"datasets": [(0, dataset), (21.5, dataset)]}, mods=network.MODS)
    assert len(list(dataset.iterdir())) == 4, "the index and three parts, and nothing of earlier versions"
    later = [[gid, t] for gid, t in written().spikes if t > 21.5]
    for ranks in (1, 2, 4):
        assert_spikes(simulate(dataset, tmp_path / str(ranks), ranks=ranks), later)


@needs_mpi
def test_ranks_take_shares_of_equal_cost_and_read_no_other(tmp_path):
    source, count = write_example(tmp_path), 3000
    heavy = np.arange(count // 3)
    with h5py.File(source / "model.h5", "r+") as file:
        for name, nodes in [("0", np.arange(count)), ("1", heavy), ("2", heavy), ("5", heavy)]:
            del file[f"mechanisms/{name}/node"]
            file[f"mechanisms/{name}/node"], file[f"mechanisms/{name}"].attrs["count"] = nodes, len(nodes)
        del file["nodes/parent"]
        file["nodes/parent"], file["nodes"].attrs["count"] = -1, count
    corerun("convert", source, tmp_path / "whole")
    mpirun(2, COMMAND, "convert", "--mpi", tmp_path / "whole", tmp_path / "halves")
    with h5py.File(tmp_path / "halves" / "model.h5") as index:
        costs, names = index["part_cost"][()], index["parts"].asstr()[()]
    with h5py.File(tmp_path / "halves" / names[0]) as part:
        assert part["nodes"].attrs["count"] < count // 3
    assert abs(costs[0] / costs[1] - 1) < 0.01

    with h5py.File(tmp_path / "whole" / "model.h5", "r+") as file:
        del file["nodes/v"]
        file["nodes/v"] = np.where(np.arange(count) == count - 1, np.nan, -65.0)
    done = mpirun(2, COMMAND, "--mpi", "-d", tmp_path / "whole", "-o", tmp_path, check=False)
    assert "rank 1" in done.stderr and "nodes/v: row 2999" in done.stderr, "rank 0 never saw that row"


def split_with_inputs(folder, inputs):
    """Two parts, each the example with gids of its own and a connection from gid 900, which `inputs` fire."""
    source = folder / "parts"
    corerun("-d", write_example(folder), "-e", 0, "-o", folder, "--checkpoint", source)
    for number, times in enumerate(inputs):
        shutil.copy(source / "model.h5", source / f"{number}.h5")
        with h5py.File(source / f"{number}.h5", "r+") as part:
            del part["results"]
            part["sources/gid"][:] = [2 * number, 2 * number + 1]
            part["connections/gid"][()] = 900
            part["inputs/time"], part["inputs/gid"] = times, 900
            part["inputs"].attrs["count"] = len(times)
    with h5py.File(source / "model.h5", "w") as index:
        index.attrs.update(format="corerun", version=1, dt=0.025, initialised=1)
        index["parts"], index["part_cost"] = ["0.h5", "1.h5"], [1, 1]
    return source


def test_inputs_reach_only_their_own_part_when_parts_are_joined(tmp_path):
    spikes = simulate(split_with_inputs(tmp_path, [[5.0, 25.0], [5.0, 45.0]]), tmp_path)
    first, second = ([t for g, t in spikes if g == gid] for gid in (1, 3))
    assert [int(t) // 5 for t in first] == [1, 5] and [int(t) // 5 for t in second] == [1, 9]
    assert first[0] == second[0]
    with h5py.File(tmp_path / "parts" / "model.h5", "r+") as index:
        index.attrs["initialised"] = 0
    assert "the same inputs" in refusal("info", tmp_path / "parts")


@pytest.mark.parametrize("name, fails", [("celsius", True), ("minf_hh", False), ("hoc_ac_", False)])
def test_parts_must_agree_on_the_globals_that_matter(name, fails, tmp_path):
    source = split_with_inputs(tmp_path, [[5.0], [5.0]])
    for number in (0, 1):
        with h5py.File(source / f"{number}.h5", "r+") as part:
            part.pop(f"globals/{name}", None)
            part[f"globals/{name}"] = 6.0 + number
    done = corerun("convert", source, tmp_path / "joined", check=False)
    assert (done.returncode, name in done.stderr) == ((2, True) if fails else (0, False))


def test_files_of_format_version_1_still_give_their_spikes(device, tmp_path):
    want = json.loads((STORED / "spikes.json").read_text())
    assert_spikes(simulate(STORED / "dataset", tmp_path / "a", "--report", "v,dt=1", device=device), want)
    saved = shutil.copytree(STORED / "checkpoint", tmp_path / "b" / "checkpoint")
    restored = ["--restore", saved, "--report", "v,dt=1"]
    assert_spikes(simulate(None, tmp_path / "b", *restored, device=device), want)
    with h5py.File(tmp_path / "a" / "v.h5") as whole, h5py.File(tmp_path / "b" / "v.h5") as resumed:
        np.testing.assert_allclose(resumed["report/All/data"], whole["report/All/data"], atol=1e-4)


def test_files_of_format_version_2_still_give_their_spikes(device, tmp_path):
    stored = STORED / "version-2"
    want = json.loads((stored / "spikes.json").read_text())
    assert_spikes(simulate(stored / "dataset", tmp_path / "a", tstop=60, device=device), want)
    saved = shutil.copytree(stored / "checkpoint", tmp_path / "b" / "checkpoint")
    assert_spikes(simulate(None, tmp_path / "b", "--restore", saved, tstop=60, device=device), want)


def test_info_describes_the_model_and_its_plan():
    text = corerun("info", written().midway).stdout
    for fact in ("HDF5 dataset", "21.5 ms", "6 with 30 compartments", "7 artificial", "Tiring", "window"):
        assert fact in text


def test_spikes_are_sonata(tmp_path):
    import libsonata

    simulate(written().dataset, tmp_path)
    population = libsonata.SpikeReader(tmp_path / "out.h5")["All"]
    assert (population.sorting, population.time_units) == ("by_time", "ms")
    assert_spikes(sorted(map(list, population.get())), written().spikes)
    assert population.get() == sorted(population.get(), key=lambda spike: spike[::-1])
