"""The arguments of a sweep, checked and put into the structs that the library takes."""

from __future__ import annotations

import ctypes
import importlib
import math
import operator
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._library import Error, call, free, send_warnings_to_python, warn
from ._model import Model, Ref, array_of, live_model
from ._vary import Entry, Targets, Variations, Vary, read_record, read_vary

DEFAULT_V_INIT = -65.0  # mV

in_loss = threading.Lock()  # held while the engines wait for a gradient's loss function


class Request(ctypes.Structure):
    """A cr_sweep."""

    _fields_ = (
        ("copy_count", ctypes.c_int32),
        ("record_count", ctypes.c_int32),
        ("variations", Variations),
        ("records", ctypes.POINTER(Ref)),
        ("goes_on", ctypes.c_bool),
        ("masks_errors", ctypes.c_bool),
        ("stop_source", ctypes.c_int32),
        ("v", ctypes.c_double),
        ("steps", ctypes.c_int64),
        ("every", ctypes.c_int32),
        ("batch_bytes", ctypes.c_size_t),
        ("progress", ctypes.c_void_p),
        ("context", ctypes.c_void_p),
        ("loss", ctypes.c_void_p),
    )


class Job(ctypes.Structure):
    """A cr_sweep_job."""

    _fields_ = (
        ("tstop", ctypes.c_double),
        ("every", ctypes.c_double),
        ("gpu", ctypes.c_int),
        ("threads", ctypes.c_int),
        ("is_interrupted", ctypes.c_void_p),
        ("t", ctypes.c_double),
        ("dt", ctypes.c_double),
        ("batch_limit", ctypes.c_int32),
        ("state", ctypes.c_void_p),
    )


@dataclass(frozen=True)
class Options:
    """The keyword arguments of `sweep` that say how the copies run."""

    v_init: float | None = None
    start: str = "init"
    every: float | None = None
    seeds: ArrayLike | None = None
    on_error: str = "raise"
    stop_on: Any = None
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.start not in ("init", "current"):
            raise ValueError(f'start is {self.start!r}, but must be "init" or "current"')
        if self.on_error not in ("raise", "mask"):
            raise ValueError(f'on_error is {self.on_error!r}, but must be "raise" or "mask"')
        if self.v_init is not None and not math.isfinite(self.v_init):
            raise ValueError(f"v_init is {self.v_init}")
        if self.v_init is not None and self.start == "current":
            raise ValueError('v_init can have no effect, since start is "current"')
        if self.every is not None and not 0 < self.every < math.inf:
            raise ValueError(f"every is {self.every}, but must be a positive time in ms")
        if self.threads is not None and not 1 <= operator.index(self.threads) <= 4096:
            raise ValueError(f"threads is {self.threads}, but must be from 1 to 4096")


@dataclass(frozen=True)
class Prepared:
    """A sweep that is ready to run. `request` is for all of its copies."""

    model: Model
    entries: list[Entry]
    targets: Targets
    seeds: NDArray[np.uint32] | None
    request: Request
    job: Job

    @property
    def sample_count(self) -> int:
        return int(self.request.steps // self.request.every + 1)

    def part(self, copies: range) -> Request:
        """The request for some consecutive copies. It borrows from this object."""
        request = Request.from_buffer_copy(self.request)
        request.copy_count = len(copies)
        request.variations = self.targets.variations(copies.start)
        if self.seeds is not None:
            request.variations.seeds = self.seeds[copies.start :].ctypes.data
        return request


def idle_reasons(model: Model, request: Request) -> list[str | None]:
    """Why each variation cannot change what the model does, or None."""
    reasons = (ctypes.c_char_p * request.variations.count)()
    call("corerun_python_find_idle", model.handle, ctypes.byref(request), reasons)
    return [reason.decode() if reason else None for reason in reasons]


def _read_seeds(seeds: ArrayLike, entries: list[Entry]) -> NDArray[np.uint32]:
    values = np.array(seeds, dtype=np.float64)
    if values.ndim != 1 or not ((values >= 0) & (values < 2**32) & (values == np.floor(values))).all():
        raise ValueError("seeds must be a sequence of whole numbers from 0 to 2**32 - 1")
    if entries and len(values) != len(entries[0].values):
        raise ValueError(f"seeds has {len(values)} values, but {len(entries[0].values)} are needed")
    return values.astype(np.uint32)


def _warn_of_other_v_init() -> None:
    theirs = getattr(importlib.import_module("neuron").h, "v_init", DEFAULT_V_INIT)
    if theirs != DEFAULT_V_INIT:
        warn(f"the copies started at {DEFAULT_V_INIT:g} mV, but h.v_init is {theirs}; pass v_init")


@contextmanager
def prepare(
    tstop: float,
    vary: Vary,
    record: Iterable[Any],
    gpu: bool,
    options: Options,
    batch_bytes: int,
    loss: Any = None,
) -> Iterator[Prepared]:
    """`loss` is the C function of a gradient."""
    if in_loss.locked():
        raise Error("a sweep or a gradient cannot be started within a loss function, while its copies wait")
    if not 0 <= tstop < 1e15:
        raise ValueError(f"tstop is {tstop}")
    entries = read_vary(vary)
    if loss:
        entries = [replace(entry, gradients=np.zeros_like(entry.values)) for entry in entries]
    seeds = None if options.seeds is None else _read_seeds(options.seeds, entries)
    if not entries and seeds is None:
        raise ValueError("vary needs at least one (ref, values), unless there are seeds")
    send_warnings_to_python()
    goes_on = options.start == "current"
    with live_model(as_it_stands=goes_on) as model:
        targets, records = Targets(model, entries, goes_on), read_record(model, record)
        request = Request(
            copy_count=len(entries[0].values if seeds is None else seeds),
            record_count=len(records),
            variations=targets.variations(),
            records=array_of(Ref, records),
            goes_on=goes_on,
            masks_errors=options.on_error == "mask",
            stop_source=-1 if options.stop_on is None else model.source(options.stop_on, "stop_on"),
            v=DEFAULT_V_INIT if options.v_init is None else options.v_init,
            batch_bytes=batch_bytes,
            loss=ctypes.cast(loss, ctypes.c_void_p),
        )
        targets.tell_of_no_effect(idle_reasons(model, request), certain=True)
        # After Ctrl-C this leaves KeyboardInterrupt set, and ctypes raises it when the call returns.
        is_interrupted = ctypes.cast(ctypes.pythonapi.PyErr_CheckSignals, ctypes.c_void_p)
        job = Job(tstop, options.every or 0, bool(gpu), int(options.threads or 0), is_interrupted)
        try:
            call("corerun_python_begin_sweep", model.handle, ctypes.byref(job), ctypes.byref(request))
            if (
                options.v_init is None and not goes_on and request.v == DEFAULT_V_INIT
            ):  # or --voltage has set it
                _warn_of_other_v_init()
            yield Prepared(model, entries, targets, seeds, request, job)
        finally:
            free(job.state)
