"""python -m corerun --verify: runs a script in NEURON and on the engine, and compares the results.

Each of the two processes writes a transcript: for every run, what it added to the recording Vectors, and the
voltages at its end. If the two differ, further runs find out why."""

from __future__ import annotations

import ctypes
import math
import os
import pickle
import shlex
import subprocess
import sys
import tempfile
import time
from array import array
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from . import _spread, last_run
from ._layer import observe_runs, restrict
from ._library import library, warnings_given
from ._script import run_script

SPIKE_TOLERANCE = 1e-7  # ms
VALUE_TOLERANCE = 1e-6  # of a recording's range

# Rounding noise is what is left when nearly equal numbers are subtracted. It is tiny, and comes at its full
# size at once, whereas a difference that the model amplifies grows from the last bits.
NOISE_CEILING = 1e-11  # in the recording's units
NOISE_ONSET = 1e3  # how much the first error beyond the tolerance exceeds all earlier ones

_Visitor = ctypes.CFUNCTYPE(
    None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p
)


@dataclass
class Run:
    began: float  # ms
    ended: float = 0.0
    seconds: float = 0.0
    account: dict[str, Any] | None = None
    spikes: dict[str, list[tuple[float, float]]] = field(default_factory=dict)  # (id, time), by Vector
    records: dict[str, Any] = field(default_factory=dict)
    voltages: Any = ()
    variable_step: bool = False
    warnings: list[str] = field(default_factory=list)  # the engine's, up to the end of this run


def _doubles(address: int, first: int, end: int) -> Any:
    return array("d", ctypes.string_at(address + 8 * first, 8 * (end - first)) if end > first else b"")


class _Transcriber:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.run = Run(0.0)
        self.sizes: dict[bytes, int] = {}

    def note_size(self, kind: bytes, name: bytes, values: int, count: int, ids: int | None) -> None:
        self.sizes[name] = count

    def note_values(self, kind: bytes, name: bytes, values: int, count: int, ids: int | None) -> None:
        first = self.sizes.get(name, 0)
        if kind == b"voltages":
            self.run.voltages = _doubles(values, 0, count)
        elif kind == b"record":
            self.run.records[name.decode()] = _doubles(values, first, count)
        else:
            times = _doubles(values, first, count)
            sources = _doubles(ids, first, count) if ids else [0.0] * len(times)
            self.run.spikes[name.decode()] = list(zip(sources, times))

    def observe(self, ended: int) -> None:
        from neuron import h

        if not ended:
            library().corerun_python_visit_results(_Visitor(self.note_size))
            self.run = Run(h.t, seconds=-time.perf_counter())
            return
        self.run.seconds += time.perf_counter()
        library().corerun_python_visit_results(_Visitor(self.note_values))
        self.run.ended, self.run.account, self.run.variable_step = h.t, last_run(), bool(h.CVode().active())
        self.run.warnings = sorted(warnings_given)
        pickle.dump(self.run, self.file)
        self.file.flush()  # hoc's quit() does not wait for Python


def transcribe() -> None:
    """The body of one of the two processes."""
    path, side, gpu, strict, nudges, *words = sys.argv[1:]
    _kept = _spread.nudge_at_initialisation(int(nudges)) if int(nudges) else None
    with open(path, "wb") as file:
        observe_runs(_Transcriber(file).observe, passive=side == "NEURON")
        restrict(quiet=False, workers=False)  # their runs could not be compared
        run_script(words, gpu == "True", strict == "True")


def _read(path: Path) -> list[Run]:
    runs = []
    with path.open("rb") as file:
        while file.peek(1):
            runs.append(pickle.load(file))
    return runs


def _spike_differences(want: Run, got: Run) -> Iterator[tuple[float, str]]:
    for name in want.spikes.keys() | got.spikes.keys():
        trains: dict[float, tuple[list[float], list[float]]] = {}
        for side, run in enumerate((want, got)):
            for source, when in run.spikes.get(name, []):
                trains.setdefault(source, ([], []))[side].append(when)
        for source, (theirs, ours) in trains.items():
            for a, b in zip([*sorted(theirs), math.inf], [*sorted(ours), math.inf]):
                if a != b and not abs(a - b) <= SPIKE_TOLERANCE:
                    side_name = "NEURON" if a < b else "corerun"
                    yield min(a, b), f"only in {side_name} does source {source:g} of {name} spike"
                    break


