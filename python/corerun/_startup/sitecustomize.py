"""Python runs this as it starts, in each process that a script under the layer has started: _workers.py puts
this folder on PYTHONPATH. corerun itself is loaded only once the process has NEURON."""

import importlib.machinery
import importlib.util
import os
import sys

FOLDER = os.path.dirname(os.path.abspath(__file__))


def join_layer() -> None:
    """The worker's Python need not have corerun installed."""
    if "corerun" not in sys.modules:
        run_module("corerun", [os.path.dirname(os.path.dirname(FOLDER))])
    importlib.import_module("corerun._layer").enable_in_worker()


def run_module(name: str, folders: "list[str]") -> None:
    spec = importlib.machinery.PathFinder.find_spec(name, folders)
    if spec and spec.loader:
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def is_nrniv_without_python_script() -> bool:
    """nrniv starts Python before it reads hoc files, which never import NEURON's module."""
    program = os.path.basename(os.path.realpath("/proc/self/exe"))
    return program in ("nrniv", "special", "special.nrn") and "-python" not in sys.argv


if os.environ.get("CORERUN_WORKERS"):
    importlib.import_module("corerun_import_hook").after_import_of_neuron(join_layer)
    if is_nrniv_without_python_script():
        join_layer()

# The sitecustomize that this one hides, if any.
run_module("sitecustomize", [folder for folder in sys.path if not folder.endswith("corerun/_startup")])
