"""What people type, and what other programs save, is read as it is meant, or the cause is named."""

import shutil

import h5py
import pytest

from standalone import network
from standalone.helpers import STORED, assert_spikes, neuron, refusal, simulate, write_example, written
from support import corerun

SPIKES = [(12.3, 7), (20, 3), (1001, 7)]
TIME_FIRST, GID_FIRST = "{t},{gid}", "{gid},{t}"


def compare(folder, header, row, spikes=SPIKES):
    """Compares a list under `header` with the plain list of the same spikes."""
    (folder / "plain").write_text("".join(f"{t} {gid}\n" for t, gid in spikes))
    rows = [row.format(t=t, s=f"{t / 1000:.4f}", us=f"{t * 1000:e}", gid=gid) for t, gid in spikes]
    (folder / "list").write_text("\n".join([header, *rows]))
    return corerun("compare", folder / "list", folder / "plain", check=False)


@pytest.mark.parametrize(
    "header, row",
    [
        ("cell id,spike time", GID_FIRST),
        ("Neuron ID,Time (ms)", GID_FIRST),
        ("unit,time", GID_FIRST),
        ("nodeId\tspikeTime", "{gid}\t{t}"),
        ("Neuron ID  Spike time (ms)", "{gid} {t}"),
        ("# NEST\nsender\ttime_ms", "{gid}\t{t}"),
        ("time_s,gid", "{s},{gid}"),
        ("gid time [sec]", "{gid} {s}"),
        ("t (µs);cell", "{us};{gid}"),
        ("# times in seconds", "{s} {gid}"),
        ("# units: s\ngid,time", "{gid},{s}"),
        ("time,gid\ns,", "{s},{gid}"),
        ("timestamps population node_ids", "{t} v1 {gid}"),
        ("population,node_id,timestamp", '"layer 4, left",{gid},{t}'),
        ("time,pop,gid", "{t},pop{gid},{gid}"),
        (",time,gid", "5,{t},{gid}"),
        ("spike_id,weight,cell_id,time", "1,,{gid},{t}"),
        ("# neuron spike times", "{t} {gid}"),
        ("Spikes of cell model A, run 5\nSimulated time: 2 s", TIME_FIRST),
        ("# time, gid, made by hand", TIME_FIRST),
    ],
)
def test_a_spike_list_is_read_as_its_header_means_it(header, row, tmp_path):
    done = compare(tmp_path, header, row)
    assert (done.stdout, done.stderr) == ("equal: 3 spikes\n", "")


@pytest.mark.parametrize(
    "header, row, cause",
    [
        ("time,gid\nabout 10,3", TIME_FIRST, "line 2: expected a time and a gid"),
        ("time,gid\nNA,NA", TIME_FIRST, "line 2: expected a time and a gid"),
        ("time,gid\n1,2\n#DIV/0!,3", TIME_FIRST, "line 3: expected a time and a gid"),
        ("time,pop,gid\n,a,3", "{t},a,{gid}", "line 2: expected 3 columns"),
        ("time (min),gid", TIME_FIRST, "line 1: the unit of time"),
        ("sample,cluster", TIME_FIRST, "line 1: the unit of time"),
        ("time (0.1 ms),gid", TIME_FIRST, "line 1: the unit of time"),
        ("time,source cell,target cell", "{t},{gid},1", "two columns may hold the gid"),
        ("timestamps population node_ids", "{t} p{gid} {gid}", "populations 'p7' and 'p3'"),
        ("time;gid", "1,5;{gid}", "write 12.5, not 12,5"),
    ],
)
def test_a_spike_list_that_cannot_be_read_is_refused_with_the_cause(header, row, cause, tmp_path):
    done = compare(tmp_path, header, row)
    assert done.returncode == 2 and cause in done.stderr


@pytest.mark.parametrize(
    "header, row, doubt",
    [
        ("a,b", TIME_FIRST, "the time is taken to come first"),
        ("cell,when", GID_FIRST, "the gid is taken to come first"),
        ("5", TIME_FIRST, "announces 5 spikes, but has 2"),
        ("x12 3", TIME_FIRST, "'x12 3' is taken for a title"),
    ],
)
def test_a_doubtful_spike_list_draws_a_warning(header, row, doubt, tmp_path):
    done = compare(tmp_path, header, row, SPIKES[1:])
    assert done.returncode == 0 and doubt in done.stderr


def test_bmtks_list_in_seconds_acts_as_neurons_patternstim(device, tmp_path):
    rows = [f"input {gid} {t}e-3" for t, gid in network.PATTERN]
    (tmp_path / "list").write_text("\n".join(["population node_ids timestamps (s)", *rows]))
    got = simulate(written().dataset, tmp_path, "-p", tmp_path / "list", device=device)
    assert_spikes(got, neuron(pattern=True)["spikes"])


