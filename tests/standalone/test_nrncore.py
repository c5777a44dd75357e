"""Directories that pc.nrncore_write made."""

import json
import re
import shutil
import struct

import pytest

from standalone import network
from standalone.helpers import STORED, assert_spikes, refusal, simulate, written
from support import ROOT, call, corerun
from support.mpi import call_on_ranks, needs_mpi

MOD = ["--mod", network.MODS]


def test_a_directory_runs_as_it_is(device, tmp_path):
    assert_spikes(simulate(written().nrncore, tmp_path, *MOD, device=device), written().spikes)


def test_a_converted_directory_needs_no_mod_files(tmp_path):
    corerun("convert", written().nrncore, tmp_path / "dataset", *MOD)
    assert simulate(tmp_path / "dataset", tmp_path, "--exact") == written().spikes


def test_the_format_of_neuron_8_2(tmp_path):
    old = STORED / "nrncore-1.5"
    assert (old / "files.dat").read_text().startswith("1.5\n")
    assert_spikes(simulate(old, tmp_path, *MOD), json.loads((old / "spikes.json").read_text()))


@needs_mpi
def test_the_sets_of_three_ranks_run_on_any_number(tmp_path):
    call_on_ranks(3, network.run, {"nrncore": tmp_path / "sets"}, mods=network.MODS)
    for ranks in (1, 2, 4):
        assert_spikes(simulate(tmp_path / "sets", tmp_path / str(ranks), *MOD, ranks=ranks), written().spikes)


def two_threads(directory):
    from neuron import h

    pc, times, gids = h.ParallelContext(), h.Vector(), h.Vector()
    cells = []
    for gid in range(2):
        soma = h.Section()
        soma.L = soma.diam = 20
        soma.insert("hh")
        clamp, flip = h.IClamp(soma(0.5)), h.Flip(soma(0.5))
        clamp.dur, clamp.amp = 1e9, 0.15 + 0.1 * gid
        flip.noise.set_ids(gid, 2, 3)
        for number, source in [
            (gid, h.NetCon(soma(0.5)._ref_v, None, sec=soma)),
            (10 + gid, h.NetCon(flip, None)),
        ]:
            pc.set_gid2node(number, 0)
            pc.cell(number, source)
        cells.append((soma, clamp, flip))
    pc.nthread(2)
    pc.spike_record(-1, times, gids)
    pc.set_maxstep(10)
    h.finitialize(-65)
    pc.nrncore_write(directory)
    pc.psolve(network.TSTOP)
    return sorted([int(gid), t] for gid, t in zip(gids, times))


def test_threads_watch_random_and_a_list_of_sets(tmp_path):
    flip = ROOT / "tests" / "bridge" / "flip.mod"
    want = call(two_threads, tmp_path / "sets", mods=flip)
    assert_spikes(simulate(tmp_path / "sets", tmp_path, "--mod", flip), want)
    version, _, _, second = (tmp_path / "sets" / "files.dat").read_text().split()
    (tmp_path / "some.dat").write_text(f"{version}\r\n1\r\n{second}\r\n")
    some = simulate(tmp_path / "sets", tmp_path, "--mod", flip, "-f", tmp_path / "some.dat")
    assert_spikes(some, [spike for spike in want if spike[0] % 10 == int(second) % 10])


def test_a_missing_mod_file_is_asked_for_by_name(tmp_path):
    assert re.search(
        r"mechanism \w+ needs its MOD file.*--mod", refusal("-d", written().nrncore, "-o", tmp_path)
    )


MISFITS = {
    "a range variable more": ("pool", "RANGE gain,", "RANGE gain, tau,"),
    "a range variable fewer": ("coupler", "RANGE g, g_gap,", "RANGE g,"),
    "a longer array": ("pool", "shell[2]", "shell[3]"),
    "another ion": ("pool", "k", "na"),
    "no POINTER": ("coupler", "POINTER seen", "GLOBAL seen"),
    "a weight more": ("tiring", "(w, uses)", "(w, uses, more)"),
    "another kind": ("coupler", "POINT_PROCESS", "SUFFIX"),
    "another global": ("pool", "tau", "decay"),
}


@pytest.mark.parametrize("misfit", MISFITS)
def test_a_mod_file_that_does_not_fit_is_refused_by_name(misfit, tmp_path):
    name, old, new = MISFITS[misfit]
    shutil.copytree(network.MODS, tmp_path / "mod")
    for path in (tmp_path / "mod" / f"{name}.mod", tmp_path / "mod" / "shells.inc"):
        path.write_text(path.read_text().replace(old, new))
    message = refusal("convert", written().nrncore, tmp_path / "dataset", "--mod", tmp_path / "mod")
    assert f"{name}.mod" in message and "not fit" in message


def replace(old, new):
    return lambda data: data.replace(old, new, 1)


def overwrite(array, entry, layout, value):
    """Changes an entry of the array that has this number in its file."""

    def change(data):
        start = list(re.finditer(rb"chkpnt \d+\n", data))[array].end() + entry * struct.calcsize(layout)
        return data[:start] + struct.pack(layout, value) + data[start + struct.calcsize(layout) :]

    return change


FAULTS = {
    "newer version": ("files.dat", replace(b"1.8", b"1.9"), "version: is '1.9'"),
    "set that is not there": ("files.dat", lambda data: data[:-1] + b"7\n", "7_1.dat: No such file"),
    "short table": ("bbcore_mech.dat", lambda data: data[:200], "is truncated"),
    "global not a number": ("globals.dat", replace(b"celsius ", b"celsius x"), "celsius: is 'x"),
    "short globals": ("globals.dat", lambda data: data[: data.index(b"secondorder")], "truncated"),
    "truncated": ("0_2.dat", lambda data: data[: len(data) // 2], "truncated"),
    "too long": ("0_2.dat", lambda data: data + b"0\n", "2 bytes too many"),
    "absurd count": ("0_2.dat", replace(b"48 nnode", b"2000000000 nnode"), "parent: should have 2000000000"),
    "wrong count": ("0_2.dat", replace(b"48 nnode", b"47 nnode"), "a: does not begin"),
    "cyclic parent": ("0_2.dat", overwrite(0, 10, "i", 11), "parent: entry 10 is 11"),
    "NaN": ("0_2.dat", overwrite(4, 3, "d", float("nan")), "v of node 3 is nan"),
    "node out of range": ("0_2.dat", overwrite(5, 0, "i", 48), "capacitance: the node of instance 0 is 48"),
    "negative delay": ("0_2.dat", overwrite(-3, 0, "d", -1), "delay of connection 0 is -1"),
    "gap out of range": ("0_gap.dat", overwrite(2, 0, "i", 999), "index: index 999"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named(fault, tmp_path):
    name, change, expected = FAULTS[fault]
    path = shutil.copytree(written().nrncore, tmp_path / "sets") / name
    path.write_bytes(change(path.read_bytes()))
    message = refusal("convert", tmp_path / "sets", tmp_path / "dataset", *MOD)
    assert expected in message and (name in message or "No such file" in message)


def test_mod_files_are_refused_for_a_dataset_that_has_its_own(tmp_path):
    assert "--mod" in refusal("-d", written().dataset, "-o", tmp_path, *MOD)
