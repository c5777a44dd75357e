"""Random streams that are seeded anew, by every way in, and repeated trials with scop_random."""

import functools
import os

import pytest

from support import CPU, cache_by_compiler, call, corerun, read_spikes

MODS = {
    "dice.mod": """
: Draws once for each input, from a RANDOM, a bare stream and a hoc Random, and fires after a time that all
: three set. An input with a negative weight gives the RANDOM new ids.
NEURON {
    ARTIFICIAL_CELL Dice
    RANDOM own
    POINTER bare, held
    RANGE wait, scale
    THREADSAFE
}
PARAMETER { scale = 1 }
ASSIGNED { bare held wait }
NET_RECEIVE(w) {
    if (flag == 1) {
        net_event(t)
    } else if (w < 0) {
        random_setids(own, -w, 8, 9)
    } else {
        wait = scale * (random_uniform(own) + others()) / 4
        net_send(wait, 1)
    }
}
FUNCTION others() {
    VERBATIM
    _lothers = nrnran123_dblpick((nrnran123_State*)_p_bare) + nrn_random_pick((Rand*)_p_held);
    ENDVERBATIM
}
PROCEDURE use() {
    VERBATIM
    *(nrnran123_State**)&_p_bare = nrnran123_newstream((uint32_t)*getarg(1), 5, 6);
    *(Rand**)&_p_held = nrn_random_arg(2);
    ENDVERBATIM
}
""",
    "hiss.mod": """
NEURON { SUFFIX hiss RANGE sum, scale }
PARAMETER { scale = 1 }
ASSIGNED { sum }
INITIAL { sum = 0 }
BREAKPOINT { SOLVE draw }
PROCEDURE draw() { sum = sum + scale * (normrand(0, 1) + exprand(1) + poisrand(2) + scop_random()) }
PROCEDURE reseed(x) { set_seed(x) }
""",
}
TSTOP = 16


class Table:
    """Four Dice, each at another word of its block, and a NetStim. Nothing calls set_seq after set_ids."""

    def __init__(self, reseeding_input):
        from neuron import h

        h.load_file("stdrun.hoc")
        h.Random().Random123_globalindex(0)
        self.h, self.pc, self.keep = h, h.ParallelContext(), []
        self.pc.gid_clear()
        self.soma, self.clock, self.once, self.noisy = h.Section(), h.NetStim(), h.NetStim(), h.NetStim()
        self.clock.start, self.clock.interval, self.clock.number = 0.31, 1, 1e9
        self.once.start, self.once.number = reseeding_input, 1
        self.noisy.start, self.noisy.interval, self.noisy.number, self.noisy.noise = 0, 1, 1e9, 1
        self.noisy.noiseFromRandom123(1, 2, 3)
        self.dice = [h.Dice() for _ in range(4)]
        for k, dice in enumerate(self.dice):
            held = h.Random()
            held.Random123(k, 3, 4)
            held.uniform(0, 1)
            dice.use(k, held)
            dice.own.set_ids(k, 1, 2).set_seq(k).set_ids(k, 3, 7)
            links = h.NetCon(self.clock, dice, 0, 1, 1), h.NetCon(self.once, dice, 0, 1, -1 - k)
            self.keep += [held, *links]
        for gid, source in enumerate([*self.dice, self.noisy]):
            self.pc.set_gid2node(gid, 0)
            self.pc.cell(gid, h.NetCon(source, None))
        self.times, self.gids = h.Vector(), h.Vector()
        self.pc.spike_record(-1, self.times, self.gids)
        self.pc.set_maxstep(10)

    def spikes(self):
        return sorted(zip(self.gids, self.times))


