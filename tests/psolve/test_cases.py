"""The small models of tests/cases against NEURON, through psolve and through the layer."""

import runpy

import pytest

from support import CASES, CPU, compare, simulate
from support.compilers import was_optimised

# NEURON aborts or drops data when these are handed over by psolve; they need corerun.enable().
NEED_THE_LAYER = {"play_step", "record_interval"}
RECORDS_WITHOUT_CELL = {"noise_threads", "record_interval"}  # which NEURON's local step refuses
ALL = sorted(path.parent.name for path in CASES.glob("*/model.py"))
NAMES = [name for name in ALL if name not in NEED_THE_LAYER]


@pytest.mark.parametrize("name", NAMES)
def test_case_agrees_with_neuron(name, device):
    compare(CASES / name, device)


@pytest.mark.parametrize("name", ["array_kinetic", "fornetcons_stdp", "global_written", "ion_style_mix"])
def test_case_is_exact(name):
    compare(CASES / name, CPU, exact=True)


@pytest.mark.parametrize("name", sorted(NEED_THE_LAYER | {"delay_extremes", "netinit_selfevent"}))
def test_case_agrees_under_continuerun(name):
    compare(CASES / name, CPU, layer="continuerun")


@pytest.mark.parametrize("name", sorted(NEED_THE_LAYER))
def test_case_agrees_under_the_layers_psolve(name, device):
    compare(CASES / name, device, layer="psolve")


def with_variable_step(h, pc, name, local):
    model = runpy.run_path(CASES / name / "model.py")["build"](h, pc)
    h.cvode_active(True)
    for vector in model["record"].values() if local and name in RECORDS_WITHOUT_CELL else ():
        vector.play_remove()
    h.cvode.use_local_dt(local)
    return model | {"stops": [min(model["tstop"], 30)]}


@pytest.mark.parametrize("local", [False, True])
@pytest.mark.parametrize("name", ALL)
def test_case_is_exact_under_cvode(name, local):
    parameters = {"name": name, "local": local}
    compare(with_variable_step, CPU, parameters, CASES / name, exact=True, layer="continuerun")


@pytest.mark.parametrize("parameter", [CPU, None], ids=["optimised", "fast"])
def test_kernels_are_optimised_in_just_the_tests_marked_optimised(parameter, request, tmp_path):
    marked = bool(request.node.get_closest_marker("optimised"))
    assert marked == (parameter is CPU or request.config.getoption("--optimised"))
    simulate(CASES / "two_clamps", CPU, env={"CORERUN_DUMP": tmp_path})
    (source,) = tmp_path.glob("*/kernel.c")
    assert was_optimised(source) == marked
