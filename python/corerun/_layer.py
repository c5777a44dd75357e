"""Switching the layer on and off. The layer itself is io/neuron/driver/layer.c."""

import ctypes
import importlib
import os
import traceback
import warnings
from collections.abc import Callable

from ._library import UNSUPPORTED, Error, Failure, call, library, send_warnings_to_python

_Observer = ctypes.CFUNCTYPE(None, ctypes.c_int)
_FlagWriter = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_double, ctypes.c_void_p, ctypes.c_int)


@_FlagWriter
def _write_coreneuron_flags(tstop: float, text: int, size: int) -> int:
    try:
        flags = os.fsencode(importlib.import_module("neuron.coreneuron").nrncore_arg(tstop))
    except Exception:  # ctypes would print it, and return any number
        traceback.print_exc()
        return -1
    ctypes.memmove(text, flags + b"\0", min(len(flags) + 1, size))
    return len(flags)


class _Settings(ctypes.Structure):
    """A cr_layer_settings."""

    _fields_ = (
        ("gpu", ctypes.c_int),
        ("strict", ctypes.c_int),
        ("passive", ctypes.c_int),
        ("observe", _Observer),
        ("coreneuron_flags", _FlagWriter),
    )


class _State:
    settings: _Settings | None = None  # keeps the observer alive
    observe: Callable[[int], None] | None = None  # set by --verify, and kept if the script calls enable()
    passive = False


def observe_runs(observe: Callable[[int], None], passive: bool) -> None:
    """From the next enable() on, calls `observe` before and after each run. If `passive`, NEURON runs all."""
    _State.observe, _State.passive = observe, passive


def enable(gpu: bool = False, strict: bool = False) -> None:
    """Sends run(), continuerun() and ParallelContext.psolve() to the engine from now on.

    A run that the engine cannot take is left to NEURON with a RuntimeWarning that gives the reason or, if
    `strict`, raises RuntimeError. Asking for a GPU where there is none raises Error."""
    importlib.import_module("neuron")
    send_warnings_to_python()
    observe = _Observer(_State.observe) if _State.observe else _Observer()
    settings = _Settings(
        bool(gpu) and not _State.passive, bool(strict), _State.passive, observe, _write_coreneuron_flags
    )
    failure = Failure()
    status = library().corerun_python_enable(ctypes.byref(settings), ctypes.byref(failure))
    if status == 0:
        _State.settings = settings
    elif status == UNSUPPORTED and not strict:
        warnings.warn(f"corerun: NEURON runs this itself: {failure}", RuntimeWarning, stacklevel=2)
    else:
        raise Error(str(failure))


def disable() -> None:
    """Undoes enable(), and releases the engine's memory."""
    if _State.settings:
        call("corerun_python_disable")
        _State.settings = None
