"""Running NEURON's model many times at once, with other values each time. See docs/sweeps.md."""

import ctypes
import importlib
import itertools
import math
import warnings
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._library import call, send_warnings_to_python
from ._model import Model, Ref, Variable, Vary, array_of, live_model, read_vary, warn_of_no_effect

# Of the copies, if they shared nothing. A CPU gains nothing from a larger batch; a GPU needs one.
BATCH_BYTES = {"cpu": 1 << 28, "gpu": 1 << 30}

DEFAULT_V_INIT = -65.0  # mV

_REPLACED = "initialisation replaces the value in some or all copies, so only INITIAL can read it"
_SPIKE = np.dtype([("time", np.float64), ("source", np.int32), ("copy", np.int32)])


@dataclass(frozen=True, eq=False)
class Copy:
    """What one copy did. `traces` has a row per recorded variable, and column k is at the time k * dt."""

    spike_times: NDArray[np.float64]
    spike_gids: NDArray[np.int32]
    traces: NDArray[np.float64]
    spike_ids: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))


class Sweep(list[Copy]):
    """The copies in the order of their values, with how many batches they took and kernels they compiled."""

    batches = 0
    compilations = 0


class _Request(ctypes.Structure):
    """A cr_sweep."""

    _fields_ = (
        ("copy_count", ctypes.c_int32),
        ("variation_count", ctypes.c_int32),
        ("record_count", ctypes.c_int32),
        ("variations", ctypes.POINTER(Variable)),
        ("records", ctypes.POINTER(Ref)),
        ("v", ctypes.c_double),
        ("steps", ctypes.c_int64),
        ("batch_bytes", ctypes.c_size_t),
        ("is_interrupted", ctypes.c_void_p),
    )


class _Result(ctypes.Structure):
    """A cr_sweep_result."""

    _fields_ = (
        ("traces", ctypes.c_void_p),
        ("replaced", ctypes.POINTER(ctypes.c_bool)),
        ("spikes", ctypes.c_void_p),
        ("spike_count", ctypes.c_size_t),
        ("batches", ctypes.c_int32),
        ("compilations", ctypes.c_int32),
        ("interrupted", ctypes.c_bool),
        ("coupled", ctypes.c_char * 256),
    )


def _free(address: int | None) -> None:
    ctypes.CDLL(None).free(ctypes.c_void_p(address))


def _unpack(model: Model, request: _Request, result: _Result) -> Sweep:
    shape = (request.copy_count, request.record_count, request.steps + 1)
    memory: Any = (ctypes.c_double * math.prod(shape)).from_address(result.traces)
    weakref.finalize(memory, _free, result.traces).atexit = False
    result.traces = None
    traces = np.frombuffer(memory, np.float64).reshape(shape)

    listed: Any = (ctypes.c_char * (result.spike_count * _SPIKE.itemsize)).from_address(result.spikes or 1)
    spikes = np.frombuffer(listed, _SPIKE)
    gids, ids = model.source_labels(spikes["source"])
    order = np.lexsort((ids, gids, spikes["time"], spikes["copy"]))
    times, gids, ids = spikes["time"][order], gids[order], ids[order]
    bounds = itertools.pairwise(np.searchsorted(spikes["copy"][order], np.arange(request.copy_count + 1)))
    copies = Sweep(Copy(times[a:b], gids[a:b], rows, ids[a:b]) for (a, b), rows in zip(bounds, traces))
    copies.batches, copies.compilations = result.batches, result.compilations
    return copies


def _warn_of_other_v_init() -> None:
    theirs = getattr(importlib.import_module("neuron").h, "v_init", DEFAULT_V_INIT)
    if theirs != DEFAULT_V_INIT:
        message = f"the copies started at {DEFAULT_V_INIT:g} mV, but h.v_init is {theirs}; pass v_init"
        warnings.warn(f"corerun: {message}", RuntimeWarning, stacklevel=3)


def sweep(
    tstop: float, vary: Vary, record: Iterable[Any] = (), gpu: bool = False, *, v_init: float | None = None
) -> Sweep:
    """Runs a copy of NEURON's model for each value, from finitialize(v_init), by default -65, to `tstop`.

    `vary` is a list of (ref, values), where a ref is such as seg._ref_gnabar_hh, or a list of those to be set
    alike; copy k takes the kth value of each. `record` lists the refs to be traced at every step."""
    if not 0 <= tstop < 1e15:
        raise ValueError(f"tstop is {tstop}")
    if v_init is not None and not math.isfinite(v_init):
        raise ValueError(f"v_init is {v_init}")
    entries = read_vary(vary)
    if not entries:
        raise ValueError("vary needs at least one (ref, values)")
    send_warnings_to_python()
    with live_model() as model:
        varied = model.varied(entries)
        for variable, entry in varied:
            variable.values = entry.values.ctypes.data
        records = [model.variable(ref, f"record[{k}]") for k, ref in enumerate(record)]
        for k, variable in enumerate(records):
            if variable.global_index >= 0:
                raise ValueError(f"record[{k}] is a GLOBAL, which cannot be traced; make it RANGE")
        variables = [variable for variable, _ in varied]
        idle = model.idle_reasons(variables)
        request = _Request(
            copy_count=len(entries[0].values),
            variation_count=len(varied),
            record_count=len(records),
            variations=array_of(Variable, variables),
            records=array_of(Ref, [variable.ref for variable in records]),
            v=DEFAULT_V_INIT if v_init is None else v_init,
            batch_bytes=BATCH_BYTES["gpu" if gpu else "cpu"],
            # After Ctrl-C this leaves KeyboardInterrupt set, and ctypes raises it when the call returns.
            is_interrupted=ctypes.cast(ctypes.pythonapi.PyErr_CheckSignals, ctypes.c_void_p),
        )
        replaced = (ctypes.c_bool * len(varied))()
        result = _Result(replaced=replaced)
        try:
            arguments = (ctypes.byref(request), ctypes.c_double(tstop), bool(gpu), ctypes.byref(result))
            call("corerun_python_sweep", model.handle, *arguments)
            copies = _unpack(model, request, result)
        finally:
            _free(result.traces)
            _free(result.spikes)
    reasons = [reason or (_REPLACED if was else None) for reason, was in zip(idle, replaced)]
    warn_of_no_effect([entry for _, entry in varied], reasons, stacklevel=2)
    if v_init is None and request.v == DEFAULT_V_INIT:  # or else --voltage has set it
        _warn_of_other_v_init()
    return copies
