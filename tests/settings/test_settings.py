"""Every way in against every flag, from the table that `corerun flags` prints."""

import json
from pathlib import Path

import libsonata
import pytest

from settings import ways
from support import ROOT, call, corerun, difference

TABLE = corerun("flags").stdout
HEAD, _, *ROWS = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in TABLE.splitlines())
ENGINE_WAYS = "a run", "psolve", "the layer"

# What NEURON must be given, to have the result that a flag should give.
IN_NEURON = {
    "": {},
    "tstop": {"tstop": 20},
    "dt": {"dt": 0.01},
    "celsius": {"celsius": 16},
    "late celsius": {"celsius": 16, "late": True},
    "voltage": {"voltage": -90},
    "seed": {"seed": 7},
    "binqueue": {"binqueue": 1},
    "pattern": {"pattern": True},
    "forwardskip": {"skip": 500},
}


class Attempt:
    def __init__(self, way, result, references):
        self.way, self.references = way, references
        self.failed, self.output, self.place = result["failed"], result["output"], Path(result["place"])
        self.spikes, self.figures = result.get("spikes"), result.get("figures")

    def gives(self, name):
        return not self.failed and not difference(self.references[name], {"spikes": self.spikes})

    def prints(self, text):
        return not self.failed and text in self.output

    def fails(self, text):
        return self.failed and text in self.output

    def wrote(self, pattern):
        return self.gives("") and any(self.place.glob(pattern))

    def reports(self, path):
        frames = libsonata.ElementReportReader(self.place / path)["All"].get().data
        return self.gives("") and frames.shape == (ways.TSTOP * 40, 2)

    def plans(self, text):
        """For options of the engine, which do not change results: where the plan is shown, it has `text`."""
        if self.way in (*ENGINE_WAYS, "info"):
            return self.prints(text)
        return self.is_unchanged()

    def is_unchanged(self):
        return self.gives("") if self.spikes else not self.failed

    def changes(self, name, shown=None):
        """For overrides. psolve cannot initialise the model, and says so."""
        if self.way == "info":
            return self.prints(shown)
        if self.way == "psolve" and name == "celsius":
            return self.gives("late celsius") and self.prints("initialised before --celsius")
        if self.way == "psolve" and name == "seed":
            return not self.gives("") and self.prints("initialised before --seed")
        if self.way == "psolve" and name == "voltage":
            return self.fails("--voltage is -90 mV")
        return self.gives(name)


def summary_of(it):
    return json.loads((it.place / "summary.json").read_text())


