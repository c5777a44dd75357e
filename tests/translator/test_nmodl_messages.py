"""What a run says where it fails, prints, or cannot be NEURON's to the last spike."""

import json
import shutil
import statistics

import pytest

from support import FAST_COMPILER, compile_mods, python, run

MODS = {
    "runaway.mod": """
        NEURON { SUFFIX runaway }
        STATE { x }
        BREAKPOINT { SOLVE states METHOD derivimplicit }
        DERIVATIVE states {
            LOCAL rate
            rate = (t > 1.01) * 1000
            x' = rate * (1 + x * x)
        }""",
    "noisy.mod": """
        NEURON { SUFFIX noisy RANGE flat, bell, wait }
        ASSIGNED { flat bell wait }
        BREAKPOINT { flat = scop_random() bell = normrand(3, 2) wait = exprand(5) }""",
    "talker.mod": """
        NEURON { SUFFIX talker RANGE scaled }
        ASSIGNED { scaled celsius }
        LOCAL factor
        INITIAL { factor = 2 * celsius }
        BREAKPOINT {
            scaled = factor * t
            if (t > 1.96) { printf("talker %g at %.3f\\n", scaled, t) }
        }""",
}

SCRIPT = """
import json, sys
from neuron import h
from support import offload
name, count, *libraries = sys.argv[1:]
for library in libraries:
    h.nrn_load_dll(library)
pc, soma = h.ParallelContext(), h.Section()
soma.nseg = int(count)
soma.insert(name)
pc.set_gid2node(7, 0)
pc.cell(7, h.NetCon(soma(0.5)._ref_v, None, sec=soma))
pc.set_maxstep(10)
h.finitialize(-65)
offload()
pc.psolve(1)
pc.psolve(2)
print("values", json.dumps(soma.psection()["density_mechs"][name]))
"""


@pytest.fixture
def simulate(tmp_path):
    (tmp_path / "model.py").write_text(SCRIPT)
    return lambda *args, **settings: python(
        tmp_path / "model.py", *args, env={"CORERUN_CC": FAST_COMPILER}, **settings
    )


def lines(done, first_word):
    return [line for line in done.stdout.splitlines() if line.startswith(first_word)]


def test_a_failed_iteration_names_mechanism_cell_and_time(simulate, device):
    done = simulate("runaway", 1, mods=MODS, device=device, check=False)
    assert done.returncode != 0
    for words in ("mechanism runaway", "did not converge", "gid 7", "t = 1.025 ms"):
        assert words in done.stderr


def test_the_shared_stream_agrees_statistically(simulate, device):
    done = simulate("noisy", 4001, mods=MODS, device=device)
    assert (done.stdout + done.stderr).count("shared random stream") == 1
    values = json.loads(lines(done, "values")[0].removeprefix("values"))
    for name, mean, deviation in [("flat", 0.5, 12**-0.5), ("bell", 3, 2), ("wait", 5, 5)]:
        assert len(set(values[name])) > 3990
        assert statistics.mean(values[name]) == pytest.approx(mean, abs=4 * deviation / 4001**0.5)
        assert statistics.stdev(values[name]) == pytest.approx(deviation, rel=0.09)


def test_printf_and_the_locals_of_a_stripped_library(simulate, device, tmp_path):
    library = shutil.copy(next(compile_mods(MODS).glob("*/libnrnmech.so")), tmp_path)
    run("strip", library)
    want, got = simulate("talker", 3, library), simulate("talker", 3, library, device=device)
    assert len(lines(want, "talker ")) == 6
    assert lines(got, "talker ") == lines(want, "talker ")
    assert lines(got, "values") == lines(want, "values")
    assert "LOCALs of talker could not be read" in got.stdout + got.stderr
