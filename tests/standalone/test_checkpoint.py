"""A run that is stopped and restored gives, to the last bit, what an unbroken one gives."""

import signal
import subprocess
import time

import h5py
import pytest

from standalone import network
from standalone.helpers import assert_spikes, contents, refusal, simulate, snapshot, write_pattern, written
from support import COMMAND, CPU, ROOT, call, corerun, environment, read_spikes
from support.mpi import needs_mpi

REPORTS = ["--report", "v,all,dt=0.25,start=3.1", "--report", "ko,dt=0.5,stop=40"]


def results(folder):
    """The outputs, and the last state. Pending events have no one order, so what they do must show."""
    state = contents(folder / "saved" / "model.h5")
    state = {
        name: data for name, data in state.items() if name.startswith(("nodes", "mechanisms", "weights"))
    }
    assert state
    return [
        state,
        (folder / "out.dat").read_text(),
        *(contents(folder / f"{n}.h5") for n in ("out", "v", "ko")),
    ]


def flags_for(folder):
    folder.mkdir(exist_ok=True)
    return [*REPORTS, "--checkpoint", folder / "saved", "--pattern", write_pattern(folder / "pattern")]


def run_in_legs(folder, legs):
    """Each leg is a time to stop at, a device and a number of ranks."""
    for number, (tstop, device, ranks) in enumerate(legs):
        restore = ["--restore", folder / "saved"] if number else []
        simulate(
            written().dataset, folder, *flags_for(folder), *restore, tstop=tstop, device=device, ranks=ranks
        )
    return folder


def test_a_restored_run_is_identical_to_an_unbroken_one(device, tmp_path):
    unbroken = run_in_legs(tmp_path / "a", [(60, device, 1)])
    broken = run_in_legs(tmp_path / "b", [(tstop, device, 1) for tstop in (0, 3.125, 12.275, 33.5, 45, 60)])
    assert results(broken) == results(unbroken)
    assert len(list((broken / "saved").iterdir())) == 3, "the index and two reports' frames"


@needs_mpi
def test_the_ranks_may_change_at_each_restore(device, tmp_path):
    unbroken = run_in_legs(tmp_path / "a", [(60, device, 1)])
    broken = run_in_legs(tmp_path / "b", [(12.275, device, 2), (33.5, device, 5), (60, device, 1)])
    assert results(broken)[1:] == results(unbroken)[1:]
    assert results(broken)[0]["nodes/v"] == results(unbroken)[0]["nodes/v"]


def test_devices_read_each_others_checkpoints(device, tmp_path):
    for number, (tstop, each) in enumerate([(17, CPU), (38, device), (60, CPU)]):
        restore = ["--restore", tmp_path / "saved"] if number else []
        spikes = simulate(
            written().dataset,
            tmp_path,
            "--checkpoint",
            tmp_path / "saved",
            *restore,
            tstop=tstop,
            device=each,
        )
    assert_spikes(spikes, written().spikes)


def test_outputs_elsewhere_go_on_where_those_of_a_finished_run_end(tmp_path):
    report = ["--report", "v,dt=0.5"]
    whole = simulate(written().dataset, tmp_path / "whole", *report)
    first = simulate(
        written().dataset, tmp_path / "a" / "0", *report, "--checkpoint", tmp_path / "b" / "c", tstop=25
    )
    second = simulate(None, tmp_path / "a" / "1", *report, "--restore", tmp_path / "b" / "c")
    assert first and second and sorted(first + second) == whole
    frames = [contents(tmp_path / name / "v.h5")["report/All/data"][1] for name in ("a/0", "a/1", "whole")]
    assert frames[0] + frames[1] == frames[2]
    assert simulate(None, tmp_path / "a" / "0", "--restore", tmp_path / "b" / "c") == whole


def test_another_pattern_replaces_what_is_left_of_the_checkpoints(tmp_path):
    for name, text in [("first", "3 900\n19.5 901\n30 900\n"), ("second", "10 900\n41 900\n")]:
        (tmp_path / name).write_text(text)
    (tmp_path / "both").write_text("3 900\n19.5 901\n41 900\n")
    simulate(
        written().dataset, tmp_path, "-p", tmp_path / "first", "--checkpoint", tmp_path / "saved", tstop=20
    )
    spikes = simulate(None, tmp_path, "-p", tmp_path / "second", "--restore", tmp_path / "saved")
    assert spikes == simulate(written().dataset, tmp_path, "-p", tmp_path / "both") != written().spikes


def flips(directory):
    from neuron import h

    import corerun

    pc, soma = h.ParallelContext(), h.Section()
    soma.L = soma.diam = 20
    soma.insert("hh")
    clamp, flip = h.IClamp(soma(0.5)), h.Flip(soma(0.5))
    clamp.dur = 1e9
    steps = [h.Vector([0.2, 0.0, 0.3]), h.Vector([0, 25, 35])]
    steps[0].play(clamp._ref_amp, steps[1])
    echo = h.NetCon(flip, flip, 0, 1.5, 1)
    echo.weight[1] = 4
    pc.set_gid2node(0, 0)
    pc.cell(0, echo)
    h.finitialize(-65)
    corerun.write_dataset(directory)


