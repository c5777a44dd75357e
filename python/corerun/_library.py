"""Finding and calling libcorerun.so."""

from __future__ import annotations

import ctypes
import functools
import importlib.metadata
import os
import sys
import warnings
from pathlib import Path

UNSUPPORTED = 6  # CR_ERR_UNSUPPORTED
GPU = 1  # CR_DEVICE_GPU


class Error(RuntimeError):
    """corerun refused or failed; the message says why."""


class Failure(ctypes.Structure):
    """A cr_error."""

    _fields_ = (("status", ctypes.c_int), ("message", ctypes.c_char * 2048))

    def __str__(self) -> str:
        return self.message.decode(errors="replace")


def library_path() -> str:
    """The absolute path of libcorerun.so, which is the value for CORENEURONLIB."""
    here = Path(__file__).resolve().parent
    chosen = Path(os.environ.get("CORENEURONLIB", ""))
    places = [here / "libcorerun.so", here.parents[1] / "build" / "libcorerun.so"]
    for path in [chosen] * ("corerun" in chosen.name) + places:
        if path.is_file():
            return str(path.resolve())
    raise Error(f"libcorerun.so is neither in {places[0].parent} nor in {places[1].parent}; build it first")


warnings_given: set[str] = set()


def warn(text: str) -> None:
    """Passes the script's filters, since importing some packages turns all warnings off."""
    warnings_given.add(text)
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.warn(f"corerun: {text}", RuntimeWarning, stacklevel=3)


@ctypes.CFUNCTYPE(None, ctypes.c_char_p)
def _warn(message: bytes) -> None:
    warn(message.decode(errors="replace"))


def send_warnings_to_python() -> None:
    """Also forgets which warnings have been given."""
    library().corerun_python_warn_through(_warn)


def _is_neuron_8() -> bool:
    """NEURON is not imported for this, since a script may have to prepare for that."""
    if version := getattr(sys.modules.get("neuron"), "__version__", ""):
        return version.startswith("8.")
    installed = next(iter(importlib.metadata.distributions(name="neuron")), None)
    return installed is not None and installed.version.startswith("8.")


@functools.cache
def library() -> ctypes.PyDLL:
    """The library that NEURON has loaded for psolve, or else ours, loaded privately so that psolve does not
    find it. Calls keep the GIL, since they reach into NEURON."""
    if _is_neuron_8():
        return ctypes.PyDLL(str(Path(library_path()).with_name("libcorerun_neuron8.so")))
    loaded = ctypes.PyDLL(None)
    if not hasattr(loaded, "corerun_python_last_run"):
        loaded = ctypes.PyDLL(library_path())
    return loaded


def call(name: str, *arguments: object) -> None:
    """Calls a function that ends in a cr_error, and raises its failure."""
    failure = Failure()
    if getattr(library(), name)(*arguments, ctypes.byref(failure)):
        raise Error(str(failure))


def free(address: int | None) -> None:
    """For what the library has given from malloc."""
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
