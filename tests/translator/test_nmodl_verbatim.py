"""VERBATIM code: what runs, the interpreter's objects that it keeps, and what is refused."""

import os

import pytest

from cable_networks import use_layer
from nmodl_rig import MODS, Rig, assert_agrees
from support import CPU, assert_same, call, compare, offload

FOLDER = MODS / "verbatim"

DISTRIBUTIONS = {
    "uniform": (-2, 3),
    "discunif": (-3, 4),
    "negexp": (1.5,),
    "poisson": (2.5,),
    "binomial": (5, 0.3),
    "normal": (0.5, 4),
    "lognormal": (1, 2),
}
GENERATORS = {"Random123": (1, 2, 3), "MCellRan4": (17, 4), "MCellRan4 global": (99,)}
PICKS = [f"{generator} {distribution}" for generator in GENERATORS for distribution in DISTRIBUTIONS]
NAMES = ["plain_c", "train_in_field", "serialised", "APCount", "picks"]


def add_picks(rig):
    """Choosing a distribution draws once, so the twin of a normal value has to travel."""
    h = rig.h
    h.mcell_ran4_init(5)
    soma, _ = rig.cell("picks")
    for name in PICKS:
        *generator, distribution = name.split()
        source, process = h.Random(), h.picks(soma(0.5))
        getattr(source, generator[0])(*GENERATORS[" ".join(generator)])
        getattr(source, distribution)(*DISTRIBUTIONS[distribution])
        process.use(source)
        rig.trace("picks", name, process._ref_noise)
        rig.final("picks", f"{name} goes on", lambda source=source: [source.repick() for _ in range(3)])
        rig.keep += [source, process]
    rig.keep.append(h.picks(soma(0.5)))  # with no Random


def verbatim(h, pc):
    rig = Rig(h, pc)
    rig.density("plain_c")
    add_picks(rig)
    times = h.Vector([0.3, 2.71, 7.99, 8.4, 13, 25])
    rig.artificial("train_in_field").play(times)
    rig.keep.append(h.train_in_field())  # with no Vector
    for k, synapse in enumerate(rig.point("serialised")):
        rig.keep.append(h.Vector([1, 0.2, 3][k:]))
        synapse.prepare(k + 1, rig.keep[-1])
        rig.drive("serialised", synapse)
    counter, crossings = rig.point("APCount", thresh=-55)[0], h.Vector()
    counter.record(crossings)
    wobble = h.ExpSyn(counter.get_segment())
    wobble.e = -90
    rig.drive("APCount", wobble, weights=(0.1,))
    rig.final("APCount", "times", lambda: list(crossings))

    def change_the_train(_):
        times[4] = 12.5
        times.insrt(5, 19)

    return rig.model(between=change_the_train, wobble=wobble)


@pytest.mark.parametrize("name", NAMES)
def test_agrees_with_neuron(name, device):
    assert_agrees(verbatim, FOLDER, name, device)


@pytest.mark.parametrize("name", NAMES)
def test_is_exact(name):
    assert_agrees(verbatim, FOLDER, name, CPU, exact=True)


def held_in_pointer(h, pc):
    rig = Rig(h, pc)
    times = h.Vector([0.3, 2.71, -7.99, 8.4, 13, 25])
    rig.artificial("train_in_pointer").play(times)
    return rig.model(times=times, without_vector=h.train_in_pointer())


def test_vector_in_a_pointer(device):
    """NEURON's own hand-over aborts on such a POINTER, so this needs the layer."""
    assert len(compare(held_in_pointer, device, mods=FOLDER, layer="psolve")["spikes"]) == 5


def fill_a_vector_between_steps():
    from neuron import h

    import corerun

    use_layer()
    section, source, drawn = h.Section(), h.Random(), h.Vector(2)
    source.Random123(1, 2, 3)
    source.uniform(0, 1)
    process = h.picks(section(0.5))
    process.use(source)
    h.load_file("stdrun.hoc")
    h.finitialize(-65)
    for fill in drawn.setrand, drawn.addrand:
        h.continuerun(h.t + 1)
        fill(source)
    h.continuerun(3)
    assert not os.environ["CORERUN_TEST_DEVICE"] or corerun.last_run()["mode"] == "engine"
    return {"spikes": [], "record": {"drawn": [*drawn, process.noise]}}


def test_a_vector_draws_from_where_the_engine_left_a_random():
    want = call(fill_a_vector_between_steps, mods=FOLDER)
    assert_same(want, call(fill_a_vector_between_steps, device=CPU, mods=FOLDER, expect_engine=False))


def refusals():
    """The error of a psolve for each way of holding an object that cannot be handed over."""
    from neuron import h

    pc, section = h.ParallelContext(), h.Section()
    first, second, train = h.picks(section(0.5)), h.picks(section(0.5)), h.train_in_field()
    source, other = h.Random(), h.Random()
    offload()

    def failure(prepare=lambda: None):
        pc.set_maxstep(10)
        h.finitialize(-65)
        prepare()
        with pytest.raises(RuntimeError) as caught:
            pc.psolve(1)
        return str(caught.value)

    first.use(source)
    second.use(source)
    messages = {"shared": failure()}
    second.use(other)
    other.weibull(1, 2)
    messages["distribution"] = failure()
    other.negexp(1)
    vectors = [h.Vector([0.5, 0.7])]
    train.play(vectors[0])
    messages["deleted"] = failure(vectors.clear)
    return messages


def test_objects_that_cannot_travel_are_refused():
    messages = call(refusals, device=CPU, mods=FOLDER)
    assert "picks" in messages["shared"] and "share" in messages["shared"]
    assert "Weibull" in messages["distribution"]
    assert "train_in_field" in messages["deleted"] and "Vector" in messages["deleted"]
