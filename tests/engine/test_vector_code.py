"""The CPU's vector code gives the same bits with either compiler, at any width and level of optimisation."""

import functools
import platform
import shutil
from pathlib import Path

import numpy as np
import pytest

from cable_networks import use_layer
from random_networks import MODS, Network
from support import CPU, ROOT, assert_same, call
from support.child import advance
from support.compilers import FAST_COMPILER, USERS_COMPILER

SEED = 3  # the network of test_determinism.py, whose optimised kernel this shares

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the options are x86's")
with_clang = pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")


def network(seed=SEED):
    from neuron import h

    pc = h.ParallelContext()
    return advance(h, pc, Network(h, pc, seed, True, False).model())


@functools.cache
def run(compiler):
    return call(network, device=CPU, mods=MODS, env={"CORERUN_CC": compiler})


@pytest.mark.parametrize(
    "compiler",
    [
        FAST_COMPILER,
        pytest.param(f"{FAST_COMPILER} -mno-avx512f", marks=on_x86),
        pytest.param("clang", marks=with_clang),
    ],
)
def test_the_bits_do_not_depend_on_the_compiler_or_the_width(compiler):
    assert run(USERS_COMPILER)["spikes"]
    assert_same(run(USERS_COMPILER), run(compiler), exact=True)


@on_x86
def test_two_lanes_without_fma_differ_only_in_rounding():
    assert_same(run(USERS_COMPILER), run(f"{FAST_COMPILER} -mno-avx"))


@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="needs AVX2")
@pytest.mark.parametrize("seed", [0, 1])
def test_the_prebuilt_step_has_the_bits_of_a_models_own(seed, tmp_path):
    own = call(network, seed, device=CPU, mods=MODS, env={"CORERUN_CC": "cc -Og"})
    env = {"CORERUN_CC": FAST_COMPILER, "CORERUN_DUMP": tmp_path}
    assert_same(own, call(network, seed, device=CPU, mods=MODS, env=env), exact=True)
    libraries = [path.read_bytes() for path in tmp_path.glob("*/kernel.so")]
    assert own["spikes"] and libraries and not any(b"cr_cpu_kernel" in library for library in libraries)


TABLES = {
    "even": np.linspace(-66, -20, 47),
    "uneven": np.array([-66, -65, -64.9, -64.9, -50, -49, -20]),
    "constant": None,
}


def function_tables():
    """The voltages lie below, on, between and above the points."""
    from neuron import h

    import corerun

    h.load_file("stdrun.hoc")
    cable = h.Section().insert("from_table")
    cable.L, cable.diam, cable.nseg = 2000, 0.5, 23
    use_layer()
    record = {}
    for name, points in TABLES.items():
        vectors = [0.3] if points is None else [h.Vector(1.1 + np.sin(points)), h.Vector(points)]
        h.table_opening_from_table(*vectors)
        h.finitialize(-65)
        for k, segment in enumerate(cable):
            segment.v = -71 + 3 * k
        h.continuerun(3)
        record[name] = [segment.v for segment in cable]
    return {"spikes": [], "record": record, "account": corerun.last_run()}


def test_function_tables_are_interpolated_in_each_lane(device):
    mods = ROOT / "tests" / "mod" / "explicit"
    want, got = (call(function_tables, device=one, mods=mods, expect_engine=False) for one in (None, device))
    assert_same(want, got)
    assert got["account"]["mode"] == "engine"