def _first_mismatch(want: Any, got: Any, span: float) -> int | None:
    if want == got:
        return None
    for k, (a, b) in enumerate(zip(want, got)):
        equal = a == b or (math.isnan(a) and math.isnan(b))
        if not equal and not abs(a - b) <= VALUE_TOLERANCE * span + 1e-12 * abs(a):
            return k
    return None


def _differences(
    want: Run, got: Run, spans: dict[str, float], noisy: Collection[str]
) -> Iterator[tuple[float, str]]:
    """Each with the time at which it appears."""
    yield from _spike_differences(want, got)
    if want.ended != got.ended:
        yield min(want.ended, got.ended), f"the run ends at {got.ended!r} ms, in NEURON at {want.ended!r} ms"
    for name in want.records.keys() | got.records.keys():
        a, b = want.records.get(name, ()), got.records.get(name, ())
        if name not in noisy and (k := _first_mismatch(a, b, spans.get(name, 0.0))) is not None:
            when = want.began + (want.ended - want.began) * (k + 1) / len(a)
            yield when, f"{name} records {b[k]!r}, in NEURON {a[k]!r}"
        elif len(a) != len(b):
            yield want.ended, f"{name} gains {len(b)} samples, in NEURON {len(a)}"
    if (k := _first_mismatch(want.voltages, got.voltages, 100.0)) is not None:
        yield want.ended, f"node {k} ends at {got.voltages[k]!r} mV, in NEURON at {want.voltages[k]!r} mV"


def _spans(runs: list[Run]) -> dict[str, float]:
    ends: dict[str, list[float]] = {}
    for run in runs:
        for name, values in run.records.items():
            if values:
                ends.setdefault(name, []).extend((min(values), max(values)))
    return {name: max(values) - min(values) for name, values in ends.items()}


def _whole_record(runs: list[Run], name: str) -> Any:
    values = array("d")
    for run in runs:
        values.extend(run.records.get(name, ()))
    return values


def _looks_like_noise(want: Any, got: Any, span: float) -> bool:
    first = _first_mismatch(want, got, span)
    if first is None:
        return False
    errors = [abs(a - b) for a, b in zip(want, got)]
    is_abrupt = errors[first] > NOISE_ONSET * max(errors[:first], default=0.0)
    return is_abrupt and all(error < NOISE_CEILING for error in errors)


def _noisy_records(want: list[Run], got: list[Run]) -> list[str]:
    return sorted(
        name
        for name, span in _spans(want).items()
        if _looks_like_noise(_whole_record(want, name), _whole_record(got, name), span)
    )


def _first_difference(want: list[Run], got: list[Run], noisy: Collection[str] = ()) -> str | None:
    spans = _spans(want)
    for number, (a, b) in enumerate(zip(want, got), 1):
        if first := min(_differences(a, b, spans, noisy), default=None):
            return f"in run {number}, near t = {first[0]:g} ms, {first[1]}"
    return f"the script made {len(got)} runs, in NEURON {len(want)}" if len(want) != len(got) else None


class _ScriptFailedError(Exception):
    pass


@dataclass
class _Script:
    words: list[str]
    strict: bool

    def run(self, side: str, gpu: bool = False, flags: list[str] | None = None, nudges: int = 0) -> list[Run]:
        """Runs the script in "NEURON" or in "corerun". Only the latter shows its output, and only without
        `flags`, which replace CORERUN_ARGS."""
        environment = os.environ | ({} if flags is None else {"CORERUN_ARGS": shlex.join(flags)})
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, side)
            body = f"from {__name__} import transcribe; transcribe()"
            command = [
                sys.executable,
                "-c",
                body,
                str(path),
                side,
                str(gpu),
                str(self.strict),
                str(nudges),
                *self.words,
            ]
            status = subprocess.run(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=None if side == "corerun" and flags is None else subprocess.DEVNULL,
                stderr=None if flags is None else subprocess.DEVNULL,
            ).returncode
            if status:
                raise _ScriptFailedError(f"the script failed in {side}, with status {status}")
            return _read(path)