# For each flag: a value, flags that it needs to show an effect where it is obeyed, and that effect.
PROBES = {
    "datpath": ("nowhere", "", lambda it: it.fails("nowhere: No such file")),
    "tstop": ("20", "", lambda it: it.gives("tstop")),
    "outpath": ("there", "--report v", lambda it: it.reports("there/v.h5")),
    "gpu": ("", "--exact", lambda it: "--exact runs on the CPU only" in it.output),
    "threads": ("3", "--verbose 3", lambda it: it.plans("3 threads")),
    "threading": ("", "--verbose 3", lambda it: it.plans("5 threads")),
    "exact": ("", "--emulate-gpu", lambda it: "--exact runs on the CPU only" in it.output),
    "mod": ("nowhere", "", lambda it: it.fails("--mod nowhere")),
    "allow-verbatim": ("", "", Attempt.is_unchanged),  # test_nrncore.py has a model that needs it
    "dt": ("0.01", "", lambda it: it.changes("dt", "dt 0.01 ms")),
    "celsius": ("16", "", lambda it: it.changes("celsius", "16 degC")),
    "voltage": ("-90", "", lambda it: it.changes("voltage", "at -90 mV")),
    "seed": ("7", "", lambda it: it.changes("seed")),
    "forwardskip": ("500", "", lambda it: it.changes("forwardskip")),
    "binqueue": ("", "", lambda it: it.changes("binqueue")),
    "pattern": ("{folder}/inputs", "", lambda it: it.changes("pattern")),
    "filesdat": ("nowhere", "", lambda it: it.fails("nowhere: No such file")),
    "report": ("v", "", lambda it: it.reports("v.h5")),
    "report-conf": ("nowhere", "", lambda it: it.fails("nowhere: No such file")),
    "prcellgid": ("1", "--outpath there", lambda it: it.wrote("there/1_cpu_t30.000000.corenrn")),
    "checkpoint": ("ck", "", lambda it: it.wrote("ck/model.h5")),
    "checkpoint-every": ("5", "", lambda it: it.fails("--checkpoint-every needs --checkpoint")),
    "overwrite": ("", "", Attempt.is_unchanged),  # test_never_lost.py has results to discard
    "restore": ("{folder}/saved", "", lambda it: it.spikes and min(t for _, t in it.spikes) > 10),
    "mpi": ("", "--mpi-lib nowhere", lambda it: it.gives("") if it.way == "psolve" else it.fails("nowhere")),
    "mpi-lib": ("nowhere", "--mpi", lambda it: it.fails("nowhere")),
    "skip-mpi-finalize": ("", "", Attempt.is_unchanged),
    "num-gpus": ("1", "", Attempt.is_unchanged),  # test_mpi.py shares GPUs out
    "separate-ranks": ("", "", Attempt.is_unchanged),  # test_shared_gpu.py has ranks
    "target": ("abacus", "", lambda it: it.fails("'abacus' names neither a GPU nor a processor")),
    "read-config": (
        "{folder}/warm.conf",
        "",
        lambda it: (
            it.prints("--celsius has no effect")
            if it.way in ("check", "compare")
            else it.changes("celsius", "16 degC")
        ),
    ),
    "write-config": (
        "saved.conf",
        "--threads 2",
        lambda it: "threads=2" in (it.place / "saved.conf").read_text(),
    ),
    "summary": ("summary.json", "", lambda it: summary_of(it)["steps"] == ways.TSTOP * 40),
    "verbose": ("2", "", lambda it: it.prints("  spikes  ") if it.way in ENGINE_WAYS else it.is_unchanged()),
    "model-stats": ("", "", lambda it: it.prints("ExpSyn") and it.prints("device: CPU")),
    "version": ("", "", lambda it: it.prints("corerun 0.")),
    "help": ("", "", lambda it: it.prints("usage: corerun")),
    "skip-write-model-to-disk": ("", "", lambda it: it.fails("holds no model") or it.way != "psolve"),
    "emulate-gpu": ("", "--exact", lambda it: "--exact runs on the CPU only" in it.output),
    "tile-nodes": ("1", "--verbose 3", lambda it: it.plans("tiles: 3,")),
    "event-capacity": ("1", "", Attempt.is_unchanged),  # test_determinism.py shows that buffers grow
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("models")
    (result,) = call(ways.attempt_all, "write", path, [""], path / "scratch")
    assert not result["failed"], result["output"]
    return path


@pytest.fixture(scope="module")
def references(folder):
    results = call(ways.attempt_all, "NEURON", folder, list(IN_NEURON.values()), folder / "neuron")
    found = dict(zip(IN_NEURON, results))
    for name, result in found.items():
        assert result["spikes"] and (not name or difference(found[""], result)), f"{name} changes nothing"
    return found


@pytest.mark.parametrize("way", HEAD[1:])
def test_a_flag_is_obeyed_or_named(way, folder, references, tmp_path):
    verdicts = {row[0].removeprefix("--"): row[HEAD.index(way)] for row in ROWS}
    assert verdicts.keys() == PROBES.keys(), "every flag needs a probe"
    all_flags = [
        f"--{flag} {value.format(folder=folder)} {more if verdicts[flag] == 'yes' else ''}"
        for flag, (value, more, _) in PROBES.items()
    ]
    results = call(ways.attempt_all, way, folder, all_flags, tmp_path, env={"OMP_NUM_THREADS": 5})
    wrong = []
    for (flag, (_, _, effect)), result in zip(PROBES.items(), results):
        it = Attempt(way, result, references)
        if verdicts[flag] == "yes":
            holds = effect(it) and f"--{flag} has no effect" not in it.output
        elif verdicts[flag] == "error":
            holds = it.fails(f"--{flag} does not apply to {way}") and not any(it.place.iterdir())
        else:
            holds = it.prints(f"--{flag} has no effect on {way}") and it.is_unchanged()
        if not holds:
            wrong.append(f"--{flag} ({verdicts[flag]}): {it.spikes} {it.output[-600:]}")
    assert not wrong, "\n".join(wrong)


def test_the_manual_has_the_table():
    assert TABLE in (ROOT / "docs" / "command-line.md").read_text()
