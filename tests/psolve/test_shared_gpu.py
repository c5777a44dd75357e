"""Ranks that share a GPU run as one model, and each still gets what NEURON gives it."""

import os
import signal
import subprocess
import warnings

import pytest

from psolve import ring
from support import EMULATED, GPU, ROOT, assert_same
from support.child import advance
from support.mpi import call_on_ranks, needs_mpi

pytestmark = needs_mpi

FROM_RANGE = """
NEURON { SUFFIX from_range NONSPECIFIC_CURRENT i RANGE half }
PARAMETER { half = -45 }
ASSIGNED { v i }
BREAKPOINT { i = 1e-4 * opening(v) * (v + 80) }
FUNCTION opening(u) {
    TABLE FROM -100 TO 50 WITH 150
    opening = 1 / (1 + exp((half - u) / 6))
}
"""
MODS = [
    ring.MODS,
    ROOT / "tests" / "cases" / "global_written",
    ROOT / "tests" / "bridge" / "flip.mod",
    ROOT / "tests" / "mod" / "explicit" / "carried.mod",
    ROOT / "tests" / "mod" / "verbatim" / "serialised.mod",
    {"from_range.mod": FROM_RANGE},
]
DEVICES = [pytest.param(EMULATED, id="emulated"), pytest.param(GPU, id="gpu", marks=pytest.mark.gpu)]


def on_ranks(ranks, function, device, *args, gpus=1):
    """The function enables the layer itself, so that NEURON's own results come from the same processes."""
    flags = [*device.flags, "--num-gpus", gpus]
    return call_on_ranks(ranks, function, *args, flags=flags, mods=MODS)


def run(h, pc, model, layer):
    import corerun

    (corerun.enable(strict=True) if layer else corerun.disable())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = advance(h, pc, model, layer="psolve")
    return result | {"account": corerun.last_run(), "warnings": [str(one.message) for one in caught]}


def furnish(h, pc, cells):
    """Gives the ranks different mechanisms and recordings, with state of every kind."""
    record, keep, final = {}, [], []
    times, strengths = h.Vector([0, 8.8, 17]), h.Vector([0.02, 0.01, 0.05])
    h.CVode().use_fast_imem(bool(cells))  # NEURON aborts on a rank that has none
    for gid, cell in cells.items():
        record[f"v{gid}"] = cell.v
        record[f"m{gid}"] = h.Vector().record(cell.soma(0.5)._ref_m_hh, 0.7)
        if gid % 3:
            cell.soma.insert("pscratch")
            flip, clamp = h.Flip(cell.soma(0.5)), h.IClamp(cell.dendrite(0.5))
            flip.noise.set_ids(gid, 1, 2)
            link = pc.gid_connect((gid + 1) % ring.CELLS, flip)
            link.weight[0], link.weight[1], link.delay, clamp.dur = 1, 1.7, 2 + gid, 1e9
            strengths.play(clamp, clamp._ref_amp, times, gid % 2)
            keep += [flip, clamp, link]
            final += [flip._ref_ups, flip._ref_timeouts, flip._ref_echoes, link._ref_weight[2]]
            final.append(h._ref_binf_pscratch)
        if gid == 4:  # gid 5 is on another rank, and so is gid 0
            record["current"] = h.Vector().record(cell.soma(0.5)._ref_i_membrane_)
            for other in 5, 0:
                keep.append(pc.gid_connect(other, cell.synapse))
                keep[-1].record(record.setdefault(f"heard{other}", h.Vector()))

    def from_zero():
        return {k: [0, ref[0]] for k, ref in enumerate([*final, h._ref_t])}

    return {"record": record, "final": from_zero}, [keep, times, strengths]


