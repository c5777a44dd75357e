"""Finds the least current that fires a cell, for pulses of many durations at once, and plots that curve.

Each round of the bisection is one sweep, whose copies end at their first spike. Needs matplotlib.

    python examples/threshold.py [--gpu] [--plot threshold.png]
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from neuron import h

import corerun

DURATIONS = np.geomspace(0.05, 20, 40)  # ms
STRONGEST, ROUNDS, TSTOP = 10, 16, 30  # nA; halvings; ms


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--plot", default="threshold.png")
    args = parser.parse_args()

    soma = h.Section().insert("hh")
    soma.L = soma.diam = 20
    clamp, detector = h.IClamp(soma(0.5)), h.NetCon(soma(0.5)._ref_v, None, sec=soma)
    low, high = np.zeros_like(DURATIONS), np.full_like(DURATIONS, STRONGEST)
    for _ in range(ROUNDS):
        middle = (low + high) / 2
        vary = [(clamp._ref_dur, DURATIONS), (clamp._ref_amp, middle)]
        fired = [
            copy.ended is not None for copy in corerun.sweep(TSTOP, vary, gpu=args.gpu, stop_on=detector)
        ]
        low, high = np.where(fired, low, middle), np.where(fired, middle, high)
    print(f"rheobase {high[-1]:.4f} nA")
    figure = Figure(figsize=(5, 3.5), layout="constrained")
    figure.subplots().loglog(DURATIONS, high, "k.-")
    figure.axes[0].set(xlabel="duration (ms)", ylabel="threshold (nA)")
    figure.savefig(args.plot, dpi=100)
    print(f"wrote {args.plot}")


if __name__ == "__main__":
    main()
