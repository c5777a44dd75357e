"""On one device, results do not depend on the run, the threads, the tiles or the size of buffers."""

import gc
import os

import pytest

from random_networks import MODS, Network
from support import assert_same, call
from support.child import advance

INSEPARABLE = 6  # the seed of a network with delays of zero, which keep it in one tile

SETTINGS = {
    "default": "",
    "again": "",
    "two threads": "--threads 2",
    "small tiles": "--threads 4 --tile-nodes 1",
    "large tiles": "--tile-nodes 100000",
    "small buffers": "--threads 4 --tile-nodes 1 --event-capacity 1",
}


def run(h, pc, model):
    import corerun

    return advance(h, pc, model) | {"run": corerun.last_run()}


def workload(h, pc, kind):
    import workloads

    cells = workloads.build(kind, 16, pc)

    def final():
        return {"v": [segment.v for cell in cells for sec in (cell.soma, *cell.dends) for segment in sec]}

    return {"tstop": 6, "final": final}


def under_each_setting(name):
    from neuron import h

    pc, flags, results = h.ParallelContext(), os.environ["CORERUN_ARGS"], {}
    for label, setting in SETTINGS.items():
        os.environ["CORERUN_ARGS"] = f"{flags} {setting}"
        random = isinstance(name, int)
        results[label] = run(
            h, pc, Network(h, pc, name, True, False).model() if random else workload(h, pc, name)
        )
        pc.gid_clear()
        gc.collect()
        pc.nthread(1)
    return results


@pytest.mark.parametrize("name", ["gaps", 3, INSEPARABLE, 17])
def test_results_are_identical_under_every_setting(name, device):
    results = call(under_each_setting, name, device=device, mods=MODS)
    assert results["default"]["spikes"]
    for label, result in results.items():
        print(label, result["run"])
        assert_same(results["default"], result, exact=True)

    runs = {label: result["run"] for label, result in results.items()}
    threads, tiles = ({label: runs[label][figure] for label in runs} for figure in ("threads", "tiles"))
    size = {label: runs[label]["host_bytes"] + runs[label]["device_bytes"] for label in runs}
    assert (threads["two threads"], threads["small tiles"]) == (2, 4)
    assert tiles["large tiles"] < tiles["small tiles"] or name == INSEPARABLE
    assert tiles["small buffers"] == tiles["small tiles"]
    assert size["small buffers"] < size["small tiles"]


def with_neurons_threads():
    from neuron import h

    pc, results = h.ParallelContext(), []
    model = workload(h, pc, "gaps")
    for threads in (1, 2, 4):
        pc.nthread(threads)
        results.append(run(h, pc, model))
    return results


def test_results_do_not_depend_on_neurons_threads(device):
    one, *others = call(with_neurons_threads, device=device, mods=MODS)
    assert [result["run"]["threads"] for result in (one, *others)] == [1, 2, 4]
    for result in others:
        assert_same(one, result, exact=True)
