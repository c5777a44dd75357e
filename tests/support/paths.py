import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CORERUN_BUILD", ROOT / "build")).resolve()
LIBRARY = BUILD / "libcorerun.so"
COMMAND = BUILD / "corerun"
CASES = ROOT / "tests" / "cases"
BENCH = ROOT / "bench"
