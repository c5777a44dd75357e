"""SONATA reports, read with libsonata and compared with NEURON's Vector.record."""

import json
import struct

import h5py
import libsonata
import numpy as np
import pytest

from standalone import network
from standalone.helpers import contents, neuron, refusal, simulate, write_example, written
from support import corerun
from support.mpi import needs_mpi

GIDS = range(network.CELLS)
SOMA = 1  # the middle of its three compartments


def compartments(gid):
    return range(4 + 2 * (gid % 2))


def report(path, population="All"):
    return libsonata.ElementReportReader(path)[population]


def assert_frames(path, columns, steps=slice(0, 2400), population="All"):
    """`columns` has a node, an element and NEURON's values at every step."""
    frames = report(path, population).get()
    assert frames.ids.tolist() == [[node, element] for node, element, _ in columns]
    np.testing.assert_allclose(frames.times, 0.025 * np.arange(2401)[steps], atol=1e-9)
    want = np.array([values for _, _, values in columns]).T[steps]
    np.testing.assert_allclose(frames.data, want, rtol=1e-6, atol=1e-7 * abs(want).max())


def lfp(gid, electrode):
    traces = written().traces
    return sum(
        network.lfp_weights(gid, k)[electrode] * np.array(traces[f"i {gid} {k}"]) for k in compartments(gid)
    )


def write_weights(path):
    rows = [[gid, k, *network.lfp_weights(gid, k)] for gid in (4, 1, 2) for k in compartments(gid)]
    path.write_text("\r\n".join(["gid,compartment,near,far", *(",".join(map(repr, row)) for row in rows)]))
    return path


def every_report(folder):
    asked = ["v", "v,all,dt=0.1,gids=1-2+5,name=cable", "m_hh,dt=0.5,start=10.025,stop=30", "ko", "ina"]
    asked += [
        "shell_pool[1]",
        "Tiring.g",
        "i_membrane_,all",
        f"lfp,weights={write_weights(folder / 'weights')}",
    ]
    return [word for spec in asked for word in ("--report", spec)]


def test_reports_hold_what_neuron_records(device, tmp_path):
    simulate(written().dataset, tmp_path, *every_report(tmp_path), device=device)
    traces = written().traces
    assert_frames(tmp_path / "v.h5", [(gid, SOMA, traces[f"v {gid} {SOMA}"]) for gid in GIDS])
    assert (report(tmp_path / "v.h5").data_units, report(tmp_path / "v.h5").time_units) == ("mV", "ms")
    cable = [(gid, k, traces[f"v {gid} {k}"]) for gid in (1, 2, 5) for k in compartments(gid)]
    assert_frames(tmp_path / "cable.h5", cable, slice(0, 2400, 4))
    assert_frames(tmp_path / "m_hh.h5", [(g, SOMA, traces[f"m_hh {g}"]) for g in GIDS], slice(401, 1200, 20))
    for name in ("ko", "ina", "shell_pool[1]"):
        assert_frames(tmp_path / f"{name}.h5", [(gid, SOMA, traces[f"{name} {gid}"]) for gid in GIDS])
    assert_frames(tmp_path / "Tiring.g.h5", [(gid, 3 + gid % 2, traces[f"Tiring.g {gid}"]) for gid in GIDS])
    currents = [(gid, k, traces[f"i {gid} {k}"]) for gid in GIDS for k in compartments(gid)]
    assert_frames(tmp_path / "i_membrane_.h5", currents)
    assert_frames(tmp_path / "lfp.h5", [(gid, e, lfp(gid, e)) for gid in (1, 2, 4) for e in (0, 1)])


@needs_mpi
def test_reports_do_not_depend_on_ranks_or_tiles(tmp_path):
    simulate(written().dataset, tmp_path / "one", *every_report(tmp_path))
    simulate(written().dataset, tmp_path / "four", *every_report(tmp_path), "--tile-nodes", 1, ranks=4)
    for path in (tmp_path / "one").glob("*.h5"):
        assert contents(tmp_path / "four" / path.name) == contents(path)


def test_an_artificial_cell_is_reported_under_its_gid(tmp_path):
    spikes = simulate(written().dataset, tmp_path, "--report", "IntFire1.m")
    frames = report(tmp_path / "IntFire1.m.h5").get()
    assert frames.ids.tolist() == [[network.COUNTER, 0]]
    arrival = min(t + 1.1 + 0.03 * gid for gid, t in spikes if gid in GIDS)
    first = frames.data[:, 0].nonzero()[0][0]
    assert abs(frames.times[first] - arrival) < 0.04 and frames.data[first, 0] == np.float32(0.4)


