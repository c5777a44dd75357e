"""What a sweep can vary and how it can run, each against runs of NEURON alone."""

import numpy as np
import pytest

from support import CPU, call

TSTOP = 10

MODS = {
    "shell.mod": """
NEURON { SUFFIX shell NONSPECIFIC_CURRENT i RANGE g, load }
PARAMETER { g = 1e-4 }
ASSIGNED { v i diam area }
STATE { load }
BREAKPOINT { SOLVE fill METHOD cnexp i = g*(v + 65)*diam }
DERIVATIVE fill { load' = (v + 65)/area - load }
"""
}


class Cell:
    """A soma, a tapered dendrite of points, and two of cylinders, one of them connected by its 1 end."""

    def __init__(self):
        from neuron import h

        self.h = h
        self.soma, self.tapered, self.plain, self.reversed = self.sections = [h.Section() for _ in range(4)]
        self.soma.L = self.soma.diam = 18
        self.soma.insert("hh")
        for x, diam in (0, 3), (30, 2), (30, 1.5), (170, 0.6):
            self.tapered.pt3dadd(x, 0, 0, diam)
        for section in self.plain, self.reversed:
            section.L, section.diam = 120, 1.2
        for section in self.sections[1:]:
            section.nseg = 3
            section.insert("pas").insert("shell")
        self.tapered.connect(self.soma(0.5))
        self.plain.connect(self.tapered(0.5))
        self.reversed.connect(self.soma(1), 1)
        self.clamp, self.synapse, self.noise = (
            h.IClamp(self.soma(0.5)),
            h.ExpSyn(self.plain(0.5)),
            h.NetStim(),
        )
        self.clamp.dur = 1e9
        self.wave, self.times = h.Vector([0, 0.9, 0.6, 0.8]), h.Vector([0, 1, 4, 20])
        self.wave.play(self.clamp._ref_amp, self.times, True)
        self.pulses = h.IClamp(self.reversed(0.5))
        self.pulses.dur = 1e9
        self.steps = h.Vector([0, 0.1, 0, 0.2, 0.05])
        self.steps.play(self.pulses._ref_amp, 1.5)
        self.noise.start, self.noise.interval, self.noise.noise, self.noise.number = 0, 1, 1, 100
        self.noise.noiseFromRandom123(1, 2, 3)
        self.input = h.NetCon(self.noise, self.synapse, 0, 1.3, 0.002)
        self.detector, self.spikes = h.NetCon(self.soma(0.5)._ref_v, None, sec=self.soma), h.Vector()
        self.detector.record(self.spikes)
        self.record = [self.soma(0.5)._ref_v, self.plain(0.9)._ref_v, self.reversed(0.1)._ref_load_shell]
        self.traces = [h.Vector().record(ref) for ref in self.record]

    def advance(self, tstop):
        while self.h.t < tstop - self.h.dt / 2:
            self.h.fadvance()
        return np.array(self.traces), np.array(self.spikes)

    def run(self):
        self.h.finitialize(-65)
        return self.advance(TSTOP)


def assert_copy_is(copy, traces, spikes):
    np.testing.assert_allclose(copy.traces, traces, rtol=0, atol=1e-8)
    np.testing.assert_allclose(copy.spike_times, spikes, rtol=0, atol=1e-9)


def assert_all_differ(copies):
    assert len({(copy.traces.tobytes(), copy.spike_times.tobytes()) for copy in copies}) == len(copies)


def assign(sections, name, row):
    segments = [segment for section in sections for segment in section]
    for segment, value in zip(segments, np.broadcast_to(row, len(segments))):
        setattr(segment.sec if name in ("Ra", "L") else segment, name, value)


