"""NEURON's model as the library has read it, for sweeps and networks to copy."""

from __future__ import annotations

import ctypes
import enum
import importlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._library import call, library

# The owners of a cr_ref that are no mechanism.
VOLTAGE, I_MEMBRANE, TIME, NONE = -1, -2, -3, -6


class Kind(enum.IntEnum):
    """A cr_variation_kind."""

    REF, GLOBAL, THRESHOLD, DELAY, WAVEFORM, RESISTIVITY, LENGTH, DIAMETER = range(8)


class Ref(ctypes.Structure):
    """A cr_ref."""

    _fields_ = (("owner", ctypes.c_int32), ("column", ctypes.c_int32), ("index", ctypes.c_int32))


class Variable(ctypes.Structure):
    """A cr_variation."""

    _fields_ = (
        ("kind", ctypes.c_int32),
        ("ref", Ref),
        ("index", ctypes.c_int32),
        ("element", ctypes.c_int32),
        ("values", ctypes.c_void_p),
        ("stride", ctypes.c_int64),
        ("gradients", ctypes.c_void_p),
    )


def array_of(kind: Any, items: Sequence[Any]) -> Any:
    return (kind * len(items))(*items)


class Model:
    def __init__(self, hoc: Any, handle: ctypes.c_void_p) -> None:
        self.hoc, self.handle = hoc, handle
        self._address_of = hoc.HocObject().corerun_address

    def address(self, ref: Any, label: str) -> int:
        if not isinstance(ref, self.hoc.HocObject) or self.object_of(ref):
            raise TypeError(f"{label} must be a reference such as seg._ref_gnabar_hh, not {ref!r}")
        return int(self._address_of(ref))

    def object_of(self, thing: Any, template: str = "") -> ctypes.c_void_p | None:
        """The hoc Object, if `thing` is one, and of that template if it is given."""
        try:
            address = self.hoc.HocObject.hocobjptr(thing)
        except TypeError:
            return None
        matches = not template or thing.hname().startswith(f"{template}[")
        return ctypes.c_void_p(address) if address and matches else None

    def look_up(self, ref: Any, label: str, to_vary: bool = False) -> Variable | None:
        found, find = Variable(), library().corerun_python_find_variable
        find.restype = ctypes.c_bool
        if find(self.handle, ctypes.c_void_p(self.address(ref, label)), ctypes.byref(found)) and to_vary:
            raise ValueError(f"{label} is the target of a POINTER, which would not see the copies' values")
        return None if found.kind == Kind.REF and found.ref.owner == NONE else found

    def node(self, segment: Any) -> int:
        found = self.look_up(segment._ref_v, str(segment))
        return found.ref.index if found else -1

    def plays(self, vector: ctypes.c_void_p) -> Iterator[tuple[int, int]]:
        """Each play of a Vector, and the element with which it begins."""
        play, first = -1, ctypes.c_int32()
        while (
            play := library().corerun_python_find_play(self.handle, vector, play, ctypes.byref(first))
        ) >= 0:
            yield play, first.value

    def source(self, netcon: Any, label: str) -> int:
        if not (address := self.object_of(netcon, "NetCon")):
            raise TypeError(f"{label} must be a NetCon, not {netcon!r}")
        source: int = library().corerun_python_find_source(self.handle, address)
        if source < 0:
            raise ValueError(f"{label} has no source in this model")
        return source

    def source_labels(self, sources: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Each source's gid, and its id in NetCon.record."""
        sources = np.ascontiguousarray(sources)
        gids, ids = np.empty_like(sources), np.empty_like(sources)
        count = ctypes.c_size_t(len(sources))
        library().corerun_python_label_sources(self.handle, sources.ctypes, count, gids.ctypes, ids.ctypes)
        return gids, ids

    def point_process(self, point: Any, label: str) -> Ref:
        found = Ref(NONE)
        if address := self.object_of(point):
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
def live_model(as_it_stands: bool = False) -> Iterator[Model]:
    """Unless `as_it_stands`, the model is as finitialize would find it."""
    hoc, handle = importlib.import_module("neuron").hoc, ctypes.c_void_p()
    call("corerun_python_read_model", _idle_handlers(), as_it_stands, ctypes.byref(handle))
    try:
        yield Model(hoc, handle)
    finally:
        library().corerun_python_release_model(handle)
