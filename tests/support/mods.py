"""nrnivmodl builds, kept between sessions under the hash of their sources."""

import fcntl
import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from .paths import ROOT

CACHE = ROOT / "build" / "test-mods"

# Parsing these is two thirds of the cost of a MOD file. The flags are nrnivmodl's; if they stop matching,
# the compiler reads the header instead of its compiled form.
HEADERS = [
    *["stdio.h", "stdlib.h", "math.h", "mech_api.h", "md1redef.h", "section_fwd.hpp", "nrniv_mf.h"],
    *["md2redef.h", "nrnconf.h", "neuron/cache/mechanism_range.hpp"],
]
FLAGS = "-O0 -std=c++17 -fPIC -DUSE_PYTHON -DNRN_ENABLE_THREADS -DCORENRN_BUILD=0 -DHAVE_CONFIG_H"


def _neuron():
    return Path(importlib.util.find_spec("neuron").origin).parent


def _cached(contents, make):
    """The folder that `make` filled for these contents, made once however many processes ask."""
    neuron = _neuron() / "__init__.py"
    key = hashlib.sha256(repr((neuron, neuron.stat().st_mtime, contents)).encode()).hexdigest()[:16]
    folder = CACHE / key
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{key}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            (folder / "done").touch()
    return folder


def _run(command, folder):
    scripts = _neuron().parent / "bin"  # of a NEURON that is installed apart
    env = dict(
        os.environ, PATH=os.pathsep.join(map(str, [scripts, Path(sys.executable).parent, os.environ["PATH"]]))
    )
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}"


def _precompiled_header_flags():
    include = _neuron() / ".data" / "include"
    if not (include / HEADERS[-1]).exists() or "CXX" in os.environ:
        return ""

    def make(folder):
        (folder / "common.hpp").write_text("".join(f'#include "{name}"\n' for name in HEADERS))
        _run(["g++", *FLAGS.split(), f"-I{include}", "common.hpp"], folder)

    return f"-include {_cached((HEADERS, FLAGS), make)}/common.hpp"


def compile_mods(*sources, flags=""):
    """Returns a folder with the files and their build. A source is a file, a folder of them, or a dict from
    file name to text. `flags` go to the compiler."""
    files = {}
    for source in sources:
        if isinstance(source, dict):
            files |= {name: text.encode() for name, text in source.items()}
        elif Path(source).is_dir():
            paths = (path for path in Path(source).iterdir() if path.suffix in (".mod", ".inc", ".h"))
            files |= {path.name: path.read_bytes() for path in paths}
        else:
            files[Path(source).name] = Path(source).read_bytes()
    if not files:
        return None

    def make(folder):
        for name, text in files.items():
            (folder / name).write_bytes(text)
        _run(["nrnivmodl", "-incflags", f"-O0 {_precompiled_header_flags()} {flags}"], folder)

    return _cached((sorted(files.items()), flags), make)
