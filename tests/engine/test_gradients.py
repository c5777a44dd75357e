"""Gradients, against central differences of runs in NEURON."""

import importlib.util

import numpy as np
import pytest

from support import CPU, ROOT, call
from support.differences import assign, errors_of_gradient

MODS = ROOT / "tests" / "mod" / "gradients"
TSTOP = 8


class Cell:
    """A spiking cell with calcium, synapses and plays."""

    def __init__(self):
        from neuron import h

        self.h = h
        self.soma, self.tapered, self.plain = self.sections = [h.Section() for _ in range(3)]
        self.soma.L = self.soma.diam = 18
        for x, diam in (0, 3), (30, 2), (170, 0.6):
            self.tapered.pt3dadd(x, 0, 0, diam)
        self.plain.L, self.plain.diam, self.plain.nseg, self.tapered.nseg = 120, 1.2, 5, 3
        self.tapered.connect(self.soma(1))
        self.plain.connect(self.tapered(0.5))
        self.soma.insert("hh")
        self.tapered.insert("pas")
        self.plain.insert("pas").insert("buffered")
        for k, segment in enumerate(self.plain):
            segment.buffered.stream.set_ids(k, 1, 2)
        for section in self.soma, self.plain:
            section.insert("hva").insert("pool").insert("kca")
        self.clamp, self.ramp, self.pulses, self.commanded = (
            h.IClamp(s(0.5)) for s in [*self.sections, self.soma]
        )
        self.clamp.dur = self.ramp.dur = self.pulses.dur = self.commanded.dur = 1e9
        self.clamp.amp = 0.4
        self.wave, self.times, self.steps = (
            h.Vector([0, 0.1, 0.05, 0.2]),
            h.Vector([0, 1, 4, 20]),
            h.Vector(5),
        )
        self.wave.play(self.ramp._ref_amp, self.times, True)
        self.steps.play(self.pulses._ref_amp, 1.5)
        self.synapses = [h.plastic(self.plain(x)) for x in (0.5, 0.5, 0.9)]
        self.reaching = h.reaching(self.plain(0.1))
        self.reaching._ref_far, self.reaching._ref_command = self.soma(0.5)._ref_v, self.commanded._ref_amp
        self.train = h.NetStim()
        self.train.start, self.train.interval = 0, 1.7
        self.inputs = [h.NetCon(self.train, s, 0, 0.4 * k, 0.003) for k, s in enumerate(self.synapses)]
        self.kick = h.NetCon(self.train, self.reaching, 0, 1, 0.1)
        self.record = [
            self.soma(0.5)._ref_v,
            self.plain(0.9)._ref_cai,
            self.plain(1)._ref_v,
            self.soma(0.5)._ref_ik,
        ]
        self.record += [self.plain(0.9)._ref_v, self.synapses[0]._ref_g, self.plain(0.3)._ref_eca]

    def parameters(self, copies=3):
        from corerun import Range

        rng = np.random.default_rng(2)

        def about(value, *shape):
            return value * rng.uniform(0.8, 1.2, (copies, *shape))

        calcium = [self.soma, self.plain]
        return {
            "density": (Range(self.soma, "gnabar_hh"), about(0.12)),
            "density by segment": (Range(calcium, "gbar_hva"), about(0.002, 6)),
            "cnexp": (Range(calcium, "half_hva"), about(-25)),
            "GLOBAL in a TABLE": (self.h._ref_shift_hva, about(1)),
            "derivimplicit": (Range(calcium, "tau_pool"), about(4, 6)),
            "INITIAL": (Range(calcium, "rest_pool"), about(1e-4)),
            "KINETIC": (Range(calcium, "binding_kca"), about(200)),
            "second order": (Range(self.plain, "on_buffered"), about(40)),
            "noise": (Range(self.plain, "noise_buffered"), about(0.1, 5)),
            "reversal potential": (Range(self.soma, "ek"), about(-77)),
            "concentration": (Range(self.soma, "ena"), about(50)),
            "cm": (Range(self.sections, "cm"), about(1, 9)),
            "Ra": (Range(self.sections, "Ra"), about(100)),
            "clamp": (self.clamp._ref_amp, about(0.4)),
            "continuous play": (self.wave, about(0.1, 4)),
            "stepwise play": (self.steps, about(0.02, 5)),
            "weight": (self.inputs[1]._ref_weight[0], about(0.003)),
            "point process": ([s._ref_tau for s in self.synapses], about(2)),
            "NET_RECEIVE": (self.synapses[0]._ref_recovery, about(9)),
            "its INITIAL": (self.synapses[0]._ref_first, about(0.8)),
            "POINTER read": (self.reaching._ref_g, about(0.002)),
            "POINTER written": (self.reaching._ref_gain, about(0.001)),
            "voltage assigned": (self.kick._ref_weight[0], about(0.1)),
        }


