"""The layer in the processes that a script starts, and the line with which `python -m corerun` ends."""

import re

import pytest

from support import CPU, python
from support.mpi import OPEN_MPI

TRIAL = """
def trial(_=None):
    from neuron import h
    h.load_file("stdrun.hoc")
    soma = h.Section().insert("hh")
    h.run()  # 200 steps
    import corerun
    return (corerun.last_run() or {"steps": 0})["steps"]
"""

PARENT = """
import multiprocessing, subprocess, sys
from trial import trial

def in_pool(method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.apply(trial)

def in_joblib():
    import joblib
    return joblib.Parallel(n_jobs=2)([joblib.delayed(trial)()])[0]

def printed_by(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()[-1]

if __name__ == "__main__":
    print(*map(eval, sys.argv[1:]))
"""

HOC = """
{load_file("stdrun.hoc")}
create soma
soma insert hh
{run()}
"""

RANKS = """
from neuron import h
pc = h.ParallelContext()
soma = h.Section().insert("hh")
pc.set_maxstep(10)
h.finitialize(-65)
pc.psolve(5)
import corerun
steps = pc.allreduce(corerun.last_run()["steps"], 1)
if pc.id() == 0:
    print(int(steps), flush=True)
pc.barrier()
h.quit()
"""

NESTED_RUN = """
import warnings
from neuron import h
warnings.filterwarnings("ignore")
h.load_file("stdrun.hoc")
soma = h.Section().insert("hh")
h.finitialize(-65)
h.CVode().event(1, lambda: h.continuerun(2))
h.continuerun(4)
"""


@pytest.fixture
def run(tmp_path):
    files = {
        "trial.py": TRIAL,
        "parent.py": PARENT,
        "cell.hoc": HOC,
        "ranks.py": RANKS,
        "nested.py": NESTED_RUN,
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return lambda *words, **env: python(*words, cwd=tmp_path, device=CPU, env=OPEN_MPI | env)


def test_workers_of_each_kind_run_on_the_engine_and_are_counted(run):
    ways = ["in_pool('spawn')", "in_pool('forkserver')", "in_pool('fork')", "in_joblib()"]
    done = run("-m", "corerun", "--strict", "parent.py", *ways)
    assert done.stdout.split() == ["200"] * 4
    assert re.fullmatch(
        r"corerun took 100% of 800 steps, on the CPU, in \S+ s of the script's \S+ s\n", done.stderr
    )


def test_nrniv_runs_on_the_engine_with_hoc_and_on_ranks(run):
    hoc = "subprocess.run(['nrniv', '-nobanner', 'cell.hoc']).returncode"
    ranks = "printed_by('mpiexec', '-n', '2', 'nrniv', '-python', '-mpi', '-nobanner', 'ranks.py')"
    done = run("-m", "corerun", "parent.py", hoc, ranks)
    assert done.stdout.split() == ["0", "400"]
    assert "corerun took 100% of 400 steps" in done.stderr


def test_workers_can_be_left_in_neuron(run):
    assert run("-m", "corerun", "--no-workers", "parent.py", "in_pool('spawn')").stdout == "0\n"
    script = """
import corerun, parent
for switch in corerun.enable, corerun.disable, lambda: corerun.enable(workers=False):
    switch()
    print(parent.in_pool("spawn"))
"""
    assert run("-c", script).stdout.split() == ["200", "0", "0"]


def test_a_child_without_neuron_loads_nothing_and_keeps_its_sitecustomize(run, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("mark = 'kept'")
    child = "import sys, sitecustomize as s; print(s.mark, {'corerun', 'neuron'} & set(sys.modules))"
    script = f"""
import os, subprocess, sys
os.environ["PYTHONPATH"] += os.pathsep + "site"
import corerun
corerun.enable()
subprocess.run([sys.executable, "-c", {child!r}])
"""
    assert run("-c", script).stdout == "kept set()\n"


def test_a_fall_back_is_told_whatever_the_filters_unless_quiet(run):
    told = run("-m", "corerun", "nested.py").stderr
    reason = "a callback has started a run within the run"
    assert f"RuntimeWarning: corerun: NEURON runs this itself: {reason}" in told
    assert re.search(rf"corerun took 7\d(\.\d)?% of 16\d steps.*; NEURON took the rest: {reason}\n$", told)
    assert run("-m", "corerun", "--quiet", "nested.py").stderr == ""
