"""Acts once a process has imported NEURON. Workers load this file as they start, so it imports little."""

from __future__ import annotations

import importlib.util
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class AfterImportOfNeuron:
    """What a script does before it imports NEURON matters: it may start MPI, set options, or change to the
    folder of its mechanisms. So the script is left to import it."""

    def __init__(self, action: Callable[[], None]) -> None:
        self.action = action

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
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


def cancel() -> None:
    """Goes by the class's name, since a worker has this file under two module names."""
    sys.meta_path[:] = [f for f in sys.meta_path if type(f).__name__ != AfterImportOfNeuron.__name__]


def after_import_of_neuron(action: Callable[[], None]) -> None:
    """Replaces any earlier action."""
    cancel()
    if "neuron" in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, AfterImportOfNeuron(action))
