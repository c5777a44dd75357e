"""The benchmark networks give NEURON's raster, through psolve and through a dataset."""

import json

import pytest

import datasets
import mechanisms
from common import raster_hash
from support import (
    BENCH,
    CPU,
    EMULATED,
    assert_same,
    call,
    compare,
    corerun,
    offload,
    python,
    read_spikes,
    simulate,
)

# What `bench/workloads.py KIND CELLS TSTOP` prints in plain NEURON.
STORED = json.loads((BENCH / "rasters.json").read_text())
RINGS = ["ring", "active", "points", "tight", "gaps"]


def mods(kind):
    return BENCH / "mod" / mechanisms.FOLDERS[kind] if kind in mechanisms.FOLDERS else ()


def build(h, pc, kind, cells, tstop, threads=1):
    import workloads

    network = workloads.build(kind, cells, pc)
    pc.nthread(threads)
    record = {cell.gid: h.Vector().record(cell.soma(0.5)._ref_v) for cell in network[::5]}
    return {"tstop": tstop, "keep": network, "record": record}


def write_and_solve(kind, threads, folder):
    from neuron import h

    import corerun

    pc, size = h.ParallelContext(), STORED[kind]
    model = build(h, pc, kind, size["cells"], size["tstop"], threads)
    times, gids = h.Vector(), h.Vector()
    pc.spike_record(-1, times, gids)
    pc.set_maxstep(10)
    h.finitialize(-65)
    corerun.write_dataset(folder)
    offload()
    pc.psolve(model["tstop"])
    return sorted(zip(gids, times))


@pytest.mark.parametrize(("kind", "threads"), [*zip(RINGS, [1, 2, 2, 1, 2])])
def test_stored_raster_through_psolve_and_a_dataset(kind, threads, device, tmp_path):
    if device == EMULATED:
        pytest.skip("too large to emulate; test_small_workload_agrees_with_neuron covers it")
    flags = ["--threads", threads]
    spikes = call(
        write_and_solve, kind, threads, tmp_path / "data", device=device, flags=flags, mods=mods(kind)
    )
    gids, times = zip(*spikes)
    assert (len(spikes), raster_hash(times, gids)) == (STORED[kind]["spikes"], STORED[kind]["raster"])
    corerun("-d", tmp_path / "data", "-e", STORED[kind]["tstop"], "-o", tmp_path, *flags, device=device)
    assert read_spikes(tmp_path / "out.h5") == spikes


@pytest.mark.parametrize("kind", RINGS)
def test_small_workload_agrees_with_neuron(kind, device):
    compare(build, device, {"kind": kind, "cells": 32, "tstop": 12}, mods(kind))


@pytest.mark.parametrize("kind", [*RINGS, "uneven"])
def test_dataset_written_with_numpy_is_the_network_that_neuron_builds(kind, tmp_path):
    want = simulate(build, None, {"kind": kind, "cells": 48, "tstop": 30}, mods(kind))
    datasets.write(kind, 48, tmp_path / "data")
    corerun("-d", tmp_path / "data", "-e", 30, "-o", tmp_path, device=CPU)
    assert_same({"spikes": want["spikes"]}, {"spikes": read_spikes(tmp_path / "out.h5")})


def test_any_dataset_can_be_timed(tmp_path):
    stored = STORED["tight"]
    datasets.write("tight", stored["cells"], tmp_path)
    done = python(BENCH / "time_dataset.py", tmp_path, "--repeats", 2, "--threads", 2)
    figures = json.loads(done.stdout)
    assert (figures["steps"], figures["spikes"], figures["raster"]) == (
        4000,
        stored["spikes"],
        stored["raster"],
    )


def build_cortex_cell(h, pc, kind):
    """An unoptimised NEURON is slow on these mechanisms, so: one layer-4 cell, made to fire at once."""
    import cortex

    (cell,) = cortex.build(kind, range(6, 7), 16, pc)
    clamp = h.IClamp(cell.soma(0.5))
    clamp.dur, clamp.amp = 2, 2
    synapses = [item for item in cell.keep if hasattr(item, "ampa_down")]
    record = {
        "v": h.Vector().record(cell.soma(0.5)._ref_v),
        "cai": h.Vector().record(cell.soma(0.5)._ref_cai),
    }

    def final():
        return {"ampa": [s.ampa_down for s in synapses], "open": [s.o_cx_na8 for s in cell.axon]}

    return {"tstop": 5, "keep": [cell, clamp], "record": record, "final": final}


def test_cell_with_every_cortex_mechanism_agrees_with_neuron(device):
    want = compare(build_cortex_cell, device, {"kind": "channels"}, mods("cortex"))
    assert want["spikes"] and any(want["record"]["ampa"])
