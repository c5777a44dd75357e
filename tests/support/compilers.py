"""Which tests run optimised, vectorised kernels, as users do, and which save time with -Og.

A test file is optimised throughout unless FAST_COMPILE_FILES lists it. In a listed file, a test is optimised
if it has the CPU as a parameter and is not about ranks, each of which has a kernel, or if its name contains
one of the file's phrases. In SAMPLED_FILES, where each case has a kernel of its own,
one case in three is optimised."""

import functools
import os
import re
import zlib

from .process import CPU

USERS_COMPILER = os.environ.get("CORERUN_CC", "")  # empty: corerun finds one
FAST_COMPILER = f"{USERS_COMPILER or 'cc'} -Og -DCR_FAST_COMPILE"  # takes a fifth of the time

# The phrases pick tests that mostly share kernels with others, since each distinct kernel costs seconds.
FAST_COMPILE_FILES = {
    "test_cases": [],
    "test_changed_settings": [],
    "test_changed_tables": ["follows_a_change"],
    "test_checkpoint": ["killed_run", "outputs_elsewhere"],
    "test_clusters": ["missing_hdf5"],
    "test_command": ["flags_change_the_model", "voltage_initialises", "flags_that_only_tuned"],
    "test_dataset": ["exact_arithmetic", "info_describes", "spikes_are_sonata"],
    "test_dataset_faults": ["altered_byte_is_noticed", "full_disk"],
    "test_extremes": [],
    "test_globals": [],
    "test_gradients": [],
    "test_layer": [
        "callback_every_millisecond",
        "runs_a_python_script",
        "verify_confirms",
        "ranks_run_together",
    ],
    "test_live_settings": ["overrides_hold"],
    "test_meaning": [],
    "test_mpi": ["reads_a_dataset", "failure_on_one_rank", "only_the_calls"],
    "test_network": ["do_not_matter", "spikes_in_flight"],
    "test_never_lost": ["replaced_only", "append_their"],
    "test_nrncore": ["converted_directory", "missing_mod_file"],
    "test_psolve": ["later_calls_reuse", "neurons_threads", "hoc_script", "ctrl_c"],
    "test_processes": [],
    "test_psolve_outputs": [],
    "test_random_streams": [],
    "test_reports": ["section_mapping"],
    "test_shared_gpu": ["a_fault_or_a_signal"],
    "test_shared_plays": [],
    "test_split_cells": [],
    "test_stops": ["error_in_a_callback"],
    "test_sweep": [],
    "test_sweep_arguments": [],
    "test_sweep_messages": [],
    "test_ties": [],
    "test_workloads": [],
    "test_versions": ["its_bits", "failed_callback"],
    "test_verify": ["rounding_noise"],
}


SAMPLED_FILES = (
    "test_cases",
    "test_gradients",
    "test_nmodl_constructs",
    "test_nmodl_verbatim",
    "test_sweep",
    "test_sweep_arguments",
)


def is_optimised(file, name, parameters, case):
    """Applies the rule above to a test: its file's stem, its function's name, its parameters and id."""
    if file in SAMPLED_FILES and len(parameters) > 1 and zlib.crc32(case.encode()) % 3:
        return False
    if file not in FAST_COMPILE_FILES:
        return True
    return ("ranks" not in name and any(value is CPU for value in parameters)) or any(
        phrase in name for phrase in FAST_COMPILE_FILES[file]
    )


def cache_by_compiler(function):
    """Like functools.cache, but an optimised test never gets the result of kernels compiled with -Og."""
    cached = functools.cache(lambda _compiler, *args: function(*args))
    return functools.wraps(function)(lambda *args: cached(os.environ.get("CORERUN_CC", ""), *args))


def vector_loops(source):
    """How many loops over a mechanism are vector code in a kernel.c that CORERUN_DUMP kept."""
    return source.read_text().count("CR_VECTORS_OVER_")


def was_optimised(source):
    """Whether the compiler vectorised any loop of that kernel on its own, which it does not with -Og."""
    return bool(re.search("loop vectorized|vectorized loop", source.with_suffix(".log").read_text()))
