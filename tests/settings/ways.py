"""One small model, run by each way in with any flags. Each attempt is a fork, so that it costs little."""

import ctypes
import json
import os
import shlex
import subprocess
import sys
import traceback
from pathlib import Path

from support import COMMAND, LIBRARY, ROOT, read_spikes

TSTOP, OUTSIDER, INPUTS = 30, 100, [0.5, 9, 17]
LEAK = ROOT / "mechanisms" / "builtin" / "pas.mod"


class Model:
    """Two hh cells. A noisy NetStim drives the first, which drives the second, as does a gid outside."""

    def __init__(self):
        from neuron import h

        h.load_file("stdrun.hoc")
        self.h, self.pc, self.keep = h, h.ParallelContext(), []
        self.somas = [h.Section(name=f"soma{gid}") for gid in range(2)]
        for gid, soma in enumerate(self.somas):
            soma.L = soma.diam = 20
            soma.insert("hh")
            self.pc.set_gid2node(gid, 0)
            self.pc.cell(gid, h.NetCon(soma(0.5)._ref_v, None, sec=soma))
        self.somas[1].el_hh = -50  # so that it does not start at rest
        self.synapses = [h.ExpSyn(soma(0.5)) for soma in self.somas]
        self.noise = h.NetStim()
        self.noise.start, self.noise.interval, self.noise.number, self.noise.noise = 0.3, 4, 100, 0.5
        self.noise.ranvar.set_ids(1, 2, 3)
        self.keep.append(h.NetCon(self.noise, self.synapses[0], 0, 1.013, 0.06))
        for gid, delay in (0, 2.011), (OUTSIDER, 1):
            self.keep.append(self.pc.gid_connect(gid, self.synapses[1]))
            self.keep[-1].weight[0], self.keep[-1].delay = 0.04, delay
        self.relay = h.IntFire1()  # fires when its input arrives, which the bin queue moves
        self.keep.append(h.NetCon(self.noise, self.relay, 0, 1.013, 2))
        self.pc.set_gid2node(2, 0)
        self.pc.cell(2, h.NetCon(self.relay, None))
        self.times, self.gids = h.Vector(), h.Vector()
        self.pc.spike_record(-1, self.times, self.gids)
        self.pc.set_maxstep(10)

    def spikes(self):
        return sorted([int(gid), t] for gid, t in zip(self.gids, self.times))


def in_neuron(
    dt=0.025, celsius=6.3, voltage=-65, seed=0, binqueue=0, pattern=False, skip=0, tstop=TSTOP, late=False
):
    """What plain NEURON gives. If `late`, the temperature is set only after the initialisation."""
    model = Model()
    h = model.h
    h.dt, h.celsius = dt, 6.3 if late else celsius
    h.Random().Random123_globalindex(seed)
    h.CVode().queue_mode(binqueue)
    if pattern:
        model.keep += [h.PatternStim(), h.Vector(INPUTS), h.Vector(len(INPUTS), OUTSIDER)]
        model.keep[-3].play(*model.keep[-2:])
    h.finitialize(voltage)
    h.celsius = celsius
    if skip:
        h.t, h.dt = -1e9, skip / 10
        for _ in range(10):
            h.fadvance()
        h.t, h.dt = 0, dt
    model.pc.psolve(tstop)
    return {"spikes": model.spikes()}


def write_models(folder):
    model = Model()
    model.h.finitialize(-65)
    model.pc.nrncore_write(f"{folder}/files")
    Path(folder, "inputs").write_text("".join(f"{t} {OUTSIDER}\n" for t in INPUTS))
    Path(folder, "warm.conf").write_text("celsius=16\n")
    os.chdir(folder)
    command("-d files -e 10 -o first --checkpoint saved")
    return {}


def command(words):
    status = subprocess.run([COMMAND, *shlex.split(words)]).returncode
    if status:
        raise RuntimeError(f"exit {status}")


