"""Running NEURON's model many times at once, with other values each time. See docs/sweeps.md."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._library import Error, call, free
from ._request import Options, Prepared, prepare
from ._vary import Vary

# Of the copies, if they shared nothing. A CPU gains nothing from a larger batch; a GPU needs one.
BATCH_BYTES = {"cpu": 1 << 28, "gpu": 1 << 28}

_TRACE_BYTES = 1 << 28  # the most that on_batch is given at once, unless one copy has more
_GPU_BATCHES = 8  # for each call of on_batch, so that setting one up still overlaps with running another

_REPLACED = "initialisation replaces the value in some or all copies, so only INITIAL can read it"
_SPIKE = np.dtype([("time", np.float64), ("source", np.int32), ("copy", np.int32)])


@dataclass(frozen=True, eq=False)
class Copy:
    """What one copy did. `traces` has a row per recorded variable and a column per sample. `ended` is the
    time at which `stop_on` or an `error` ended it, or None; later samples are NaN."""

    spike_times: NDArray[np.float64]
    spike_gids: NDArray[np.int32]
    traces: NDArray[np.float64]
    spike_ids: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))
    error: str | None = None
    ended: float | None = None


class Sweep(list[Copy]):
    """The copies in the order of their values, with the `times` of their samples, and how many batches,
    plans and compilations they took."""

    times: NDArray[np.float64] = np.empty(0)
    batches = 0
    plans = 0
    compilations = 0


OnBatch = Callable[[Sweep, NDArray[np.int64]], object]


class _Result(ctypes.Structure):
    """A cr_sweep_result."""

    _fields_ = (
        ("traces", ctypes.c_void_p),
        ("replaced", ctypes.c_void_p),
        ("ends", ctypes.c_void_p),
        ("errors", ctypes.c_void_p),
        ("spikes", ctypes.c_void_p),
        ("spike_count", ctypes.c_size_t),
        ("batches", ctypes.c_int32),
        ("plans", ctypes.c_int32),
        ("compilations", ctypes.c_int32),
        ("interrupted", ctypes.c_bool),
        ("coupled", ctypes.c_char * 256),
    )


def _spikes_by_copy(
    prepared: Prepared, result: _Result, ends: NDArray[np.float64]
) -> Iterator[tuple[Any, Any, Any]]:
    """Each copy's times, gids and ids."""
    listed: Any = (ctypes.c_char * (result.spike_count * _SPIKE.itemsize)).from_address(result.spikes or 1)
    spikes = np.frombuffer(listed, _SPIKE)
    spikes = spikes[spikes["time"] <= ends[spikes["copy"]]]
    gids, ids = prepared.model.source_labels(spikes["source"])
    order = np.lexsort((ids, gids, spikes["time"], spikes["copy"]))
    times, gids, ids = spikes["time"][order], gids[order], ids[order]
    firsts = np.searchsorted(spikes["copy"][order], np.arange(len(ends) + 1))
    bounds = zip(firsts, firsts[1:])
    return ((times[a:b], gids[a:b], ids[a:b]) for a, b in bounds)


def samples_until(prepared: Prepared, ended: float, failed: bool) -> int:
    """A sample at the very time of a spike is good, and one at the time of a fault is not."""
    steps = (ended - prepared.job.t) / prepared.job.dt + (-1e-3 if failed else 1e-3)
    return int(math.floor(steps / prepared.request.every) + 1)


# Is told of a part's copies, and of the arrays for their traces and ends, before they run.
Listener = Callable[[range, NDArray[np.float64], NDArray[np.float64]], None]


