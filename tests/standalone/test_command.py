"""The command's flags, its messages, compare, and plots."""

import json
import os
import pty
import re
import signal
import subprocess

import h5py
import pytest

from standalone import network
from standalone.helpers import assert_spikes, neuron, refusal, simulate, write_pattern, written
from support import COMMAND, CPU, ROOT, call, corerun, environment, offload, python, read_spikes

MOD = ["--mod", network.MODS]


@pytest.mark.parametrize(
    "flags, options",
    [
        (
            ["--dt", 0.02, "-l", 9.5, "-v", -70, "-s", 11],
            {"dt": 0.02, "celsius": 9.5, "voltage": -70, "seed": 11},
        ),
        (["-k", 50], {"skip": 50}),
        (["--binqueue"], {"binqueue": 1}),
    ],
    ids=["settings", "forwardskip", "binqueue"],
)
def test_flags_change_the_model_as_neuron_does(flags, options, tmp_path):
    want = neuron(**options)["spikes"]
    assert want != written().spikes
    assert_spikes(simulate(written().nrncore, tmp_path, *MOD, *flags), want)


def test_a_voltage_initialises_a_dataset_again_and_1000_does_not(tmp_path):
    later = [[gid, t] for gid, t in written().spikes if t > 21.5]
    assert_spikes(simulate(written().midway, tmp_path, "--voltage", "1000."), later)
    assert_spikes(simulate(written().midway, tmp_path, "--voltage=-65"), written().spikes)
    assert_spikes(simulate(written().nrncore, tmp_path, *MOD, "-v1000"), written().spikes)


def test_a_start_that_may_surprise_gets_a_warning(tmp_path):
    def warnings(source, *flags):
        return corerun("-d", source, "-e", 1, "-o", tmp_path, "--verbose", 0, *flags).stderr

    assert "before --celsius changed it" in warnings(written().dataset, "-l", 20)
    assert "before --seed changed it" in warnings(written().dataset, "-s", 3)
    assert not warnings(written().dataset, "-l", 6.3, "-s", 0) + warnings(
        written().dataset, "-l", 9, "-v", -65
    )
    neuron(nrncore=tmp_path / "low", voltage=-70)
    assert "voltage of -70 mV, but the model is initialised at -65" in warnings(tmp_path / "low", *MOD)
    assert not warnings(tmp_path / "low", *MOD, "-v", 1000) + warnings(written().nrncore, *MOD)
    for text, expected in [
        ("0.5 3\n0.5 900\n", "1 of the pattern's 2 spikes"),
        ("0.5 77\n", "no connection"),
    ]:
        (tmp_path / "pattern").write_text(text)
        assert expected in warnings(written().dataset, "-p", tmp_path / "pattern")


def test_flags_that_only_tuned_coreneuron_change_nothing(tmp_path):
    flags = "-R 2 -W 64 --cuda-interface --multisend --ms-phases 1 --ms-subintervals 2 --spkcompress 32 -b 10"
    flags += " --mindelay 0.5 -i 0.2 --report-buffer-size 8 --show --skip-mpi-finalize -n 1 -c --verbose 0"
    done = corerun("-d", written().dataset, "-e", 60, "-o", tmp_path, *flags.split())
    assert_spikes(read_spikes(tmp_path / "out.h5"), written().spikes)
    assert done.stdout + done.stderr == ""


@pytest.mark.parametrize(
    "words, expected",
    [
        ("--tsop 5", "no flag --tsop"),
        ("-e", "--tstop needs a value"),
        ("-e --gpu", "--tstop needs a value"),
        ("-e 5ms", "--tstop takes a number"),
        ("-e nan", "--tstop takes a number"),
        ("--dt 0", "--dt takes a number"),
        ("--threads 1.5", "--threads takes a whole number"),
        ("--exact=maybe", "--exact is true or false"),
        ("run", "'run' is not"),
        ("-d nowhere", "nowhere: No such file"),
        ("-d .", "holds no model"),
        ("-p nothing", "nothing: No such file"),
        ("-o /dev/null/out", "cannot make the directory"),
        ("compare a", "usage"),
    ],
)
def test_a_bad_command_line_is_named(words, expected):
    assert expected in refusal(*words.split())


