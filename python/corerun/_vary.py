"""The arguments `vary` and `record`: from the user's refs and values to variables of the model."""

from __future__ import annotations

import ctypes
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import GeneratorType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._geometry import KINDS, Geometry, Section
from ._library import warn
from ._model import I_MEMBRANE, TIME, VOLTAGE, Kind, Model, Ref, Variable, array_of

Vary = Iterable[tuple[Any, ArrayLike]]

_GEOMETRY = frozenset(KINDS.values())
_ELEMENT = re.compile(r"(\w+)(?:\[(\d+)\])?")


class Range:
    """A variable by its hoc name, such as "g_pas", "Ra" or "ca[2]", in each segment of some sections."""

    def __init__(self, sections: Any, name: str) -> None:
        self.sections = [sections] if hasattr(sections, "nseg") else list(sections)
        self.name = name
        if not all(hasattr(section, "nseg") for section in self.sections):
            raise TypeError(f"a Range needs sections, not {sections!r}")

    def __repr__(self) -> str:
        return f"Range({len(self.sections)} sections, {self.name!r})"

    def segments(self) -> list[Any]:
        return [segment for section in self.sections for segment in section]

    def ref(self, segment: Any, label: str) -> Any:
        parts = _ELEMENT.fullmatch(str(self.name))
        try:
            ref = getattr(segment, f"_ref_{parts[1] if parts else self.name}")
            return ref[int(parts[2])] if parts and parts[2] else ref
        except (AttributeError, IndexError):
            raise ValueError(f"{label}: {segment.sec} has no range variable {self.name!r}") from None


@dataclass(frozen=True, eq=False)
class Entry:
    """An item of `vary`. `values` has a number or a row for each copy."""

    label: str
    refs: list[Any]
    values: NDArray[np.float64]
    gradients: NDArray[np.float64] | None = None


@dataclass(frozen=True)
class Target:
    """A variable that takes a column of an entry's values or, as a waveform, a row from that column on."""

    variable: Variable
    entry: Entry
    column: int

    @property
    def values(self) -> NDArray[np.float64]:
        return self.entry.values[:, self.column] if self.entry.values.ndim > 1 else self.entry.values


class Variations(ctypes.Structure):
    """A cr_variations."""

    _fields_ = (
        ("count", ctypes.c_int32),
        ("section_count", ctypes.c_int32),
        ("all", ctypes.POINTER(Variable)),
        ("sections", ctypes.POINTER(Section)),
        ("seeds", ctypes.c_void_p),
    )


def read_vary(vary: Vary, count: int | None = None) -> list[Entry]:
    """Checks that every entry has values for `count` copies, or for as many as the first."""
    entries = []
    for k, entry in enumerate(vary):
        label = f"vary[{k}]"
        if not isinstance(entry, (tuple, list)) or len(entry) != 2:
            raise TypeError(f"{label} must be a pair (ref, values)")
        try:
            refs, values = entry[0], np.array(entry[1], dtype=np.float64, order="C")
        except (TypeError, ValueError):
            raise ValueError(f"{label} must have numbers as its values, and as many for each copy") from None
        if values.ndim == 0 or not np.isfinite(values).all():
            raise ValueError(f"{label} must have a sequence of finite numbers as its values")
        count = len(values) if count is None else count
        if len(values) != count:
            raise ValueError(f"{label} has {len(values)} values, but {count} are needed")
        refs = list(refs) if isinstance(refs, (tuple, list, GeneratorType)) else [refs]
        entries.append(Entry(label, refs, values))
    return entries


def _wrong_shape(entry: Entry, wanted: str) -> ValueError:
    return ValueError(f"{entry.label} has values of the shape {entry.values.shape}, but needs {wanted}")


def _waveform_targets(model: Model, entry: Entry) -> Iterator[Target]:
    for vector in entry.refs:
        if not (address := model.object_of(vector, "Vector")):
            raise TypeError(f"{entry.label} mixes Vectors with other refs")
        if entry.values.shape[1:] != (len(vector),):
            raise _wrong_shape(entry, f"a row of {len(vector)} for each copy, as long as {vector.hname()}")
        if not (plays := list(model.plays(address))):
            raise ValueError(
                f"{entry.label} can have no effect: no play has values of {vector.hname()} left to give"
            )
        yield from (Target(Variable(Kind.WAVEFORM, index=play), entry, first) for play, first in plays)


def _variable(model: Model, geometry: Geometry, ref: Any, label: str) -> Variable:
    found = model.look_up(ref, label, to_vary=True) or geometry.diameter_at(model.address(ref, label), label)
    if not found:
        raise ValueError(
            f"{label} is not a variable of the model: a range variable, a variable of a point process, "
            "a weight, a delay, a threshold, or a GLOBAL of a mechanism in use"
        )
    return found