def _run(prepared: Prepared, copies: range, replaced: NDArray[np.bool_], listener: Listener | None) -> Sweep:
    request, job = prepared.part(copies), prepared.job
    shape = (len(copies), request.record_count, prepared.sample_count)
    try:
        traces = np.empty(shape)
    except (MemoryError, ValueError):
        raise Error(
            f"not enough host memory for the traces: {8e-9 * math.prod(shape):.3g} GB needed; "
            "use every or on_batch"
        ) from None
    ends, messages = np.full(len(copies), np.inf), np.zeros(len(copies), np.uintp)
    if listener:
        listener(copies, traces, ends)
    result = _Result(*(array.ctypes.data for array in (traces, replaced, ends, messages)))
    try:
        call("corerun_python_sweep", prepared.model.handle, *map(ctypes.byref, (job, request, result)))
        errors = {
            int(k): ctypes.string_at(int(messages[k])).decode(errors="replace") for k in messages.nonzero()[0]
        }
        if errors and not request.masks_errors:
            raise Error(f"copy {copies[min(errors)]}: {errors[min(errors)]}")
        done = Sweep(
            Copy(times, gids, traces[k], ids, errors.get(k), float(ends[k]) if ends[k] < np.inf else None)
            for k, (times, gids, ids) in enumerate(_spikes_by_copy(prepared, result, ends))
        )
    finally:
        for address in (result.spikes, *messages[messages != 0].tolist()):
            free(address)
    for copy in done:
        if copy.ended is not None:
            copy.traces[:, samples_until(prepared, copy.ended, bool(copy.error)) :] = np.nan
    done.times = job.t + job.dt * request.every * np.arange(
        prepared.sample_count if request.record_count else 0
    )
    done.batches, done.plans, done.compilations = result.batches, result.plans, result.compilations
    return done


def _run_in_parts(
    prepared: Prepared, replaced: NDArray[np.bool_], on_batch: OnBatch, listener: Listener | None
) -> Sweep:
    count, records = prepared.request.copy_count, prepared.request.record_count
    limit = prepared.job.batch_limit * (_GPU_BATCHES if prepared.job.gpu else 1)
    limit = max(1, min(limit, _TRACE_BYTES // (8 * max(1, records * prepared.sample_count))))
    size = math.ceil(count / math.ceil(count / limit)) if count else 1
    kept, no_traces = Sweep(), np.empty((records, 0))
    for first in range(0, count, size):
        copies = range(first, min(count, first + size))
        part = _run(prepared, copies, replaced, listener)
        kept += [replace(copy, traces=no_traces) for copy in part]
        kept.times = part.times
        kept.batches += part.batches
        kept.plans += part.plans
        kept.compilations += part.compilations
        on_batch(part, np.array(copies))
        del part  # before the next is made
    return kept


def run_prepared(prepared: Prepared, on_batch: OnBatch | None, listener: Listener | None = None) -> Sweep:
    replaced = np.zeros(len(prepared.targets), np.bool_)
    if on_batch is None:
        copies = _run(prepared, range(prepared.request.copy_count), replaced, listener)
    else:
        copies = _run_in_parts(prepared, replaced, on_batch, listener)
    prepared.targets.tell_of_no_effect([_REPLACED if was else None for was in replaced], certain=False)
    return copies


def check_on_batch(on_batch: object) -> None:
    if on_batch is not None and not callable(on_batch):
        raise TypeError(f"on_batch must be a function of the copies and their indices, not {on_batch!r}")


def sweep(
    tstop: float,
    vary: Vary,
    record: Iterable[Any] = (),
    gpu: bool = False,
    *,
    v_init: float | None = None,
    start: str = "init",
    every: float | None = None,
    seeds: ArrayLike | None = None,
    on_error: str = "raise",
    stop_on: Any = None,
    threads: int | None = None,
    on_batch: OnBatch | None = None,
) -> Sweep:
    """Runs a copy of NEURON's model for each value up to `tstop`: from finitialize(v_init), by default
    -65, or with start="current" from NEURON's present state.

    `vary` is a list of (ref, values), where a ref is such as seg._ref_gnabar_hh, a Range, a played
    Vector, or a list of those to be set alike; copy k takes the kth value of each. `record` lists the refs to
    be traced, at each step or `every` so many ms. docs/sweeps.md describes the rest."""
    check_on_batch(on_batch)
    options = Options(v_init, start, every, seeds, on_error, stop_on, threads)
    with prepare(tstop, vary, record, gpu, options, BATCH_BYTES["gpu" if gpu else "cpu"]) as prepared:
        return run_prepared(prepared, on_batch)
