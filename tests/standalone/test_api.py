"""The C API, from C."""

import h5py

from standalone.helpers import assert_spikes, write_example, written
from support import BUILD, ROOT, corerun, read_spikes, run


def build(source, folder):
    program = folder / source.stem
    linking = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lcorerun", "-lm"]
    run("cc", "-std=c99", "-pedantic-errors", f"-I{ROOT / 'include'}", source, "-o", program, *linking)
    return program


def test_every_call_and_its_misuse(tmp_path):
    failing = write_example(tmp_path)
    with h5py.File(failing / "model.h5", "r+") as file:
        file["weights/value"][0], file["connections/delay"][()] = float("inf"), 30
    program = build(ROOT / "tests" / "standalone" / "api.c", tmp_path)
    version = run(program, written().dataset, failing, cwd=tmp_path).stdout
    assert corerun("--version").stdout == f"corerun {version}"
    assert_spikes(read_spikes(tmp_path / "legs" / "out.h5"), written().spikes)


def test_the_example_of_the_docs(tmp_path):
    source = tmp_path / "example.c"
    source.write_text((ROOT / "docs" / "c-api.md").read_text().split("```c\n")[1].split("```")[0])
    assert run(build(source, tmp_path), written().dataset).stdout == f"{len(written().spikes)} spikes\n"