def _number_targets(model: Model, geometry: Geometry, entry: Entry) -> Iterator[Target]:
    variables, label = [], entry.label
    for ref in entry.refs:
        if not isinstance(ref, Range):
            variables.append(_variable(model, geometry, ref, label))
        elif ref.name in KINDS:
            variables += [geometry.variable(segment, KINDS[ref.name], label) for segment in ref.segments()]
        else:
            variables += [
                _variable(model, geometry, ref.ref(segment, label), label) for segment in ref.segments()
            ]
    if entry.values.ndim == 1:
        return (Target(variable, entry, 0) for variable in variables)
    if not all(isinstance(ref, Range) for ref in entry.refs):
        raise _wrong_shape(entry, "one number for each copy; a Range can take one for each segment")
    if entry.values.shape[1:] != (len(variables),):
        raise _wrong_shape(entry, f"one number or a row of {len(variables)}, one per segment, for each copy")
    return (Target(variable, entry, column) for column, variable in enumerate(variables))


def _check_target(target: Target, goes_on: bool) -> None:
    variable, label = target.variable, target.entry.label
    if variable.kind != Kind.REF:
        return
    if variable.ref.owner == VOLTAGE and not goes_on:
        raise ValueError(f'{label} is overwritten by initialisation, with v_init, unless start is "current"')
    if variable.ref.owner in (I_MEMBRANE, TIME):
        raise ValueError(f"{label} can have no effect: it is computed at every step")


def _check_values(entry: Entry, kinds: set[int]) -> None:
    if kinds & _GEOMETRY and (entry.values <= 0).any():
        raise ValueError(f"{entry.label} has a value that is not positive, for Ra, L or diam")
    if Kind.DELAY in kinds and (entry.values < 0).any():
        raise ValueError(f"{entry.label} has a negative delay")


class Targets(list[Target]):
    """What the entries of `vary` set, each variable once. Ra and L belong to a section: they take the
    column of its first segment."""

    def __init__(self, model: Model, entries: Sequence[Entry], goes_on: bool = False) -> None:
        self._geometry = Geometry(model)
        seen: dict[bytes, Target] = {}
        self._columns: dict[bytes, set[int]] = {}
        for entry in entries:
            plays = any(model.object_of(ref, "Vector") for ref in entry.refs)
            targets = list(
                _waveform_targets(model, entry) if plays else _number_targets(model, self._geometry, entry)
            )
            if not targets:
                raise ValueError(f"{entry.label} names no variable")
            _check_values(entry, {target.variable.kind for target in targets})
            for target in targets:
                _check_target(target, goes_on)
                first = seen.setdefault(key := bytes(target.variable), target)
                self._columns.setdefault(key, set()).add(target.column)
                if first.entry is not entry:
                    raise ValueError(f"{entry.label} sets a variable twice: {first.entry.label} has it too")
                if first.column != target.column and (first.values != target.values).any():
                    raise ValueError(
                        f"{entry.label} has different values for one variable in its columns "
                        f"{first.column} and {target.column}. A section has one Ra and one L"
                    )
        super().__init__(seen.values())

    def variations(self, first_copy: int = 0) -> Variations:
        """For the copies from that one on."""
        variables = array_of(Variable, [target.variable for target in self])
        entries = {target.entry for target in self}
        addresses = {entry: entry.values.ctypes.data for entry in entries}
        for variable, target in zip(variables, self):
            values = target.entry.values
            variable.stride = values.strides[0] // values.itemsize
            offset = (first_copy * variable.stride + target.column) * values.itemsize
            variable.values = addresses[target.entry] + offset
            if target.entry.gradients is not None:
                variable.gradients = target.entry.gradients.ctypes.data + offset
        sections = self._geometry.sections
        return Variations(len(self), len(sections), variables, array_of(Section, sections))

    def share_gradients(self) -> None:
        """Divides a variable's gradient evenly among its columns, so that descent keeps them alike."""
        for target in self:
            columns, gradients = list(self._columns[bytes(target.variable)]), target.entry.gradients
            if len(columns) > 1 and gradients is not None:
                gradients[:, columns] = gradients[:, [target.column]] / len(columns)

    def tell_of_no_effect(self, reasons: Sequence[str | None], certain: bool) -> None:
        """Takes a reason, or None, for each target. If `certain`, an entry without effect is an error. One of
        GLOBALs is not: a protocol may set celsius for a cell that ignores it."""
        of_globals = {target.entry.label for target in self if target.variable.kind == Kind.GLOBAL}
        totals = Counter(target.entry.label for target in self)
        idle = [(target.entry.label, reason) for target, reason in zip(self, reasons) if reason]
        idle_totals = Counter(label for label, _ in idle)
        for (label, reason), count in Counter(idle).items():
            if certain and idle_totals[label] == totals[label] and label not in of_globals:
                raise ValueError(f"{label} can have no effect: {reason}")
            part = "" if count == totals[label] else f" in {count} of its {totals[label]} variables"
            warn(f"{label} may have no effect{part}: {reason}")


def read_record(model: Model, record: Iterable[Any]) -> list[Ref]:
    """A Range stands for its segments' variables in turn."""
    refs = []
    for k, item in enumerate(record):
        label = f"record[{k}]"
        for ref in (
            [item.ref(segment, label) for segment in item.segments()] if isinstance(item, Range) else [item]
        ):
            variable = model.look_up(ref, label)
            if variable and variable.kind == Kind.GLOBAL:
                raise ValueError(f"{label} is a GLOBAL, which cannot be traced; make it RANGE")
            if not variable or variable.kind != Kind.REF:
                raise ValueError(f"{label} is not a variable of the model that a run can change")
            refs.append(variable.ref)
    return refs
