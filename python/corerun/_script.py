"""Running a user's script under the layer."""

import importlib.abc
import importlib.machinery
import importlib.util
import runpy
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType

from ._layer import enable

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


def run_script(words: list[str], gpu: bool, strict: bool) -> None:
    """`words` is a Python script and its arguments, or hoc files."""
    sys.argv = words
    if Path(words[0]).suffix.lower() in HOC_SUFFIXES:
        enable(gpu, strict)
        from neuron import h

        for path in words:
            h.xopen(path)
        return
    if "neuron" in sys.modules:
        enable(gpu, strict)
    else:
        sys.meta_path.insert(0, _AfterImportOfNeuron(lambda: enable(gpu, strict)))
    sys.path[0] = str(Path(words[0]).resolve().parent)
    runpy.run_path(words[0], run_name="__main__")
