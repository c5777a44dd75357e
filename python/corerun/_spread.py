"""Judges a variable-step run. Other rounding gives other steps, so NEURON's own runs spread as widely when
the initial voltage moves by a rounding error."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

NUDGE = 1e-13  # mV
MARGIN = 2  # times the spread of the few runs that are made
FLOORS = (1e-7, 1e-4)  # ms and mV: what --verify allows any run


def nudge_at_initialisation(times: int) -> object:
    """Returns what must be kept alive."""
    from neuron import h

    def nudge() -> None:
        for section in h.allsec():
            for segment in section.allseg():
                segment.v += times * NUDGE

    return h.FInitializeHandler(0, nudge)


def _largest(pairs: Iterable[tuple[Sequence[float], Sequence[float]]]) -> float:
    gaps = [
        max((abs(a - b) for a, b in zip(*pair)), default=0) if len(pair[0]) == len(pair[1]) else math.inf
        for pair in pairs
    ]
    return math.inf if any(map(math.isnan, gaps)) else max(gaps, default=0)


def distance(want: Sequence[Any], got: Sequence[Any]) -> tuple[float, float]:
    """The largest differences of two transcripts: in a spike's time (ms), and in a final voltage (mV)."""
    if len(want) != len(got):
        return math.inf, math.inf
    spikes = [
        tuple([time for _, time in sorted(run.spikes.get(name, []))] for run in (a, b))
        for a, b in zip(want, got)
        for name in a.spikes.keys() | b.spikes.keys()
    ]
    return _largest((a, b) for a, b in spikes), _largest((a.voltages, b.voltages) for a, b in zip(want, got))


def is_within(ours: tuple[float, float], spread: tuple[float, float]) -> bool:
    return all(own <= max(MARGIN * theirs, floor) for own, theirs, floor in zip(ours, spread, FLOORS))
