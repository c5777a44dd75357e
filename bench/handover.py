"""Times what a psolve costs besides the run itself. Prints one JSON line.

python handover.py KIND CELLS TSTOP [--gpu] [--nrncore DIR]
"""

import argparse
import json
import statistics
import time

from neuron import coreneuron, h

import corerun
import workloads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind")
    parser.add_argument("cells", type=int)
    parser.add_argument("tstop", type=float, help="of each call")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--calls", type=int, default=5)
    parser.add_argument("--nrncore", metavar="DIR", help="only write the model for CoreNEURON")
    args = parser.parse_args()

    pc = h.ParallelContext()
    cells = workloads.build(args.kind, args.cells, pc)
    pc.set_maxstep(10)
    h.finitialize(-65)
    if args.nrncore:
        pc.nrncore_write(args.nrncore)
        print("{}")
        return
    coreneuron.enable, coreneuron.gpu, coreneuron.verbose = True, args.gpu, 0
    calls = []
    for _ in range(args.calls):
        start = time.perf_counter()
        pc.psolve(h.t + args.tstop)
        whole, last = time.perf_counter() - start, corerun.last_run()
        assert last, "NEURON did not load corerun"
        ours = last["total_seconds"] - last["run_seconds"] - last["compile_seconds"]
        calls.append({"whole": whole, "ours": ours, "compile": last["compile_seconds"]})
    later = {name: statistics.median(call[name] for call in calls[1:]) for name in calls[0]}
    print(json.dumps({"segments": sum(cell.segments for cell in cells), "first": calls[0], "later": later}))


if __name__ == "__main__":
    main()