def test_compare_keeps_sonatas_populations_apart(tmp_path):
    def write(name, unit="ms", **times):
        with h5py.File(tmp_path / name, "w") as file:
            for population, time in times.items():
                file[f"spikes/{population}/node_ids"] = [0]
                file[f"spikes/{population}/timestamps"] = [time]
                file[f"spikes/{population}/timestamps"].attrs["units"] = unit
        return tmp_path / name

    one = write("a.h5", lgn=1.0, v1=2.0)
    assert corerun("compare", one, write("b.h5", lgn=1.0, v1=2.0)).stderr == ""
    done = corerun("compare", one, write("b.h5", lgn=2.0, v1=1.0), check=False)
    assert done.returncode == 1 and "gid 0 of lgn at 1 ms" in done.stdout
    assert "has 2 populations" in corerun("compare", one, write("b.h5", v1=2.0), check=False).stderr
    assert "is in s," in refusal("compare", one, write("b.h5", "s", v1=2.0))


@pytest.mark.parametrize(
    "text, cause",
    [
        ("0\t0\t0,5\n", "write 0.5, not 0,5"),
        ('"0","0","0,5"\n', "write 0.5, not 0,5"),
        ('0,0,"1,250.5"\n', "a comma in a number"),
        (",gid,compartment,near\n0,1,0,0.5\n", "the first column must be the gid"),
        ("compartment gid near\n0 1 0.5\n", "the first column must be the gid"),
        ("gid,compartment,near\nNA,0,0.5\n0,1,0.5\n", "line 2: 'NA' is not a number"),
        ("gid;compartment;near\n0;4;0.5\n", "there is no number 4"),
    ],
)
def test_lfp_weights_are_not_misread(text, cause, tmp_path):
    (tmp_path / "w").write_text(text)
    assert cause in refusal("-d", written().dataset, "-o", tmp_path, "--report", f"lfp,weights={tmp_path}/w")


def test_long_flags_may_have_one_dash_and_letters_keep_their_values(tmp_path):
    flags = ["-dt", 0.05, "-celsius=37", "-exact", "-e0", f"-o{tmp_path}", "--write-config", tmp_path / "c"]
    corerun("-datpath", write_example(tmp_path), *flags)
    lines = set((tmp_path / "c").read_text().replace('"', "").splitlines())
    assert {"dt=0.05", "celsius=37", "exact=true", "tstop=0", f"outpath={tmp_path}"} <= lines


@pytest.mark.parametrize(
    "words, cause",
    [
        ("--celcius 37", "no flag --celcius; did you mean --celsius?"),
        ("-celcius 37", "no flag -celcius; did you mean --celsius?"),
        ("-outpth x", "no flag -outpth; did you mean --outpath?"),
        ("--checkpoint_every=5", "did you mean --checkpoint-every?"),
        ("--GPU", "did you mean --gpu?"),
        ("--banana", "no flag --banana; see corerun --help"),
        ("--gpu false", "write --gpu alone, or --gpu=false"),
    ],
)
def test_a_misspelt_flag_is_named(words, cause, tmp_path):
    assert cause in refusal(*words.split(), cwd=tmp_path)


def test_misspelt_fields_and_globals_are_named(tmp_path):
    pair = write_example(tmp_path)
    assert corerun("convert", pair, tmp_path / "copy").stderr == ""
    with h5py.File(pair / "model.h5", "a") as file:
        hh = next(each for each in file["mechanisms"].values() if each.attrs["name"] == "hh")
        names = [*hh.pop("field_names")[()], b"el_hh"]
        hh["field_names"], hh["fields/el_hh"] = names, -60.0
        for name in "Celsius", "usetable", "nai0_na", "temperature", "nao0_na_ion":
            file[f"globals/{name}"] = 1.0
    said = corerun("convert", pair, tmp_path / "copy").stderr.splitlines()
    assert {line.split("pair: ")[1].replace(" is unknown, and has no effect", "") for line in said} == {
        "hh's field el_hh; did you mean el?",
        "the global Celsius; did you mean celsius?",
        "the global usetable; did you mean usetable_hh?",
        "the global nai0_na; did you mean nai0_na_ion?",
        "the global temperature",
    }


def test_datasets_that_corerun_wrote_have_no_unknown_names(tmp_path):
    converted = tmp_path / "converted"
    corerun("convert", written().nrncore, converted, "--mod", network.MODS)
    for source in converted, written().dataset, written().midway, STORED / "dataset", STORED / "checkpoint":
        assert "unknown" not in corerun("convert", source, tmp_path / "copy").stderr
        shutil.rmtree(tmp_path / "copy")
    with h5py.File(converted / "model.h5", "a") as file:
        file["globals/usetabel_hh"] = file["globals/celcius"] = 0.0
    said = corerun("convert", converted, tmp_path / "copy").stderr
    assert said.count("is unknown") == 2 and "usetable_hh?" in said and "celsius?" in said
