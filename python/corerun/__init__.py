"""Runs NEURON models on GPUs and vector CPU cores. See docs/layer.md and docs/neuron.md."""

import importlib
import json
import os
from typing import Any

from . import _library
from ._layer import disable, enable
from ._library import Error, library_path

__all__ = ["Error", "disable", "enable", "last_run", "library_path", "write_dataset"]


def last_run() -> dict[str, Any] | None:
    """Describes the last run, or is None if the engine did not take it. "steps" is how many the engine took
    and "device" is "cpu" or "gpu"; docs/layer.md lists the rest."""
    return json.loads(_library.library().corerun_python_last_run())


def write_dataset(directory: str | os.PathLike[str]) -> None:
    """Saves NEURON's model in its present state, for the corerun command. NEURON is left as it was. Under MPI
    every rank must call this."""
    importlib.import_module("neuron")
    _library.call("corerun_python_write_dataset", os.fsencode(directory))
