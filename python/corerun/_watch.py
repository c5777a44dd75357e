"""The objects through which Python can reach NEURON, for io/neuron/watch/python.c."""

import sys
from collections.abc import Iterator
from types import BuiltinFunctionType, WrapperDescriptorType

_MODULES = ("hoc", "nrn", "neuron.hoc", "_neuron_section")


def _with_subtypes(base: type) -> Iterator[type]:
    yield base
    subtypes: list[type] = type.__subclasses__(base)
    for subtype in subtypes:
        yield from _with_subtypes(subtype)


def entry_points() -> list[object]:
    """NEURON's types and their subtypes, the descriptors of their slots, and its modules' functions."""
    bases = [base for base in object.__subclasses__() if base.__module__ in _MODULES]
    types = list(dict.fromkeys(subtype for base in bases for subtype in _with_subtypes(base)))
    members = [member for owner in types for member in vars(owner).values()]
    functions = [
        member for name in _MODULES if name in sys.modules for member in vars(sys.modules[name]).values()
    ]
    return [
        *types,
        *(member for member in members if isinstance(member, WrapperDescriptorType)),
        *(function for function in functions if isinstance(function, BuiltinFunctionType)),
    ]
