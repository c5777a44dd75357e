"""Simultaneous events come in the order of NEURON on one thread, however a run is divided or broken up."""

import gc
import os

import pytest

from standalone.helpers import assert_spikes, simulate
from support import CPU, EMULATED, assert_same, call, compare
from support.child import advance
from support.mpi import call_on_ranks, needs_mpi
from tied_networks import MODS, SpreadNetwork

SEEDS = range(int(os.environ.get("TIES", 6)))


def stimulator(h, start, interval, number=100):
    stim = h.NetStim()
    stim.start, stim.interval, stim.number = start, interval, number
    return stim


def small_circuits(h, pc):
    keep, record = [], {}

    def listen(name, source):
        record[name] = h.Vector()
        keep.extend([source, h.NetCon(source, None)])
        keep[-1].record(record[name])

    kick, pair = stimulator(h, 1, 10, 1), [h.IntFire1(), h.IntFire1()]
    keep += [kick, pair, *(h.NetCon(kick, cell, 0, 1, 1.1) for cell in pair)]
    keep += [h.NetCon(pair[k], pair[1 - k], 0, pair[k].refrac, 1.1) for k in (0, 1)]
    listen("the delay is the refractory time", pair[0])

    excite, inhibit, cell = stimulator(h, 1, 10), stimulator(h, 1, 10), h.IntFire1()
    keep += [excite, inhibit, h.NetCon(inhibit, cell, 0, 1, -0.5), h.NetCon(excite, cell, 0, 1, 1.1)]
    listen("two sources fire together", cell)

    paced, intervals = stimulator(h, 0, 5), h.Vector([5, 2.5, 10, 4])
    keep.append(intervals.play(paced._ref_interval, 10))
    listen("a play steps at a spike", paced)

    once, counter = stimulator(h, 5, 10, 1), h.IntFire1()
    keep += [once, counter, h.NetCon(once, counter, 0, 15, 0.5)]
    record["a sample meets an input"] = h.Vector().record(counter._ref_m, 10)
    return {"tstop": 45, "keep": keep, "record": record}


def test_small_circuits(device):
    assert compare(small_circuits, device)["record"] == {
        "the delay is the refractory time": [2, 7, 17, 27, 37],
        "two sources fire together": [2, 12, 22, 32, 42],
        "a play steps at a spike": [0, 5, 10, 12.5, 15, 17.5, 20, 30, 34, 38, 42],
        "a sample meets an input": [0, 0, 0.5, 0.5, 0.5],
    }


def run_networks(h, pc, threads=1, stops=(20,), dataset=None, bins=False):
    """Returns a result for each seed. The first network may be written to `dataset`."""
    import corerun

    results = []
    h.CVode().queue_mode(bins, 0)
    for seed in SEEDS:
        model = SpreadNetwork(h, pc, seed).model(stops)
        if dataset and not results:
            model["initialised"] = lambda: corerun.write_dataset(dataset)
        pc.nthread(threads)
        results.append(advance(h, pc, model))
        pc.gid_clear()
        del model
        gc.collect()
        pc.nthread(1)
    return results


def run_each_way(ways):
    from neuron import h

    pc, flags, results = h.ParallelContext(), os.environ["CORERUN_ARGS"], []
    for more_flags, options in ways:
        os.environ["CORERUN_ARGS"] = f"{flags} {more_flags}"
        results.append(run_networks(h, pc, **options))
    return results


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return tmp_path_factory.mktemp("ties") / "dataset"


@pytest.fixture(scope="module")
def neurons(dataset):
    return call(run_each_way, [("", {"dataset": dataset})], mods=MODS)[0]


WAYS = {
    "small tiles and buffers": ("--threads 2 --tile-nodes 1 --event-capacity 1", {}),
    "one tile": ("--tile-nodes 100000", {}),
    "two of NEURON's threads": ("", {"threads": 2}),
    "three of NEURON's threads, and stops": ("", {"threads": 3, "stops": [3, 7.5, 12, 20]}),
}


def test_threads_tiles_and_stops_do_not_matter(neurons, device):
    for way, results in zip(WAYS, call(run_each_way, list(WAYS.values()), device=device, mods=MODS)):
        for seed, want, got in zip(SEEDS, neurons, results):
            print(way, seed)
            assert_same(want, got)


def test_the_bin_queue_has_neurons_order(device):
    ways = [("", {"bins": True}), ("--threads 2 --tile-nodes 1", {"bins": True, "stops": [7, 20]})]
    neurons = call(run_each_way, [("", {"bins": True})], mods=MODS)[0]
    for results in call(run_each_way, ways, device=device, mods=MODS):
        for want, got in zip(neurons, results):
            assert_same(want, got)


@needs_mpi
@pytest.mark.parametrize(("ranks", "on"), [(2, CPU), (3, EMULATED)], ids=["2-cpu", "3-emulated"])
def test_ranks_do_not_matter(neurons, ranks, on):
    shares = call_on_ranks(ranks, run_networks, 1, [7, 20], device=on, mods=MODS)
    for seed, want, parts in zip(SEEDS, neurons, zip(*shares)):
        print(seed)
        record = {name: values for part in parts for name, values in part["record"].items()}
        assert_same(want, {"spikes": sorted(s for part in parts for s in part["spikes"]), "record": record})


@needs_mpi
def test_datasets_and_checkpoints_keep_the_order(neurons, dataset, device, tmp_path):
    saved = tmp_path / "checkpoint"
    simulate(dataset, tmp_path, "--checkpoint", saved, tstop=6, device=device)
    simulate(None, tmp_path, "--restore", saved, "--checkpoint", saved, tstop=11, device=device, ranks=2)
    assert_spikes(simulate(None, tmp_path, "--restore", saved, tstop=20, device=device), neurons[0]["spikes"])


def input_as_refractory_period_ends(h, pc):
    """Rounding puts the self event just before the step's start in some periods, and just after in others."""
    h.CVode().queue_mode(1, 0)
    soma, stim, cell = h.Section(), h.NetStim(), h.IntFire1()
    stim.start, stim.interval, stim.number, cell.refrac = 1, 5, 100, 5
    netcon = h.NetCon(stim, cell, 0, 1, 1.1)
    pc.set_gid2node(0, 0)
    pc.cell(0, h.NetCon(cell, None))
    return {"tstop": 200, "keep": [soma, stim, cell, netcon]}


def test_a_steps_bin_comes_before_a_self_event_just_after_its_start(device):
    assert 20 < len(compare(input_as_refractory_period_ends, device)["spikes"]) < 40


LISTENER = {
    "listener.mod": """
: Notes which came last: an input, or the voltage crossing -64 mV.
NEURON { POINT_PROCESS Listener RANGE last }
ASSIGNED { v last }
INITIAL { last = 0 net_send(0, 1) }
NET_RECEIVE(w) {
    if (flag == 1) { WATCH (v > -64) 2 } else { last = flag + 1 }
}
"""
}


def input_at_every_step(h, pc):
    h.CVode().queue_mode(1, 0)
    soma, stim = h.Section().insert("pas"), stimulator(h, 0, h.dt, 1000)
    soma.e_pas = -50
    listener = h.Listener(soma(0.5))
    netcon = h.NetCon(stim, listener, 0, 2 * h.dt, 1)
    record = {"last": h.Vector().record(listener._ref_last)}
    return {"tstop": 1, "keep": [soma, stim, listener, netcon], "record": record}


def test_a_steps_bin_comes_before_its_watches(device):
    assert compare(input_at_every_step, device, mods=LISTENER)["record"]["last"].count(3) == 1
