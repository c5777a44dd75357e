"""--verify tells rounding noise from a difference, and names the cause of one."""

import pytest

from support import CPU, python

MODS = {
    "tiny.mod": """
: Three quantities of about 1e-16. `left` is what rounding leaves of 0, `chaos` amplifies rounding, and
: `drawn` is random.
NEURON { SUFFIX tiny RANGE left, chaos, drawn, draws }
PARAMETER { draws = 0 }
ASSIGNED { v left chaos drawn x }
INITIAL { x = 0.3 }
BREAKPOINT { SOLVE advance }
PROCEDURE advance() {
    left = exp(t / 7) * exp(-t / 7) - 1
    x = 3.99 * x * (1 - x) * (1 + left)
    chaos = 1e-16 * x
    if (draws) { drawn = normrand(0, 1e-16) }
}
"""
}
SCRIPT = """
import os, sys, warnings
from neuron import h
warnings.simplefilter("ignore")
h.load_file("stdrun.hoc")
soma = h.Section().insert("tiny")
soma.draws_tiny = "drawn" in sys.argv
if "unseeded" in sys.argv:
    h.v_init = -65 + os.getpid() % 1000 / 10
names = [name for name in sys.argv[1:] if name != "unseeded"]
records = [h.Vector().record(getattr(soma(0.5), f"_ref_{name}_tiny")) for name in names]
h.run()
"""


@pytest.fixture
def verify(tmp_path):
    (tmp_path / "model.py").write_text(SCRIPT)
    words = "-m", "corerun", "--verify", "model.py"
    return lambda *names: python(*words, *names, cwd=tmp_path, device=CPU, mods=MODS, check=False)


def test_rounding_noise_about_zero_is_no_difference(verify):
    done = verify("left")
    assert done.returncode == 0, done.stdout
    assert "only rounding noise" in done.stdout and "same results" in done.stdout


@pytest.mark.parametrize(
    ("name", "cause"),
    [("chaos", "amplifies rounding"), ("drawn", "normrand"), ("unseeded", "does not repeat itself")],
)
def test_a_difference_however_small_is_given_its_cause(verify, name, cause):
    done = verify("left", name)
    difference, _, said = done.stdout.partition("the cause:")
    assert done.returncode == 1 and cause in said, done.stdout
    assert "DIFFERENT" in difference and "Vector[0]" not in difference
    assert ("amplifies" in said) == (name == "chaos")
