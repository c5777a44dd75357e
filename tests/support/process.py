"""Running NEURON scripts and the command."""

import inspect
import json
import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .mods import compile_mods
from .paths import BENCH, COMMAND, LIBRARY, ROOT


@dataclass(frozen=True)
class Device:
    name: str
    flags: tuple = ()  # what selects it on the command line

    @property
    def gpu(self):
        """The value for coreneuron.gpu."""
        return self.name == "gpu"


CPU, EMULATED, GPU = Device("cpu"), Device("emulated", ("--emulate-gpu",)), Device("gpu", ("--gpu",))


def environment(device=None, flags=(), mods=(), env=None):
    """`mods` is a source of compile_mods or a list of them. `env` is added last; a value of None removes."""
    result = dict(os.environ, CORENEURONLIB=str(LIBRARY))
    result.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process would compile NEURON's Python again
    result["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{result['PATH']}"
    folders = [ROOT / "python", ROOT / "tests", BENCH, *filter(None, [result.get("PYTHONPATH")])]
    result["PYTHONPATH"] = os.pathsep.join(map(str, folders))
    result["NEURON_MODULE_OPTIONS"] = "-nogui"
    result["CORERUN_WAIT"] = "1"  # or a short test would never meet the tuned kernels
    result["OPENBLAS_NUM_THREADS"] = "1"
    result.setdefault("OMP_WAIT_POLICY", "passive")  # other tests have a use for the cores
    result["CORERUN_TEST_DEVICE"] = device.name if device else ""
    device_flags = device.flags if device and not device.gpu else ()
    result["CORERUN_ARGS"] = shlex.join(map(str, [*device_flags, *flags]))
    if built := compile_mods(*(mods if isinstance(mods, list | tuple) else [mods])):
        result["NRN_NMODL_PATH"] = str(built)
    return {name: str(value) for name, value in (result | (env or {})).items() if value is not None}


def run(*command, cwd=None, check=True, timeout=500, **settings):
    """Returns the finished process, with its output as text. `settings` go to `environment`."""
    words = [str(word) for word in command]
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run(
            words,
            cwd=cwd or scratch,
            env=environment(**settings),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    if check and done.returncode:
        raise AssertionError(
            f"{shlex.join(words)}: exit {done.returncode}\n{done.stdout[-3000:]}\n{done.stderr[-5000:]}"
        )
    return done


def python(*args, **settings):
    return run(sys.executable, *args, **settings)


def corerun(*args, device=CPU, **settings):
    return run(COMMAND, *args, *device.flags, **settings)


def locate(function):
    """The file and name of a top-level function. A (file, name) pair stands for itself."""
    path, name = (inspect.getfile(function), function.__name__) if callable(function) else function
    return str(path), name


def call(function, *args, kwargs=None, device=None, expect_engine=True, **settings):
    """Calls a top-level function in a new process; arguments and result travel as JSON. Given a device, the
    function should call `offload`, and it is asserted that a psolve reached our engine."""
    with tempfile.TemporaryDirectory() as folder:
        request, reply = Path(folder, "request.json"), Path(folder, "reply.json")
        request.write_text(json.dumps([*locate(function), args, kwargs or {}], default=str))
        python("-c", "from support.child import main; main()", request, reply, device=device, **settings)
        result = json.loads(reply.read_text())
    if device and expect_engine:
        assert result["engine_ran"], f"no psolve reached {LIBRARY}"
    return result["value"]


def read_spikes(path):
    """The [gid, time] pairs of an out.h5 or out.dat, sorted."""
    if Path(path).suffix == ".dat":
        rows = (line.split() for line in Path(path).read_text().splitlines())
        return sorted([int(gid), float(t)] for t, gid in rows)
    import h5py

    with h5py.File(path) as file:
        groups = file["spikes"].values()
        return sorted(
            [int(n), float(t)] for g in groups for n, t in zip(g["node_ids"][:], g["timestamps"][:])
        )
