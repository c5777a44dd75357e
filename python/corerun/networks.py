"""Networks given by rule, of cells copied from NEURON. See docs/networks.md."""

from __future__ import annotations

import ctypes
import operator
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Union

import numpy as np
from numpy.typing import NDArray

from ._library import call, send_warnings_to_python
from ._model import Kind, Model, Ref, array_of, live_model
from ._request import Request, idle_reasons
from ._vary import Entry, Targets, Vary, read_vary

Range = Union[float, tuple[float, float]]

_CONTACT = np.dtype(
    [("target", np.int32), ("synapse", np.int32), ("weight", np.float64), ("delay", np.float64)]
)
_CONNECTION = np.dtype([("source", np.int32), *_CONTACT.descr])
_MAX_COUNT = 2**31 - 2


class _Population(ctypes.Structure):
    """A cr_population."""

    _fields_ = (
        ("gid", ctypes.c_int32),
        ("count", ctypes.c_int32),
        ("varied_count", ctypes.c_int32),
        ("varied", ctypes.POINTER(Ref)),
        ("values", ctypes.POINTER(ctypes.c_double)),
    )


class _ProjectionSpec(ctypes.Structure):
    """A cr_projection_spec."""

    _fields_ = (
        ("source", ctypes.c_int32),
        ("target", ctypes.c_int32),
        ("degree", ctypes.c_int32),
        ("synapse_count", ctypes.c_int32),
        ("synapses", ctypes.POINTER(Ref)),
        ("probability", ctypes.c_double),
        ("weight", ctypes.c_double * 2),
        ("delay", ctypes.c_double * 2),
    )


class _Network(ctypes.Structure):
    """A cr_network."""

    _fields_ = (
        ("seed", ctypes.c_uint32),
        ("population_count", ctypes.c_int32),
        ("projection_spec_count", ctypes.c_int32),
        ("populations", ctypes.POINTER(_Population)),
        ("projection_specs", ctypes.POINTER(_ProjectionSpec)),
    )


@dataclass(frozen=True, eq=False)
class Population:
    """`gids` are those of its cells."""

    gids: range
    _template: int
    _varied: list[Entry] = field(repr=False)

    def _describe(self, model: Model) -> _Population:
        varied = Targets(model, self._varied)
        varied.tell_of_no_effect(idle_reasons(model, Request(variations=varied.variations())), certain=False)
        for target in varied:
            if target.variable.kind == Kind.GLOBAL:
                raise ValueError(
                    f"{target.entry.label} is a GLOBAL, which a network's cells share; make it RANGE"
                )
            if target.variable.kind != Kind.REF:
                raise ValueError(
                    f"{target.entry.label} is a {Kind(target.variable.kind).name.lower()}, "
                    "which a population's cells share"
                )
        values = np.array([target.values for target in varied]).ravel()
        refs = array_of(Ref, [target.variable.ref for target in varied])
        numbers = (ctypes.c_double * len(values)).from_buffer(values.data)
        return _Population(self._template, len(self.gids), len(varied), refs, numbers)


@dataclass(frozen=True, eq=False)
class Projection:
    source: Population
    target: Population
    _synapses: list[Any] = field(repr=False)
    _rule: _ProjectionSpec = field(repr=False)

    def _describe(self, model: Model) -> _ProjectionSpec:
        refs = [model.point_process(point, f"synapses[{k}]") for k, point in enumerate(self._synapses)]
        self._rule.synapses = array_of(Ref, refs)
        return self._rule


def _integer(name: str, value: int, least: int, most: int) -> int:
    if not least <= operator.index(value) <= most:
        raise ValueError(f"{name} is {value}, but must be from {least} to {most}")
    return operator.index(value)


def _range(value: Range) -> tuple[float, float]:
    low, high = value if isinstance(value, (tuple, list)) else (value, value)
    return float(low), float(high)


class Network:
    """Populations and projections. `write` reads the template cells from NEURON, which holds no others."""

    def __init__(self, seed: int = 0) -> None:
        self._seed = _integer("seed", seed, 0, 2**32 - 1)
        self._populations: list[Population] = []
        self._numbers: dict[Population, int] = {}
        self._projections: list[Projection] = []

    def population(self, template: int, count: int, vary: Vary = ()) -> Population:
        """Adds `count` copies of NEURON's cell with the gid `template`, and of all that is connected to it.
        They get the next gids. `vary` is as for `sweep`, with a value per cell."""
        first = self._populations[-1].gids.stop if self._populations else 0
        gids = range(first, first + _integer("count", count, 1, _MAX_COUNT - first))
        self._populations.append(
            Population(gids, _integer("template", template, 0, _MAX_COUNT), read_vary(vary, count))
        )
        self._numbers[self._populations[-1]] = len(self._numbers)
        return self._populations[-1]

    def connect(
        self,
        source: Population,
        target: Population,
        synapses: Sequence[Any],
        *,
        weight: Range,
        delay: Range,
        degree: int | None = None,
        probability: float | None = None,
    ) -> Projection:
        """Connects each source to `degree` different targets, or to each with `probability`, never to itself.
        A connection ends on one of `synapses`, which lie on the target's template. A weight or delay
        (low, high) is drawn uniformly."""
        if (degree is None) == (probability is None):
            raise ValueError("give either degree or probability")
        if source not in self._numbers or target not in self._numbers:
            raise ValueError("source and target must be populations of this network")
        if not isinstance(synapses, (tuple, list)):
            raise TypeError("synapses must be a list of point processes")
        rule = _ProjectionSpec(
            source=self._numbers[source],
            target=self._numbers[target],
            degree=-1 if degree is None else _integer("degree", degree, 0, _MAX_COUNT),
            synapse_count=len(synapses),
            probability=probability or 0,
            weight=_range(weight),
            delay=_range(delay),
        )
        self._projections.append(Projection(source, target, list(synapses), rule))
        return self._projections[-1]

    def _describe(self, model: Model) -> _Network:
        populations = array_of(_Population, [population._describe(model) for population in self._populations])
        specs = array_of(_ProjectionSpec, [projection._describe(model) for projection in self._projections])
        return _Network(self._seed, len(populations), len(specs), populations, specs)

    def write(self, directory: str | os.PathLike[str]) -> None:
        """Saves the templates and the rules as a dataset for the corerun command."""
        send_warnings_to_python()
        with live_model() as model:
            network = self._describe(model)
            call("corerun_python_write_network", model.handle, ctypes.byref(network), os.fsencode(directory))

    def connections(self, projection: Projection) -> NDArray[np.void]:
        """Lists what a projection makes, as records with the fields source and target (gids), synapse (an
        index into its synapses), weight and delay."""
        if projection not in self._projections:
            raise ValueError("the projection is not of this network")
        with live_model() as model:
            network = self._describe(model)
            call("corerun_python_check_network", model.handle, ctypes.byref(network))
        degrees = np.zeros(len(projection.source.gids), np.int32)
        arguments = (ctypes.byref(network), self._projections.index(projection), degrees.ctypes)
        call("corerun_python_list_contacts", *arguments, None)
        contacts = np.zeros(degrees.sum(dtype=np.int64), _CONTACT)
        call("corerun_python_list_contacts", *arguments, contacts.ctypes)
        listed = np.zeros(len(contacts), _CONNECTION)
        listed[["target", "synapse", "weight", "delay"]] = contacts
        listed["source"] = np.repeat(projection.source.gids, degrees)
        listed["target"] += projection.target.gids.start
        return listed
