"""Times a sweep over variants of one cortex cell against NEURON on one core. Prints one JSON line.

NEURON runs a sample of the variants, whose spikes must be the sweep's, and its time is scaled up. The sweep's
time is that of the whole call, with the kernels already compiled.

    python bench/sweep.py [--gpu] [--copies N] [--tstop MS] [--sample N]
"""

import argparse
import json
import resource
import time

import numpy as np
from neuron import h, load_mechanisms

import corerun
import cortex
import mechanisms

GID = 9  # a layer 5 pyramidal cell, the largest kind
WARM_UP = 1000  # copies: enough to get the kernels of a full batch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--copies", type=int, default=10000)
    parser.add_argument("--tstop", type=float, default=1000)
    parser.add_argument("--sample", type=int, default=2)
    args = parser.parse_args()

    load_mechanisms(str(mechanisms.build("cortex")))
    h.celsius = cortex.CELSIUS
    pc = h.ParallelContext()
    cell = cortex.Cell("cortex", GID, pc)
    soma = cell.soma(0.5)
    clamp = h.IClamp(soma)
    clamp.delay, clamp.dur = 5, 1e9
    draw = np.random.default_rng(1).uniform
    vary = [
        ([clamp._ref_amp], draw(0.4, 1.2, args.copies)),
        ([soma._ref_gbar_cx_nat], draw(0.04, 0.16, args.copies)),
        ([segment._ref_gbar_cx_kdr for segment in cell.sites], draw(0.001, 0.004, args.copies)),
    ]

    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # KiB
    corerun.sweep(h.dt, [(refs, values[:WARM_UP]) for refs, values in vary], gpu=args.gpu)
    start = time.perf_counter()
    copies = corerun.sweep(args.tstop, vary, gpu=args.gpu)
    seconds = time.perf_counter() - start
    growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before

    times, gids = h.Vector(), h.Vector()
    pc.spike_record(GID, times, gids)
    pc.set_maxstep(10)
    sample = np.linspace(0, args.copies - 1, args.sample).astype(int)
    start, same = time.perf_counter(), True
    for k in sample:
        for refs, values in vary:
            for ref in refs:
                ref[0] = values[k]
        times.resize(0)
        h.finitialize(-65)
        pc.psolve(args.tstop)
        same &= list(times) == copies[k].spike_times.tolist()
    neuron_seconds = (time.perf_counter() - start) / len(sample) * args.copies
    figures = {
        "copies": args.copies,
        "segments": cell.segments,
        "tstop": args.tstop,
        "spikes": sum(len(copy.spike_times) for copy in copies),
        "same_spikes": same,
        "batches": copies.batches,
        "compilations": copies.compilations,
        "peak_host_megabytes": growth * 1024 / 1e6,
        "seconds": seconds,
        "neuron_seconds": neuron_seconds,
        "speed_up": neuron_seconds / seconds,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
