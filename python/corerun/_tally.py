"""Opening the counts behind the last line of `python -m corerun`; see io/neuron/driver/tally.h."""

import contextlib
import os

from ._library import library

_VARIABLE = "CORERUN_TALLY"  # the path by which workers reach the counts
_NAME = "corerun-tally"


def begin() -> None:
    descriptor = os.memfd_create(_NAME)
    os.environ[_VARIABLE] = f"/proc/{os.getpid()}/fd/{descriptor}"
    library().corerun_python_begin_tally(descriptor)


def join() -> None:
    """A worker may outlast the script, and the path may then be gone or be another process's file."""
    path = os.environ.get(_VARIABLE, "")
    with contextlib.suppress(OSError):
        if os.readlink(path).startswith(f"/memfd:{_NAME} "):
            with open(path, "r+b") as file:
                library().corerun_python_join_tally(file.fileno())
