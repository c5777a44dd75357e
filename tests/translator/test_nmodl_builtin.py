"""The mechanisms built into NEURON: NEURON's text on our engine, and our own text in NEURON."""

import re

import pytest

from nmodl_rig import Rig, assert_agrees, part, run
from support import CPU, ROOT, assert_same, simulate

OUR_TEXTS = sorted((ROOT / "mechanisms" / "builtin").glob("*.mod"))

POINTS = {
    "IClamp": {"delay": 4.01, "dur": 3, "amp": -0.05},
    "AlphaSynapse": {"onset": 3, "tau": 0.7, "gmax": 0.002, "e": -10},
    "SEClamp": {"rs": 20, "dur1": 3, "amp1": -80, "dur2": 4, "amp2": -30, "dur3": 5, "amp3": -50},
    "OClamp": {"rs": 30, "on": 4, "off": 9, "vc": -40, "switched_on": 1},
    "APCount": {"thresh": -50},
    "PointProcessMark": {},
}
SYNAPSES = {
    "ExpSyn": {"tau": 1.3, "e": -5},
    "Exp2Syn": {"tau1": 0.4, "tau2": 3},
    "Exp2Syn equal": {"tau1": 2, "tau2": 2},
}
CELLS = {
    "NetStim": ({"start": 1, "interval": 2, "noise": 0.6, "number": 3}, (1,)),
    "NetStim stopped": ({"start": -1, "interval": 0.3}, (1, -1)),
    "IntFire1": ({"tau": 6, "refrac": 1.5}, (0.6, 0.45)),
    "IntFire2": ({"taum": 2, "taus": 5, "ib": 0.3}, (1.1, -0.3)),
    "IntFire2 tonic": ({"taum": 3, "taus": 2, "ib": 2.5}, (0.8, -2.5)),
    "IntFire4": ({"taue": 1, "taui1": 2, "taui2": 4, "taum": 9}, (0.9, -0.2)),
    "IntFire4 disordered": ({"taue": 7, "taui1": 4, "taui2": 0.5, "taum": 4}, (1.3, -0.1)),
    "IntFire4 crowded": ({"taue": 1.002, "taui1": 1.005, "taui2": 3, "taum": 1}, (0.9, -0.1)),
}
DENSITIES = ["pas", "fastpas", "hh"]
NAMES = [*DENSITIES, "VClamp", *POINTS, *SYNAPSES, *CELLS]


def builtins(h, pc, tag=""):
    """With a `tag`, the copies of our text whose names end in it take the built-ins' places."""
    rig = Rig(h, pc, "IClamp" + tag)
    h.celsius = 12
    for name in DENSITIES:
        soma, _ = rig.cell(name)
        soma.uninsert("pas")
        soma.insert(name + tag)
        rig.final_fields(name, name + tag, list(soma))
    for name, values in POINTS.items():
        rig.point(name, name + tag, **values)
    for name, values in SYNAPSES.items():
        rig.drive(name, rig.point(name, name.split()[0] + tag, **values)[0], weights=(0.001, 0.0004))
    for name, (values, weights) in CELLS.items():
        cell = rig.artificial(name, name.split()[0] + tag, **values)
        rig.drive(name, cell, weights)
        if hasattr(cell, "ranvar"):
            cell.ranvar.set_ids(3, 4, 5)
    clamp = rig.point("VClamp", "VClamp" + tag, tau2=0.05, gain=1e3)[0]
    for k, (duration, level) in enumerate([(3, -70), (4, -30), (5, -55)]):
        clamp.dur[k], clamp.amp[k] = duration, level
    return rig.model()


def with_pattern(h, pc):
    rig = Rig(h, pc)
    pattern, cell = h.PatternStim(), rig.artificial("PatternStim", "IntFire1", refrac=0.5)
    spikes = h.Vector([1, 2.5, 2.5, 7.9, 11, 16]), h.Vector([50, 51, 52, 50, 51, 50])
    pattern.play(*spikes)
    connections = [pc.gid_connect(gid, cell) for gid in (50, 51)]
    for connection in connections:
        connection.weight[0], connection.delay = 0.7, 1.25
    return rig.model(pattern=(pattern, spikes, connections))


@pytest.mark.parametrize("name", NAMES)
def test_builtin_agrees_with_neuron(name, device):
    assert_agrees(builtins, None, name, device)


@pytest.mark.parametrize("name", NAMES)
def test_builtin_is_exact(name):
    assert_agrees(builtins, None, name, CPU, exact=True)


def test_pattern_stim(device):
    assert_agrees(with_pattern, None, "PatternStim", device)


def renamed(path):
    text = re.sub(rf"((?:SUFFIX|POINT_PROCESS|ARTIFICIAL_CELL) {path.stem})\b", r"\1Ours", path.read_text())
    return text.replace("GLOBAL minf", "RANGE minf")  # as in the NEURON of PyPI


# Files load in the order of their names, and currents are summed in that order. NEURON has IClamp first.
OUR_MODS = {f"{'a' if path.stem == 'IClamp' else 'b'}_{path.name}": renamed(path) for path in OUR_TEXTS}


@pytest.fixture(scope="module")
def from_our_texts():
    result = simulate(builtins, parameters={"tag": "Ours"}, mods=OUR_MODS)
    result["record"] = {key.replace("Ours", ""): values for key, values in result["record"].items()}
    return result


@pytest.mark.parametrize("name", NAMES)
def test_our_text_gives_the_builtins_results(name, from_our_texts):
    assert_same(part(run(builtins, None), name), part(from_our_texts, name), exact=True)


def test_every_text_is_run():
    assert {path.stem for path in OUR_TEXTS} == {name.split()[0] for name in NAMES}
