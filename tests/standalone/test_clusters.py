"""What a job on a cluster relies on: kernels compiled ahead, corerun doctor, and a launcher's word."""

import json
import platform

import pytest

from support import COMMAND, FAST_COMPILER, corerun, read_spikes, run

from .helpers import assert_spikes, written
from .network import TSTOP


def run_without_compiler(tmp_path, **settings):
    env = {"CORERUN_CACHE": tmp_path / "cache", "CORERUN_CC": "absent"}
    flags = ["-e", TSTOP, "-o", tmp_path, "--summary", tmp_path / "summary.json"]
    return corerun("-d", written().dataset, *flags, env=env, **settings)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names a processor of x86-64")
def test_a_node_without_a_compiler_runs_what_was_compiled_for_its_processor(tmp_path):
    assert "no C compiler" in run_without_compiler(tmp_path, check=False).stderr
    env = {"CORERUN_CACHE": tmp_path / "cache", "CORERUN_CC": FAST_COMPILER}
    corerun("compile", "-d", written().dataset, env=env)
    for_this_processor = list(tmp_path.glob("cache/*/kernel-*"))
    corerun("compile", "-d", written().dataset, "--target", "nehalem", env=env)
    for entry in for_this_processor:
        entry.unlink()
    for_this_processor[0].parent.chmod(0o500)
    run_without_compiler(tmp_path)
    assert_spikes(read_spikes(tmp_path / "out.h5"), written().spikes)
    assert json.loads((tmp_path / "summary.json").read_text())["compilations"] == 0


def test_a_gpus_kernels_are_compiled_without_one(tmp_path, mock_gpus):
    env = {"CORERUN_CACHE": tmp_path / "cache", "CORERUN_CC": FAST_COMPILER}
    corerun("compile", "-d", written().dataset, "--target", "a40", env=env)
    flags = ["--gpu", "-e", 1, "-o", tmp_path, "--summary", tmp_path / "summary.json"]
    corerun("-d", written().dataset, *flags, env=env | mock_gpus | {"CORERUN_NVRTC": "absent"})
    assert json.loads((tmp_path / "summary.json").read_text())["compilations"] == 0


def test_the_doctor_says_whether_a_run_would_work():
    healthy = corerun("doctor", env={"CORERUN_CC": FAST_COMPILER})
    assert "a tiny model runs" in healthy.stdout and "NEURON   9." in healthy.stdout
    without_compiler = corerun("doctor", env={"CORERUN_CC": "absent"}, check=False)
    assert without_compiler.returncode == 1 and "MISSING: no C compiler" in without_compiler.stdout
    env = {"CUDA_VISIBLE_DEVICES": "", "CORERUN_CC": FAST_COMPILER}
    without_gpu = corerun("doctor", "--gpu", env=env, check=False)
    assert without_gpu.returncode == 1 and "MISSING: no GPU" in without_gpu.stdout


def test_tasks_of_srun_without_mpi_are_noticed(tmp_path):
    done = corerun("-d", written().dataset, "-e", 1, "-o", tmp_path, env={"SLURM_STEP_NUM_TASKS": 4})
    assert "one of 4 MPI ranks" in done.stderr


def test_a_missing_hdf5_is_found_before_the_run(tmp_path):
    moved = tmp_path / "corerun"
    moved.write_bytes(COMMAND.read_bytes().replace(b"libhdf5", b"libnone"))
    moved.chmod(0o755)
    done = run(moved, "-d", "nowhere", "-o", tmp_path, check=False)
    assert done.returncode == 2 and "HDF5" in done.stderr
