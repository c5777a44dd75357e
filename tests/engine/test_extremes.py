"""Models at the edges of size, rate and patience."""

import ctypes
import gc
import os
import random
from pathlib import Path

import pytest

from support import call, compare, offload
from support.cells import hh_soma


def huge_cell(h, pc):
    """A third each is a random tree, one long cable, and a star about the soma."""
    sections, pick = [hh_soma(h, pc, 0)], random.Random(1).choice
    for k in range(4000):
        shape = ["bush", "cable", "star"][3 * k // 4000]
        section = h.Section()
        section.connect({"bush": pick(sections), "cable": sections[-1], "star": sections[0]}[shape])
        section.nseg, section.L, section.diam = 25, 50, 0.02 if shape == "star" else 1
        section.insert("pas")
        sections.append(section)
    clamp = h.IClamp(sections[0](0.5))
    clamp.dur, clamp.amp = 1, 20

    def final():
        return {"v": [section(0.5).v for section in sections]}

    return {"tstop": 1, "keep": clamp, "final": final}


def test_cell_of_100000_segments(device):
    assert compare(huge_cell, device)["spikes"]


def burst(h, pc, cells):
    somas = [hh_soma(h, pc, gid) for gid in range(cells)]
    synapses, clamps = ([kind(soma(0.5)) for soma in somas] for kind in (h.ExpSyn, h.IClamp))
    for synapse, clamp in zip(synapses, clamps):
        synapse.tau, clamp.dur, clamp.amp = 1e9, 1, 1
    netcons = [pc.gid_connect(gid, synapse) for synapse in synapses for gid in range(cells)]
    for netcon in netcons:
        netcon.weight[0] = 1e-6
    return {"tstop": 3, "keep": [somas, clamps, netcons], "final": lambda: {"g": [s.g for s in synapses]}}


@pytest.mark.parametrize("flags", [[], ["--event-capacity", 1]], ids=["default", "capacity 1"])
def test_burst_of_all_cells_to_all_loses_no_event(flags, device):
    want = compare(burst, device, {"cells": 120}, flags=flags)
    assert len(want["spikes"]) == 120 and len({t for _, t in want["spikes"]}) == 1
    assert want["record"]["g"] == pytest.approx([120e-6] * 120)


ECHO = """
NEURON { ARTIFICIAL_CELL Echo }
NET_RECEIVE(w) { net_event(t) }
"""


def run_endless_loop():
    from neuron import h

    pc, stim, echoes = h.ParallelContext(), h.NetStim(), [h.Echo(), h.Echo()]
    soma = hh_soma(h, pc, 0)
    stim.start, stim.number = 1, 1
    netcons = [
        h.NetCon(source, target, 0, 0, 1) for source, target in [(stim, echoes[0]), echoes, echoes[::-1]]
    ]
    pc.set_maxstep(10)
    h.finitialize(-65)
    offload()
    with pytest.raises(RuntimeError) as failure:
        pc.psolve(5)
    netcons.pop()
    h.finitialize(-65)
    pc.psolve(5)
    return str(failure.value), h.t, soma.v


def test_endless_loop_without_delay_is_an_error_and_neuron_goes_on(device):
    message, t, v = call(run_endless_loop, device=device, mods={"echo.mod": ECHO}, timeout=120)
    assert "loop" in message
    assert (t, v) == pytest.approx((5, -65), abs=0.1)


class MallocInfo(ctypes.Structure):
    _fields_ = [("values", ctypes.c_size_t * 10)]


def resources():
    import corerun

    gc.collect()
    libc = ctypes.CDLL(None)
    libc.mallinfo2.restype = MallocInfo
    values = libc.mallinfo2().values
    return {
        "heap": values[4] + values[7],  # mapped and in use
        "files": len(os.listdir("/proc/self/fd")),
        "threads": len(os.listdir("/proc/self/task")),
        "libraries": Path("/proc/self/maps").read_text().count(" r-xp "),
        "device": corerun.last_run()["device_bytes"],
    }


def solve_many_times():
    """Without artificial cells, for which NEURON itself loses a block in every hand-over."""
    from neuron import h

    pc = h.ParallelContext()
    model = burst(h, pc, 3)
    for clamp in model["keep"][1]:
        clamp.dur, clamp.amp = 1e9, 0.2
    pc.nthread(2)
    pc.set_maxstep(10)
    h.finitialize(-65)
    offload()
    readings = []
    for calls in (100, 100, 1000):
        for _ in range(calls):
            pc.psolve(h.t + 0.25)
        readings.append(resources())
    return readings


def test_a_thousand_psolves_leak_nothing(device):
    # Freed blocks in a thread's cache would count as in use.
    env = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    _, before, after = call(solve_many_times, device=device, env=env)
    assert after.pop("heap") - before.pop("heap") < 1000 * 8  # under the smallest block a call
    assert after == before
