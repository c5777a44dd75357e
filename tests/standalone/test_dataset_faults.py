"""A dataset is data: whatever is wrong with it gives an error that names the file and the field."""

import json
import os
import re
import resource
import shutil
import subprocess

import h5py
import numpy as np
import pytest

from standalone.helpers import (
    STORED,
    assert_spikes,
    contents,
    refusal,
    simulate,
    snapshot,
    write_example,
    written,
)
from support import COMMAND, GPU, corerun, environment, read_spikes


def put(name, value, **options):
    def change(file):
        file.pop(name, None)
        if options:
            file.create_dataset(name, data=value, **options)
        else:
            file[name] = value

    return change


def attribute(owner, name, value):
    return lambda file: file[owner].attrs.create(name, value)


def many_nodes(count, **options):
    def change(file):
        file["nodes"].attrs["count"] = count
        put("nodes/parent", None, shape=(count,), dtype="i4", **options)(file)

    return change


def half_written(file):
    put("nodes/v", None, shape=(2,), dtype="f8", chunks=(1,), compression="gzip")(file)
    file["nodes/v"][0] = -65


def virtual(file):
    layout = h5py.VirtualLayout((2,), "f8")
    layout[:] = h5py.VirtualSource("other.h5", "v", (2,))
    del file["nodes/v"]
    file.create_virtual_dataset("nodes/v", layout)


FAULTS = {
    "newer version": (attribute(".", "version", 3), "attribute version: is 3"),
    "other format": (attribute(".", "format", "sonata"), "attribute format"),
    "dt NaN": (attribute(".", "dt", np.nan), "attribute dt: is nan"),
    "dt zero": (attribute(".", "dt", 0), "attribute dt: is 0"),
    "dt text": (attribute(".", "dt", "0.025"), "attribute dt: has the wrong type"),
    "missing column": (lambda file: file.pop("nodes/area"), "nodes/area: is missing"),
    "misspelt column": (put("sources/treshold", 5.0), "sources/treshold: is not a name"),
    "gap in the mechanisms": (lambda file: file.move("mechanisms/5", "mechanisms/6"), "mechanisms/6"),
    "real for integer": (put("nodes/parent", [-1.0, -1.0]), "nodes/parent: has the wrong type"),
    "text for real": (put("nodes/v", ["a", "b"]), "nodes/v: has the wrong type"),
    "too few rows": (put("nodes/v", [-65.0]), "nodes/v: has the wrong shape"),
    "too many dimensions": (put("nodes/v", np.zeros((2, 2))), "nodes/v: has the wrong shape"),
    "narrow refs": (put("sources/ref", [0, 1]), "sources/ref: has the wrong shape"),
    "cyclic parents": (put("nodes/parent", [1, 0]), "nodes/parent: row 0 is 1"),
    "own parent": (put("nodes/parent", [-1, 1]), "nodes/parent: row 1 is 1"),
    "beyond 32 bits": (put("connections/gid", [2**32]), "connections/gid: has a value that is out of range"),
    "node out of range": (put("mechanisms/4/node", [2]), "mechanisms/4/node: row 0 is 2"),
    "instance out of range": (put("connections/instance", [1]), "connections/instance: row 0 is 1"),
    "mechanism out of range": (put("connections/mechanism", 6), "connections/mechanism: row 0 is 6"),
    "ref out of range": (put("sources/ref", [[-1, 0, 0], [-1, 0, 2]]), "sources/ref: row 1 is 2"),
    "column out of range": (put("sources/ref", [[-1, 0, 0], [5, 999, 0]]), "sources: detector 1"),
    "gid twice": (put("sources/gid", 0), "sources/gid: row 1 is 0"),
    "v NaN": (put("nodes/v", [-65, np.nan]), "nodes/v: row 1 is nan"),
    "weight NaN": (put("weights/value", [np.nan]), "weight of connection 0 is NaN"),
    "negative delay": (put("connections/delay", -1), "connections/delay: row 0 is -1"),
    "weights miscounted": (put("connections/weight_count", 2), "connections/weight_count: adds up to 2"),
    "negative count": (attribute("nodes", "count", -1), "attribute count of nodes: is -1"),
    "absurd count": (attribute("nodes", "count", 2**40), "attribute count of nodes"),
    "count without data": (many_nodes(2 * 10**9), "nodes/parent: claims 2000000000 values"),
    "count without chunks": (many_nodes(2 * 10**9, chunks=True, compression="gzip"), "nodes/parent: claims"),
    "half written": (half_written, "nodes/v: claims 2 values"),
    "unknown kind": (attribute("mechanisms/4", "kind", "synapse"), "mechanisms/4: attribute kind"),
    "no text": (attribute("mechanisms/4", "name", "Mine"), "mechanisms/4/mod_text"),
    "bad text": (put("mechanisms/4/mod_text", "NEURON {"), "ExpSyn"),
    "bad blocks": (put("block_cost", [1.0, 1.0]), "nodes/blocks: is missing"),
    "external link": (put("nodes/v", h5py.ExternalLink("other.h5", "v")), "nodes/v: is a soft or external"),
    "soft link": (put("notes/x", h5py.SoftLink("/nodes")), "notes/x: is a soft or external"),
    "external storage": (
        put("nodes/v", None, shape=(2,), dtype="f8", external=[("other.raw", 0, 16)]),
        "nodes/v: is virtual or has external storage",
    ),
    "virtual": (virtual, "nodes/v: is virtual"),
    "plug-in filter": (put("nodes/v", [-65.0, -65.0], compression="lzf"), "nodes/v: uses filter 32000"),
    "part elsewhere": (lambda file: file.update(parts=["../x.h5"], part_cost=[1]), "parts: row 0"),
}


