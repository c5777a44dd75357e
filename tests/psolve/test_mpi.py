"""Several ranks give what one gives, to the last bit, and that is what NEURON gives."""

import re

import pytest

from psolve.ring import CELLS, MODS, build, couple
from support import BUILD, COMMAND, CPU, GPU, assert_same, cache_by_compiler, offload, process, read_spikes
from support.child import advance
from support.mpi import call_on_ranks, mpirun, needs_mpi, rank_command

pytestmark = needs_mpi

STOPS = [11.3, 40]  # spikes are on their way between ranks at the first


def run(h, pc, cells):
    import corerun

    record = {f"v{gid}": cell.v for gid, cell in cells.items()}
    if 0 in cells:  # with several ranks, the next cell is on another
        target, record["heard"] = h.ExpSyn(cells[0].dendrite(0.5)), h.Vector()
        listener = pc.gid_connect(1, target)
        listener.active(False)
        if 1 not in cells:
            listener.record(record["heard"])
    result = advance(h, pc, {"stops": STOPS, "record": record})
    if 0 in cells and 1 in cells:
        result["record"]["heard"] = [time for gid, time in result["spikes"] if gid == 1]
    segments = sum(1 + cell.dendrite.nseg for cell in cells.values())
    return result | {"ranks": pc.nhost(), "segments": segments, "run": corerun.last_run()}


def without_and_with_gaps(h, pc):
    cells = build(h, pc)
    first = run(h, pc, cells)
    couple(h, pc, cells)
    return first, run(h, pc, cells)


def gathered(shares):
    spikes = sorted(spike for share in shares for spike in share["spikes"])
    return {"spikes": spikes, "record": {name: v for share in shares for name, v in share["record"].items()}}


@cache_by_compiler
def results(ranks, device):
    shares = call_on_ranks(ranks, without_and_with_gaps, device=device, mods=MODS)
    for share in (share for cases in shares for share in cases):
        assert share["ranks"] == ranks
        assert not device or share["run"]["segments"] == share["segments"], "each rank runs its own cells"
    return [gathered(case) for case in zip(*shares)]


def test_the_exchange_itself():
    program = BUILD / "tests" / "unit" / "test_mpi_exchange"
    if not program.exists():
        pytest.skip("needs the unit tests")
    assert "rank 2 of 3" in mpirun(3, program).stdout


def test_two_ranks_give_neurons_result(device):
    without, with_gaps = results(1, None)
    assert len(without["spikes"]) > 2 * CELLS and without["spikes"] != with_gaps["spikes"]
    for want, got in zip(results(1, None), results(2, device)):
        assert_same(want, got)


@pytest.mark.parametrize("ranks", [1, 3, 4])
def test_the_number_of_ranks_does_not_matter(ranks):
    for want, got in zip(results(2, CPU), results(ranks, CPU)):
        assert_same(want, got, exact=True)