def reseed_between_runs(offloaded):
    """Some runs end within a stale block, and NEURON goes on from each with draws of its own."""
    import corerun

    table = Table(reseeding_input=9)
    h, draws = table.h, []
    if offloaded:
        corerun.enable(gpu=os.environ["CORERUN_TEST_DEVICE"] == "gpu", strict=True)
    h.finitialize(-65)
    for k, stop in enumerate((2, 4, 5, 6, 11, 12, 20)):
        h.continuerun(stop)
        assert not offloaded or (corerun.last_run()["steps"] and not corerun.last_run()["neuron_steps"])
        draws += [table.dice[k % 4].own.uniform(), table.keep[3 * (k % 4)].repick()]
        if stop in (4, 11):
            h.Random().Random123_globalindex(stop)
        if stop in (5, 11):
            table.dice[0].own.set_ids(stop, 0, 0)
        if stop == 5:
            table.dice[1].own.set_seq(2)
    return [table.spikes(), draws, [dice.own.get_seq() for dice in table.dice]]


@functools.cache
def reseeded_in_neuron():
    return call(reseed_between_runs, False, mods=MODS)


def test_new_ids_and_a_new_global_index_take_effect_with_the_next_block(device):
    want = reseeded_in_neuron()
    got = call(reseed_between_runs, True, device=device, mods=MODS, expect_engine=False)
    assert len(want[0]) > 80 and got[1:] == want[1:]
    assert_same_spikes(want[0], got[0])


def assert_same_spikes(want, got):
    assert [gid for gid, _ in got] == [gid for gid, _ in want]
    assert [time for _, time in got] == pytest.approx([time for _, time in want], rel=0, abs=1e-9)


def save_and_sweep(folder):
    import corerun

    table = Table(reseeding_input=5)
    table.h.Random().Random123_globalindex(3)
    (copy, _) = corerun.sweep(TSTOP, [(table.dice[0]._ref_scale, [1, 0.5])])
    table.h.finitialize(-65)
    corerun.write_dataset(folder)
    table.pc.psolve(TSTOP)
    return table.spikes(), sorted(zip(copy.spike_gids.tolist(), copy.spike_times.tolist()))


def test_stale_blocks_reach_sweeps_datasets_and_checkpoints(tmp_path):
    want, swept = call(save_and_sweep, tmp_path / "model", mods=MODS)
    assert len(want) > 60
    assert_same_spikes(want, swept)
    common = "--allow-verbatim", "-o", tmp_path / "out"
    corerun("-d", tmp_path / "model", "-e", 2, "--checkpoint", tmp_path / "saved", *common)
    corerun("--restore", tmp_path / "saved", "-e", TSTOP, *common)
    assert_same_spikes(want, read_spikes(tmp_path / "out" / "out.h5"))


def repeat_trials():
    from neuron import h

    import corerun

    h.load_file("stdrun.hoc")
    corerun.enable(strict=True)
    cells, ends = [h.Section().insert("hiss") for _ in range(2)], {}
    for mcell in 0, 1:
        h.use_mcell_ran4(mcell)
        sums = ends[f"runs {mcell}"] = []
        for seed in (*range(1, 7), 1):
            h.reseed_hiss(seed)
            for _ in range(4):
                h.run()
                assert corerun.last_run()["steps"] == 200
                sums += [cell.sum_hiss for cell in cells]
    ends["sweeps"] = []
    for seed in 1, 2, 1:
        h.reseed_hiss(seed)
        middle = cells[0](0.5)
        (copy,) = corerun.sweep(1, [(middle._ref_scale_hiss, [1])], [middle._ref_sum_hiss])
        ends["sweeps"].append(copy.traces[0, -1])
    return ends


@cache_by_compiler
def trials():
    return call(repeat_trials, device=CPU, mods=MODS, expect_engine=False)


@pytest.mark.parametrize("mcell", [0, 1])
def test_every_trial_of_every_seed_differs_and_a_seed_repeats_its_trials(mcell):
    sums = trials()[f"runs {mcell}"]
    assert len(set(sums[:-8])) == 48 and sums[-8:] == sums[:8]
    steps, variance = 48 * 200, 1 + 1 + 2 + 1 / 12
    assert abs(sum(sums[:-8]) / steps - 3.5) < 4 * (variance / steps) ** 0.5


def test_set_seed_reaches_a_sweep():
    first, second, again = trials()["sweeps"]
    assert first == again != second
