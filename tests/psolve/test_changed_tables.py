"""NEURON reads the Vectors of a FUNCTION_TABLE and of a built channel anew at every step."""

import pytest

from cable_networks import use_layer
from support import CPU, ROOT, assert_same, cache_by_compiler, call


def change_tables():
    from neuron import h

    import corerun

    h.load_file("stdrun.hoc")
    channel, rate = h.KSChan(0), h.Vector([0.3])
    channel.name("built")
    channel.ion("NonSpecific")
    channel.add_hhstate("n")
    channel.trans(0).set_f(0, 1, rate)
    channel.trans(0).set_f(1, 1, h.Vector([1]))
    soma = h.Section().insert("from_table").insert("built").insert("pas")
    soma.gmax_built, soma.e_built = 0.001, -90
    values, points, ramp, times = (h.Vector(x) for x in ([0.1, 0.5, 1], [-70, -60, -20], [0, 2], [0.5, 1.5]))
    h.table_opening_from_table(values, points)
    trace, results = h.Vector().record(soma(0.5)._ref_v), {}
    changes = {
        "values": lambda: values.mul(2),
        "points": lambda: points.add(-7),
        "rate": lambda: rate.mul(5),
        "stepwise": lambda: ramp.play(values._ref_x[1], times),
        "continuous": lambda: ramp.play(values._ref_x[1], times, True),
        "unsorted": lambda: points.set(1, -80),
    }
    use_layer()
    for name, change in changes.items():
        ramp.play_remove()
        plays = name in ("stepwise", "continuous")
        if plays:
            change()
        h.finitialize(-65)
        if not plays:
            h.cvode.event(1, change)
        h.continuerun(2)
        results[name] = {"spikes": [], "record": {"v": list(trace)}, "account": corerun.last_run()}
    return results


@cache_by_compiler
def results(device):
    return call(change_tables, device=device, mods=ROOT / "tests" / "mod" / "explicit", expect_engine=False)


@pytest.mark.parametrize("name", ["values", "points", "rate", "stepwise"])
def test_the_engine_follows_a_change(name):
    assert_same(results(None)[name], results(CPU)[name])
    assert results(CPU)[name]["account"]["in_place_steps"] == 0


@pytest.mark.parametrize(
    ("name", "words"), [("continuous", "plays continuously"), ("unsorted", "do not ascend")]
)
def test_what_it_cannot_follow_is_left_to_neuron(name, words):
    assert_same(results(None)[name], results(CPU)[name])
    assert words in results(CPU)[name]["account"]["reason"]
