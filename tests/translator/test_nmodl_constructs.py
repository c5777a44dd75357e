"""Each construct of NMODL has a file in tests/mod, which runs in NEURON and on our engine."""

import pytest

from nmodl_rig import MODS, Rig, assert_agrees
from support import CPU


def explicit(h, pc):
    rig = Rig(h, pc)
    h.celsius = 30
    densities = [
        "gate",
        "by_euler",
        "by_procedure",
        "by_cvode_names",
        "language",
        "from_table",
        "carried",
        "tables_in_order",
    ]
    for name in densities:
        rig.density(name)
    rig.final("gate", "tadj", lambda: [h.tadj_gate])
    rig.final("carried", "last", lambda: [h.last_carried])
    table = h.Vector([0, 0.1, 0.6, 1]), h.Vector([-70, -60, -52, -40])
    h.table_opening_from_table(*table)

    soma, _ = rig.density("own_ion")
    for field in ("zni", "ezn", "ebr", "izn"):
        rig.trace("own_ion", field, getattr(soma(0.5), f"_ref_{field}"))

    rig.point("ramp_electrode", onset=5)
    draws = rig.point("draws")[0]
    rig.final("draws", "positions", lambda: [draws.first.get_seq(), draws.second.get_seq()])
    rig.drive("resets_v", rig.point("resets_v")[0])
    near, far = rig.point("through_pointer")
    for process, other in ((near, far), (far, near)):
        clamp = h.IClamp(process.get_segment())
        clamp.dur = 1e9
        process._ref_far, process._ref_command = other.get_segment()._ref_v, clamp._ref_amp
        rig.keep.append(clamp)

    def warm_up():
        """What INITIAL derived from celsius must stay, and the TABLE must follow."""
        h.celsius = 34

    return rig.model(initialised=warm_up, table=table)


def events(h, pc):
    rig = Rig(h, pc)
    rig.drive("deadline", rig.artificial("deadline"))
    for name in ("depressing", "competing"):
        near, far = rig.point(name)
        rig.drive(name, near)
        rig.drive(name, far, weights=(0.4, 0.9, 0.2))
    rig.listen("watcher", rig.point("watcher")[0])
    return rig.model()


def solvers(h, pc):
    rig = Rig(h, pc)
    for name in ("by_runge", "by_newton", "not_linear", "markov", "algebraic"):
        rig.density(name)
    _, dend = rig.density("shells")
    rig.trace("shells", "cai", dend(0.9)._ref_cai)
    return rig.model()


CASES = [
    pytest.param(build, path.parent, path.stem, id=path.stem)
    for build in (explicit, events, solvers)
    for path in sorted((MODS / build.__name__).glob("*.mod"))
]


@pytest.mark.parametrize(("build", "folder", "name"), CASES)
def test_agrees_with_neuron(build, folder, name, device):
    assert_agrees(build, folder, name, device)


@pytest.mark.parametrize(("build", "folder", "name"), CASES)
def test_exact(build, folder, name):
    """To the last bit, for implicit methods too."""
    assert_agrees(build, folder, name, CPU, exact=True)