def write_conf(path, reports, populations="1\nAll 0\nout.h5\n", dt=0.1):
    """A compartment set has a section and a segment with each gid."""
    data = f"{len(reports)}\n".encode()
    for name, kind, variables, sections, places, gids, scaling in reports:
        line = f"{name} target {kind} {variables} mV SONATA {sections} {places} "
        line += f"{dt} 0 1000 {len(gids)} 8 {scaling}\n"
        data += line.encode()
        for numbers in zip(*gids) if kind == "compartment_set" else [gids]:
            data += struct.pack(f"{len(gids)}i", *numbers) + b"\n"
    path.write_bytes(data + populations.encode())
    return path


def segments_of(folder, gid):
    """The numbers under which a cell's compartments were registered, by list, from NEURON's own file."""
    with next(folder.glob("*_3.dat")).open("rb") as file:
        file.readline()
        for _ in range(int(file.readline())):
            own, _, _, lists = map(int, file.readline().split())
            found = {}
            for _ in range(lists):
                name, _, count, factors, *_ = file.readline().split()
                sizes = [4 * int(count)] * 2 + [8 * int(factors)] * bool(int(factors))
                arrays = [file.readline() and file.read(size) for size in sizes]
                found[name.decode()] = np.frombuffer(arrays[1], np.int32).tolist()
            if own == gid:
                return found


