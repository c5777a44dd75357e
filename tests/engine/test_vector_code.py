"""The CPU's vector code gives the same bits with either compiler, at any width and level of optimisation."""

import functools
import platform
import shutil

import pytest

from random_networks import MODS, Network
from support import CPU, assert_same, call
from support.child import advance
from support.compilers import FAST_COMPILER, USERS_COMPILER

SEED = 3  # the network of test_determinism.py, whose optimised kernel this shares

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the options are x86's")
with_clang = pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")


def network():
    from neuron import h

    pc = h.ParallelContext()
    return advance(h, pc, Network(h, pc, SEED, True, False).model())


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
