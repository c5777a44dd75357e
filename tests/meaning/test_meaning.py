"""MOD files keep NEURON's meaning in its corners: threads, side effects, macros, and code that never ends."""

from pathlib import Path

import pytest

from psolve.outcomes import check, reasons_of
from support import CPU, assert_same, cache_by_compiler, call, compile_mods, corerun, read_spikes

MODS = Path(__file__).parent / "mod"
ON_THE_ENGINE = [
    "copies_in_threads",
    "functions_with_effects",
    "unlisted_under_second_order",
    "pointer_to_membrane_current",
    "play_into_celsius",
    "loops_that_end",
]


def run_scenarios():
    import corerun
    from bridge import parts
    from meaning import scenarios

    def strictly(tstop):
        corerun.enable(gpu=parts.ON_GPU, strict=True)
        parts.pc.psolve(tstop)

    names = [*ON_THE_ENGINE, "unlisted_and_filled_again"]
    outcomes = parts.run_both_ways([getattr(scenarios, name) for name in names], "psolve")
    return outcomes | scenarios.errors_of_endless_code(strictly)


@cache_by_compiler
def outcomes(device):
    return call(run_scenarios, device=device, mods=MODS, expect_engine=False)


@pytest.mark.parametrize("name", ON_THE_ENGINE)
def test_scenario_agrees_with_neuron(name, device):
    check(outcomes(device)[name])


def test_an_unlisted_variable_that_depends_on_who_fills_the_table_is_refused():
    want, got = outcomes(CPU)["unlisted_and_filled_again"]
    assert_same(want, got)
    assert "does not list lag" in reasons_of(got)


def test_endless_code_ends_in_an_error(device):
    for way, error in enumerate(outcomes(device)["errors"], 1):
        assert "mechanism Endless" in error and "endless" in error and "t = 0.1" in error, (way, error)
        assert ("too deep" in error) == (way in (3, 7))


def write_threaded_dataset(folder):
    import corerun
    from bridge.parts import Net, pc
    from meaning.scenarios import divide_among_threads

    net = Net(None, count=4)
    divide_among_threads(net)
    net.start()
    pc.psolve(2)
    corerun.write_dataset(folder)
    pc.psolve(40)
    return sorted([gid, t] for gid, t in zip(net.gids, net.times) if t > 2)


def test_copies_in_threads_travel_through_datasets_and_checkpoints(tmp_path):
    want = call(write_threaded_dataset, tmp_path / "model", mods=MODS)
    corerun("-d", "model", "-e", 20, "-o", "out", "--checkpoint", "saved", cwd=tmp_path)
    corerun("--restore", "saved", "-e", 40, "-o", "out", cwd=tmp_path)
    assert_same({"spikes": want}, {"spikes": read_spikes(tmp_path / "out" / "out.h5")})


def point_process(name, file_level, statements):
    return f"""NEURON {{ POINT_PROCESS {name} RANGE x }}
ASSIGNED {{ x }}
VERBATIM
{file_level}
ENDVERBATIM
BREAKPOINT {{
{statements}
}}
"""


def c(code):
    return f"VERBATIM\n{code}\nENDVERBATIM"


# What each file's C is, and the word in the warning with which it falls back. All are built with FLAGS.
FLAGS = "-DSTRONG -DGAIN=3 -DNO_LOGGER"
WITH_MACROS = {
    "Branch": ("", c("#ifdef STRONG\nx = 2;\n#else\nx = 1;\n#endif"), "STRONG"),
    "Default": ("#ifndef GAIN\n#define GAIN 1\n#endif\n#define TWICE (2 * GAIN)", "x = TWICE", "GAIN"),
    "Helper": ("static double f() {\n#if GAIN > 2\nreturn 5;\n#endif\nreturn 4; }", c("x = f();"), "GAIN"),
    "Quiet": (
        "",
        c('#ifndef NO_LOGGER\nlogger_write(t);\n#endif\n#ifdef TALK\nputs("");\n#endif\nx = 6;'),
        None,
    ),
    "Rough": ("#undef exp\n#define exp(y) (1.0 + (y))", "x = exp(1)", "defines exp as a macro"),
}


def run_with_macros(names):
    from bridge import parts

    def scenario_of(name):
        def scenario(advance):
            net = parts.Net(advance, count=1)
            point = getattr(parts.h, name)(net.somas[0](0.5))
            net.start()
            advance(1)
            return net.results(x=[point.x])

        scenario.__name__ = name
        return scenario

    return parts.run_both_ways(map(scenario_of, names), "continuerun")


def macro_outcomes(names, device, told=None):
    files = {f"{name}.mod": point_process(name, *parts[:2]) for name, parts in WITH_MACROS.items()}
    env = {"NRN_NMODL_PATH": compile_mods(files, flags=FLAGS), "CORERUN_MOD_FLAGS": told}
    return call(run_with_macros, names, device=device, expect_engine=False, env=env)


def test_macros_that_corerun_cannot_follow_fall_back_by_name():
    for name, outcome in macro_outcomes(list(WITH_MACROS), CPU).items():
        if word := WITH_MACROS[name][2]:
            assert_same(*outcome)
            assert word in reasons_of(outcome[1]), name
        else:
            check(outcome)


def test_the_flags_of_the_build_can_be_given(device):
    for outcome in macro_outcomes(["Branch", "Default", "Helper"], device, told=FLAGS).values():
        check(outcome)