def test_coreneurons_report_conf_with_its_section_mapping(tmp_path):
    neuron(mapped=tmp_path / "mapped")
    corerun("convert", tmp_path / "mapped", tmp_path / "dataset", "--mod", network.MODS)
    far, near = (segments_of(tmp_path / "mapped", gid) for gid in (3, 2))
    members = [(3, 11, far["dend"][2]), (2, 10, near["soma"][0]), (3, 10, far["soma"][1])]
    reports = [
        ("set", "compartment_set", "v", "Invalid", "Invalid", members, "None"),
        ("both", "compartment", "v", "Soma", "Center", [0, 1, 3], "None"),
        ("nothing", "synapse", "Exp2Syn.g", "Invalid", "Invalid", [10], "None"),
        ("parts", "summation", "i_membrane", "Soma", "All", [3], "None"),
        ("soma.h5", "compartment", "v", "Soma", "Center", [3, 2, 10], "None"),
        ("dend", "compartment", "v", "Dend", "All", [3], "None"),
        ("gate", "compartment", "hh.m", "Soma", "Center", [2], "None"),
        ("total", "summation", "i_membrane,Tiring.g", "Soma", "Center", [3], "None"),
        ("each", "summation", "i_membrane", "All", "All", [2], "Area"),
        ("synapse", "synapse", "Tiring.g", "All", "All", [3], "None"),
        ("field", "lfp", "lfp", "All", "All", [2, 3], "None"),
    ]
    conf = write_conf(tmp_path / "report.conf", reports, "2\ncortex 2\nfirst 0\nspikes.h5\n", dt=0.12)
    said = corerun("-d", tmp_path / "dataset", "-e", 60, "-o", tmp_path, "--report-conf", conf).stderr
    assert "rounded down" in said and "report nothing: none" in said
    assert not (tmp_path / "nothing.h5").exists()
    traces = {name: np.array(values) for name, values in written().traces.items()}
    currents = [traces[f"i 3 {k}"] for k in compartments(3)]
    want = {
        "set": [(0, 10, traces["v 2 0"]), (1, 11, traces["v 3 5"]), (1, 10, traces["v 3 1"])],
        "both": [(1, 10, traces[f"v 3 {SOMA}"])],
        "parts": [(1, 10, values) for values in (sum(currents), *currents[1:3])],
        "soma": [(gid - 2, 10, traces[f"v {gid} {SOMA}"]) for gid in (2, 3)],
        "dend": [(1, 11, traces[f"v 3 {k}"]) for k in (3, 4, 5)],
        "gate": [(0, 10, traces["m_hh 2"])],
        "total": [(1, 10, traces["Tiring.g 3"] + sum(traces[f"i 3 {k}"] for k in compartments(3)))],
        "each": [(0, 10 + k // 3, traces[f"i 2 {k}"]) for k in compartments(2)],
        "synapse": [(1, 11, traces["Tiring.g 3"])],
        "field": [(gid - 2, e, lfp(gid, e)) for gid in (2, 3) for e in (0, 1)],
    }
    for name, columns in want.items():
        assert_frames(tmp_path / f"{name}.h5", columns, slice(0, 2400, 4), "cortex")
    first = [(gid, 10, traces[f"v {gid} {SOMA}"]) for gid in (0, 1)]
    assert_frames(tmp_path / "both.h5", first, slice(0, 2400, 4), "first")
    with h5py.File(tmp_path / "set.h5") as file:
        assert list(file["report/cortex/mapping/element_pos"]) == pytest.approx([1 / 6, 5 / 6, 1 / 2])
    spikes = libsonata.SpikeReader(tmp_path / "spikes.h5")
    assert {node for node, _ in spikes["first"].get()} == {0, 1}
    assert {node for node, _ in spikes["cortex"].get()} == {0, 1, 2, 3, network.COUNTER - 2}
    corerun("compare", tmp_path / "spikes.h5", tmp_path / "out.dat")


def test_a_synapse_report_has_the_selected_synapses_and_what_bmtk_reads(tmp_path):
    model = write_example(tmp_path)
    fields = {"level": [5.0, 6.0, 7.0], "synapseID": [11, 12, 13], "selected_for_report": [1, 0, 1]}
    with h5py.File(model / "model.h5", "r+") as file:
        tagged = file.create_group("mechanisms/6")
        tagged.attrs.update(count=3, name="Tagged", kind="point")
        text = (
            f"NEURON {{ POINT_PROCESS Tagged RANGE {', '.join(fields)} }} PARAMETER {{ {' '.join(fields)} }}"
        )
        tagged.update({"node": [0, 0, 1], "field_names": list(fields), "mod_text": text})
        tagged.create_group("fields").update(fields)
    conf = write_conf(tmp_path / "conf", [("a", "synapse", "Tagged.level", "All", "All", [0, 1], "None")])
    simulate(model, tmp_path, "--report-conf", conf, "--report", "v,start=0.4,dt=0.1,stop=0.7", tstop=1)
    frames = report(tmp_path / "a.h5").get()
    assert frames.ids.tolist() == [[0, 11], [1, 13]] and frames.data[-1].tolist() == [5, 7]
    for name in ("out", "v"):
        with h5py.File(tmp_path / f"{name}.h5") as file:
            assert (file.attrs["magic"], list(file.attrs["version"])) == (0x0A7A, [0, 1])
    with h5py.File(tmp_path / "v.h5") as file:
        mapping = file["report/All/mapping"]
        start, stop, dt = mapping["time"]
        assert int((stop - start) / dt) == len(file["report/All/data"]) == 3
        assert list(mapping["index_pointer"]) == [0, 1, 2] and list(mapping["element_pos"]) == [0.5, 0.5]


@pytest.mark.parametrize("scaling", ["", " area"], ids=["12 words", "13 words"])
def test_the_report_conf_of_earlier_coreneurons(scaling, tmp_path):
    data = b"2\n"
    for name, target in [("every", 0), ("soma", 2)]:
        data += f"{name} Mosaic compartment v mV SONATA {target} 0.1 0 60 1 8{scaling}\n".encode()
        data += struct.pack("i", 3) + b"\n"
    (tmp_path / "conf").write_bytes(data + b"All\n")
    simulate(written().dataset, tmp_path, "--report-conf", tmp_path / "conf")
    columns = [(3, k, written().traces[f"v 3 {k}"]) for k in compartments(3)]
    assert_frames(tmp_path / "every.h5", columns, slice(0, 2400, 4))
    assert_frames(tmp_path / "soma.h5", [columns[SOMA]], slice(0, 2400, 4))


@pytest.mark.parametrize(
    "spec, expected",
    [
        ("q_hh", "hh has no range variable for q_hh"),
        ("cai", "none of the chosen cells has cai"),
        ("v,gids=99", "none of the chosen cells"),
        ("shell_pool", "has 2 elements"),
        ("v,dt=0.03", "not a multiple of the time step"),
        ("v,every=2", "'every' is not"),
        ("v,axon", "no section mapping"),
        ("v,name=out", "out.h5 is taken"),
        ("v,name=../v", "cannot be the name of a file"),
        ("lfp", "give weights=FILE"),
    ],
)
def test_a_report_that_cannot_be_made_is_refused(spec, expected, tmp_path):
    assert expected in refusal("-d", written().dataset, "-o", tmp_path, "--report", spec)


def test_bad_files_of_reports_are_refused(tmp_path):
    run = ["-d", written().dataset, "-o", tmp_path]
    conf = write_conf(tmp_path / "conf", [("a", "unheard_of", "v", "All", "All", [1], "None")])
    assert "conf: report 1: reports of type unheard_of" in refusal(*run, "--report-conf", conf)
    conf.write_bytes(conf.read_bytes().replace(b"unheard_of", b"compartment").replace(b" 1 8", b" 99 8"))
    assert "does not hold '99' gids" in refusal(*run, "--report-conf", conf)
    for text, expected in [
        ("0 0 1 2\n0 1 1\n", "line 2: has 1 weights"),
        ("0 4 1\n", "there is no number 4"),
    ]:
        conf.write_text(text)
        assert expected in refusal(*run, "--report", f"lfp,weights={conf}")


def test_memory_does_not_grow_with_the_length_of_a_report(tmp_path):
    peaks = []
    for tstop in (4000, 16000):
        flags = ["--report", "v,all", "--summary", tmp_path / "summary.json"]
        corerun("-d", written().dataset, "-e", tstop, "-o", tmp_path, *flags)
        peaks.append(json.loads((tmp_path / "summary.json").read_text())["peak_bytes"])
    assert peaks[1] - peaks[0] < (tmp_path / "v.h5").stat().st_size / 4
    (tmp_path / "v.h5").unlink()
