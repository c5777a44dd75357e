"""The sections whose Ra, L or diam a sweep varies, as coreengine/sweep/geometry.h wants them."""

from __future__ import annotations

import ctypes
import importlib
from typing import Any

from ._library import Error, call
from ._model import Kind, Model, Variable, array_of

KINDS = {"Ra": Kind.RESISTIVITY, "L": Kind.LENGTH, "diam": Kind.DIAMETER}

_Doubles, _Integers = ctypes.POINTER(ctypes.c_double), ctypes.POINTER(ctypes.c_int32)


class Section(ctypes.Structure):
    """A cr_section."""

    _fields_ = (
        ("segment_count", ctypes.c_int32),
        ("point_count", ctypes.c_int32),
        ("nodes", _Integers),
        ("diameters", _Doubles),
        ("arcs", _Doubles),
        ("point_diameters", _Doubles),
        ("point_segments", _Integers),
        ("length", ctypes.c_double),
        ("resistivity", ctypes.c_double),
        ("branches", ctypes.c_double),
    )


def _place(section: Any, x: float) -> int:
    """The number of the segment at x, counted from the end that is connected to the parent."""
    index = min(int(section.nseg * x), section.nseg - 1)
    return int(section.nseg - 1 - index if section.orientation() else index)


class Geometry:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._h = importlib.import_module("neuron").h
        self._indices: dict[Any, int] = {}
        self._checked: set[tuple[int, Kind]] = set()
        self._diameters: dict[int, Any] = {}  # the segment of each address
        self.sections: list[Section] = []

    def _describe(self, section: Any) -> Section:
        segments = sorted(section, key=lambda segment: _place(section, segment.x))
        points = range(section.n3d() if section.n3d() > 1 else 0)
        nodes = [self._model.node(segment) for segment in (*segments, section(1 - section.orientation()))]
        return Section(
            segment_count=len(segments),
            point_count=len(points),
            nodes=array_of(ctypes.c_int32, nodes),
            diameters=array_of(ctypes.c_double, [segment.diam for segment in segments]),
            arcs=array_of(ctypes.c_double, [section.arc3d(k) for k in points]),
            point_diameters=array_of(ctypes.c_double, [section.diam3d(k) for k in points]),
            length=section.L,
            resistivity=section.Ra,
            branches=section.rallbranch,
        )

    def _prepare(self, section: Any, described: Section, kind: Kind, label: str) -> None:
        points, reshaped = range(described.point_count), kind != Kind.RESISTIVITY
        if points and reshaped and self._h.pt3dconst():
            raise ValueError(f"{label} can have no effect: pt3dconst(1) fixes the shape of {section}")
        if self._h.getSpineArea() and any(section.spine3d(k) for k in points):
            raise ValueError(f"{label} cannot be varied in {section}, whose points have spines")
        try:
            call("corerun_python_check_section", self._model.handle, ctypes.byref(described), reshaped)
        except Error as error:
            raise ValueError(f"{label} cannot be varied in {section}: {error}") from None
        if points and kind == Kind.DIAMETER:
            places = [_place(section, section.arc3d(k) / section.L) for k in points]
            described.point_segments = array_of(ctypes.c_int32, places)

    def variable(self, segment: Any, kind: Kind, label: str) -> Variable:
        section = segment.sec
        index = self._indices.setdefault(section, len(self.sections))
        if index == len(self.sections):
            self.sections.append(self._describe(section))
        if (index, kind) not in self._checked:
            self._checked.add((index, kind))
            self._prepare(section, self.sections[index], kind, label)
        if kind != Kind.DIAMETER:
            return Variable(kind, index=index)
        self._model.look_up(segment._ref_diam, label, to_vary=True)
        return Variable(kind, index=index, element=_place(section, segment.x))

    def diameter_at(self, address: int, label: str) -> Variable | None:
        """The variable for a segment's _ref_diam."""
        if not self._diameters:
            segments = (segment for section in self._h.allsec() for segment in section)
            self._diameters = {self._model.address(segment._ref_diam, label): segment for segment in segments}
        segment = self._diameters.get(address)
        return None if segment is None else self.variable(segment, Kind.DIAMETER, label)