def with_all_kinds_of_state(h, pc):
    cells = ring.build(h, pc)
    ring.couple(h, pc, cells)
    model, _keep = furnish(h, pc, cells)
    seen = []

    def talk():
        for cell in cells.values():
            seen.append(cell.soma(0.5).v)
            cell.synapse.g += 1e-4 * pc.id()
        h.CVode().event(h.t + 1, talk)

    model |= {"stops": [11.3, 30], "initialised": lambda: (seen.clear(), h.CVode().event(1, talk))}
    model["record"]["seen"] = seen
    results = [run(h, pc, model, layer) for layer in (False, True)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CORERUN_ARGS", "--separate-ranks", prepend=" ")
        results.append(run(h, pc, model, True))

    strengths = h.Vector([0.2, 0.1, 0.5])
    for gid, cell in cells.items():  # which the engine cannot keep during a callback
        failing = h.serialised(cell.soma(0.5))
        failing.prepare(gid, strengths)
        cell.keep += [failing, h.NetCon(cell.noise, failing, 0, 0.3, 20)]
    opaque = [run(h, pc, model, layer) for layer in (False, True)]
    return [*results, opaque, sum(1 + cell.dendrite.nseg for cell in cells.values())]


@pytest.mark.parametrize(
    ("device", "ranks", "gpus"),
    [(EMULATED, 4, 1), (EMULATED, 3, 2), pytest.param(GPU, 4, 1, marks=pytest.mark.gpu)],
    ids=["one_emulated", "two_emulated", "gpu"],
)
def test_ranks_get_their_own_results_and_state(device, ranks, gpus):
    shares = on_ranks(ranks, with_all_kinds_of_state, device, gpus=gpus)
    assert all(any(want["record"].get(name) for want, *_ in shares) for name in ("heard0", "heard5"))
    for rank, (want, merged, separate, opaque, segments) in enumerate(shares):
        assert_same(want, merged)
        assert_same(*opaque)
        assert_same(separate, merged, exact=True)
        assert not merged["warnings"] and not separate["warnings"]
        for got in merged, opaque[1]:
            assert (got["account"]["tiles"] > 0) == (rank < gpus), "only the leaders run anything"
        assert separate["account"]["tiles"] > 0
        assert merged["account"]["segments"] == segments
        assert merged["account"]["hand_overs"] == 1, "the callbacks are served from the engine"


def with_obstacles(h, pc):
    cells = ring.build(h, pc)
    soma, results = next(iter(cells.values())).soma, {}

    def attempt(name):
        model = {"tstop": 15, "record": {f"v{gid}": cell.v for gid, cell in cells.items()}}
        results[name] = [run(h, pc, model, layer) for layer in (False, True)]

    h.celsius += pc.id()
    attempt("celsius differs")
    h.celsius = 6.3
    h.secondorder = 2 * pc.id()
    attempt("secondorder")
    h.secondorder = 0
    soma.insert("carried")
    attempt("carried carries values")
    soma.uninsert("carried")
    soma.insert("from_range")(0.5).from_range.half -= 9 * pc.id()
    attempt("from_range")
    soma.uninsert("from_range")
    pattern, vectors = h.PatternStim(), [h.Vector().indgen(0, 14, 0.1), h.Vector(141, 1)]
    pattern.play(*vectors)
    attempt("PatternStim")
    del pattern
    h.btau_pscratch = pc.id()  # which nothing reads
    h.CVode().use_fast_imem(pc.id())
    soma.insert("pscratch")
    attempt("")
    return results


def test_ranks_that_must_be_kept_apart_take_turns_and_say_why():
    for rank, results in enumerate(on_ranks(2, with_obstacles, EMULATED)):
        for reason, (want, got) in results.items():
            assert_same(want, got)
            assert (got["account"]["tiles"] > 0) == (rank == 0 or bool(reason)), reason
            said = [text for text in got["warnings"] if "take turns" in text]
            assert len(said) == (rank == 0 and bool(reason)) and all(reason in text for text in said), reason


def after_the_leader_has_left(h, pc):
    import corerun

    cells = ring.build(h, pc)
    results = []
    for layer in False, True, True:
        (corerun.enable(strict=True) if layer else corerun.disable())
        pc.set_maxstep(10)
        h.finitialize(-65)
        pc.psolve(3)
        pc.psolve(7.5)  # after which the engine keeps the model
        account = corerun.last_run()
        if pc.id() == 0:
            corerun.disable()
        pc.barrier()
        state = [value for cell in cells.values() for value in (cell.soma(0.5).v, cell.soma(0.5).hh.n)]
        results.append({"spikes": [], "record": {"state": state}, "account": account})
    return results


@pytest.mark.parametrize("device", DEVICES)
def test_ranks_get_their_state_after_the_leader_has_released_its_engine(device):
    for rank, (want, *runs) in enumerate(on_ranks(2, after_the_leader_has_left, device)):
        for got in runs:
            assert_same(want, got)
            assert (got["account"]["tiles"] > 0) == (rank == 0)


def with_trouble_on_the_last_rank(h, pc):
    import corerun

    cells = ring.build(h, pc)
    model = {"tstop": 10, "record": {f"v{gid}": cell.v for gid, cell in cells.items()}}
    want, is_last = run(h, pc, model, False), pc.id() == pc.nhost() - 1
    pc.mpiabort_on_error(0)
    clamp = h.IClamp(next(iter(cells.values())).soma(0.5))
    clamp.delay, clamp.dur, clamp.amp = 3, 1, float("inf") if is_last else 0
    with pytest.raises(RuntimeError) as failure:
        run(h, pc, model, True)
    clamp.amp = 0
    got = run(h, pc, model, True)

    signal.signal(signal.SIGINT, lambda *_: None)
    if is_last:
        subprocess.Popen(f"sleep 0.5; kill -INT {os.getpid()}", shell=True)
    pc.barrier()
    pc.psolve(1e6)
    return want, got, str(failure.value), h.t, corerun.last_run()["tiles"]


@pytest.mark.parametrize("device", DEVICES)
def test_a_fault_or_a_signal_on_one_rank_ends_the_run_on_all_ranks(device):
    shares = on_ranks(2, with_trouble_on_the_last_rank, device)
    for rank, (want, got, message, t, tiles) in enumerate(shares):
        assert_same(want, got)
        assert "NaN or infinite in the cell with gid 1" in message
        assert 10 < t == shares[0][3] < 1e6
        assert (tiles > 0) == (rank == 0)
