"""What the tests share. NEURON cannot be reset, so every model runs in a process of its own.

    compare(build, device)          runs a model in plain NEURON and on our engine; asserts that they agree
    simulate(build, device)         one of those two runs
    call(function, *args)           any top-level function of a test file, in a new process
    python(script, *args)           a script
    corerun(*args)                  the command

All take `device` (the fixture; None for plain NEURON), `flags` for the engine and `mods` to load.
"""

from .child import engine_ran, offload
from .compilers import FAST_COMPILER, cache_by_compiler
from .equivalence import assert_same, compare, difference, simulate
from .mods import compile_mods
from .paths import BENCH, BUILD, CASES, COMMAND, LIBRARY, ROOT
from .process import (
    CPU,
    EMULATED,
    GPU,
    Device,
    call,
    corerun,
    environment,
    python,
    read_spikes,
    run,
)

__all__ = [
    "BENCH",
    "BUILD",
    "CASES",
    "COMMAND",
    "CPU",
    "EMULATED",
    "FAST_COMPILER",
    "GPU",
    "LIBRARY",
    "ROOT",
    "Device",
    "assert_same",
    "cache_by_compiler",
    "call",
    "compare",
    "compile_mods",
    "corerun",
    "difference",
    "engine_ran",
    "environment",
    "offload",
    "python",
    "read_spikes",
    "run",
    "simulate",
]