def named_errors(parameters, record, **options):
    return dict(zip(parameters, errors_of_gradient(TSTOP, parameters.values(), record, **options)))


def assert_small(errors):
    assert not {name: error for name, error in errors.items() if error is None or not error < 1e-5}


def every_kind(gpu):
    cell = Cell()
    errors = named_errors(cell.parameters(), cell.record, gpu=gpu)
    assert cell.soma(0.5).hh.n > 0.4, "the cell has spiked"
    return errors


def shape_and_membrane_currents(gpu):
    from corerun import Range

    cell = Cell()
    cell.h.secondorder = 2
    cell.h.CVode().use_fast_imem(True)
    clamp = cell.h.SEClamp(cell.plain(0.7))
    clamp.dur1, clamp.amp1, clamp.rs = 5, -40, 200
    parameters = {name: cell.parameters(2)[name] for name in ("cnexp", "cm", "Ra", "weight", "clamp")}
    parameters["L"] = Range(cell.sections, "L"), [[20] + [150] * 3 + [100] * 5] * 2
    parameters["diam"] = Range([cell.soma, cell.plain], "diam"), [[17, 1, 1.1, 1.2, 1.3, 1]] * 2
    parameters["electrode"] = clamp._ref_rs, [150, 250]
    record = [
        cell.plain(0.7)._ref_i_membrane_,
        cell.soma(0.5)._ref_i_cap,
        cell.soma(0.5)._ref_ica,
        *cell.record,
    ]
    whole_sections = [parameters["L"][0], parameters["Ra"][0]]
    return named_errors(parameters, record, every=0.1, gpu=gpu, alike=whole_sections)


def going_on(gpu):
    cell = Cell()
    cell.h.secondorder = 1

    def start():
        for ref, value in before:
            assign(ref, value)
        cell.h.finitialize(-70)
        while cell.h.t < 1.5:
            cell.h.fadvance()

    parameters = {name: cell.parameters(2)[name] for name in ("density", "cnexp", "weight")}
    before = [(ref, values[0]) for ref, values in parameters.values()]
    parameters["voltage"] = cell.soma(0.5)._ref_v, [-60, -50]
    parameters["state"] = cell.plain(0.9)._ref_m_hva, [0.1, 0.3]
    return named_errors(parameters, [*cell.record, cell.plain(0.9)._ref_m_hva], start=start, gpu=gpu)