def altered(folder, *changes):
    source = write_example(folder)
    with h5py.File(source / "model.h5", "r+") as file:
        for change in changes:
            change(file)
    return source


def limited(limit, size, *words):
    command = [str(word) for word in (COMMAND, *words)]
    return subprocess.run(
        command,
        env=environment(),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(limit, (size, size)),
    )


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named(fault, tmp_path):
    change, expected = FAULTS[fault]
    message = refusal("-d", altered(tmp_path, change), "-o", tmp_path / "out")
    assert "pair/model.h5: " in message and expected in message
    assert not list((tmp_path / "out").iterdir())


def test_a_truncated_file_is_refused(tmp_path):
    data = (written().midway / "model.h5").read_bytes()
    for length in (0, 7, 100, len(data) // 2, len(data) - 1):
        (tmp_path / "model.h5").write_bytes(data[:length])
        assert "model.h5: is damaged" in refusal("info", tmp_path)


def test_an_altered_byte_is_noticed_or_was_unused(tmp_path):
    data = (written().midway / "model.h5").read_bytes()
    corerun("convert", written().midway, tmp_path / "good")
    noticed = 0
    for at in np.random.default_rng(1).integers(len(data), size=40):
        (tmp_path / "model.h5").write_bytes(data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :])
        done = corerun("convert", tmp_path, tmp_path / "copy", check=False)
        noticed += done.returncode == 2 and "model.h5" in done.stderr
        assert done.returncode == 2 or contents(tmp_path / "copy/model.h5") == contents(
            tmp_path / "good/model.h5"
        )
    assert noticed > 20


def test_an_altered_byte_of_a_large_array_is_noticed(tmp_path):
    values = np.random.default_rng(2).random(20000)
    scalars = [put("scalars/value", values), attribute("scalars", "count", len(values))]
    corerun("convert", altered(tmp_path, *scalars), tmp_path)
    data = bytearray((tmp_path / "model.h5").read_bytes())
    data[data.index(values[12345].tobytes())] ^= 1
    (tmp_path / "model.h5").write_bytes(data)
    assert "model.h5: scalars/value: is damaged" in refusal("info", tmp_path)


def test_too_little_memory_says_how_much_is_needed(tmp_path):
    source = altered(tmp_path, put("scalars/value", 0.0), attribute("scalars", "count", 500_000_000))
    done = limited(resource.RLIMIT_AS, 2 << 30, "-d", source, "-o", tmp_path)
    assert done.returncode == 2 and "scalars/value: not enough host memory: at least 4000.0 MB" in done.stderr


@pytest.mark.gpu
def test_too_little_gpu_memory_says_how_much_is_needed(tmp_path):
    message = refusal("-d", written().dataset, "-o", tmp_path, "--event-capacity", 2_000_000_000, device=GPU)
    assert re.search(r"not enough GPU memory: [\d.]+ MB needed .* are free", message)


def test_a_missing_compiler_is_named(tmp_path):
    env = {"CORERUN_CC": "no-such-compiler", "CORERUN_CACHE": tmp_path / "cache"}
    assert "no-such-compiler" in refusal("-d", write_example(tmp_path), "-o", tmp_path, env=env)


def synapse(body, declarations=""):
    text = f"""NEURON {{ POINT_PROCESS ExpSyn RANGE tau, e }}
        PARAMETER {{ tau e }}
        {declarations}
        NET_RECEIVE(w) {{
        {body}
        }}"""
    return put("mechanisms/4/mod_text", text)


def test_verbatim_code_runs_only_when_allowed(tmp_path):
    source = altered(tmp_path, synapse('VERBATIM\nprintf("my own C\\n");\nENDVERBATIM'))
    message = refusal("-d", source, "-o", tmp_path)
    assert "ExpSyn" in message and "--allow-verbatim" in message
    assert "needs --allow-verbatim" in corerun("info", source).stdout
    assert "my own C" in corerun("-d", source, "-o", tmp_path, "--allow-verbatim").stdout


def test_a_bare_return_needs_no_permission(tmp_path):
    procedure = "PROCEDURE nothing() {\nVERBATIM\nreturn 0;\nENDVERBATIM\n}"
    assert simulate(altered(tmp_path, synapse("nothing()", procedure)), tmp_path)


