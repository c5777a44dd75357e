"""Several ranks give what one gives, to the last bit, and that is what NEURON gives."""

import functools
import re

import pytest

from support import BENCH, BUILD, COMMAND, CPU, GPU, assert_same, offload, read_spikes
from support.child import advance
from support.mpi import call_on_ranks, mpirun, needs_mpi, rank_command

pytestmark = needs_mpi

CELLS = 9
MODS = BENCH / "mod" / "gaps"
STOPS = [11.3, 40]  # spikes are on their way between ranks at the first


class Cell:
    def __init__(self, h, pc, gid, seed):
        self.soma, self.dendrite = h.Section(), h.Section()
        self.dendrite.connect(self.soma)
        self.soma.L = self.soma.diam = 15
        self.dendrite.L, self.dendrite.diam, self.dendrite.nseg = 100 + 10 * gid, 1, 1 + gid % 4
        self.soma.insert("hh")
        self.dendrite.insert("pas")
        self.synapse = h.ExpSyn(self.dendrite(0.2))
        self.synapse.tau = 1.5
        self.noise = h.NetStim()
        self.noise.start, self.noise.interval, self.noise.noise, self.noise.number = 0, 9, 1, 1e9
        self.noise.noiseFromRandom123(gid, seed, 0)
        self.keep = [h.NetCon(self.noise, self.synapse, 0, 0.1, 0.01)]
        pc.set_gid2node(gid, pc.id())
        pc.cell(gid, h.NetCon(self.soma(0.5)._ref_v, None, -15, 1, 0, sec=self.soma))
        self.v = h.Vector().record(self.soma(0.5)._ref_v)

    def listen(self, pc, gid):
        for offset, delay in [(1, 0.5), (2, 1.2345), (5, 7)]:
            netcon = pc.gid_connect((gid + offset) % CELLS, self.synapse)
            netcon.weight[0], netcon.delay = 0.001 * offset, delay
            self.keep.append(netcon)

    def couple(self, h, pc, gid):
        pc.source_var(self.soma(0.5)._ref_v, gid, sec=self.soma)
        for peer in (gid - 1, gid + 1):
            gap = h.BenchGap(self.soma(0.5))
            gap.g = 0.002
            pc.target_var(gap, gap._ref_vpeer, peer % CELLS)
            self.keep.append(gap)


def build(h, pc, seed=0):
    """Of four ranks, the first has no cells."""
    idle = pc.nhost() == 4
    cells = {
        gid: Cell(h, pc, gid, seed) for gid in range(CELLS) if idle + gid % (pc.nhost() - idle) == pc.id()
    }
    for gid, cell in cells.items():
        cell.listen(pc, gid)
    return cells


def couple(h, pc, cells):
    for gid, cell in cells.items():
        cell.couple(h, pc, gid)
    pc.setup_transfer()


def run(h, pc, cells):
    return advance(h, pc, {"stops": STOPS, "record": {f"v{gid}": cell.v for gid, cell in cells.items()}})


def without_and_with_gaps(h, pc):
    cells = build(h, pc)
    first = run(h, pc, cells)
    couple(h, pc, cells)
    return first, run(h, pc, cells)


def gathered(shares):
    spikes = sorted(spike for share in shares for spike in share["spikes"])
    return {"spikes": spikes, "record": {name: v for share in shares for name, v in share["record"].items()}}


@functools.cache
def results(ranks, device):
    shares = call_on_ranks(ranks, without_and_with_gaps, device=device, mods=MODS)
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


def test_the_command_fails_on_all_ranks_with_one_message(dataset, tmp_path):
    (tmp_path / "file").touch()  # only rank 0 looks at the outputs
    done = mpirun(2, COMMAND, "--mpi", "-d", dataset, "-e", 1, "-o", tmp_path / "file" / "out", check=False)
    assert done.returncode and done.stderr.count("corerun: ") == 1


@pytest.fixture
def three_gpus(mock_gpus):
    return mock_gpus | {"MOCK_CUDA_BUSY": 1}


def opened_gpus(output):
    return [int(gpu) for _, gpu in sorted(re.findall(r"rank (\d) opens GPU (\d)", output))]


@pytest.mark.parametrize(("flags", "gpus"), [([], [0, 1, 2, 0]), (["--num-gpus", 2], [0, 1, 0, 1])])
def test_the_commands_ranks_share_out_the_gpus(dataset, three_gpus, flags, gpus):
    done = mpirun(4, COMMAND, "--mpi", "--gpu", "-d", dataset, "-e", 1, *flags, env=three_gpus, check=False)
    assert opened_gpus(done.stdout) == gpus and done.stderr.count("opening the GPU") == 1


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