def fields(gpu, has_layers):
    from corerun import Range

    cell = Cell()
    cell.h.secondorder = 2 * has_layers
    for section in cell.soma, cell.plain:
        section.insert("extracellular")
    cell.soma.insert("electrode")
    middle = cell.soma(0.5)
    middle.electrode._ref_field, middle.electrode._ref_membrane = (
        middle._ref_e_extracellular,
        middle._ref_i_membrane,
    )
    middle.electrode.current = 4
    field = cell.h.Vector(4)
    field.play(cell.plain(0.9)._ref_e_extracellular, cell.times, True)
    clamp = cell.h.SEClamp(cell.plain(0.7))
    clamp.dur1, clamp.amp1, clamp.rs = 5, -40, 200
    parameters = {name: cell.parameters(2)[name] for name in ("density", "cm", "Ra", "clamp")}
    parameters["played field"] = field, [[1, -8, 5, 9], [2, 7, -6, 3]]
    parameters["fixed field"] = cell.plain(0.3)._ref_e_extracellular, [5, -10]
    parameters["field by POINTER"] = middle._ref_resistance_electrode, [1, 2]
    parameters["electrode"] = clamp._ref_rs, [150, 250]
    record = [*cell.record, cell.plain(0.7)._ref_i_membrane, middle._ref_seen_electrode]
    if has_layers:
        for segment in cell.plain:
            for layer in 0, 1:
                segment.xraxial[layer], segment.xg[layer], segment.xc[layer] = 1e3, 0.1, 0.1
        parameters["xg"] = Range(cell.plain, "xg[0]"), [0.02, 0.01]
        parameters["xc"] = Range(cell.plain, "xc[1]"), [0.5, 1]
        record.append(cell.plain(0.5)._ref_vext[1])
    return named_errors(parameters, record, gpu=gpu)


@pytest.mark.parametrize("case", [every_kind, shape_and_membrane_currents, going_on])
def test_gradients_are_neurons_central_differences(case, device):
    assert_small(call(case, device.gpu, device=device, expect_engine=False, mods=MODS))


@pytest.mark.parametrize("has_layers", [False, True])
def test_so_are_those_with_extracellular(has_layers, device):
    assert_small(call(fields, device.gpu, has_layers, device=device, expect_engine=False, mods=MODS))


def squares(traces):
    return np.nansum(traces**2, axis=(1, 2)), 2 * traces


def passive_cell():
    from neuron import h

    soma = h.Section()
    soma.L = soma.diam = 20
    soma.insert("pas")
    clamp = h.IClamp(soma(0.5))
    clamp.dur, clamp.amp = 1e9, 0.1
    return h, soma(0.5), clamp


def arguments_of_a_sweep(gpu):
    import corerun
    from corerun import gradients

    h, soma, clamp = passive_cell()
    gradients.BATCH_BYTES = dict.fromkeys(("cpu", "gpu"), 1 << 20)
    amplitudes, steps = np.linspace(0.1, 0.5, 300), np.arange(101)
    # Backward Euler gives v = rest + gain * amp, with these arrays over the steps.
    decay = (1 + 1e3 * soma.g_pas * h.dt / soma.cm) ** -steps
    rest, gain = soma.e_pas + (-65 - soma.e_pas) * decay, (1 - decay) * 100 / soma.area() / soma.g_pas
    voltages = rest + gain * amplitudes[:, None]
    parts = []

    def own_targets(traces, copies):
        return squares(traces - copies[:, None, None])

    def note(copies, indices):
        parts.append(indices)
        np.testing.assert_allclose([copy.traces[0] for copy in copies], voltages[indices])

    vary, record = [(clamp._ref_amp, amplitudes)], [soma._ref_v]
    values, (by_amp,) = corerun.gradient(2.5, vary, record, own_targets, gpu, threads=2, on_batch=note)
    errors = voltages - np.arange(300)[:, None]
    np.testing.assert_allclose(values, (errors**2).sum(axis=1))
    np.testing.assert_allclose(by_amp, 2 * errors @ gain)
    assert len(parts) > (not gpu) and np.array_equal(np.concatenate(parts), range(300))

    detector = h.NetCon(soma._ref_v, None, -55, 0, 0, sec=soma.sec)
    _, (by_amp,) = corerun.gradient(2.5, vary, record, squares, gpu, stop_on=detector)
    ends = np.where((voltages > -55).any(axis=1), (voltages > -55).argmax(axis=1), 100)
    assert ends.min() < 30 and ends.max() == 100
    np.testing.assert_allclose(by_amp, 2 * (voltages * (steps <= ends[:, None])) @ gain)

    vary = [(clamp._ref_amp, [0.1, 1e308, 0.5])]
    values, (by_amp,) = corerun.gradient(2.5, vary, record, squares, gpu, on_error="mask")
    np.testing.assert_allclose(by_amp, [2 * voltages[0] @ gain, np.nan, 2 * voltages[-1] @ gain])
    assert np.isnan(values).tolist() == [False, True, False]
    with pytest.raises(corerun.Error, match="copy 1: the voltage"):
        corerun.gradient(2.5, vary, record, squares, gpu)


