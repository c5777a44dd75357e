"""NetPyNE, unedited, with and without the layer. Its traces are empty under CoreNEURON."""

import os

import pytest

from psolve.outcomes import REAL_DEVICES
from support import assert_same, call


def run_network():
    import corerun

    device = os.environ["CORERUN_TEST_DEVICE"]
    if device:
        corerun.enable(gpu=device == "gpu", strict=True)
    from netpyne import sim, specs
    from neuron import h

    # NetPyNE's LFP calls this method, which NEURON 9 has dropped since pointers no longer move.
    type(h.PtrVector(1)).ptr_update_callback = lambda *_: None
    net = specs.NetParams()
    net.cellParams["cell"] = {
        "secs": {
            "soma": {"geom": {"diam": 18, "L": 18}, "mechs": {"hh": {}}},
            "dend": {
                "geom": {"diam": 2, "L": 150, "nseg": 3},
                "topol": {"parentSec": "soma", "parentX": 1, "childX": 0},
                "mechs": {"pas": {"g": 1e-4, "e": -65}},
            },
        }
    }
    net.popParams["E"] = {"cellType": "cell", "numCells": 12}
    net.popParams["I"] = {"cellType": "cell", "numCells": 4}
    net.synMechParams["excite"] = {"mod": "Exp2Syn", "tau1": 0.2, "tau2": 2, "e": 0}
    net.synMechParams["inhibit"] = {"mod": "Exp2Syn", "tau1": 0.5, "tau2": 6, "e": -80}
    net.stimSourceParams["noise"] = {"type": "NetStim", "rate": 40, "noise": 1}
    net.stimTargetParams["noise"] = {"source": "noise", "conds": {"pop": "E"}, "weight": 0.004, "delay": 1}
    for source, synapse in (("E", "excite"), ("I", "inhibit")):
        net.connParams[source] = {
            "preConds": {"pop": source},
            "postConds": {"pop": ["E", "I"]},
            "probability": 0.3,
            "weight": 0.002,
            "delay": "uniform(1, 4)",
            "synMech": synapse,
            "sec": "dend",
        }
    config = specs.SimConfig()
    config.duration, config.recordCells, config.printRunTime = 60, [0, 13], 0.02
    config.recordTraces = {"v": {"sec": "soma", "loc": 0.5, "var": "v"}}
    config.recordLFP, config.recordStep = [[50, 50, 50], [20, 80, 10]], 0.1
    config.recordDipole = True
    sim.createSimulate(net, config)
    data = sim.allSimData
    record = {name: list(values) for name, values in data["v"].items()}
    record["t"], record["LFP"] = list(data["t"]), data["LFP"].ravel().tolist()
    record["dipole"] = data["dipoleSum"].ravel().tolist()
    return {"spikes": sorted(zip(data["spkid"], data["spkt"])), "record": record, "run": corerun.last_run()}


@pytest.mark.parametrize("real_device", REAL_DEVICES)
def test_netpyne_gives_the_same_spikes_traces_lfp_and_dipole(real_device):
    want, got = call(run_network), call(run_network, device=real_device, expect_engine=False)
    assert len(want["spikes"]) > 16 and len(want["record"]["cell_13"]) >= 600
    assert want["run"] is None and got["run"]["steps"] == 2400
    assert any(want["record"]["LFP"]) and any(want["record"]["dipole"]) and got["run"]["hand_overs"] <= 3
    assert_same(want, got)
