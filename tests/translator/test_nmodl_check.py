"""`corerun check`: files as people save them, and what is said of those that cannot run."""

import re

import pytest

from support import COMMAND, run

LEAK = """TITLE a leak
COMMENT
{note}
ENDCOMMENT
NEURON {{ SUFFIX leak NONSPECIFIC_CURRENT i }} : {note}
ASSIGNED {{ v i }}
BREAKPOINT {{ i = v / 1000 }}
"""
PLAIN = LEAK.format(note="plain")
ACCENTED = LEAK.format(note="5 µm at 37 °C")
SAVED = {
    "crlf": PLAIN.replace("\n", "\r\n").encode(),
    "cr": PLAIN.replace("\n", "\r").encode(),
    "bom": PLAIN.encode("utf-8-sig"),
    "latin1": ACCENTED.encode("latin-1"),
    "utf8": ACCENTED.encode(),
    "no newline": PLAIN.rstrip().encode(),
    "tabs": PLAIN.replace(" ", "\t").encode(),
    "it's $HOME; 100%s": PLAIN.encode(),
}


def check(*paths):
    done = run(COMMAND, "check", *paths, check=False)
    return done.returncode, done.stdout + done.stderr


def test_files_as_people_save_them(tmp_path):
    folder = tmp_path / "my model" / "mod files"
    folder.mkdir(parents=True)
    for name, content in SAVED.items():
        (folder / f"{name}.mod").write_bytes(content)
    (folder / "README.txt").write_text("not a mechanism")
    status, output = check(folder.parent)
    assert status == 0, output
    for name in SAVED:
        assert f"{folder / name}.mod: runs on CPU" in output
    assert f"{len(SAVED)} files: {len(SAVED)} for CPU, {len(SAVED)} for GPU" in output


def step(code, before="", declared=""):
    return (
        f"NEURON {{ SUFFIX bad RANGE x {declared} }}\nASSIGNED {{ x }}\n{before}\n"
        f"BREAKPOINT {{ SOLVE go }}\nPROCEDURE go() {{\n{code}\n}}\n"
    )


def in_c(code, before="", declared=""):
    return step(f"VERBATIM\n{code}\nENDVERBATIM", f"VERBATIM\n{before}\nENDVERBATIM", declared)


SETS_SCALE = "\nPROCEDURE set() {\nVERBATIM\nscale = *getarg(1);\nENDVERBATIM\n}\n"
DOUBLING = "\n".join(["#define M0 x"] + [f"#define M{k + 1} M{k} + M{k}" for k in range(40)])

# The text, the words at which the message must point, and what it must say.
BAD = {
    "syntax": (step("x = 1 + * 2"), "* 2", "expected"),
    "unknown name": (step("x = 1 + nowhere"), "nowhere", "nowhere"),
    "unknown function": (step("x = missing(1)"), "missing", "missing"),
    "no include": ('NEURON { SUFFIX bad }\nINCLUDE "absent.inc"\n', None, "absent.inc"),
    "open verbatim": (step("VERBATIM"), "VERBATIM", "ENDVERBATIM"),
    "too deep": (step("x = " + "(" * 5000 + "1" + ")" * 5000), None, "100"),
    "interpreter": (in_c("x = 2 * hoc_call_func(0, 1);"), "hoc_call_func", "only inside NEURON"),
    "through a helper": (
        in_c("x = far();", "static double far() { return *getarg(1); }"),
        "getarg",
        "getarg",
    ),
    "c global": (in_c("x = scale;", "static double scale = 1;") + SETS_SCALE, "scale;", "GLOBAL"),
    "c static": (in_c("static int count; x = count++;"), "static", "GLOBAL"),
    "c state": (
        in_c("x = ((double*)_p_own)[3];", declared="POINTER own") + "ASSIGNED { own }",
        "_p_own",
        "bbcore",
    ),
    "address in a number": (in_c("*(double*)(unsigned long)x = 1;"), "x = 1", "address"),
    "pointer as an array": (
        in_c("x = CELLS[2];", "#define CELLS (&far)", "POINTER far") + "ASSIGNED { far }",
        "CELLS[2]",
        "vector_vec",
    ),
    "pointer walked": (
        in_c("double* at = &far; x = at[1];", declared="POINTER far") + "ASSIGNED { far }",
        "far; x",
        "vector_vec",
    ),
    "variable as an array": (in_c("(&x)[1] = 2;"), "x)[1]", "vector_vec"),
    "c++": (in_c("x = *new double(1);"), "new", "C++"),
    "header": (in_c("#ifdef FAST\nx = 1;\n#endif", '#include "mine.h"'), "ifdef", "header"),
    "macro bomb": (in_c("x = M40;", DOUBLING), None, "too l"),
}


