"""A network given by rule spikes as NEURON does when it is built cell by cell from the same connections."""

import json
import shutil

import h5py
import pytest

from engine.rule_network import COUNTS, MODS, RULES, make_cell, values_of, write_network
from support import COMMAND, CPU, assert_same, call, corerun, read_spikes
from support.child import advance
from support.mpi import mpirun, needs_mpi

TSTOP = 40


def run_in_neuron(lists):
    from neuron import h

    pc, cells, netcons = h.ParallelContext(), [], []
    for kind, count in enumerate(COUNTS):
        for k in range(count):
            cells.append(make_cell(h, pc, kind, len(cells)))
            for ref, value in zip(cells[-1].varied, values_of(kind, k)):
                ref[0] = value
    for (_, _, synapses, _), connections in zip(RULES, lists):
        for source, target, synapse, weight, delay in connections:
            netcons.append(pc.gid_connect(source, getattr(cells[target], synapses)[synapse]))
            netcons[-1].weight[0], netcons[-1].delay = weight, delay
    return advance(h, pc, {"tstop": TSTOP})["spikes"]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("network")
    return folder, call(write_network, folder, mods=MODS)


@pytest.fixture(scope="module")
def check(written):
    spikes = call(run_in_neuron, written[1], mods=MODS)
    assert {gid for gid, _ in spikes} == set(range(sum(COUNTS)))

    def same_spikes(*folders):
        got = sorted(spike for folder in folders for spike in read_spikes(folder / "out.h5"))
        assert_same({"spikes": spikes}, {"spikes": got})

    return same_spikes


def test_the_lists_follow_the_rules(written):
    recurrent, _, fixed, _, full, _ = written[1]
    assert all(source != target and 0.5 < delay < 6 for source, target, _, _, delay in recurrent)
    assert [source for source, *_ in fixed] == [gid for gid in range(14, 19) for _ in range(9)]
    assert len({(source, target) for source, target, *_ in fixed}) == 45
    assert sorted(row[:2] for row in full) == [[s, t] for s in range(19, 25) for t in range(14, 19)]


def test_the_rules_give_neurons_spikes(written, check, device, tmp_path):
    done = corerun("-d", written[0], "-e", TSTOP, "-o", tmp_path, device=device)
    assert "4 routed by rule, 2 stored" in done.stderr
    check(tmp_path)


def test_threads_tiles_and_small_buffers_do_not_matter(written, check, tmp_path):
    def summary(*flags):
        outputs = ["-o", tmp_path, "--summary", tmp_path / "summary.json"]
        assert "3 threads" in corerun("-d", written[0], "-e", TSTOP, "--threads", 3, *outputs, *flags).stderr
        check(tmp_path)
        return json.loads((tmp_path / "summary.json").read_text())

    usual, tiled, small = (
        summary(),
        summary("--tile-nodes", 12),
        summary("--tile-nodes", 12, "--event-capacity", 1),
    )
    assert small["tiles"] == tiled["tiles"] > usual["tiles"]
    assert small["host_bytes"] < tiled["host_bytes"]


@needs_mpi
def test_ranks_do_not_matter(written, check, tmp_path):
    assert "3 ranks" in mpirun(3, COMMAND, "--mpi", "-d", written[0], "-e", TSTOP, "-o", tmp_path).stderr
    check(tmp_path)


def test_conversion_gives_the_explicit_list(written, check, tmp_path):
    corerun("convert", written[0], tmp_path / "listed")
    with h5py.File(tmp_path / "listed" / "model.h5") as file:
        assert "projections" not in file
        assert file["connections"].attrs["count"] >= sum(map(len, written[1]))
    corerun("-d", tmp_path / "listed", "-e", TSTOP, "-o", tmp_path)
    check(tmp_path)


def test_a_checkpoint_keeps_the_spikes_in_flight(written, check, tmp_path):
    corerun("-d", written[0], "-e", 13, "-o", tmp_path / "first", "--checkpoint", tmp_path / "saved")
    corerun("--restore", tmp_path / "saved", "-e", TSTOP, "-o", tmp_path)
    check(tmp_path / "first", tmp_path)


@pytest.mark.parametrize(
    ("group", "name", "value", "words"),
    [
        ("/", "initialised", 1, "must be 0"),
        ("populations/0", "gid", 5, "no cell has the gid 5"),
        ("populations/0", "count", 15, "populations/0/values"),
        ("projections/0", "target", 9, "projection 0"),
        ("projections/1", "degree", 6, "5 cells to choose from"),
        ("projections/1", "probability", 0.5, "one of the attributes"),
        ("projections/2", "synapses", [[99, 0, 0]], "synapse 0"),
        ("projections/2", "delay", [2, 1], "delays"),
        ("populations/2", "varied", [[-5, 0, 10**6]], "varied variable 0"),
    ],
)
def test_a_wrong_file_is_refused(written, tmp_path, group, name, value, words):
    shutil.copytree(written[0], tmp_path / "wrong")
    with h5py.File(tmp_path / "wrong" / "model.h5", "r+") as file:
        if isinstance(value, list):
            del file[group][name]
            file[group][name] = value
        else:
            file[group].attrs[name] = value
    done = corerun("-d", tmp_path / "wrong", "-e", 1, "-o", tmp_path, check=False, device=CPU)
    assert done.returncode > 0 and words in done.stderr


def refusals(folder):
    from neuron import h

    import corerun

    pc = h.ParallelContext()
    one, other = (make_cell(h, pc, 0, gid) for gid in (0, 1))

    def refused(words, gids=(0, 1), vary=(), synapses=one.fast, **rule):
        network = corerun.Network()
        with pytest.raises((ValueError, TypeError, corerun.Error), match=words):
            first, *_ = (network.population(gid, 2, vary if gid == 0 else ()) for gid in gids)
            network.connect(first, first, synapses, **{"weight": 1, "delay": 1, "degree": 1} | rule)
            network.write(folder)

    refused("belongs to no population", gids=[0])
    refused("is that of population 0", gids=[0, 1, 0])
    refused("not on the template", synapses=other.fast)
    refused("must be a point process", synapses=[h.Vector()])
    refused("no parameter or weight of its template", vary=[(other.varied[0], [1, 2])])
    refused("GLOBAL", vary=[(h._ref_celsius, [1, 2])])
    refused("1 cells to choose from", degree=2)
    refused("either degree or probability", probability=0.5)
    refused("delays run from -1", delay=-1)
    twin = h.NetStim()
    twin.noiseFromRandom123(9, 4, 5)
    link = h.NetCon(twin, one.fast[0])
    refused("same id2 and id3")
    link.setpost(other.fast[0])
    twin.noiseFromRandom123(9, 4, 6)
    link = pc.gid_connect(0, other.fast[0])
    del twin
    refused("is connected to it")


def test_mistakes_are_named(tmp_path):
    call(refusals, tmp_path, mods=MODS)
    assert not list(tmp_path.iterdir())
