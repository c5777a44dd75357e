"""Runs NEURON models on GPUs and vector CPU cores. See docs/layer.md and docs/neuron.md."""

from __future__ import annotations

import ctypes
import importlib
import json
import os
from typing import TYPE_CHECKING, Any

from . import _library
from ._layer import disable, enable
from ._library import Error, library_path

if TYPE_CHECKING:
    from ._vary import Range
    from .frameworks import jax_function, torch_function
    from .gradients import gradient
    from .networks import Network
    from .sweeps import sweep

__all__ = [
    "Error",
    "Network",
    "Range",
    "disable",
    "enable",
    "gradient",
    "jax_function",
    "last_run",
    "library_path",
    "sweep",
    "torch_function",
    "write_dataset",
]


_MODULES = {
    "Network": ".networks",
    "Range": "._vary",
    "gradient": ".gradients",
    "jax_function": ".frameworks",
    "sweep": ".sweeps",
    "torch_function": ".frameworks",
}


def __getattr__(name: str) -> Any:
    """These need NumPy, which the rest does without."""
    if module := _MODULES.get(name):
        return getattr(importlib.import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def last_run() -> dict[str, Any] | None:
    """Describes the last run, or is None if corerun did not take it. "steps" is how many corerun took,
    "device" is "cpu" or "gpu", and "mode" is "engine" or "in place"; docs/layer.md lists the rest."""
    text = ctypes.create_string_buffer(4096)
    device = _library.library().corerun_python_last_run(text, ctypes.c_size_t(len(text)))
    if device < 0:
        return None
    figures = json.loads(text.value)
    reason = ctypes.CFUNCTYPE(ctypes.c_char_p)(("corerun_python_reason", _library.library()))
    return {
        "mode": "in place" if 2 * figures["in_place_steps"] > figures["steps"] else "engine",
        "reason": os.fsdecode(reason()) if figures["in_place_steps"] else None,
        "device": "gpu" if device == _library.GPU else "cpu",
        "plan_reused": not figures["plans"],
        **figures,
    }


def write_dataset(directory: str | os.PathLike[str]) -> None:
    """Saves NEURON's model in its present state, for the corerun command. NEURON is left as it was. Under MPI
    every rank must call this."""
    importlib.import_module("neuron")
    _library.call("corerun_python_write_dataset", os.fsencode(directory))