def test_the_address_of_a_pointers_target_may_be_followed_or_tested(tmp_path):
    code = "if (&far) x = *((unsigned*)(&far)) + (&far != NULL) + modf(1.5, &x);"
    (tmp_path / "bits.mod").write_text(in_c(code, declared="POINTER far") + "ASSIGNED { far }")
    assert "bits.mod: runs on CPU" in check(tmp_path)[1]


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    for name, (text, _, _) in BAD.items():
        (folder / f"{name}.mod").write_text(text)
    status, output = check(folder)
    assert status != 0
    assert f"{len(BAD)} files: 0 for CPU, 0 for GPU" in output
    pieces = re.split(r"^.*/(.*)\.mod: does not run\n", output, flags=re.MULTILINE)
    return dict(zip(pieces[1::2], pieces[2::2]))


@pytest.mark.parametrize("name", BAD)
def test_error_points_at_the_cause(name, reports):
    text, culprit, words = BAD[name]
    heading, *rest = reports[name].splitlines()
    place = re.search(rf"{re.escape(name)}\.mod:(\d+):(\d+): (.*)", heading)
    assert place, heading
    assert words in place[3]
    if culprit:
        line = text.splitlines()[int(place[1]) - 1]
        assert line[int(place[2]) - 1 :].startswith(culprit)
        assert rest[0].strip() == line
        assert rest[0][rest[1].index("^") :].startswith(culprit)


def test_host_only_is_named(tmp_path):
    code = 'FILE* log = fopen("x.txt", "a"); fprintf(log, "%g", x); fclose(log);'
    (tmp_path / "logs.mod").write_text(in_c(code))
    status, output = check(tmp_path / "logs.mod")
    assert status != 0
    assert "runs on CPU only" in output and "FILE" in output


def test_nothing_to_check_is_a_failure(tmp_path):
    for arguments, words in [
        ([], "FILES-OR-DIRS"),
        ([tmp_path], "no .mod files"),
        (["gone.mod"], "gone.mod"),
    ]:
        status, output = check(*arguments)
        assert status != 0 and words in output


# The text, and what must be said of its loop.
SCALAR = {
    "carried": (
        step("total = total + x", "ASSIGNED { total }", "GLOBAL total"),
        "stays scalar: all instances write the one variable total",
    ),
    "pointer": (
        step("x = far", "ASSIGNED { far }", "POINTER far"),
        "stays scalar: it has the POINTER far, at line 6",
    ),
    "verbatim": (in_c("x = 2 * x;"), "stays scalar: it has a VERBATIM block"),
    "random": (step("x = normrand(0, 1)"), "stays scalar: it has the call of normrand, at line 6"),
    "rare": (
        step('x = x + 1\nif (x > 9) { printf("large") }'),
        "is vector code, but an instance may be left to scalar code by the call of printf, at line 7",
    ),
    "sine": (step("x = sin(x)"), "is vector code, but it calls sin lane by lane"),
    "function_table": (step("x = curve(x)", "FUNCTION_TABLE curve(x)"), None),
    "plain": (step("if (x > 0) { x = exp(-x) } else { x = log(2 - x) }"), None),
}


def test_scalar_loops_are_named_with_their_reason(tmp_path):
    for name, (text, _) in SCALAR.items():
        (tmp_path / f"{name}.mod").write_text(text)
    _, output = check(tmp_path)
    notes = dict(re.findall(r"(\w+)\.mod: runs on .*\n((?:  .*\n)*)", output))
    for name, (_, words) in SCALAR.items():
        assert f"bad: the loop for states {words}" in notes[name] if words else not notes[name], output
    assert f"Vector code on the CPU: 4 of the {len(SCALAR)} mechanisms" in output
