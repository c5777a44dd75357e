"""Starts the `corerun` command, which a wheel keeps beside the libraries that it needs."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    command = Path(__file__).with_name("corerun")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # which Python ignores, and a program would inherit that
    os.execv(command, [str(command), *sys.argv[1:]])
