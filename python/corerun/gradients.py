"""The gradient of a loss by what a sweep varies. See docs/gradients.md."""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._library import Error
from ._request import Options, Prepared, in_loss, prepare
from ._vary import Vary
from .sweeps import OnBatch, Sweep, check_on_batch, run_prepared, samples_until

# As sweeps.BATCH_BYTES, with the checkpoints and the tape.
BATCH_BYTES = {"cpu": 1 << 30, "gpu": 1 << 35}

Loss = Callable[..., tuple[ArrayLike, ArrayLike]]

_Callback = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.POINTER(ctypes.c_int32), ctypes.c_int32)


def _wants_copies(loss: Loss) -> bool:
    with suppress(ValueError):  # a built-in function has no signature
        return "copies" in inspect.signature(loss).parameters
    return False


def _array(returned: ArrayLike, shape: tuple[int, ...], what: str) -> NDArray[np.float64]:
    array = np.asarray(returned, dtype=np.float64)
    if array.shape != shape and not (array.shape == () and shape == (1,)):
        raise ValueError(f"loss returned {what} of the shape {array.shape}, but {shape} is needed")
    return array.reshape(shape)


class _Evaluation:
    """Calls the user's loss for the library, on the traces of the part that is running."""

    def __init__(self, loss: Loss, on_batch: OnBatch | None) -> None:
        self._loss, self._on_batch, self._with_copies = loss, on_batch, _wants_copies(loss)
        self._failure: BaseException | None = None
        self.callback = _Callback(self._call)

    def run(self, prepared: Prepared) -> NDArray[np.float64]:
        self._prepared, self._values = prepared, np.full(prepared.request.copy_count, np.nan)
        run_prepared(prepared, self._end_part, self._begin_part)
        return self._values

    def _begin_part(self, copies: range, traces: NDArray[np.float64], ends: NDArray[np.float64]) -> None:
        self._first, self._traces, self._ends = copies.start, traces, ends
        self._kept: dict[
            int, NDArray[np.float64]
        ] = {}  # for on_batch, since the derivatives replace the traces

    def _end_part(self, copies: Sweep, indices: NDArray[np.int64]) -> None:
        if self._failure:
            raise self._failure
        failed = indices[[copy.error is not None for copy in copies]]
        for entry in self._prepared.entries:
            assert entry.gradients is not None
            entry.gradients[failed] = np.nan
            finite = np.isfinite(entry.gradients[indices]).reshape(len(indices), -1).all(axis=1)
            if not finite.all() and not self._prepared.request.masks_errors:
                raise Error(f"copy {indices[finite.argmin()]}: the gradient by {entry.label} is not finite")
        if self._on_batch:
            copies[:] = [
                replace(copy, traces=self._kept.get(k, copy.traces)) for k, copy in enumerate(copies)
            ]
            self._on_batch(copies, indices)

    def _call(self, members: Any, count: int) -> bool:
        try:
            with in_loss:
                self._evaluate(np.array(members[:count]))
        except BaseException as error:  # which cannot pass through C
            self._failure = error
        return self._failure is None

    def _evaluate(self, members: NDArray[np.int64]) -> None:
        traces, copies = self._traces[members], self._first + members
        ends = self._ends[members]
        lengths = {k: samples_until(self._prepared, ends[k], False) for k in np.flatnonzero(ends < np.inf)}
        for k, length in lengths.items():
            traces[k, :, length:] = np.nan
        if self._on_batch:
            self._kept.update(zip(members.tolist(), traces.copy()))
        returned = self._loss(traces, copies=copies) if self._with_copies else self._loss(traces)
        if not isinstance(returned, (tuple, list)) or len(returned) != 2:
            raise TypeError("loss must return a pair: each copy's loss, and its derivative by the traces")
        self._values[copies] = _array(returned[0], (len(members),), "losses")
        self._traces[members] = _array(returned[1], traces.shape, "derivatives")
        for k, length in lengths.items():
            self._traces[members[k], :, length:] = 0


def gradient(
    tstop: float,
    vary: Vary,
    record: Iterable[Any],
    loss: Loss,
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
) -> tuple[NDArray[np.float64], list[NDArray[np.float64]]]:
    """Runs the copies of a sweep, and returns each one's loss and the gradients of those: one array for each
    entry of `vary`, of the shape of its values.

    `loss(traces)` gets some copies at a time, as an array of copies by recorded refs by samples. It returns
    their losses, and the derivatives of those by the traces. If it has a parameter named `copies`, that gets
    their indices. The other arguments are those of `sweep`."""
    if not callable(loss):
        raise TypeError(f"loss must be a function of the traces, not {loss!r}")
    check_on_batch(on_batch)
    options = Options(v_init, start, every, seeds, on_error, stop_on, threads)
    evaluation, batch_bytes = _Evaluation(loss, on_batch), BATCH_BYTES["gpu" if gpu else "cpu"]
    with prepare(tstop, vary, record, gpu, options, batch_bytes, evaluation.callback) as prepared:
        if not prepared.entries or not prepared.request.record_count:
            raise ValueError("a gradient needs something to vary, and something to record")
        values = evaluation.run(prepared)
    prepared.targets.share_gradients()
    return values, [entry.gradients for entry in prepared.entries if entry.gradients is not None]
