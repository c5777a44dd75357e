"""Running a user's script under the layer."""

import os
import runpy
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from ._layer import enable, pass_on
from ._library import Error
from ._startup.corerun_import_hook import after_import_of_neuron

HOC_SUFFIXES = {".hoc", ".ses", ".oc", ".nrn"}


def hoc_inputs(words: list[str]) -> Iterator[tuple[bool, str]]:
    """Each file or -c statement, and whether it is a statement."""
    remaining = iter(words)
    for word in remaining:
        yield (True, next(remaining, "")) if word == "-c" else (False, word)


def _run_hoc(words: list[str], gpu: bool, strict: bool) -> None:
    sys.argv = sys.argv[:1]
    warnings.formatwarning = lambda message, *place, **more: f"{message}\n"  # no line of Python is to blame
    enable(gpu, strict)
    from neuron import h

    for is_statement, text in hoc_inputs(words):
        try:
            done = (
                h.execute1(os.fsencode(text)) if is_statement else h.xopen(os.fsencode(text))
            )  # str must be ASCII
        except RuntimeError:  # hoc has printed the error, with its place in the file
            done = False
        if not done:
            raise Error(f"hoc stopped at an error in {text}")


def run_script(words: list[str], gpu: bool, strict: bool) -> None:
    """`words` is a Python script and its arguments, or hoc files and -c statements."""
    if words[0] == "-c" or Path(words[0]).suffix.lower() in HOC_SUFFIXES:
        _run_hoc(words, gpu, strict)
        return
    sys.argv = words
    pass_on(gpu, strict)  # perhaps only the workers import NEURON
    after_import_of_neuron(lambda: enable(gpu, strict))
    sys.path[0] = str(Path(words[0]).resolve().parent)
    runpy.run_path(words[0], run_name="__main__")