def ranges_and_geometry(gpu):
    import corerun

    cell, rng = Cell(), np.random.default_rng(1)
    dendrites = cell.sections[1:]
    cases = [
        [(dendrites, "g_pas", rng.uniform(1e-4, 2e-3, (3, 9))), (cell.sections, "Ra", [40, 150, 300])],
        [([cell.tapered], "L", [90, 170, 400]), ([cell.soma], "diam", [12, 18, 25])],
        [
            (dendrites, "diam", rng.uniform(0.5, 3, (3, 9))),
            (dendrites[1:], "L", np.repeat([[50, 90]] * 3, 3, 1)),
        ],
    ]
    for case in cases:
        vary = [(corerun.Range(sections, name), values) for sections, name, values in case]
        copies = corerun.sweep(TSTOP, vary, cell.record, gpu)
        assert_all_differ(copies)
        for k, copy in enumerate(copies):
            for sections, name, values in case:
                assign(sections, name, values[k])
            assert_copy_is(copy, *cell.run())
    copies = corerun.sweep(TSTOP, [(cell.plain(0.5)._ref_diam, [0.3, 4])], cell.record, gpu)
    cell.plain(0.5).diam = 4
    assert_copy_is(copies[1], *cell.run())


def waveforms_seeds_and_connections(gpu):
    import corerun

    cell, rng = Cell(), np.random.default_rng(2)
    waves, steps, thresholds = rng.uniform(0.3, 1, (4, 4)), rng.uniform(0, 0.3, (4, 5)), [-30, 0, 20, 70]
    vary = [(cell.wave, waves), (cell.steps, steps), (cell.detector._ref_threshold, thresholds)]
    delay = (cell.input._ref_delay, [0, 0.01, 1, 4.2])
    for more, seeds in ([], None), ([], [7, 0, 7, 2**31]), ([delay], None), ([delay], [1, 2, 3, 4]):
        copies = corerun.sweep(TSTOP, vary + more, cell.record, gpu, seeds=seeds)
        assert [len(copy.spike_times) > 0 for copy in copies] == [True, True, True, False]
        for k, copy in enumerate(copies):
            cell.wave.from_python(waves[k])
            cell.steps.from_python(steps[k])
            cell.detector.threshold, cell.input.delay = thresholds[k], delay[1][k] if more else 1.3
            cell.h.Random().Random123_globalindex(seeds[k] if seeds else 0)
            assert_copy_is(copy, *cell.run())
        cell.h.Random().Random123_globalindex(0)
    same, other, again = corerun.sweep(TSTOP, [], cell.record, gpu, seeds=[5, 6, 5])
    assert np.array_equal(same.traces, again.traces) and not np.array_equal(same.traces, other.traces)


def going_on(gpu):
    import corerun

    cell = Cell()
    _handler = cell.h.FInitializeHandler(lambda: cell.input.event(5.5))
    voltages, steps = [-65, -50, -80], np.array([[0, 0.1, 0, 0.4, 0.3]]) * [[1], [0], [2]]
    cell.h.finitialize(-70)
    first = cell.advance(3.5)[0].shape[1] - 1
    vary = [(cell.plain(0.5)._ref_v, voltages), (cell.steps, steps)]
    copies = corerun.sweep(TSTOP, vary, cell.record, gpu, start="current", every=0.5)
    np.testing.assert_allclose(copies.times, np.arange(3.5, TSTOP + 0.1, 0.5))
    assert_all_differ(copies)
    original = cell.steps.c()
    for k, copy in enumerate(copies):
        cell.steps.copy(original)
        cell.h.finitialize(-70)
        cell.advance(3.5)
        cell.plain(0.5).v = voltages[k]
        cell.steps.from_python(steps[k])
        traces, spikes = cell.advance(TSTOP)
        assert_copy_is(copy, traces[:, first::20], spikes[spikes > 3.5])


