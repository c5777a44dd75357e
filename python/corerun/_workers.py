"""Passing the layer on to the Python and nrniv processes that a script starts, through their environment."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from ._library import warn

_SETTINGS = "CORERUN_WORKERS"  # "on", and the names of enable()'s arguments that are true
_STARTUP = str(Path(__file__).resolve().parent / "_startup")
_NAMES = "gpu", "strict", "quiet"


def _other_folders() -> list[str]:
    folders = os.environ.get("PYTHONPATH")
    return [folder for folder in folders.split(os.pathsep) if folder != _STARTUP] if folders else []


def pass_on(**settings: bool) -> None:
    os.environ[_SETTINGS] = " ".join(["on", *(name for name in _NAMES if settings[name])])
    os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP, *_other_folders()])


def stop_passing_on() -> None:
    if os.environ.pop(_SETTINGS, None) is None:
        return
    if folders := _other_folders():
        os.environ["PYTHONPATH"] = os.pathsep.join(folders)
    else:
        os.environ.pop("PYTHONPATH", None)


def inherited_settings() -> dict[str, bool] | None:
    """enable()'s arguments for this worker, or None if it must stay in NEURON."""
    words = os.environ.get(_SETTINGS, "").split()
    if not words:
        return None
    # Open MPI keeps the environment from ranks on other machines, which the rest would wait for in vain.
    if os.environ.get("OMPI_COMM_WORLD_SIZE") != os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE"):
        reason = (
            "ranks on several machines do not all inherit the layer; call corerun.enable() in their script"
        )
        if "strict" in words:
            sys.exit(f"corerun: {reason}")
        if "quiet" not in words:
            warn(f"NEURON runs this itself: {reason}")
        return None
    return {name: name in words for name in _NAMES}
