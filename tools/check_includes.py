"""Checks that each folder of the library includes only the folders that it may. Part of tools/lint."""

import re
import sys
from pathlib import Path

BASE = ["coreengine/base/"]
MODEL = [*BASE, "coreengine/model/"]
TRANSLATOR = ["nmodl_out/nmodl.h"]
ENGINE = [*MODEL, "coreengine/comm/", "coreengine/engine.h", "coreengine/options.h"]  # its public part
ADJOINT = ["coreengine/adjoint.h"]
CODEGEN = [*MODEL, *TRANSLATOR, "coreengine/codegen/", "mechanisms/"]
PLAN = [*CODEGEN, "coreengine/kernel/", "coreengine/plan/"]
BACKEND = [
    *PLAN,
    "coreengine/prebuilt/",
    "coreengine/jit/",
    "coreengine/comm/",
    "coreengine/options.h",
    "coreengine/backend/",
]
REPORT = [*ENGINE, "io/settings/", "io/hdf5/", "io/report/"]
OUTPUT = [*REPORT, "io/dataset/", "io/output/"]
SIMULATION = [*OUTPUT, *TRANSLATOR, "io/nrncore/", "io/simulation/"]
NEURON = ["coreengine/sweep/", "io/mpi/", "io/neuron/"]
MACHINE = ["coreengine/jit/", "coreengine/backend/cuda_driver.h", "io/neuron/abi/versions.h"]  # for doctor
TRANSLATOR_CORE = [*TRANSLATOR, "nmodl_out/core/"]

# What a folder may include besides its own files and include/. A folder that is missing here is an error.
MAY_INCLUDE = {
    "coreengine": [*MODEL, "coreengine/comm/"],
    "coreengine/base": [],
    "coreengine/comm": BASE,
    "coreengine/kernel": ["mechanisms/"],
    "coreengine/model": [*BASE, *TRANSLATOR, "coreengine/kernel/rule.h", "coreengine/kernel/lineage.h"],
    "coreengine/codegen": CODEGEN,
    "coreengine/plan": PLAN,
    "coreengine/jit": BASE,
    "coreengine/interpolation": [*TRANSLATOR, "mechanisms/"],
    "coreengine/prebuilt": ["coreengine/kernel/"],
    "coreengine/in_place": [*BASE, *TRANSLATOR, "coreengine/jit/", "coreengine/kernel/", "mechanisms/"],
    "coreengine/backend": BACKEND,
    "coreengine/runtime": [*BACKEND, *ENGINE, *ADJOINT, "coreengine/interpolation/"],
    "coreengine/sweep": [*ENGINE, *ADJOINT, *TRANSLATOR],
    "io/settings": ENGINE,
    "io/hdf5": BASE,
    "io/mpi": [*BASE, "coreengine/comm/"],
    "io/dataset": [*ENGINE, "io/hdf5/"],
    "io/nrncore": [*ENGINE, *TRANSLATOR],
    "io/report": REPORT,
    "io/output": OUTPUT,
    "io/simulation": SIMULATION,
    "io/cli": [*SIMULATION, *MACHINE, "io/mpi/"],
    "io/neuron/abi": BASE,
    "io/neuron/snapshot": [*ENGINE, *TRANSLATOR, "mechanisms/", "io/neuron/abi/", "io/nrncore/"],
    "io/neuron/in_place": [*BASE, "coreengine/in_place/", "io/neuron/abi/", "io/neuron/snapshot/"],
    "io/neuron/watch": [*BASE, "io/neuron/abi/"],
    "io/neuron/driver": [*SIMULATION, *NEURON],
    "io/python": [*SIMULATION, *NEURON],
    "mechanisms": [],
    "nmodl_out": TRANSLATOR_CORE,
    "nmodl_out/core": TRANSLATOR,
    "nmodl_out/parse": TRANSLATOR_CORE,
    "nmodl_out/verbatim": TRANSLATOR_CORE,
    "nmodl_out/lower": TRANSLATOR_CORE,
    "nmodl_out/optimise": TRANSLATOR_CORE,
    "nmodl_out/adjoint": [*TRANSLATOR_CORE, "nmodl_out/optimise/"],
    "nmodl_out/print": [*TRANSLATOR_CORE, "nmodl_out/optimise/"],
}


def faults_of(root: Path, path: Path) -> list[str]:
    name = path.relative_to(root)
    folder = name.parent.as_posix()
    if folder not in MAY_INCLUDE:
        return [f"{name}: tools/check_includes.py has no row for {folder}/"]
    allowed = tuple(MAY_INCLUDE[folder])
    return [
        f"{name}: {folder}/ may not include {header}"
        for header in re.findall(r'^#\s*include "([^"]+)"', path.read_text(), re.MULTILINE)
        if not (Path(header).parent == name.parent or header.startswith(allowed))
        and not (root / "include" / header).exists()
    ]


def main(root: Path) -> int:
    tops = sorted({folder.split("/")[0] for folder in MAY_INCLUDE})
    paths = [path for top in tops for path in sorted((root / top).rglob("*.[ch]"))]
    faults = [fault for path in paths for fault in faults_of(root, path)]
    print(*faults, sep="\n", end="\n" if faults else "", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]))
