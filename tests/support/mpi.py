"""Real MPI ranks, on this machine alone and on however few cores it has."""

import inspect
import json
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from .process import run

needs_mpi = pytest.mark.skipif(not shutil.which("mpirun"), reason="needs MPI")

OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": 1,
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
    "OMPI_MCA_rmaps_base_oversubscribe": 1,
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": 1,
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "^tcp,openib,ofi,uct",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}

RANK = """
import json, runpy, sys
from neuron import h
from support import engine_ran
h.nrnmpi_init()
pc = h.ParallelContext()
path, name, args, folder = json.loads(sys.argv[1])
value = runpy.run_path(path)[name](h, pc, *args)
with open(f"{folder}/{pc.id_world()}", "w") as reply:
    json.dump([value, engine_ran()], reply)
h.quit()
"""


def mpirun(ranks, *command, env=None, **settings):
    return run("mpirun", "-n", ranks, *command, env=OPEN_MPI | (env or {}), timeout=300, **settings)


def rank_command(function, args, folder):
    """What each rank runs. It leaves its reply in `folder`."""
    request = json.dumps([inspect.getfile(function), function.__name__, args, folder], default=str)
    return [sys.executable, "-c", RANK, request]


def call_on_ranks(ranks, function, *args, device=None, **settings):
    """Returns what function(h, pc, *args) gives on each rank. Given a device, all must reach our engine."""
    with tempfile.TemporaryDirectory() as folder:
        mpirun(ranks, *rank_command(function, args, folder), device=device, **settings)
        replies = [json.loads(Path(folder, str(rank)).read_text()) for rank in range(ranks)]
    assert all(ran == bool(device) for _, ran in replies)
    return [value for value, _ in replies]
