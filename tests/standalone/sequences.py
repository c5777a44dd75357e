"""Random sequences of commands on a few folders, and a reader of every result that lies in them. For more of
them, from tests/:  python -m standalone.sequences FIRST_SEED COUNT"""

import collections
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

from support import COMMAND, environment

from .helpers import write_example

REPORTS = ["v,dt=1", "v,dt=2", "m_hh,dt=1"]  # each has two columns
OUTPUTS = ["job/out", "job/out", "other/out", "job/ck"]
CHECKPOINTS = ["job/ck", "job/ck", "other/ck", "far/away/ck"]
SPIKE = np.dtype([("time", "f8"), ("gid", "i8")])


def write_busy_model(folder):
    """The documented pair, and noisy NetStims that fire 80 spikes a ms, which depend on --seed."""
    model = write_example(folder)
    with h5py.File(model / "model.h5", "r+") as file:
        file["mechanisms/3/fields/dur"][()] = 1e9
        fields = {
            "interval": 0.1,
            "number": 1e12,
            "start": 0.0,
            "noise": 1.0,
            "ranvar": [[k, 1, 0, 0] for k in range(8)],
        }
        stims = file.create_group("mechanisms/6")
        stims.attrs.update(count=8, name="NetStim", kind="artificial")
        stims["field_names"] = list(fields)
        stims.create_group("fields").update(fields)
        del file["sources"]
        sources = file.create_group("sources")
        sources.attrs["count"] = 10
        refs = [[-1, 0, 0], [-1, 0, 1], *([6, 0, k] for k in range(8))]
        sources.update({"kind": [0, 0] + [1] * 8, "gid": list(range(10)), "ref": refs, "threshold": 0.0})
    return model


def spike_keys(times, gids):
    return set(zip(times.tolist(), gids.tolist()))


def frame_keys(name, frames):
    return {(name, frame.tobytes()) for frame in frames}


def checkpoint_results(file, folder):
    """Read as docs/formats.md describes it. A report's last frame is the state, which no output has yet."""
    results = file["results"]
    found = spike_keys(results["spikes/timestamps"][()], results["spikes/node_ids"][()])
    if "earlier_spikes" in results:
        about = results["earlier_spikes"].attrs
        spikes = np.fromfile(folder / about["file"].decode(), SPIKE, about["count"])
        assert len(spikes) == about["count"]
        found |= spike_keys(spikes["time"], spikes["gid"])
    for name, report in results.get("reports", {}).items():
        frames = np.fromfile(folder / report.attrs["file"].decode(), "f4", 2 * report.attrs["frames"])
        found |= frame_keys(name, frames.reshape(report.attrs["frames"], 2)[:-1])
    return found


def on_disk(root):
    """Every spike and frame below `root`, every line of out.dat, and the states of unfinished runs."""
    results, states = set(), {}
    for path in root.rglob("*.h5"):
        with h5py.File(path) as file:
            if path.name == "model.h5":
                results |= checkpoint_results(file, path.parent)
                if "delivered_to" not in file["results"].attrs:
                    states[path.parent] = (file["results"].attrs["run"], file.attrs["t"])
            elif "spikes" in file:
                results |= spike_keys(file["spikes/All/timestamps"][()], file["spikes/All/node_ids"][()])
            else:
                results |= frame_keys(path.stem, file["report/All/data"][()])
    for path in root.rglob("out*.dat"):
        results.update(path.read_text().splitlines())
    return results, states


def index_of(folder):
    path = folder / "model.h5"
    return path.stat().st_mtime_ns if path.exists() else None


