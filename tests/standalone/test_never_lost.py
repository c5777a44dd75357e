"""No command destroys the only copy of a spike, a frame or an unfinished run's state."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import pytest

from standalone.helpers import contents, refusal, simulate, snapshot
from standalone.sequences import Sequence, on_disk, write_busy_model
from support import COMMAND, CPU, call, corerun, environment, offload

REPORT = ["--report", "v,dt=1"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_busy_model(tmp_path_factory.mktemp("busy"))


def set_aside(folder):
    return sorted(folder.rglob("replaced-*"))


def outputs(folder):
    return [(folder / "out.dat").read_text(), contents(folder / "out.h5"), contents(folder / "v.h5")]


def start_job(model, folder):
    """Returns the job, paused after its first checkpoint."""
    flags = ["-o", folder / "out", "--checkpoint", folder / "ck", "--checkpoint-every", 20, *REPORT]
    words = [str(word) for word in (COMMAND, "-d", model, "-e", 1e9, *flags)]
    job = subprocess.Popen(words, env=environment(), stderr=subprocess.DEVNULL)
    while not (folder / "ck" / "model.h5").exists():
        assert job.poll() is None
        time.sleep(0.002)
    job.send_signal(signal.SIGSTOP)
    os.waitpid(job.pid, os.WUNTRACED)
    return job


@pytest.mark.parametrize("seed", range(4))
def test_random_sequences_of_commands_lose_nothing(seed, model, tmp_path):
    assert Sequence(seed, model, tmp_path).check()["exit 0"]


def test_outputs_are_replaced_only_by_ones_that_begin_with_them(model, tmp_path):
    flags = [*REPORT, "--checkpoint", tmp_path / "ck"]
    for tstop in (20, 20, 40):
        simulate(model, tmp_path, *flags, tstop=tstop)
    assert not set_aside(tmp_path)
    before = outputs(tmp_path)
    said = corerun("-d", model, "-o", tmp_path, "-e", 40, "--celsius", 9, *flags).stderr
    (aside,) = set_aside(tmp_path)
    assert str(aside) in said and outputs(aside) == before != outputs(tmp_path)
    simulate(model, tmp_path, *flags, "--overwrite", tstop=10)
    assert set_aside(tmp_path) == [aside]


def test_a_killed_jobs_checkpoint_survives_every_slip(model, tmp_path):
    out, checkpoint = tmp_path / "out", tmp_path / "ck"
    with start_job(model, tmp_path) as job:
        try:
            before = snapshot(checkpoint)
            assert "in use by another job" in refusal("-d", model, "-o", out, "--checkpoint", checkpoint)
            assert snapshot(checkpoint) == before
        finally:
            job.kill()
    with h5py.File(checkpoint / "model.h5") as file:
        tstop = round(file.attrs["t"]) + 5
    assert "--restore in place of -d" in refusal("-d", checkpoint, "-o", out, "--checkpoint", checkpoint)
    simulate(model, tmp_path / "whole", *REPORT, tstop=tstop)
    slips = {
        "no report": ["--restore", "{}"],
        "another report": ["--restore", "{}", "--report", "v,dt=2"],
        "a fresh start": ["-d", model, *REPORT],
    }
    for name, words in slips.items():
        copy = shutil.copytree(checkpoint, tmp_path / name / "ck")
        words = [copy if word == "{}" else word for word in words]
        simulate(None, tmp_path / name / "out", *words, "--checkpoint", copy, tstop=tstop)
        (aside,) = set_aside(copy)
        simulate(None, tmp_path / name / "again", "--restore", aside, *REPORT, tstop=tstop)
        assert outputs(tmp_path / name / "again") == outputs(tmp_path / "whole"), name
    simulate(model, out, "--checkpoint", checkpoint, "--overwrite", tstop=1)
    assert [path.name for path in checkpoint.iterdir()] == ["model.h5"]


def test_copied_and_renamed_folders_go_on_with_their_results(model, tmp_path):
    simulate(model, tmp_path / "whole", *REPORT, tstop=30)
    simulate(model, tmp_path / "out", *REPORT, "--checkpoint", tmp_path / "ck", tstop=20)
    renamed = shutil.move(tmp_path / "out", tmp_path / "renamed")
    copy = shutil.copytree(tmp_path / "ck", tmp_path / "far" / "ck")
    simulate(None, renamed, *REPORT, "--restore", copy, "--checkpoint", copy, tstop=30)
    assert outputs(renamed) == outputs(tmp_path / "whole") and not set_aside(tmp_path)

    restore = ["--restore", tmp_path / "ck", "--checkpoint", tmp_path / "ck", "-e", 30]
    assert "earlier results are not all in" in corerun(*restore, "-o", tmp_path / "rest").stderr
    assert len(set_aside(tmp_path / "ck")) == 1


def bytes_written(*words):
    def so_far():
        return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])

    before = so_far()
    corerun(*words)
    return so_far() - before


def test_checkpoints_append_their_spikes(model, tmp_path):
    def flags(name, tstop):
        folder = tmp_path / name
        return ["-o", folder, "--checkpoint", folder / "ck", "--checkpoint-every", 100, "-e", tstop, *REPORT]

    corerun("-d", model, *flags("legs", 750))
    short, long = (bytes_written("-d", model, *flags(str(tstop), tstop)) for tstop in (500, 2500))
    assert long < 6.5 * short
    checkpoint = tmp_path / "legs" / "ck"
    (journal,) = checkpoint.glob("spikes-*")
    whole = journal.read_bytes()
    for damaged, expected in [(whole[:-1], "is truncated"), (b"\1" + whole[1:], "is damaged")]:
        journal.write_bytes(damaged)
        assert f"{journal.name}: {expected}" in refusal("--restore", checkpoint, *flags("legs", 2500))
    journal.write_bytes(whole + b"half a batch")
    corerun("--restore", checkpoint, *flags("legs", 2500))
    assert outputs(tmp_path / "legs") == outputs(tmp_path / "2500") and not set_aside(tmp_path)


def script(folder, amplitudes, then_a_dataset=False):
    from neuron import h

    import corerun

    os.environ["CORERUN_ARGS"] += f" -o {folder} --checkpoint {folder}/ck"
    os.environ["CORERUN_ARGS"] += " --checkpoint-every 4 --report v,dt=1"
    pc, soma = h.ParallelContext(), h.Section()
    soma.insert("hh")
    clamp = h.IClamp(soma(0.5))
    clamp.dur = 1e9
    pc.set_gid2node(0, 0)
    pc.cell(0, h.NetCon(soma(0.5)._ref_v, None, sec=soma))
    pc.set_maxstep(10)
    offload()
    for clamp.amp in amplitudes:
        h.finitialize(-65)
        pc.psolve(10)
    if then_a_dataset:
        corerun.write_dataset(f"{folder}/ck")


def test_runs_from_neuron_keep_other_runs_reports_and_checkpoints(tmp_path):
    call(script, tmp_path, [1, 1, 2], device=CPU)
    (aside,) = set_aside(tmp_path)
    assert [path.name for path in aside.iterdir()] == ["v.h5"]
    before = on_disk(tmp_path)[0]
    call(script, tmp_path, [3], True, device=CPU)
    assert len(set_aside(tmp_path / "ck")) == 2, "one was ahead of the new run, and one met the dataset"
    (tmp_path / "ck" / "model.h5").unlink()
    assert before < on_disk(tmp_path)[0]