def _cause_other_than_rounding(script: _Script, want: list[Run], got: list[Run], flags: list[str]) -> str:
    if _first_difference(want, script.run("NEURON", flags=flags)):
        return "the script does not repeat itself: two runs in NEURON alone differ. Fix its seeds"
    if warned := got[-1].warnings:
        return "not rounding, since --exact differs too. The engine warned:" + "".join(
            f"\ncorerun:   {warning}" for warning in warned
        )
    return (
        "not rounding, since --exact differs too, and the script repeats itself. Unless it acts "
        "otherwise under corerun, or meets one of the differences in docs/compatibility.md, "
        "the fault is corerun's"
    )


def _is_within_spread(script: _Script, want: list[Run], got: list[Run], flags: list[str]) -> bool:
    ours, spread = _spread.distance(want, got), (0.0, 0.0)
    for nudges in 1, -1, 2, -2, 3, -3, 4, -4:
        theirs = _spread.distance(want, script.run("NEURON", flags=flags, nudges=nudges))
        spread = max(spread[0], theirs[0]), max(spread[1], theirs[1])
        if _spread.is_within(ours, spread):
            break
    print(
        f"corerun: with the variable step, spikes differ by {ours[0]:.2g} ms and final voltages by "
        f"{ours[1]:.2g} mV. NEURON's own differ by {spread[0]:.2g} ms and {spread[1]:.2g} mV when the "
        f"initial voltage moves by {_spread.NUDGE:g} mV or a few times that"
    )
    return _spread.is_within(ours, spread)


def _explain(script: _Script, want: list[Run], got: list[Run], difference: str) -> bool:
    """Prints the first real difference and its cause, and returns whether there is one."""
    flags = shlex.split(os.environ.get("CORERUN_ARGS", ""))
    exact_flags = [flag for flag in flags if flag not in ("--gpu", "--emulate-gpu")] + ["--exact"]
    print("corerun: the results are not the same; running the script again to find out why", flush=True)
    try:
        exact = got if "--exact" in flags else script.run("corerun", flags=exact_flags)
        if unexplained := _first_difference(want, exact):
            difference, cause = unexplained, _cause_other_than_rounding(script, want, got, flags)
        elif any(run.variable_step for run in got) and _is_within_spread(script, want, got, flags):
            return False
        elif real := _first_difference(want, got, noisy := _noisy_records(want, got)):
            difference, cause = (
                real,
                "the model amplifies rounding: with --exact, on the CPU, the results agree",
            )
        else:
            print(f"corerun: only rounding noise, under {NOISE_CEILING:g}, differs in {', '.join(noisy)}")
            return False
    except _ScriptFailedError as failure:
        cause = f"unknown. When run again, {failure}"
    print(f"corerun: DIFFERENT: {difference}")
    print(f"corerun: the cause: {cause}")
    return True


def _report_speed(want: list[Run], got: list[Run], accounts: list[dict[str, Any]]) -> None:
    theirs, ours = (sum(run.seconds for run in runs) for runs in (want, got))
    compiling = sum(account["compile_seconds"] for account in accounts if account["compilations"])
    print(
        f"corerun: speed-up {theirs / ours:.3g}: NEURON {theirs:.3g} s, corerun {ours:.3g} s"
        + (f", of which {compiling:.3g} s went to compiling that is now cached" if compiling else "")
        + f"; the engine took {len(accounts)} of {len(got)} runs"
    )


def verify(words: list[str], gpu: bool, strict: bool) -> int:
    """The exit status: 0 if the results agree, 1 if they differ, and 2 if they could not be compared."""
    script = _Script(words, strict)
    try:
        want, got = script.run("NEURON"), script.run("corerun", gpu)
    except _ScriptFailedError as failure:
        print(f"corerun: nothing to verify: {failure}")
        return 2
    accounts = [run.account for run in got if run.account and run.account["steps"]]
    if not accounts:
        print("corerun: nothing to verify: the engine took none of the script's runs")
        return 2
    difference = _first_difference(want, got)
    differs = difference is not None and _explain(script, want, got, difference)
    if not differs:
        spikes = sum(len(train) for run in want for train in run.spikes.values())
        samples = sum(len(values) for run in want for values in run.records.values())
        print(f"corerun: same results as NEURON: {spikes} spikes, {samples} samples and the final voltages")
    _report_speed(want, got, accounts)
    return int(differs)
