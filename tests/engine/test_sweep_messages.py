"""A sweep says when a value has no effect or a result is left out, and which copy has failed."""

import warnings

import numpy as np
import pytest

from support import call
from support.cells import current_step


def spiking_soma(h):
    soma = h.Section().insert("hh")
    soma.L = soma.diam = 20
    return soma, current_step(h, soma(0.5), 0, 0.5)


def said(*args, **kwargs):
    import corerun

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        corerun.sweep(*args, **kwargs)
    return " | ".join(str(each.message) for each in caught)


def idle_values(gpu):
    from neuron import h

    h.load_file("stdrun.hoc")
    soma, clamp = spiking_soma(h)
    middle, played, later = soma(0.5), h.IClamp(soma(0.5)), h.IClamp(soma(0.5))
    wave, times = h.Vector([0.1, 0.2]), h.Vector([0.5, 0.7])
    step = wave.c()
    wave.play(played._ref_amp, 0.1)
    step.play(later._ref_amp, times)
    synapse, stim = h.Exp2Syn(middle), h.NetStim()
    live, dead = h.NetCon(stim, synapse), h.NetCon(None, synapse)
    useful = [clamp._ref_amp, later._ref_amp, middle._ref_gnabar_hh, middle._ref_ek, middle._ref_cm]
    useful += [live._ref_weight[0], h._ref_celsius, synapse._ref_tau2, stim._ref_start]
    vary = [(ref, [2, 3]) for ref in useful]
    assert said(1, vary, gpu=gpu) == ""

    idle = [
        (middle._ref_h_hh, "initialisation replaces"),
        (played._ref_amp, "a Vector.play overwrites"),
        (middle._ref_nao, "nothing in the model reads"),
        (middle._ref_ina, "the current is computed"),
        (dead._ref_weight[0], "the NetCon is not active"),
    ]
    for ref, reason in idle:
        with pytest.raises(ValueError, match=f"vary.1. can have no effect: {reason}"):
            said(1, [vary[0], (ref, [0.1, 0.9])], gpu=gpu)
    assert "vary[1] may have no effect: nothing" in said(1, [vary[0], (h._ref_ki0_k_ion, [1, 9])], gpu=gpu)
    heard = said(1, [*vary[:-1], (synapse._ref_A, [1, 2])], gpu=gpu, start="current")
    assert "no effect" not in heard
    heard = said(
        1, [([middle._ref_m_hh, middle._ref_gl_hh], [0.1, 0.2]), (synapse._ref_tau1, [1, 20])], gpu=gpu
    )
    assert "vary[0] may have no effect in 1 of its 2 variables" in heard
    assert "vary[1] may have no effect: initialisation replaces the value in some" in heard

    vary = [(ref, [2, 3]) for ref in useful]
    h.v_init = -80
    assert "started at -65 mV, but h.v_init is -80" in said(1, vary, gpu=gpu)
    assert said(1, vary, gpu=gpu, v_init=-65) == ""
    return True


def test_a_value_without_effect_is_named(device):
    assert call(idle_values, device.gpu, device=device, expect_engine=False)


def recorded_ids(gpu):
    from neuron import h, rxd

    import corerun

    h.load_file("stdrun.hoc")
    soma, clamp = spiking_soma(h)
    soma.psection()  # which makes handlers that must not be in the way
    times, ids, counted = h.Vector(), h.Vector(), h.Vector()
    places = soma(0.5)._ref_v, soma(0.5)._ref_m_hh
    detectors = [h.NetCon(place, None, 0.5, 0, 0, sec=soma) for place in places]
    for number, detector in enumerate(detectors, 7):
        detector.record(times, ids, number)
    h.finitialize(-65)
    h.ParallelContext().set_maxstep(10)
    h.continuerun(20)
    (copy,) = corerun.sweep(20, [(clamp._ref_amp, [clamp.amp])], gpu=gpu)
    assert copy.spike_ids.tolist() == list(ids) and set(ids) == {7, 8} and set(copy.spike_gids) == {-1}
    np.testing.assert_allclose(copy.spike_times, times, rtol=0, atol=1e-9)

    counter = h.APCount(soma(0.5))
    counter.record(counted)
    assert "spikes that an APCount records" in said(0, [(clamp._ref_amp, [])], gpu=gpu)
    handler = h.FInitializeHandler(print)
    with pytest.raises(corerun.Error, match="FInitializeHandler"):
        corerun.sweep(1, [(clamp._ref_amp, [1])], gpu=gpu)
    del handler
    _species = rxd.Species(rxd.Region([soma]))
    with pytest.raises(corerun.Error):
        corerun.sweep(1, [(clamp._ref_amp, [1])], gpu=gpu)
    return True


def test_spikes_keep_neurons_ids_and_only_idle_handlers_pass(device):
    assert call(recorded_ids, device.gpu, device=device, expect_engine=False)


def diverging_copies(gpu):
    from neuron import h

    import corerun

    soma = h.Section().insert("pas")
    assert "nothing in the model reads" in said(0, [(h._ref_celsius, [])], gpu=gpu)
    errors = []
    for bad in [0], [4], [10], [9, 6]:
        leaks = [-0.03 if k in bad else 1e-3 for k in range(11)]
        with pytest.raises(corerun.Error) as error:
            corerun.sweep(50, [(soma(0.5)._ref_g_pas, leaks)], gpu=gpu)
        errors.append(str(error.value))
    return errors


def test_an_error_names_the_first_copy_that_fails(device):
    errors = call(diverging_copies, device.gpu, device=device, expect_engine=False)
    assert [error.split(":")[0] for error in errors] == ["copy 0", "copy 4", "copy 10", "copy 6"]
    assert all("in cell 0 " in error for error in errors)
