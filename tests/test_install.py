"""Installed copies run the main job away from the checkout."""

import runpy
import site
import sys

import pytest

from support import BUILD, CASES, ROOT, assert_same, call, read_spikes, run, simulate

CASE = CASES / "two_clamps"
AWAY = {"PYTHONPATH": None, "CORENEURONLIB": None}

MAIN_JOB = """
import os, runpy, sys
import corerun
from neuron import coreneuron, h

assert corerun.__file__.startswith(sys.prefix) and str(corerun.library_path()).startswith(sys.prefix)
os.environ["CORENEURONLIB"] = str(corerun.library_path())
pc = h.ParallelContext()
model = runpy.run_path(sys.argv[1])["build"](h, pc)
times, gids = h.Vector(), h.Vector()
pc.spike_record(-1, times, gids)
pc.set_maxstep(10)
h.finitialize(-65)
corerun.write_dataset("data")
coreneuron.enable = True
pc.psolve(10)
assert corerun.last_run()["steps"] == 400
with open("psolve.dat", "w") as file:
    file.writelines(f"{t!r} {gid:g}\\n" for t, gid in zip(times, gids))
"""


def assert_neurons_spikes(path):
    assert_same({"spikes": simulate(CASE)["spikes"]}, {"spikes": read_spikes(path)})


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_wheel_from_a_git_url_runs_the_main_job(tmp_path):
    # Unoptimised, since the other tests cover the optimised code and this halves the time.
    pip = [sys.executable, "-m", "pip", "-q", "--disable-pip-version-check"]
    options = ["--no-build-isolation", "--no-deps", "-w", tmp_path]
    run(*pip, "wheel", *options, f"git+{ROOT.as_uri()}", env={"SKBUILD_CMAKE_BUILD_TYPE": "None"} | AWAY)
    (wheel,) = tmp_path.glob("corerun-*-py3-none-*.whl")

    prefix = tmp_path / "env"
    run(sys.executable, "-m", "venv", "--without-pip", prefix)
    run(*pip, "--python", prefix / "bin" / "python", "install", "--no-index", wheel, env=AWAY)
    (packages,) = prefix.glob("lib/python*/site-packages")
    (packages / "neuron.pth").write_text(site.getsitepackages()[0])

    run(prefix / "bin" / "python", "-c", MAIN_JOB, CASE / "model.py", cwd=tmp_path, env=AWAY)
    assert_neurons_spikes(tmp_path / "psolve.dat")
    run(prefix / "bin" / "corerun", "-d", "data", "-e", 10, "-o", "out", cwd=tmp_path, env=AWAY)
    assert_neurons_spikes(tmp_path / "out" / "out.h5")


def write_case(folder):
    from neuron import h

    import corerun

    pc = h.ParallelContext()
    model = runpy.run_path(CASE / "model.py")["build"](h, pc)
    pc.set_maxstep(10)
    h.finitialize(-65)
    corerun.write_dataset(folder)
    return model["tstop"]


def test_c_program_builds_against_the_installed_package(tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    run("cmake", "--install", BUILD, "--prefix", prefix)
    run("cmake", "-S", ROOT / "examples", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    tstop = call(write_case, tmp_path / "data")
    (tmp_path / "spikes.dat").write_text(run(build / "spikes", tmp_path / "data", tstop, env=AWAY).stdout)
    assert_neurons_spikes(tmp_path / "spikes.dat")
    assert "cells" in run(prefix / "bin" / "corerun", "info", tmp_path / "data", env=AWAY).stdout