def test_an_array_index_cannot_leave_its_array(device, tmp_path):
    source = altered(tmp_path, synapse("table[tau * 1000] = w", "ASSIGNED { table[3] }"))
    message = refusal("-d", source, "-o", tmp_path, device=device)
    assert "ExpSyn" in message and "index" in message


def test_names_never_reach_generated_source_or_a_shell(tmp_path):
    hostile = '*/ INJECTED "\n#error INJECTED\n$(touch INJECTED);`touch INJECTED`'.replace("/", "\\")
    folder = tmp_path / "a b;$(touch INJECTED)"
    source = altered(
        folder,
        synapse('printf("*/ \\\\ kept_as_text(); %g\\n", w)'),
        attribute("mechanisms/0", "name", "*/" + hostile),
        put(f"globals/{hostile}", 1.0),
        put(f"mechanisms/4/fields/{hostile}", 1.0),
        put("mechanisms/4/field_names", ["tau", "e", hostile]),
    )
    env = {"CORERUN_DUMP": tmp_path / "dump"}
    done = corerun("-d", source, "-o", folder, env=env, cwd=tmp_path)
    assert "kept_as_text" in done.stdout
    sources = [path.read_text() for path in (tmp_path / "dump").rglob("*.c")]
    assert sources and not any("INJECTED" in text for text in sources)
    assert not list(tmp_path.rglob("INJECTED"))


def test_the_cache_is_private_and_a_damaged_entry_is_rebuilt(tmp_path):
    run = ["-d", written().dataset, "-e", 60, "-o", tmp_path, "--summary", tmp_path / "summary.json"]

    def compilations():
        corerun(*run, env={"CORERUN_CACHE": tmp_path / "cache"})
        assert_spikes(read_spikes(tmp_path / "out.h5"), written().spikes)
        return json.loads((tmp_path / "summary.json").read_text())["compilations"]

    assert [compilations(), compilations()] == [1, 0]
    for entry in (tmp_path / "cache").glob("*/kernel-*"):
        assert (entry.stat().st_mode | entry.parent.stat().st_mode) & 0o077 == 0
        entry.write_bytes(entry.read_bytes()[:-100] + bytes(100))
    assert [compilations(), compilations()] == [1, 0]


def test_an_include_in_a_dataset_is_not_followed(tmp_path):
    (tmp_path / "other.inc").write_text("ASSIGNED { x }")
    source = altered(tmp_path, synapse("x = w", f'INCLUDE "{tmp_path}/other.inc"'))
    assert "INCLUDE" in refusal("-d", source, "-o", tmp_path)


def test_a_voltage_that_becomes_nan_stops_the_run_and_harms_no_earlier_output(device, tmp_path):
    simulate(write_example(tmp_path), tmp_path / "out", device=device)
    before = snapshot(tmp_path / "out")
    source = altered(tmp_path, put("weights/value", [np.inf]), put("connections/delay", 30.0))
    periodic = ["--checkpoint", tmp_path / "saved", "--checkpoint-every", 25]
    message = refusal("-d", source, "-o", tmp_path / "out", "--report", "v", *periodic, device=device)
    assert "NaN" in message and "gid 1" in message and "t = 3" in message
    after = snapshot(tmp_path / "out")
    assert before.items() <= after.items()
    assert {os.path.basename(name) for name in after.keys() - before.keys()} == {
        "out.failed.h5",
        "out.failed.dat",
    }


@pytest.mark.parametrize("size", [300, 3000, 20_000, 70_000])
def test_a_full_disk_harms_no_earlier_output_or_checkpoint(size, tmp_path):
    flags = ["-d", written().dataset, "-o", tmp_path, "--checkpoint", tmp_path / "saved", "--report", "v,all"]
    corerun(*flags, "-e", 20)
    before = snapshot(tmp_path)
    done = limited(resource.RLIMIT_FSIZE, size, *flags, "-e", 60)
    assert done.returncode == 2 and "File too large" in done.stderr
    after = {name: data for name, data in snapshot(tmp_path).items() if "failed" not in name}
    assert after == before


def test_a_disk_that_fills_under_several_open_files_is_an_error(tmp_path):
    flags = ["-d", write_example(tmp_path), "-o", tmp_path, "--checkpoint", tmp_path / "saved", "-e", 400]
    flags += ["--checkpoint-every", 100, "--report", "v", "--report", "m_hh", "--report", "h_hh,dt=0.05"]
    corerun(*flags)
    whole = (tmp_path / "v.h5").stat().st_size
    for size in range(whole - 1, 0, -whole // 16):
        done = limited(resource.RLIMIT_FSIZE, size, *flags)
        assert done.returncode == 2 and "File too large" in done.stderr, size
    assert not list(tmp_path.rglob("*.partial"))


def test_a_missing_part_is_named(tmp_path):
    shutil.copytree(STORED / "checkpoint", tmp_path / "saved")
    part = sorted((tmp_path / "saved").glob("part-*"))[1]
    part.unlink()
    assert part.name in refusal("--restore", tmp_path / "saved", "-o", tmp_path)
