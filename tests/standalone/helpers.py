import atexit
import functools
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np

from support import COMMAND, CPU, call, corerun, read_spikes
from support.mpi import mpirun

from . import network

STORED = Path(__file__).parent / "stored"


def neuron(**options):
    """NEURON's result for the network."""
    return call(network.run_alone, kwargs=options, mods=network.MODS)


@functools.cache
def written():
    """The network in each format, with NEURON's spikes and traces. Tests must not change these files."""
    root = Path(tempfile.mkdtemp(prefix="corerun-test-"))
    atexit.register(shutil.rmtree, root)
    files = SimpleNamespace(nrncore=root / "nrncore", dataset=root / "dataset", midway=root / "midway")
    result = neuron(nrncore=files.nrncore, datasets=[(0, files.dataset), (21.5, files.midway)], record=True)
    assert {gid for gid, _ in result["spikes"]} == {*range(network.CELLS), network.COUNTER}
    return SimpleNamespace(**vars(files), **result)


def simulate(source, out, *flags, tstop=network.TSTOP, device=CPU, ranks=1):
    """Runs the command and returns its spikes. `source` is None for flags that name the model themselves."""
    words = [*(["-d", source] if source else []), "-e", tstop, "-o", out, *flags]
    if ranks == 1:
        corerun(*words, device=device)
    else:
        assert f"{ranks} ranks" in mpirun(ranks, COMMAND, "--mpi", *words, *device.flags).stderr
    return read_spikes(Path(out, "out.h5"))


def refusal(*words, **settings):
    """The message of a command that must fail cleanly."""
    done = corerun(*words, check=False, **settings)
    assert done.returncode == 2, f"exit {done.returncode}: {done.stderr}"
    return done.stderr


def assert_spikes(got, want):
    assert want and [gid for gid, _ in got] == [gid for gid, _ in want]
    np.testing.assert_allclose([t for _, t in got], [t for _, t in want], rtol=0, atol=1e-9)


def contents(path):
    """Every array of an HDF5 file, as bytes."""
    found = {}

    def note(name, item):
        if isinstance(item, h5py.Dataset):
            found[name] = (item.shape, np.asarray(item[()]).tobytes())

    with h5py.File(path) as file:
        file.visititems(note)
    return found


def snapshot(folder):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def write_pattern(path):
    lines = [f"{len(network.PATTERN)}", *(f"{t} {gid}" for t, gid in network.PATTERN)]
    path.write_text("\n".join(lines) + "\n")
    return path


def write_example(folder):
    """Runs the h5py example of docs/formats.md, and returns the dataset that it makes."""
    page = (Path(__file__).parents[2] / "docs" / "formats.md").read_text()
    script = page.split("```python\n")[1].split("```")[0]
    exec(script.replace('"pair', f'"{folder}/pair'), {})
    return Path(folder, "pair")