def test_help_lists_every_flag_of_coreneurons_and_the_docs_do_too():
    names = """tstop dt celsius voltage seed forwardskip mindelay datpath filesdat pattern restore report-conf
        read-config outpath checkpoint prcellgid dt_io verbose model-stats write-config report-buffer-size
        version gpu num-gpus cell-permute nwarp cuda-interface threading mpi mpi-lib skip-mpi-finalize
        multisend ms-phases ms-subintervals spkcompress binqueue spikebuf"""
    listed = set(re.findall(r"--([\w-]+)", corerun("--help").stdout))
    documented = set(re.findall(r"--([\w-]+)", (ROOT / "docs" / "command-line.md").read_text()))
    assert set(names.split()) <= listed <= documented
    assert re.fullmatch(r"corerun \d+\.\d+\.\d+\n", corerun("--version").stdout)


def test_a_configuration_is_written_and_read_back_and_flags_beat_it(tmp_path):
    config = tmp_path / "run.ini"
    simulate(
        written().nrncore, tmp_path / "a b", *MOD, "--report", "v,dt=1", "--write-config", config, tstop=30
    )
    config.write_bytes(
        b"\xef\xbb\xbf[run]\r\n; a note\r\ndt = -1000 # as in the data\r\n" + config.read_bytes()
    )
    corerun("-e", 60, "--read-config", config)
    assert_spikes(read_spikes(tmp_path / "a b" / "out.h5"), written().spikes)
    with h5py.File(tmp_path / "a b" / "v.h5") as file:
        assert len(file["report/All/data"]) == 60
    config.write_text("tstop=5\ntsop=6\n")
    assert "run.ini, line 2: there is no flag --tsop" in refusal("--read-config", config)


def test_a_pattern_acts_as_neurons_patternstim(device, tmp_path):
    want = neuron(pattern=True)["spikes"]
    assert want != written().spikes
    path = write_pattern(tmp_path / "pattern")
    path.write_text(path.read_text() + "20 3\n")  # a cell's own gid, which a PatternStim leaves alone
    assert_spikes(simulate(written().dataset, tmp_path, "-p", path, device=device), want)