class Sequence:
    def __init__(self, seed, model, root):
        self.random, self.model, self.root = random.Random(seed), model, root
        self.history, self.tally = [], collections.Counter()

    def checkpoints(self):
        return sorted(path.parent for path in self.root.rglob("model.h5"))

    def move_folder(self):
        source, target = self.random.sample(sorted({"job", "other", *OUTPUTS, *CHECKPOINTS}), 2)
        source, target = self.root / source, self.root / target
        if source.exists() and not target.exists() and source not in target.parents:
            action = self.random.choice([shutil.copytree, shutil.move])
            target.parent.mkdir(parents=True, exist_ok=True)
            action(source, target)
            self.history.append(f"{action.__name__} {source} {target}")
            self.tally[action.__name__] += 1

    def choose_run(self):
        """Returns flags, the time that the run starts at, and the checkpoint that it reads."""
        choose = self.random.choice
        flags = ["-o", self.root / choose(OUTPUTS), "--verbose", 1]
        for spec in {
            spec.split(",")[0]: spec for spec in self.random.sample(REPORTS, choose([0, 1, 2]))
        }.values():
            flags += ["--report", spec]
        if not self.checkpoints() or self.random.random() < 0.35:
            return [*flags, "-d", self.model, "--seed", choose([1, 2]), "-l", choose([6, 9])], 0, None
        source = choose(self.checkpoints())
        with h5py.File(source / "model.h5") as file:
            return [*flags, choose(["--restore"] * 5 + ["-d"]), source], file.attrs["t"], source

    def run(self):
        """Returns whether results may be discarded, and the folder whose state the run went on from."""
        flags, start, source = self.choose_run()
        ending = self.random.choice(["end"] * 4 + ["kill", "kill", "terminate", "full disk"])
        stopped = ending in ("kill", "terminate")
        checkpoint = self.random.choice(
            [self.root / self.random.choice(CHECKPOINTS), source or self.root / "job/ck"]
        )
        if stopped or self.random.random() < 0.7:
            flags += [
                "--checkpoint",
                checkpoint,
                *(["--checkpoint-every", 30] * (stopped or self.random.random() < 0.5)),
            ]
        if self.random.random() < 0.05:
            flags.append("--overwrite")
        flags += ["-e", start + (600 if stopped else self.random.choice([0, 7, 40, 130]))]
        size = self.random.randrange(1000, 200_000)
        limit = (
            (lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)))
            if ending == "full disk"
            else None
        )
        words, before = [str(word) for word in (COMMAND, *flags)], index_of(checkpoint)
        delay = self.random.uniform(0, 0.01)
        with subprocess.Popen(
            words, env=environment(), stderr=subprocess.PIPE, text=True, preexec_fn=limit
        ) as job:
            while stopped and job.poll() is None and index_of(checkpoint) == before:
                time.sleep(0.002)
            if stopped:
                time.sleep(delay)
                getattr(job, ending)()
            said = job.communicate()[1]
        self.history.append(f"{' '.join(words[1:])}: {ending}, exit {job.returncode} {said}")
        refused = job.returncode == 2 and ("File too large" in said or "--overwrite" in said)
        assert refused or job.returncode in (0, 3, -9, -15), "\n".join(self.history)
        self.tally.update([f"exit {job.returncode}", *["set aside"] * ("replaced-" in said)])
        return "--overwrite" in flags, source if "--restore" in flags and source == checkpoint else None

    def check(self, length=8):
        results, states = set(), {}
        for _ in range(length):
            if self.history and self.random.random() < 0.5:
                self.move_folder()
                states = on_disk(self.root)[1]
            discards, continued = self.run()
            later, later_states = on_disk(self.root)
            states.pop(continued, None)
            lost = (results - later) | (set(states.values()) - set(later_states.values()))
            assert discards or not lost, "\n".join([*self.history, f"lost {len(lost)}, such as {lost.pop()}"])
            results, states = later, later_states
        return self.tally


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    tally = collections.Counter()
    with tempfile.TemporaryDirectory() as scratch:
        model = write_busy_model(scratch)
        for seed in range(first, first + count):
            with tempfile.TemporaryDirectory() as root:
                tally += Sequence(seed, model, Path(root)).check()
    print(dict(tally))
