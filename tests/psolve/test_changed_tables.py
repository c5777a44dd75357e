"""NEURON reads the Vectors of a FUNCTION_TABLE and of a built channel anew at every step, and refills a TABLE
when a DEPEND changes."""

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


def change_temperature():
    """Each way twice, since the second initialisation must refill what the first run has."""
    from neuron import h

    import corerun

    h.load_file("stdrun.hoc")
    soma = h.Section().insert("adjusted")
    trace, results = h.Vector().record(soma(0.5)._ref_v), {}
    ramp, times, pc = h.Vector([20, 37]), h.Vector([0, 1]), h.ParallelContext()
    pc.set_maxstep(10)
    use_layer()
    for way in "between runs", "under psolve", "in each callback", "played":
        record, advance = {"factor": []}, pc.psolve if "psolve" in way else h.continuerun
        if way == "played":
            ramp.play(h._ref_celsius, times, True)
        for trial in range(2):
            h.celsius = 20
            h.finitialize(-65)
            record["factor"].append(h.factor_adjusted)
            for step in range(3 * (way == "in each callback")):
                h.cvode.event(0.5 + step * h.dt, lambda: setattr(h, "celsius", h.celsius + 3))
            advance(1)
            h.celsius = 37
            advance(2)
            record["factor"].append(h.factor_adjusted)
            record[f"v {trial}"] = list(trace)
        results[way] = {"spikes": [], "record": record, "account": corerun.last_run()}
    return results


@cache_by_compiler
def temperatures(device):
    return call(
        change_temperature, device=device, mods=ROOT / "tests" / "mod" / "globals", expect_engine=False
    )


@pytest.mark.parametrize("way", ["between runs", "under psolve", "in each callback", "played"])
def test_a_global_that_a_table_sets_changes_when_it_does_in_neuron(way):
    assert_same(temperatures(None)[way], temperatures(CPU)[way])
    assert temperatures(CPU)[way]["account"]["steps"] >= 39
