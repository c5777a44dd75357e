"""Running a user's script under the layer."""

import importlib.abc
import importlib.machinery
import importlib.util
import os
import runpy
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType

from ._layer import enable
from ._library import Error

HOC_SUFFIXES = {".hoc", ".ses", ".oc", ".nrn"}


class _AfterImportOfNeuron(importlib.abc.MetaPathFinder):
    """What a script does before it imports NEURON matters: it may start MPI, set options, or change to the
    folder of its mechanisms. So the script is left to import it."""

    def __init__(self, action: Callable[[], None]) -> None:
        self.action = action

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "neuron" or self not in sys.meta_path:
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        sys.meta_path.insert(0, self)  # this may be only a probe for whether NEURON is installed
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_act(module: ModuleType) -> None:
                load(module)
                self.action()

            spec.loader.exec_module = load_and_act  # type: ignore[method-assign]
        return spec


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
    if "neuron" in sys.modules:
        enable(gpu, strict)
    else:
        sys.meta_path.insert(0, _AfterImportOfNeuron(lambda: enable(gpu, strict)))
    sys.path[0] = str(Path(words[0]).resolve().parent)
    runpy.run_path(words[0], run_name="__main__")
