"""Switching the layer on and off. The layer itself is io/neuron/driver/layer.c."""

from __future__ import annotations

import ctypes
import importlib
import os
import traceback
from collections.abc import Callable

from . import _tally, _watch, _workers
from ._library import UNSUPPORTED, Error, Failure, call, library, send_warnings_to_python, warn
from ._startup import corerun_import_hook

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
        ("quiet", ctypes.c_int),
        ("passive", ctypes.c_int),
        ("observe", _Observer),
        ("coreneuron_flags", _FlagWriter),
        ("python_objects", ctypes.POINTER(ctypes.c_void_p)),
        ("python_object_count", ctypes.c_int),
        ("is_worker", ctypes.c_int),
    )


class _State:
    settings: _Settings | None = None  # keeps the observer alive
    observe: Callable[[int], None] | None = None  # set by --verify, and kept if the script calls enable()
    passive = is_worker = False
    quiet, workers = False, True  # what the script's own enable() may not undo


def observe_runs(observe: Callable[[int], None], passive: bool) -> None:
    """From the next enable() on, calls `observe` before and after each run. If `passive`, NEURON runs all."""
    _State.observe, _State.passive = observe, passive


def restrict(quiet: bool, workers: bool) -> None:
    """Makes the command's --quiet and --no-workers hold for every enable()."""
    _State.quiet, _State.workers = quiet, workers


def enable(gpu: bool = False, strict: bool = False, *, quiet: bool = False, workers: bool = True) -> None:
    """Sends the script's steps to corerun from now on: to the engine, or to kernels that work in place.

    A run that neither can take is left to NEURON with a RuntimeWarning that gives the reason, unless
    `quiet`. If `strict`, it raises RuntimeError. Asking for a GPU where there is none raises Error. With
    `workers`, the same holds in the Python and nrniv processes that this one starts."""
    importlib.import_module("neuron")
    gpu, strict, quiet = bool(gpu) and not _State.passive, bool(strict), bool(quiet) or _State.quiet
    send_warnings_to_python()
    observe = _Observer(_State.observe) if _State.observe else _Observer()
    objects = _watch.entry_points()
    watched = (ctypes.c_void_p * len(objects))(*map(id, objects))
    settings = _Settings(
        gpu,
        strict,
        quiet,
        _State.passive,
        observe,
        _write_coreneuron_flags,
        watched,
        len(objects),
        _State.is_worker,
    )
    failure = Failure()
    status = library().corerun_python_enable(ctypes.byref(settings), ctypes.byref(failure))
    if status == 0:
        _State.settings = settings
    elif status != UNSUPPORTED or strict:
        raise Error(str(failure))
    elif not quiet:
        warn(f"NEURON runs this itself: {failure}")
    pass_on(gpu, strict, quiet, workers)


def pass_on(gpu: bool, strict: bool, quiet: bool = False, workers: bool = True) -> None:
    if workers and _State.workers:
        _workers.pass_on(gpu=gpu, strict=strict, quiet=quiet or _State.quiet)
    else:
        _workers.stop_passing_on()


def enable_in_worker() -> None:
    """Called by _startup/sitecustomize.py."""
    if settings := _workers.inherited_settings():
        _tally.join()
        _State.is_worker = True
        enable(**settings)


def disable() -> None:
    """Undoes enable(), and releases the engine's memory."""
    if _State.settings:
        call("corerun_python_disable")
        _State.settings = None
    corerun_import_hook.cancel()
    _workers.stop_passing_on()
