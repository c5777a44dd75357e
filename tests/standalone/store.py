"""Made the files in stored/. They stand for what users keep, so they are never made again; a later format
gets files of its own. From tests/:  python -m standalone.store DIR [PYTHON_WITH_NEURON_8.2]"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support import call, corerun

from . import network, played
from .helpers import neuron, simulate

IN_OLD_NEURON = """
import json, runpy, sys
result = runpy.run_path(sys.argv[1])["run_alone"](nrncore=sys.argv[2])
json.dump(result["spikes"], open(sys.argv[2] + "/spikes.json", "w"))
"""


def store(folder, scratch):
    (folder / "spikes.json").write_text(json.dumps(neuron(nrncore=scratch / "nrncore")["spikes"]))
    corerun("convert", scratch / "nrncore", folder / "dataset", "--mod", network.MODS)
    flags = ["--checkpoint", scratch / "checkpoint", "--report", "v,dt=1"]
    simulate(folder / "dataset", scratch, *flags, tstop=21.5, ranks=2)
    shutil.copytree(scratch / "checkpoint", folder / "checkpoint")


def store_version_2(folder, scratch):
    """Shared waveforms, and a checkpoint with the order of its events."""
    (folder / "spikes.json").write_text(json.dumps(call(played.run, folder / "dataset")))
    simulate(folder / "dataset", scratch, "--checkpoint", scratch / "checkpoint", tstop=30)
    shutil.copytree(scratch / "checkpoint", folder / "checkpoint")


def store_old_format(folder, scratch, python):
    env = {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["nrnivmodl", network.MODS], cwd=scratch, env=env, check=True)
    command = [python, "-c", IN_OLD_NEURON, network.__file__, folder / "nrncore-1.5"]
    subprocess.run(command, cwd=scratch, env=env, check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        store(Path(sys.argv[1]).resolve(), Path(temporary))
        (later := Path(sys.argv[1], "version-2").resolve()).mkdir()
        store_version_2(later, Path(temporary, "later"))
        if sys.argv[2:]:
            store_old_format(Path(sys.argv[1]).resolve(), Path(temporary), Path(sys.argv[2]))
