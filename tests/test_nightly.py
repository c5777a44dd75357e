"""Some cases on the nightly build of NEURON, which tools/setup installs apart from the release."""

import os

import pytest

from support import CASES, CPU, ROOT, assert_same, call, simulate

NIGHTLY = ROOT / ".venv" / "nightly"
ENV = {"PYTHONPATH": os.pathsep.join(map(str, [NIGHTLY, ROOT / "python", ROOT / "tests"]))}
pytestmark = pytest.mark.skipif(not NIGHTLY.exists(), reason="needs tools/setup test")


def version():
    import neuron

    return neuron.__version__


def test_it_is_the_nightly_build():
    assert call(version, env=ENV).startswith("9.1")


@pytest.mark.parametrize("name", ["two_clamps", "delay_extremes", "play_step", "record_interval"])
def test_case_agrees_under_the_layer(name):
    want, got = (simulate(CASES / name, device, layer="continuerun", env=ENV) for device in (None, CPU))
    assert_same(want, got)