def test_the_arguments_of_a_sweep_hold(device):
    call(arguments_of_a_sweep, device.gpu, device=device, expect_engine=False)


def mistakes():
    import corerun

    h, soma, clamp = passive_cell()
    vary, record = [(clamp._ref_amp, [0.1, 0.2])], [soma._ref_v]
    source, target = h.NetStim(), h.IntFire1()
    connection = h.NetCon(source, target)
    for words, ref in {
        "dur of IClamp has no derivative": clamp._ref_dur,
        "interval of NetStim has no derivative": source._ref_interval,
        "weight of a NetCon to IntFire1 has no derivative": connection._ref_weight[0],
        "a delay has no derivative": connection._ref_delay,
    }.items():
        with pytest.raises(corerun.Error, match=words):
            corerun.gradient(1, [(ref, [1, 2])], record, squares)
    for error, words, loss in [
        (ZeroDivisionError, "division", lambda traces: 1 / 0),
        (TypeError, "must return a pair", lambda traces: traces.sum()),
        (ValueError, "derivatives of the shape", lambda traces: (traces.sum(axis=(1, 2)), traces[:, 0])),
        (
            corerun.Error,
            "copy 0: the gradient by vary.0. is not finite",
            lambda traces: ([0, 0], traces * np.nan),
        ),
        (corerun.Error, "within a loss", lambda traces: corerun.sweep(1, vary)),
    ]:
        with pytest.raises(error, match=words):
            corerun.gradient(1, vary, record, loss)
    soma.sec.insert("hh")
    with pytest.raises(corerun.Error, match="GLOBAL celsius"):
        corerun.gradient(1, [(h._ref_celsius, [6, 7])], record, squares)
    soma.sec.insert("opaque")
    with pytest.raises(corerun.Error, match=r"opaque.mod:\d+.*VERBATIM block lies on the path"):
        corerun.gradient(1, vary, record, squares)


def test_what_has_no_derivative_is_refused_by_name():
    call(mistakes, device=CPU, expect_engine=False, mods=MODS)


def through_a_framework(name):
    import corerun

    _, soma, clamp = passive_cell()
    refs, record, values = [clamp._ref_amp, soma._ref_g_pas], [soma._ref_v], [[0.1, 0.3], [1e-3, 2e-3]]
    _, expected = corerun.gradient(2, list(zip(refs, values)), record, squares, every=0.5)
    if name == "torch":
        import torch

        tensors = [torch.tensor(row, dtype=torch.float64, requires_grad=True) for row in values]
        corerun.torch_function(2, refs, record, every=0.5)(*tensors).square().sum().backward()
        found = [tensor.grad for tensor in tensors]
    else:
        import jax

        jax.config.update("jax_enable_x64", True)
        simulate = corerun.jax_function(2, refs, record, every=0.5)
        found = jax.jit(jax.grad(lambda rows: (simulate(*rows) ** 2).sum()))(jax.numpy.array(values))
    np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize("name", ["torch", "jax"])
def test_a_simulation_is_a_differentiable_function(name):
    if not importlib.util.find_spec(name):
        pytest.skip(f"needs {name}")
    call(through_a_framework, name, device=CPU, expect_engine=False)
