"""The structs and constants that the Python package mirrors, against the C compiler's view of the headers."""

import ctypes
import importlib
import pkgutil
import re
import subprocess

import numpy as np

import corerun
from corerun import _library, _model, networks, sweeps
from support import ROOT

HEADERS = (
    "io/neuron/driver/layer.h",
    "coreengine/sweep/sweep.h",
    "coreengine/model/network.h",
    "io/python/sweep_job.h",
)
DTYPES = {"cr_contact": networks._CONTACT, "cr_sweep_spike": sweeps._SPIKE}
CONSTANTS = {
    "CR_ERR_UNSUPPORTED": _library.UNSUPPORTED,
    "CR_DEVICE_GPU": _library.GPU,
    **{f"CR_REF_{name}": getattr(_model, name) for name in ("VOLTAGE", "I_MEMBRANE", "TIME", "NONE")},
    **{f"CR_VARY_{kind.name}": kind.value for kind in _model.Kind},
}


def mirrors():
    """Each Structure's C type, which its docstring must name, with its size and its members' places."""
    for module in pkgutil.iter_modules(corerun.__path__):
        if module.name != "plot":
            importlib.import_module(f"corerun.{module.name}")
    for mirror in ctypes.Structure.__subclasses__():
        if mirror.__module__.startswith("corerun"):
            fields = {name: getattr(mirror, name) for name, _ in mirror._fields_}
            places = {name: (field.offset, field.size) for name, field in fields.items()}
            yield re.fullmatch(r"A (cr_\w+)\.", mirror.__doc__)[1], ctypes.sizeof(mirror), places
    for name, dtype in DTYPES.items():
        yield (
            name,
            dtype.itemsize,
            {k: (at, np.dtype(kind).itemsize) for k, (kind, at) in dtype.fields.items()},
        )


def test_sizes_and_offsets_are_those_of_c():
    claims = [f"{name} == {value}" for name, value in CONSTANTS.items()]
    found = list(mirrors())
    for name, size, places in found:
        claims.append(f"sizeof({name}) == {size}")
        for member, (offset, length) in places.items():
            claims.append(f"offsetof({name}, {member}) == {offset}")
            claims.append(f"sizeof((({name} *)0)->{member}) == {length}")
    assert len(found) >= 11
    lines = [f'#include "{header}"' for header in HEADERS] + [f'_Static_assert({c}, "{c}");' for c in claims]
    words = ["cc", "-fsyntax-only", "-D_GNU_SOURCE", f"-I{ROOT}", f"-I{ROOT}/include", "-xc", "-"]
    done = subprocess.run(words, input="\n".join(lines), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
