"""Runs an unedited NEURON script, in Python or hoc, on corerun's engine."""

import argparse
import os
import sys
from pathlib import Path

from . import _layer, _tally
from ._library import Error
from ._script import HOC_SUFFIXES, hoc_inputs, run_script
from ._verify import verify


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m corerun", description=__doc__, allow_abbrev=False)
    parser.add_argument("--gpu", action="store_true", help="run on the GPU")
    parser.add_argument("--threads", type=int, metavar="N", help="CPU threads (default: NEURON's number)")
    parser.add_argument("--exact", action="store_true", help="keep NEURON's arithmetic to the last bit")
    parser.add_argument("--strict", action="store_true", help="fail instead of leaving a run to NEURON")
    parser.add_argument("--verify", action="store_true", help="run in NEURON too, and compare the results")
    parser.add_argument("--mpi", action="store_true", help="start MPI, as nrniv -mpi does")
    parser.add_argument("--quiet", action="store_true", help="say nothing of fall-backs, and no last line")
    parser.add_argument("--no-workers", action="store_true", help="leave the script's workers in NEURON")
    parser.add_argument(
        "-c",
        action="append",
        default=[],
        dest="statements",
        metavar="HOC",
        help="run this first, as nrniv does",
    )
    parser.add_argument("script", help="a Python or hoc file")
    parser.add_argument(
        "rest", nargs=argparse.REMAINDER, help="the script's arguments, or more hoc files and -c"
    )
    args = parser.parse_args()
    is_hoc = Path(args.script).suffix.lower() in HOC_SUFFIXES
    if args.statements and not is_hoc:
        parser.error("-c goes with a hoc file")
    if args.threads is not None and args.threads < 1:
        parser.error("--threads must be at least 1")
    if args.exact and args.gpu:
        parser.error("--exact runs on the CPU only")
    if args.verify and args.mpi:
        parser.error("--verify runs on one rank; leave out --mpi")
    args.words = [word for text in args.statements for word in ("-c", text)] + [args.script, *args.rest]
    if is_hoc and args.words[-1] == "-c":
        parser.error("-c needs a statement")
    for is_statement, path in hoc_inputs(args.words) if is_hoc else [(False, args.script)]:
        if not is_statement and not Path(path).is_file():
            parser.error(f"{path}: no such file")
    return args


def main() -> int:
    args = parse_arguments()
    flags = ["--exact"] * args.exact + [f"--threads {args.threads}"] * (args.threads is not None)
    if flags:
        os.environ["CORERUN_ARGS"] = " ".join([os.environ.get("CORERUN_ARGS", ""), *flags])
    if args.mpi:
        os.environ["NEURON_INIT_MPI"] = "1"
    if args.verify:
        return verify(args.words, args.gpu, args.strict)
    _layer.restrict(args.quiet, not args.no_workers)
    try:
        if not args.quiet:
            _tally.begin()
        run_script(args.words, args.gpu, args.strict)
    except Error as error:
        print(f"corerun: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
