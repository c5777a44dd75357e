"""Rules that the tests themselves keep."""

import ast
import collections
import re
from pathlib import Path

from support import CASES, ROOT, python
from support.compilers import FAST_COMPILE_FILES

TESTS = ROOT / "tests"


def nodes_of(path):
    return ast.walk(ast.parse(path.read_text()))


def test_a_fifth_of_each_files_test_functions_run_optimised_kernels():
    options = ["--collect-only", "-q", "-p", "no:cacheprovider", "-m", "optimised and not gpu"]
    optimised = collections.defaultdict(set)
    for path, name in re.findall(
        r"^(\S+\.py)::(\w+)", python("-m", "pytest", *options, cwd=ROOT).stdout, re.M
    ):
        optimised[Path(path).stem].add(name)
    files = {path.stem: path for path in TESTS.rglob("test_*.py")}
    for file, phrases in FAST_COMPILE_FILES.items():
        count = len(re.findall(r"^def test_", files[file].read_text(), re.M))
        assert 5 * len(optimised[file]) >= count > 0, f"{file} needs more phrases in support/compilers.py"
        for phrase in phrases:
            assert any(phrase in name for name in optimised[file]), f"{file} has no test with '{phrase}'"


def test_no_file_imports_a_test_file():
    test_files = {path.stem for path in TESTS.rglob("test_*.py")}
    for path in TESTS.rglob("*.py"):
        for node in nodes_of(path):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
                parts = {part for name in names for part in name.split(".")}
                assert not parts & test_files, f"{path}:{node.lineno}: move what it needs to a helper module"


def test_no_case_repeats_a_helper():
    """Functions are compared by their statements, whatever their names and docstrings."""
    seen = {}
    for path in [TESTS / "support" / "cells.py", *CASES.glob("*/model.py")]:
        for node in nodes_of(path):
            if isinstance(node, ast.FunctionDef):
                body = tuple(map(ast.dump, node.body[bool(ast.get_docstring(node)) :]))
                assert seen.setdefault(body, path) == path, f"{node.name} of {path} is also in {seen[body]}"
