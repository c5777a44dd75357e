"""NEURON loads the library into the global scope, where it must disturb nobody."""

import re

import pytest

from support import CASES, CPU, LIBRARY, ROOT, call, run
from support.child import run_model


def test_only_the_public_names_are_exported():
    exported = {line.split()[-1] for line in run("nm", "-D", "--defined-only", LIBRARY).stdout.splitlines()}
    declared = set(re.findall(r"\b(cr_\w+)\(", (ROOT / "include" / "corerun.h").read_text()))
    for_neuron = {name for name in exported if re.match("corenrn_|nrn2core_|core2nrn_|corerun_python_", name)}
    assert exported - for_neuron == declared
    assert {"corenrn_embedded_run", "corenrn_version"} < for_neuron


def test_no_optional_library_is_linked():
    needed = re.findall(r"NEEDED\s+(\S+)", run("objdump", "-p", LIBRARY).stdout)
    assert needed and not [name for name in needed if re.search("hdf5|mpi|cuda|nvrtc", name)]


def use_h5py_around_psolve(before):
    from neuron import h

    import corerun

    def round_trip():
        import h5py

        with h5py.File("own.h5", "w") as file:
            file["x"] = [1, 2, 3]
        with h5py.File("own.h5") as file:
            assert list(file["x"]) == [1, 2, 3]
        assert h5py.h5.get_libversion() == h5py.version.hdf5_built_version_tuple

    if before:
        round_trip()
    run_model(CASES / "two_clamps" / "model.py", "build", {}, None)
    soma = h.Section()
    soma.insert("hh")
    h.finitialize(-65)
    corerun.write_dataset("data")
    round_trip()


@pytest.mark.parametrize("before", [False, True], ids=["after", "before and after"])
def test_h5py_works_beside_our_hdf5(before):
    call(use_h5py_around_psolve, before, device=CPU)