def test_watch_random_movable_events_and_plays_are_restored(tmp_path):
    call(flips, tmp_path / "dataset", mods=ROOT / "tests" / "bridge" / "flip.mod")
    states = []
    for stops in ([60], [2.3, 7, 26, 36.9, 60]):
        for number, tstop in enumerate(stops):
            restore = ["--restore", tmp_path / "saved"] if number else []
            assert simulate(
                tmp_path / "dataset", tmp_path, "--checkpoint", tmp_path / "saved", *restore, tstop=tstop
            )
        states.append(contents(tmp_path / "saved" / "model.h5"))
    assert states[0] == states[1]


def start_long_run(folder, *flags):
    """Returns once the run has written its first checkpoint."""
    words = [COMMAND, "-d", written().dataset, "-o", folder, "-e", 1e9, *flags_for(folder), *flags]
    process = subprocess.Popen(list(map(str, words)), env=environment(), stderr=subprocess.PIPE, text=True)
    while not (folder / "saved" / "model.h5").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    return process


def assert_goes_on_like_an_unbroken_run(folder, unbroken):
    with h5py.File(folder / "saved" / "model.h5") as file:
        tstop = round(file.attrs["t"]) + 50
    again = folder / "again"
    simulate(None, again, *flags_for(again), "--restore", folder / "saved", tstop=tstop)
    assert results(again)[1:] == results(run_in_legs(unbroken, [(tstop, CPU, 1)]))[1:]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_a_signal_leaves_outputs_and_a_checkpoint(number, tmp_path):
    folder = tmp_path / "stopped"
    with start_long_run(folder, "--checkpoint-every", 500) as process:
        process.send_signal(number)
        message = process.communicate(timeout=120)[1]
    assert process.returncode == 3 and "--restore" in message
    with h5py.File(folder / "saved" / "model.h5") as file:
        assert f"at {file.attrs['t']:g} ms" in message
        assert len(file["results/spikes/node_ids"]) == len(read_spikes(folder / "out.h5"))
    assert_goes_on_like_an_unbroken_run(folder, tmp_path / "unbroken")


@pytest.mark.parametrize("wait", [0.0, 0.03, 0.11])
def test_a_killed_run_goes_on_from_its_last_periodic_checkpoint(wait, tmp_path):
    folder = tmp_path / "killed"
    with start_long_run(folder, "--checkpoint-every", 5) as process:
        time.sleep(wait)
        process.kill()
    assert not (folder / "out.h5").exists() and not (folder / "v.h5").exists()
    with h5py.File(folder / "saved" / "model.h5") as file:
        assert file.attrs["step"] % 200 == 0
    assert_goes_on_like_an_unbroken_run(folder, tmp_path / "unbroken")
    simulate(written().dataset, folder, *flags_for(folder), tstop=1)
    (aside,) = (folder / "saved").glob("replaced-*")
    assert len(list((folder / "saved").iterdir())) == 4, "what the killed run left there has moved"
    assert len(list(aside.glob("frames-*"))) == 2 and (aside / "model.h5").exists()


def test_what_would_lose_or_falsify_results_is_refused(tmp_path):
    folder = run_in_legs(tmp_path, [(20, CPU, 1)])
    restore = ["--restore", folder / "saved", "-o", folder]
    before = snapshot(folder)
    assert "before the model's" in refusal(*restore, "-e", 10)
    assert "not a checkpoint" in refusal("--restore", written().dataset, "-o", folder)
    assert "a directory of its own" in refusal(*restore, "--checkpoint", written().dataset)
    assert "a directory of its own" in refusal("convert", written().dataset, folder / "saved")
    assert "--checkpoint DIR" in refusal(*restore, "--checkpoint-every", 5)
    assert snapshot(folder) == before

    frames = next((folder / "saved").glob("frames-*-0"))
    frames.write_bytes(b"\1" + frames.read_bytes()[1:])
    assert f"{frames.name}: is damaged" in refusal(*restore, *REPORTS)
    frames.write_bytes(frames.read_bytes()[:-4])
    assert f"{frames.name}: is truncated" in refusal(*restore, *REPORTS)


def test_a_report_that_the_checkpoint_lacks_begins_there_with_a_warning(tmp_path):
    simulate(written().dataset, tmp_path, "--checkpoint", tmp_path / "saved", tstop=20.1)
    done = corerun("--restore", tmp_path / "saved", "-o", tmp_path, "-e", network.TSTOP, "--report", "v,dt=1")
    assert "no frames of report v" in done.stderr
    with h5py.File(tmp_path / "v.h5") as file:
        assert list(file["report/All/mapping/time"]) == pytest.approx([21, 60, 1])