def by_run(folder, flags):
    command(f"-d {folder}/files -e {TSTOP} --verbose 1 {flags}")
    found = list(Path().rglob("out.h5"))
    return {"spikes": read_spikes(found[0])} if found else {}


def by_script(flags, layer, voltage=-65):
    import corerun

    model = Model()
    os.environ["CORERUN_ARGS"] = flags
    if layer:
        corerun.enable()
    else:
        from neuron import coreneuron

        coreneuron.enable, coreneuron.verbose = True, 0
    model.h.finitialize(voltage)
    (model.h.continuerun if layer else model.pc.psolve)(TSTOP)
    return {"spikes": model.spikes(), "figures": corerun.last_run()}


def by_sweep(folder, flags):
    import corerun

    model = Model()
    os.environ["CORERUN_ARGS"] = flags
    (copy,) = corerun.sweep(TSTOP, [(model.synapses[0]._ref_e, [0])])
    return {"spikes": sorted([int(g), float(t)] for g, t in zip(copy.spike_gids, copy.spike_times) if g >= 0)}


def by_c_api(folder, flags):
    library, simulation, error = ctypes.CDLL(LIBRARY), ctypes.c_void_p(), ctypes.create_string_buffer(4096)
    if (
        library.cr_simulation_open(
            f"{folder}/files".encode(), flags.encode(), ctypes.byref(simulation), error
        )
        or library.cr_simulation_run(simulation, ctypes.c_double(TSTOP), error)
        or library.cr_simulation_save_spikes(simulation, b".", error)
    ):
        raise RuntimeError(error.raw[4:].split(b"\0")[0].decode())
    return {"spikes": read_spikes("out.h5")}


def by_convert(folder, flags):
    command(f"convert {folder}/files dataset {flags}")
    if not Path("dataset").exists():
        return {}
    command(f"-d dataset -e {TSTOP} --verbose 1")
    return {"spikes": read_spikes("out.h5")}


WAYS = {
    "NEURON": lambda folder, parameters: in_neuron(**parameters),
    "write": lambda folder, flags: write_models(folder),
    "a run": by_run,
    "psolve": lambda folder, flags: by_script(flags, layer=False),
    "the layer": lambda folder, flags: by_script(flags, layer=True),
    "a sweep": by_sweep,
    "the C API": by_c_api,
    "convert": by_convert,
    "info": lambda folder, flags: command(
        f"info {'' if '--datpath' in flags else f'{folder}/files'} {flags}"
    ),
    "check": lambda folder, flags: command(f"check {LEAK} {flags}"),
    "compare": lambda folder, flags: command(f"compare {folder}/first/out.h5 {folder}/first/out.dat {flags}"),
}


def attempt(way, folder, flags, place):
    """Runs in the new directory `place`. The result has what the way returned, `failed`, and all `output`."""
    place.mkdir(parents=True)
    log, reply = place.with_suffix(".log"), place.with_suffix(".json")
    if (child := os.fork()) == 0:
        try:
            os.chdir(place)
            descriptor = os.open(log, os.O_WRONLY | os.O_CREAT)
            os.dup2(descriptor, 1), os.dup2(descriptor, 2)
            reply.write_text(json.dumps(WAYS[way](folder, flags) or {}))
        except Exception as error:
            print(*traceback.format_exception_only(error))
        finally:
            sys.stdout.flush()
            ctypes.CDLL(None).fflush(None)
            os._exit(0)
    assert os.waitpid(child, 0)[1] == 0, f"{way} crashed with {flags}"
    result = json.loads(reply.read_text()) if reply.exists() else {}
    return result | {"failed": not reply.exists(), "output": log.read_text(), "place": str(place)}


def attempt_all(way, folder, all_flags, scratch):
    import h5py  # noqa: F401  (once, for all the forks)
    import neuron  # noqa: F401

    return [attempt(way, folder, flags, Path(scratch, str(k))) for k, flags in enumerate(all_flags)]