def ending_early(gpu):
    import corerun

    cell = Cell()
    # The negative ones diverge, and the largest keeps the cell silent.
    leaks = [-0.035, 1e-3, 2e-3, 10, -0.025, 3e-3, 0]
    vary = [(corerun.Range(cell.sections[1:], "g_pas"), leaks)]
    masked = corerun.sweep(40, vary, cell.record, gpu, on_error="mask")
    assert [copy.error is not None for copy in masked] == [leak < 0 for leak in leaks]
    stopped = corerun.sweep(40, vary, cell.record, gpu, stop_on=cell.detector, on_error="mask", threads=2)
    for leak, whole, part in zip(leaks, masked, stopped):
        if leak < 0:
            good = np.isfinite(whole.traces[0])
            assert "NaN or infinite" in whole.error and good[0] and not good[-1]
            assert not np.isfinite(whole.traces[:, masked.times > whole.ended]).any()
            continue
        assign(cell.sections[1:], "g_pas", leak)
        cell.h.finitialize(-65)
        traces, spikes = cell.advance(40)
        assert_copy_is(whole, traces, spikes)
        assert (part.ended is None) == (len(spikes) == 0) == (leak == 10)
        traces[:, stopped.times > (spikes[0] if len(spikes) else 40) + 1e-6] = np.nan
        assert_copy_is(part, traces, spikes[:1])


@pytest.mark.parametrize(
    "check", [ranges_and_geometry, waveforms_seeds_and_connections, going_on, ending_early]
)
def test_copies_are_neurons_runs(check, device):
    call(check, device.gpu, device=device, expect_engine=False, mods=MODS)


def in_batches():
    import corerun
    from corerun import sweeps

    cell, given = Cell(), {}
    sweeps.BATCH_BYTES["cpu"] = 20_000

    def take(batch, indices):
        assert 0 < len(batch) == len(indices) < 12
        given.update(zip(indices, batch))

    for generation in range(2):
        leaks = np.linspace(1e-4, 1e-3, 12) * (1 + generation)
        vary = [(corerun.Range(cell.plain, "g_pas"), leaks)]
        kept = corerun.sweep(TSTOP, vary, cell.record, on_batch=take)
    assert kept.batches > 1 and (kept.plans, kept.compilations) == (0, 0)
    whole = corerun.sweep(TSTOP, vary, cell.record)
    assert whole.batches > 1 and whole.plans == 0
    for k, leak in enumerate(leaks):
        assign([cell.plain], "g_pas", leak)
        traces, spikes = cell.run()
        assert_copy_is(given[k], traces, spikes)
        assert_copy_is(kept[k], traces[:, :0], spikes)


def test_on_batch_gets_the_traces_and_a_second_generation_plans_nothing():
    call(in_batches, device=CPU, expect_engine=False, mods=MODS)


def mistakes():
    import corerun

    cell, Range = Cell(), corerun.Range
    good = (cell.soma(0.5)._ref_gl_hh, [1e-4, 2e-4])
    for words, entry in {
        "no range variable 'gnabar_hh'": (Range([cell.plain], "gnabar_hh"), [1, 2]),
        "a row of 3, one per segment": (Range([cell.plain], "g_pas"), np.ones((2, 4))),
        "one number for each copy": (cell.soma(0.5)._ref_gkbar_hh, np.ones((2, 3))),
        "one Ra": (Range([cell.plain], "Ra"), [[1, 2, 3]] * 2),
        "not positive": (Range([cell.plain], "diam"), [1, 0]),
        "names no variable": (Range([], "cm"), [1, 2]),
        "negative delay": (cell.input._ref_delay, [1, -1]),
        "a row of 4": (cell.wave, [1, 2]),
        "as many for each copy": (cell.wave, [[1, 2, 3, 4], [1]]),
        "no play has values": (cell.times, np.ones((2, 4))),
        "no use for a threshold": (cell.input._ref_threshold, [1, 2]),
    }.items():
        with pytest.raises(ValueError, match=f"^vary.1.*{words}"):
            corerun.sweep(1, [good, entry])
    cell.run()
    for words, options in {
        "multiple of dt": {"every": 0.06},
        "seeds has 3": {"seeds": [1, 2, 3]},
        "whole numbers": {"seeds": [1, 2.5]},
        "on_error": {"on_error": "ignore"},
        "start": {"start": "now"},
        "already at 10": {"start": "current"},
        "must be a NetCon": {"stop_on": cell.synapse},
        "threads": {"threads": 0},
    }.items():
        with pytest.raises((ValueError, TypeError, corerun.Error), match=words):
            corerun.sweep(1, [good], **options)


def test_mistakes_are_named():
    call(mistakes, device=CPU, expect_engine=False, mods=MODS)
