"""Optimised nrnivmodl builds of the workloads' MOD files, kept under build/."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).resolve().parent
CACHE = BENCH.parent / "build" / "bench-mods"
FOLDERS = {"gaps": "gaps", "uneven": "gaps", "cortex": "cortex", "channels": "cortex", "refused": "refused"}

# The wheel's CoreNEURON is built for any x86-64. These flags let its loops use this processor's vector `exp`.
NATIVE = "-O3 -march=native -ffast-math -fopenmp-simd"


def build(kind: str, coreneuron_flags: str | None = None) -> Path | None:
    """The folder in which nrnivmodl ran, with -coreneuron if flags are given; None if there is no need."""
    files = sorted((BENCH / "mod" / FOLDERS[kind]).glob("*.mod")) if kind in FOLDERS else []
    if not files and not coreneuron_flags:
        return None
    key = repr((sys.prefix, os.uname().nodename, coreneuron_flags, [file.read_bytes() for file in files]))
    folder = CACHE / hashlib.sha256(key.encode()).hexdigest()[:16]
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            (folder / "mod").mkdir(parents=True)
            for file in files:
                shutil.copy(file, folder / "mod")
            if coreneuron_flags is not None:
                # The wheel's launcher renames `special` afterwards, which only nrnivmodl makes.
                (folder / os.uname().machine).mkdir()
                (folder / os.uname().machine / "special").touch()
                jobs = str(os.cpu_count())
                run(["nrnivmodl-core", "-p", jobs, "-i", coreneuron_flags, "mod"], folder)
            else:
                run(["nrnivmodl", "mod"], folder)
            (folder / "done").touch()
    return folder


def run(command: list[str], folder: Path) -> None:
    env = dict(os.environ, PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed in {folder}:\n{done.stdout[-1000:]}{done.stderr[-2000:]}")
