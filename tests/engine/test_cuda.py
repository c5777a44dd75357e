"""Whole programs compile for a GPU, and their launches fit it. The driver is a mock that runs nothing."""

import os
import re

import pytest

from engine.crowded import CROWDED_MODS, crowded
from engine.rule_network import MODS as NETWORK_MODS
from engine.rule_network import write_network
from support import GPU, call, corerun
from support.child import advance


def run_beside_a_giant():
    from neuron import h

    import corerun

    pc, giant = h.ParallelContext(), h.Section()
    giant.nseg = 5001
    _, record, _keep = crowded(h, pc)
    _flip = h.Flip(giant(0.5))
    advance(h, pc, {"tstop": 1, "record": {k: h.Vector().record(ref) for k, ref in enumerate(record)}})
    return corerun.last_run()


def test_small_and_large_tiles(mock_gpus):
    run = call(run_beside_a_giant, device=GPU, env=mock_gpus, mods=CROWDED_MODS)
    assert (run["device"], run["kernels"], run["steps"]) == ("gpu", 2, 40)


def sweep_a_crowd():
    from neuron import h

    import corerun

    vary, record, _keep = crowded(h, h.ParallelContext())
    copies = corerun.sweep(1, vary, record, gpu=True)
    return len(copies), copies.batches


def test_replicas_and_their_initialisation(mock_gpus):
    assert call(sweep_a_crowd, env=mock_gpus, mods=CROWDED_MODS) == [11, 1]


def sweep_in_little_memory(megabytes):
    from neuron import h

    import corerun
    from corerun import sweeps

    cable = h.Section()
    cable.nseg = 1001
    cable.insert("hh")
    ref, values = cable(0.5)._ref_gl_hh, list(range(200))
    batches = []
    for batch_bytes in (1 << 30, 1 << 23):  # one batch, and several that threads share out
        sweeps.BATCH_BYTES["gpu"] = batch_bytes
        for limit in megabytes:
            os.environ["MOCK_CUDA_BYTES"] = str(int(limit * 1e6))
            copies = corerun.sweep(0, [(ref, values)], [ref], gpu=True)
            assert [copy.traces[0, 0] for copy in copies] == values
            batches.append(copies.batches)
    os.environ["MOCK_CUDA_BYTES"] = "10000"
    with pytest.raises(corerun.Error, match="not enough GPU memory"):
        corerun.sweep(0, [(ref, values)], gpu=True)
    return batches


def test_a_sweep_larger_than_the_device_takes_smaller_batches(mock_gpus):
    megabytes = [4 * 1.05**k for k in range(45)]
    batches = call(sweep_in_little_memory, megabytes, env=mock_gpus)
    assert batches[0] > 20 and batches[len(megabytes) - 1] > 1


def sweep_one_value(values):
    from neuron import h

    import corerun

    soma = h.Section().insert("hh")
    ref = soma(0.5)._ref_gl_hh
    return [copy.traces[0, 0] for copy in corerun.sweep(0, [(ref, values)], [ref], gpu=True)]


def test_values_come_and_go_without_pinned_memory(mock_gpus):
    values = [0.25, 0.5, 0.75]
    assert call(sweep_one_value, values, env=mock_gpus | {"MOCK_CUDA_PINS_NOTHING": 1}) == values


def test_rules_and_the_description_of_kernels(mock_gpus, tmp_path):
    call(write_network, tmp_path / "network", mods=NETWORK_MODS)
    printed = corerun("-d", tmp_path / "network", "-e", 1, "--model-stats", device=GPU, env=mock_gpus).stdout
    assert "device: mock 0, 4 SMs" in printed
    shape = re.search(r"cr_resident_tiles: (\d+) blocks of (\d+) threads, 128 registers", printed)
    per_sm = 65536 // (128 * int(shape[2]))
    assert f"33% per SM ({per_sm} blocks), limited by registers" in printed
    assert f"{4 * per_sm} blocks fill the device; {shape[1]} are launched" in printed
