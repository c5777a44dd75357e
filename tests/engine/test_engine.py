"""Short cuts of the engine that must not show: free ends left out, one reversal potential for all
nodes, and its own exp and division."""

import math
import random

import numpy as np
import pytest

from support import ROOT, compare, simulate

MODS = ROOT / "tests" / "mod" / "engine"


def fork(h, pc, use):
    """Ends start at voltages of their own, and are recorded, read at the end, and used as `use` says."""
    sections = [h.Section() for _ in range(3)]
    for section in sections:
        section.L, section.diam, section.nseg = 100, 3, 3
        section.insert("hh")
    for section in sections[1:]:
        section.connect(sections[0](1))
    ends = [sections[0](0), sections[1](1), sections[2](1)]
    clamp = h.IClamp(ends[0] if use == "clamp" else sections[0](0.5))
    clamp.delay, clamp.dur, clamp.amp = 0.5, 1, 0.5
    pc.set_gid2node(0, 0)
    pc.cell(0, h.NetCon((ends[1] if use == "detector" else sections[1](0.5))._ref_v, None, sec=sections[1]))
    stim, jolt = h.NetStim(), h.jolt(sections[2](0.9 if use == "jolted neighbour" else 0.5))
    stim.start, stim.interval = 0.02, 1
    netcon = h.NetCon(stim, jolt, 0, 0, 5)
    h.secondorder = 2 * (use == "second order")

    def initialised():
        for k, end in enumerate(ends):
            end.v = -40 + 30 * k

    return {
        "stops": [0, 1.025, 6],
        "keep": [sections, clamp, stim, jolt, netcon],
        "initialised": initialised,
        "record": {k: h.Vector().record(end._ref_v) for k, end in enumerate(ends)},
        "final": lambda: {"v": [segment.v for section in sections for segment in section.allseg()]},
    }


@pytest.mark.parametrize("use", ["none", "clamp", "detector", "jolted neighbour", "second order"])
def test_free_ends_have_neurons_voltages(use, device):
    assert compare(fork, device, {"use": use}, MODS)["spikes"]


def potassium(h, pc, change):
    section = h.Section()
    section.nseg = 5
    section.insert("hh")
    values, times = h.Vector([-77, -50]), h.Vector([0, 2])
    if change == "played":
        values.play(section(0.5)._ref_ek, times, True)

    def between(_):
        if change != "played":
            (section(0.5) if change == "one segment" else section).ek = -50

    record = {"v": h.Vector().record(section(0.5)._ref_v)}
    return {"stops": [1, 3], "keep": [section, values, times], "between": between, "record": record}


@pytest.mark.parametrize("change", ["all segments", "one segment", "played"])
def test_reversal_potential_may_change(change, device):
    assert max(compare(potassium, device, {"change": change})["record"]["v"]) > -64.5


def operands():
    draw = random.Random(1).uniform
    edges = [
        0.0,
        1.0,
        -1.0,
        3.0,
        699.999,
        700.0,
        700.001,
        -700.0,
        -700.001,
        1e150,
        -1e150,
        math.inf,
        -math.inf,
    ]
    pairs = [(x, y) for x in edges for y in edges]
    pairs += [(float(k * n), float(n)) for k in range(1, 20) for n in range(1, 60)]
    return pairs + [(draw(-size, size), draw(-9, 9)) for size in (1, 30, 700) for _ in range(2000)]


def table_of_operands(h, pc):
    section = h.Section()
    section.nseg = len(operands())
    section.insert("arithmetic")
    for segment, (x, y) in zip(section, operands()):
        segment.arithmetic.x, segment.arithmetic.y = x, y

    def final():
        return {name: [getattr(s.arithmetic, name) for s in section] for name in ("power", "quotient")}

    return {"tstop": 0.05, "keep": section, "final": final}


def test_exp_is_within_two_ulp_and_division_is_ieees(device):
    got = simulate(table_of_operands, device, mods=MODS)["record"]
    x, y = np.array(operands()).T
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(got["quotient"], x / y)
        np.testing.assert_array_max_ulp(got["power"], np.where(x < -700, 0, np.exp(np.minimum(x, 700))), 2)


def with_a_read_current(h, pc, recorded):
    soma = h.Section()
    soma.L = soma.diam = 20
    soma.insert("hh")
    clamp = h.IClamp(soma(0.5))
    clamp.dur, clamp.amp = 1e9, 0.3
    return {
        "tstop": 3,
        "keep": [soma, clamp],
        "record": {name: h.Vector().record(getattr(soma(0.5), f"_ref_{name}")) for name in recorded},
        "final": lambda: {"slope": [soma(0.5).dina_dv_, soma(0.5).dik_dv_]},
    }


@pytest.mark.parametrize("recorded", [["ina"], ["ina", "dina_dv_"]], ids=["at the end", "at each step"])
def test_an_ions_slope_is_summed_when_it_is_seen(recorded, device):
    assert compare(with_a_read_current, device, {"recorded": recorded})["record"]["slope"][0] > 0
