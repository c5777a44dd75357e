"""NEURON's model as the library has read it, for sweeps and networks to copy."""

import ctypes
import importlib
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import GeneratorType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._library import call, library

# The owners of a cr_ref that are no mechanism.
VOLTAGE, I_MEMBRANE, TIME, NONE = -1, -2, -3, -6

Vary = Iterable[tuple[Any, ArrayLike]]


class Ref(ctypes.Structure):
    """A cr_ref."""

    _fields_ = (("owner", ctypes.c_int32), ("column", ctypes.c_int32), ("index", ctypes.c_int32))


class Variable(ctypes.Structure):
    """A cr_variation."""

    _fields_ = (
        ("ref", Ref),
        ("global_index", ctypes.c_int32),
        ("element", ctypes.c_int32),
        ("values", ctypes.c_void_p),
    )


@dataclass(frozen=True)
class Varied:
    label: str
    refs: list[Any]
    values: NDArray[np.float64]


def array_of(kind: Any, items: Sequence[Any]) -> Any:
    return (kind * len(items))(*items)


def read_vary(vary: Vary, count: int | None = None) -> list[Varied]:
    """Checks that every entry has `count` values, or as many as the first."""
    entries = []
    for k, entry in enumerate(vary):
        label = f"vary[{k}]"
        if not isinstance(entry, tuple | list) or len(entry) != 2:
            raise TypeError(f"{label} must be a pair (ref, values)")
        refs, values = entry[0], np.array(entry[1], dtype=np.float64, order="C")
        if values.ndim != 1 or not np.isfinite(values).all():
            raise ValueError(f"{label} must have a sequence of finite numbers as its values")
        count = len(values) if count is None else count
        if len(values) != count:
            raise ValueError(f"{label} has {len(values)} values, but {count} are needed")
        refs = list(refs) if isinstance(refs, tuple | list | GeneratorType) else [refs]
        if not refs:
            raise ValueError(f"{label} names no variable")
        entries.append(Varied(label, refs, values))
    return entries


def warn_of_no_effect(entries: Sequence[Varied], reasons: Sequence[str | None], stacklevel: int) -> None:
    """Takes an entry and a reason, or None, for each varied variable."""
    counts = Counter((entry.label, len(entry.refs), reason) for entry, reason in zip(entries, reasons))
    for (label, total, reason), count in counts.items():
        if reason:
            part = "" if count == total else f" in {count} of its {total} variables"
            warnings.warn(
                f"corerun: {label} may have no effect{part}: {reason}", RuntimeWarning, stacklevel + 1
            )


class Model:
    def __init__(self, hoc: Any, handle: ctypes.c_void_p) -> None:
        self.hoc, self.handle = hoc, handle

    def variable(self, ref: Any, label: str) -> Variable:
        if not isinstance(ref, self.hoc.HocObject):
            raise TypeError(f"{label} must be a reference such as seg._ref_gnabar_hh, not {ref!r}")
        found, address = Variable(), ctypes.c_void_p(int(self.hoc.HocObject().corerun_address(ref)))
        library().corerun_python_find_variable(self.handle, address, ctypes.byref(found))
        if found.ref.owner == NONE and found.global_index < 0:
            raise ValueError(
                f"{label} is not a variable of the model: a range variable other than diam, a variable of a "
                "point process, a weight, or a GLOBAL of a mechanism in use"
            )
        return found

    def varied(self, entries: list[Varied]) -> list[tuple[Variable, Varied]]:
        found = [(self.variable(ref, entry.label), entry) for entry in entries for ref in entry.refs]
        seen: dict[bytes, Varied] = {}
        for variable, entry in found:
            if variable.ref.owner in (VOLTAGE, I_MEMBRANE, TIME):
                raise ValueError(
                    f"{entry.label} is overwritten by initialisation, with v_init if it is a voltage"
                )
            if seen.setdefault(bytes(variable), entry) is not entry:
                raise ValueError(
                    f"{entry.label} sets a variable twice: {seen[bytes(variable)].label} has it too"
                )
        return found

    def idle_reasons(self, variables: list[Variable]) -> list[str | None]:
        """Why each variable cannot change what the model does, or None."""
        reasons = (ctypes.c_char_p * len(variables))()
        call("corerun_python_find_idle", self.handle, array_of(Variable, variables), len(variables), reasons)
        return [reason.decode() if reason else None for reason in reasons]

    def source_labels(self, sources: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Each source's gid, and its id in NetCon.record."""
        sources = np.ascontiguousarray(sources)
        gids, ids = np.empty_like(sources), np.empty_like(sources)
        count = ctypes.c_size_t(len(sources))
        library().corerun_python_label_sources(self.handle, sources.ctypes, count, gids.ctypes, ids.ctypes)
        return gids, ids

    def point_process(self, point: Any, label: str) -> Ref:
        found = Ref(NONE)
        if isinstance(point, self.hoc.HocObject) and point.hocobjptr():
            address = ctypes.c_void_p(point.hocobjptr())
            library().corerun_python_find_point(self.handle, address, ctypes.byref(found))
        if found.owner == NONE:
            raise TypeError(
                f"{label} must be a point process in a section, or an artificial cell, not {point!r}"
            )
        return found


def _idle_handlers() -> int:
    """Importing neuron.rxd, as psection() does, makes FInitializeHandlers that serve only its species."""
    rxd, species = (sys.modules.get(f"neuron.rxd.{name}") for name in ("rxd", "species"))
    if not rxd or not species or any(each() is not None for each in species._all_species):
        return 0
    handler = importlib.import_module("neuron").h.FInitializeHandler
    return sum(isinstance(value, handler) for value in vars(rxd).values())


@contextmanager
def live_model() -> Iterator[Model]:
    hoc, handle = importlib.import_module("neuron").hoc, ctypes.c_void_p()
    call("corerun_python_read_model", _idle_handlers(), ctypes.byref(handle))
    try:
        yield Model(hoc, handle)
    finally:
        library().corerun_python_release_model(handle)
