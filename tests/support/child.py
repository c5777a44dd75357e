"""What runs inside a test's subprocess."""

import ctypes
import json
import os
import runpy
import sys
from pathlib import Path

_summaries = []  # of the runs before corerun.disable(), which forgets them


def last_summary():
    import corerun

    return next(filter(None, [corerun.last_run(), *reversed(_summaries)]), None)


def is_neuron_8():
    """Which has no other way in than the layer."""
    return getattr(sys.modules.get("neuron"), "__version__", "").startswith("8.")


def offload(enable=True):
    """Sends psolve to our engine on the test's device, or leaves it in NEURON if there is no device."""
    from neuron import coreneuron

    device = os.environ.get("CORERUN_TEST_DEVICE")
    if is_neuron_8():
        import corerun

        _summaries.append(corerun.last_run())
        corerun.enable(gpu=device == "gpu", strict=True) if enable and device else corerun.disable()
        return
    coreneuron.enable, coreneuron.gpu, coreneuron.verbose = enable and bool(device), device == "gpu", 0


def engine_ran():
    """Whether a psolve has called into our library. NEURON skips a missing CORENEURONLIB without a word."""
    if is_neuron_8():
        return bool(last_summary())
    process = ctypes.CDLL(None)
    if not hasattr(process, "corenrn_embedded_run"):
        return False
    info = (ctypes.c_char_p * 4)()
    process.dladdr(process.corenrn_embedded_run, info)
    filled = ctypes.c_void_p.in_dll(process, "nrn2core_group_ids_").value
    return bool(filled) and "corerun" in Path(info[0].decode()).name


def run_model(path, name, parameters, layer):
    from neuron import h

    device = os.environ["CORERUN_TEST_DEVICE"]
    if layer and device:
        import corerun

        corerun.enable(gpu=device == "gpu", strict=True)
    h.load_file("stdrun.hoc")
    pc = h.ParallelContext()
    result = advance(h, pc, runpy.run_path(path)[name](h, pc, **parameters), layer)
    if layer and device:
        assert corerun.last_run()["steps"], "the layer did not reach our engine"
    return result


def advance(h, pc, model, layer=None):
    """Initialises and runs a model as `simulate` describes it."""
    times, gids = h.Vector(), h.Vector()
    pc.spike_record(-1, times, gids)
    pc.set_maxstep(10)
    h.finitialize(model.get("v_init", -65))
    if "initialised" in model:
        model["initialised"]()
    if not layer:
        offload()
    stops = model.get("stops") or [model["tstop"]]
    for k, stop in enumerate(stops):
        model.get("run", h.continuerun if layer == "continuerun" else pc.psolve)(stop)
        if k + 1 < len(stops) and "between" in model:
            model["between"](k)
    record = {name: list(vector) for name, vector in model.get("record", {}).items()}
    result = {"spikes": sorted(zip(gids, times)), "record": record, "t": h.t}
    if "final" in model:
        record |= {name: list(values) for name, values in model["final"]().items()}
    return result


def main():
    request, reply = map(Path, sys.argv[1:])
    path, name, args, kwargs = json.loads(request.read_text())
    sys.path.append(str(Path(path).parent))
    value = runpy.run_path(path)[name](*args, **kwargs)
    reply.write_text(json.dumps({"value": value, "engine_ran": engine_ran()}))
