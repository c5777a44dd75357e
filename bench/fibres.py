"""Times a sweep of myelinated fibres, each in its own field, against one core of NEURON. Prints a JSON line.

The fibre is the double cable of scripts.py. NEURON runs a sample of the copies, whose spikes must be the
sweep's, and its time is scaled up. The sweep's time is that of the whole call, with the kernels compiled.

    python bench/fibres.py [--gpu] [--copies N] [--tstop MS]
"""

import argparse
import json
import time

import numpy as np
from neuron import h

import corerun
import script_cases

TIMES, PULSE = [0, 0.1, 0.3, 0.5], [0, -1, 1, 0]  # ms; a biphasic pulse
WARM_UP, SAMPLE = 2000, 4  # copies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--copies", type=int, default=10000)
    parser.add_argument("--tstop", type=float, default=10)
    args = parser.parse_args()

    h.celsius, h.dt = 20, 0.005
    sections, times, spikes = script_cases.myelinated_axon(), h.Vector(TIMES), h.Vector()
    detector = h.NetCon(sections[22](0.5)._ref_v, None, -10, 0, 0, sec=sections[22])
    detector.record(spikes)
    draw = np.random.default_rng(1).uniform
    amplitudes, distances = draw(0, 300, args.copies), draw(0.5, 2, args.copies)
    vary = []
    for k, section in enumerate(sections):
        field = h.Vector(PULSE)
        field.play(section(0.5)._ref_e_extracellular, times, sec=section)
        vary.append(
            (field, np.outer(amplitudes / np.hypot(distances, 20 * (k / len(sections) - 0.5)), PULSE))
        )

    corerun.sweep(h.dt, [(field, values[:WARM_UP]) for field, values in vary], gpu=args.gpu)
    start = time.perf_counter()
    copies = corerun.sweep(args.tstop, vary, gpu=args.gpu)
    seconds = time.perf_counter() - start

    start, same = time.perf_counter(), True
    for k in range(SAMPLE):
        for field, values in vary:
            field.from_python(values[k])
        h.finitialize(-65)
        h.ParallelContext().set_maxstep(10)
        h.ParallelContext().psolve(args.tstop)
        same &= list(spikes) == copies[k].spike_times.tolist()
    neuron_seconds = (time.perf_counter() - start) / SAMPLE * args.copies
    fired = sum(len(copy.spike_times) > 0 for copy in copies)
    figures = {"fired": fired, "same_spikes": same, "batches": copies.batches, "seconds": seconds}
    print(json.dumps(figures | {"neuron_seconds": neuron_seconds, "speed_up": neuron_seconds / seconds}))


if __name__ == "__main__":
    main()
