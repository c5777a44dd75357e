"""On one device, results do not depend on the run, the threads, the tiles or the size of buffers."""

import gc
import os

import pytest

from random_networks import MODS, Network
from support import assert_same, call
from support.child import advance

SETTINGS = [
    "",
    "",
    "--threads 2",
    "--threads 4 --tile-nodes 1",
    "--tile-nodes 100000",
    "--threads 2 --tile-nodes 1 --event-capacity 1",
]


def workload(h, pc, kind):
    import workloads

    cells = workloads.build(kind, 16, pc)

    def final():
        return {"v": [segment.v for cell in cells for sec in (cell.soma, *cell.dends) for segment in sec]}

    return {"tstop": 6, "final": final}


def under_each_setting(name):
    from neuron import h

    pc, flags, results = h.ParallelContext(), os.environ["CORERUN_ARGS"], []
    for setting in SETTINGS:
        os.environ["CORERUN_ARGS"] = f"{flags} {setting}"
        random = isinstance(name, int)
        results.append(
            advance(h, pc, Network(h, pc, name, True, False).model() if random else workload(h, pc, name))
        )
        pc.gid_clear()
        gc.collect()
        pc.nthread(1)
    return results


@pytest.mark.parametrize("name", ["gaps", 6, 17])
def test_results_are_identical_under_every_setting(name, device):
    first, *others = call(under_each_setting, name, device=device, mods=MODS)
    assert first["spikes"]
    for setting, result in zip(SETTINGS[1:], others):
        print(setting)
        assert_same(first, result, exact=True)


def with_neurons_threads():
    from neuron import h

    pc, results = h.ParallelContext(), []
    model = workload(h, pc, "gaps")
    for threads in (1, 2, 4):
        pc.nthread(threads)
        results.append(advance(h, pc, model))
    return results


def test_results_do_not_depend_on_neurons_threads(device):
    one, *others = call(with_neurons_threads, device=device, mods=MODS)
    for result in others:
        assert_same(one, result, exact=True)
