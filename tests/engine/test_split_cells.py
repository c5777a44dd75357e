"""Cells that multisplit has cut. tests/cable_networks.py cuts random ones."""

from cable_networks import use_layer
from support import ROOT, assert_same, call


def diffusing_pieces():
    from neuron import h

    import corerun

    h.load_file("stdrun.hoc")
    pc, sections = h.ParallelContext(), [h.Section() for _ in range(5)]
    for k, section in enumerate(sections):
        section.L, section.diam, section.nseg = 12 + k, 3 - k / 2, 3
        section.insert("hh").insert("shells")
    for child, parent in (1, 0), (3, 2), (4, 2):
        sections[child].connect(sections[parent](1))
    pc.multisplit(0, 7, sec=sections[2])
    pc.multisplit(0, 7, sec=sections[0])
    pc.multisplit()
    clamp = h.IClamp(sections[1](0.5))
    clamp.dur, clamp.amp = 5, 0.1
    trace = h.Vector().record(sections[4](0.9)._ref_v)
    use_layer()
    h.finitialize(-65)
    for k, section in enumerate(sections):
        section.ca_shells[0] *= 1 + 3 * k
    h.continuerun(5)
    calcium = [segment.cai for section in sections for segment in section]
    return {"spikes": [], "record": {"v": list(trace), "cai": calcium}, "account": corerun.last_run()}


def test_nothing_diffuses_across_a_cut(device):
    mods = ROOT / "tests" / "mod" / "solvers"
    want, got = (call(diffusing_pieces, device=one, mods=mods, expect_engine=False) for one in (None, device))
    assert_same(want, got)
    assert got["account"]["mode"] == "engine"