SPELLINGS = {
    "no header": b"1.5 7\n2 3\n10.25 7\n",
    "crlf and bom": b"\xef\xbb\xbf1.5 7\r\n2 3\r\n10.25 7",
    "old mac": b"3\r1.5 7\r2 3\r10.25 7\r",
    "utf-16": "3\n1.5 7\n2 3\n10.25 7\n".encode("utf-16"),
    "commas, unsorted": b"time,gid\n10.25,7\n1.5, 7\n2,3\n",
    "comments and blanks": b"# spikes\n\n3\n1.5\t7 # first\n\n  2   3\n% more\n1.025e1 7.0\n,,\n",
    "quoted, gid first": b'My spikes\n"gid";"time (ms)"\n"7";"1.5"\n3;2\n7;10.25\n',
    "sonata's names": b"node_ids timestamps\n7 1.5\n3 2\n7 10.25\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_list_of_spikes_reads_the_same_however_it_is_saved(spelling, tmp_path):
    (tmp_path / "plain").write_text("3\n1.5 7\n2 3\n10.25 7\n")
    (tmp_path / "other").write_bytes(SPELLINGS[spelling])
    assert corerun("compare", tmp_path / "plain", tmp_path / "other").stdout == "equal: 3 spikes\n"


@pytest.mark.parametrize("line", ["1,5;7", "1.5", "1.5 7 9", "1.5x 7", "nan 7", "1.5 -7", "7 1.5", "end"])
def test_a_doubtful_line_of_a_pattern_is_refused(line, tmp_path):
    (tmp_path / "pattern").write_text(f"0.5 7\n{line}\n")
    assert "pattern, line 2: " in refusal("-d", written().dataset, "-o", tmp_path, "-p", tmp_path / "pattern")


@pytest.mark.parametrize("line", ["NA,7", ",7"])
def test_a_damaged_first_spike_does_not_pass_for_a_header(line, tmp_path):
    (tmp_path / "pattern").write_text(f"time,gid\n{line}\n2,3\n")
    assert "pattern, line 2: " in refusal("compare", tmp_path / "pattern", tmp_path / "pattern")


def test_compare_exits_0_only_for_equal_spikes(tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    simulate(written().dataset, a)
    simulate(written().dataset, b)
    for pair in [(a, b), (a / "out.h5", b / "out.dat"), (a / "out.dat", b / "out.dat")]:
        assert corerun("compare", *pair).stdout.startswith(f"equal: {len(written().spikes)} spikes")
    with h5py.File(b / "out.h5", "r+") as file:
        file["spikes/All/timestamps"][4] += 1e-12
        gid = file["spikes/All/node_ids"][4]
    done = corerun("compare", a, b, check=False)
    assert done.returncode == 1 and "spike 5" in done.stdout and f"gid {gid} at" in done.stdout
    (b / "out.dat").write_text("".join((a / "out.dat").read_text().splitlines(True)[:-1]))
    done = corerun("compare", a, b / "out.dat", check=False)
    assert done.returncode == 1 and "no more spikes" in done.stdout
    assert "not a SONATA spike file" in refusal("compare", a, written().dataset / "model.h5")
    (b / "out.dat").write_text("no spikes here\n")
    assert "no line has a time and a gid" in refusal("compare", b / "out.dat", b / "out.dat")


def test_the_summary_and_the_model_statistics(tmp_path):
    flags = ["--model-stats", "--summary", tmp_path / "summary.json"]
    done = corerun("-d", written().dataset, "-e", 60, "-o", tmp_path, *flags)
    assert re.search(r"Tiring +point +6", done.stdout)
    assert re.search(r"vector code: [1-9]\d* of the mechanisms' \d+ loops", done.stdout)
    for fact in (
        rf"spikes +{len(written().spikes)} \(.* Hz",
        r"read .* compile .* run .* write",
        r"memory .* MB",
    ):
        assert re.search(fact, done.stderr)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["steps"], summary["spikes"], summary["segments"]) == (2400, len(written().spikes), 30)


def test_a_terminal_gets_a_bar_with_the_time_left(tmp_path):
    ours, theirs = pty.openpty()
    words = [COMMAND, "-d", written().dataset, "-e", "1e7", "-o", tmp_path]
    with subprocess.Popen(words, stderr=theirs, env=environment()) as process:
        os.close(theirs)
        shown = b""
        while b"left" not in shown:
            shown += os.read(ours, 1000)
        process.send_signal(signal.SIGINT)
    os.close(ours)
    assert re.search(rb"\r\[[#.]{30}\] +\d+%  t = [\d.e+]+ of 1e\+07 ms, \d+\w \d+\w left", shown)
    assert process.returncode == 3 and read_spikes(tmp_path / "out.dat")


def test_a_cells_state_is_written_at_the_start_and_the_end(tmp_path):
    simulate(written().dataset, tmp_path, "-g", 3)
    for name, step in [("3_cpu_t0.000000.corenrn", 0), ("3_cpu_t60.000000.corenrn", 2400)]:
        text = (tmp_path / name).read_text()
        voltages = [float(line.split()[1]) for line in text.split("inode v\n")[1].splitlines()[:9]]
        want = [written().traces[f"v 3 {k}"][step] for k in range(6)]
        assert voltages[1:4] + voltages[5:8] == pytest.approx(want, abs=1e-6)
        assert "Tiring 6 2 4.6 0.004" in text


def run_files_from_neuron(directory):
    from neuron import coreneuron, h

    offload()
    coreneuron.file_mode = coreneuron.skip_write_model_to_disk = True
    coreneuron.model_path = directory
    h.ParallelContext().psolve(60)


def test_neuron_can_start_a_standalone_run(tmp_path):
    call(run_files_from_neuron, written().nrncore, device=CPU, flags=[*MOD, "-o", tmp_path])
    assert_spikes(read_spikes(tmp_path / "out.h5"), written().spikes)


def test_plots_show_the_spikes_and_the_traces(tmp_path):
    from corerun import plot

    simulate(written().dataset, tmp_path, "--report", "v,all,dt=0.1")
    for source in ("out.h5", "out.dat"):
        (dots,) = plot.raster(tmp_path / source, tmp_path / "raster.png").axes[0].lines
        drawn = sorted([int(gid), t] for t, gid in dots.get_xydata())
        assert drawn == [[gid, pytest.approx(t)] for gid, t in written().spikes]
    lines = plot.traces(tmp_path / "v.h5", tmp_path / "traces.png", gids=[3]).axes[0].lines
    assert [line.get_label() for line in lines] == [f"gid 3, element {k}" for k in range(6)]
    assert lines[4].get_ydata() == pytest.approx(written().traces["v 3 4"][:2400:4], abs=1e-4)
    python("-m", "corerun.plot", tmp_path / "v.h5")
    for name in ("raster.png", "traces.png", "v.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")
    assert "no gid 9" in python("-m", "corerun.plot", tmp_path / "v.h5", "--gids", 9, check=False).stderr
