"""A waveform that is played into many targets is stored once, and still gives NEURON's results."""

import h5py
import pytest

from standalone import played
from standalone.helpers import assert_spikes, refusal, simulate
from support import call
from support.mpi import needs_mpi


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    dataset = tmp_path_factory.mktemp("played") / "dataset"
    return dataset, call(played.run, dataset)


def test_a_dataset_and_its_checkpoints_hold_each_series_once(written, device, tmp_path):
    dataset, want = written
    simulate(dataset, tmp_path, "--checkpoint", tmp_path / "ck", tstop=23.3, device=device)
    assert_spikes(simulate(None, tmp_path, "--restore", tmp_path / "ck", device=device), want)
    for folder in (dataset, tmp_path / "ck"):
        with h5py.File(folder / "model.h5") as file:
            assert file.attrs["version"] == 2 and file["plays"].attrs["count"] == played.CELLS
            # Times and two waves: whole for interpolation, and what is left of them for steps.
            assert len(file["play_series/value"]) <= 6 * played.POINTS


@needs_mpi
def test_ranks_read_the_series_of_their_own_plays(written, tmp_path):
    simulate(written[0], tmp_path, "--checkpoint", tmp_path / "ck", tstop=23.3, ranks=2)
    assert_spikes(simulate(None, tmp_path, "--restore", tmp_path / "ck"), written[1])


def test_a_play_beyond_the_series_is_refused(written, tmp_path):
    (tmp_path / "model.h5").write_bytes((written[0] / "model.h5").read_bytes())
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        file["plays/first_value"][0] = len(file["play_series/value"]) - 1
    assert "do not lie in play_series" in refusal("-d", tmp_path, "-o", tmp_path)
