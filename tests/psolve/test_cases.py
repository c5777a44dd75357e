"""The small models of tests/cases against NEURON, through psolve and through the layer."""

import pytest

from support import CASES, CPU, compare, simulate
from support.compilers import was_optimised

# NEURON aborts or drops data when these are handed over by psolve; they need corerun.enable().
NEED_THE_LAYER = {"play_step", "record_interval"}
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


@pytest.mark.parametrize("parameter", [CPU, None], ids=["optimised", "fast"])
def test_kernels_are_optimised_in_just_the_tests_marked_optimised(parameter, request, tmp_path):
    marked = bool(request.node.get_closest_marker("optimised"))
    assert marked == (parameter is CPU or request.config.getoption("--optimised"))
    simulate(CASES / "two_clamps", CPU, env={"CORERUN_DUMP": tmp_path})
    (source,) = tmp_path.glob("*/kernel.c")
    assert was_optimised(source) == marked