def in_subworlds(h, pc):
    pc.subworlds(2)
    return run(h, pc, build(h, pc, seed=pc.id_world() // 2))


def test_subworlds_keep_to_themselves():
    """Three ranks make subworlds of two and of one, which use the same gids for different runs."""
    want, got = (call_on_ranks(3, in_subworlds, device=device, mods=MODS) for device in (None, CPU))
    assert gathered(want[:2])["spikes"] != want[2]["spikes"]
    assert_same(gathered(want[:2]), gathered(got[:2]))
    assert_same(want[2], got[2])


def write_dataset(h, pc, folder):
    import corerun

    cells = build(h, pc)
    couple(h, pc, cells)
    pc.set_maxstep(10)
    h.finitialize(-65)
    corerun.write_dataset(folder)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    call_on_ranks(2, write_dataset, folder, mods=MODS)
    return folder


def test_the_command_reads_a_dataset_on_other_ranks_than_wrote_it(dataset, tmp_path):
    mpirun(3, COMMAND, "--mpi", "-d", dataset, "-e", STOPS[-1], "-o", tmp_path)
    want = {"spikes": results(1, None)[1]["spikes"]}
    assert_same(want, {"spikes": read_spikes(tmp_path / "out.h5")})


SERIAL_MPI = """
#include <string.h>
int MPI_Get_library_version(char *text) { return !strcpy(text, "MPICH"); }
int MPI_Initialized(int *flag) { *flag = 1; return 0; }
int MPI_Comm_size(int communicator, int *size) { *size = 1; return 0; }
int MPI_Iallgather(void *mine, int words, int type, void *all) { return !memcpy(all, mine, 8 * words); }
int MPI_Allgatherv(void *mine, int words, int type, void *all) { return !memcpy(all, mine, 8 * words); }
"""
IDLE_CALLS = "Init_thread Finalize Finalized Error_string Comm_dup Comm_split_type Comm_free Comm_rank Wait"


def test_a_library_with_only_the_calls_that_are_needed_serves(dataset, tmp_path):
    source, library = tmp_path / "serial.c", tmp_path / "libserial.so"
    source.write_text(
        SERIAL_MPI + "".join(f"int MPI_{name}() {{ return 0; }}\n" for name in IDLE_CALLS.split())
    )
    process.run("cc", "-shared", "-fPIC", "-o", library, source)
    process.corerun("--mpi", "--mpi-lib", library, "-d", dataset, "-e", STOPS[-1], "-o", tmp_path)
    assert_same({"spikes": results(1, None)[1]["spikes"]}, {"spikes": read_spikes(tmp_path / "out.h5")})


def test_the_command_fails_on_all_ranks_with_one_message(dataset, tmp_path):
    (tmp_path / "file").touch()  # only rank 0 looks at the outputs
    done = mpirun(2, COMMAND, "--mpi", "-d", dataset, "-e", 1, "-o", tmp_path / "file" / "out", check=False)
    assert done.returncode and done.stderr.count("corerun: ") == 1


@pytest.fixture
def three_gpus(mock_gpus):
    return mock_gpus | {"MOCK_CUDA_BUSY": 1}


def opened_gpus(output):
    return [int(gpu) for _, gpu in sorted(re.findall(r"rank (\d) opens GPU (\d)", output))]


@pytest.mark.parametrize(
    ("flags", "gpus"), [([], [0, 0, 1, 1, 2, 2, 0]), (["--num-gpus", 2], [0, 0, 1, 1, 0, 1])]
)
def test_the_commands_ranks_share_out_the_gpus(dataset, three_gpus, flags, gpus):
    """The GPUs are busy, so each leader tries twice: for the merged model, and then for its own."""
    done = mpirun(4, COMMAND, "--mpi", "--gpu", "-d", dataset, "-e", 1, *flags, env=three_gpus, check=False)
    assert opened_gpus(done.stdout) == gpus and done.stderr.count("opening the GPU") == 1


def test_only_the_first_of_the_ranks_on_a_gpu_opens_it(dataset, mock_gpus):
    command = [COMMAND, "--mpi", "--gpu", "-d", dataset, "-e", 1, "--num-gpus", 2, "--model-stats"]
    done = mpirun(4, *command, env=mock_gpus)
    assert opened_gpus(done.stdout) == [0, 1] and "the 2 on this GPU run as one model" in done.stdout


def open_gpus_in_subworlds(h, pc):
    pc.mpiabort_on_error(0)
    with pytest.raises(RuntimeError):
        in_subworlds(h, pc)


def test_subworlds_share_out_the_gpus(three_gpus, tmp_path):
    command = rank_command(open_gpus_in_subworlds, [], tmp_path)
    assert opened_gpus(mpirun(4, *command, device=GPU, env=three_gpus, mods=MODS).stdout) == [0, 1, 2, 0]


def fail_on_the_last_rank(h, pc):
    cells = build(h, pc)
    if pc.id() == pc.nhost() - 1:
        clamp = h.IClamp(next(iter(cells.values())).soma(0.5))
        clamp.delay, clamp.dur, clamp.amp = 3, 1, float("inf")
    pc.set_maxstep(10)
    h.finitialize(-65)
    offload()
    pc.psolve(1e6)


def test_a_failure_on_one_rank_ends_all_with_one_message():
    with pytest.raises(AssertionError, match="exit") as failure:
        call_on_ranks(3, fail_on_the_last_rank, device=CPU, mods=MODS)
    assert str(failure.value).count("NaN or infinite") == 1
