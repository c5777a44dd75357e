"""Fits four conductances of a cell to a voltage trace by differential evolution, and plots the result.

Each generation is one sweep. Needs scipy and matplotlib.

    python examples/fit.py [--gpu] [--generations N] [--plot fit.png]
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from neuron import h
from scipy.optimize import differential_evolution

import corerun

TSTOP = 60  # ms
TRUTH = {"gnabar": 0.15, "gkbar": 0.03, "gl": 0.0004, "g_pas": 0.0002}  # S/cm2, to be found again
BOUNDS = [(0.03, 0.4), (0.005, 0.1), (5e-5, 2e-3), (2e-5, 2e-3)]


class Cell:
    def __init__(self):
        self.soma, self.dendrite = h.Section(name="soma"), h.Section(name="dendrite")
        self.soma.L = self.soma.diam = 20
        self.dendrite.L, self.dendrite.diam, self.dendrite.nseg = 300, 1.5, 9
        self.dendrite.connect(self.soma)
        self.soma.insert("hh")
        self.dendrite.insert("pas")
        centre = self.soma(0.5)
        self.clamps = [h.IClamp(centre), h.IClamp(centre)]
        for clamp, settings in zip(self.clamps, [(2, 15, -0.1), (25, 30, 0.3)]):
            clamp.delay, clamp.dur, clamp.amp = settings
        self.v = centre._ref_v
        self.conductances = [
            centre._ref_gnabar_hh,
            centre._ref_gkbar_hh,
            centre._ref_gl_hh,
            [segment._ref_g_pas for segment in self.dendrite],
        ]

    def traces(self, candidates, gpu):
        """`candidates` has a row per conductance and a column per copy. Returns a row per copy."""
        copies = corerun.sweep(TSTOP, zip(self.conductances, candidates), record=[self.v], gpu=gpu)
        return np.array([copy.traces[0] for copy in copies])


def plot(path, traces):
    figure = Figure(figsize=(8, 3.5), layout="constrained")
    axes = figure.subplots()
    for (label, trace), style in zip(traces.items(), ["k-", "C0:", "C1--"]):
        axes.plot(h.dt * np.arange(len(trace)), trace, style, label=label)
    axes.set(xlabel="time (ms)", ylabel="voltage at the soma (mV)")
    axes.legend()
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--generations", type=int, default=60)
    parser.add_argument("--plot", default="fit.png")
    args = parser.parse_args()

    cell = Cell()
    (target,) = cell.traces([[value] for value in TRUTH.values()], args.gpu)

    def errors(logarithms):
        return np.abs(cell.traces(np.exp(logarithms), args.gpu) - target).mean(axis=1)

    found = differential_evolution(
        errors,
        np.log(BOUNDS),
        maxiter=args.generations,
        seed=1,
        vectorized=True,
        updating="deferred",
        polish=False,
    )
    for (name, truth), value in zip(TRUTH.items(), np.exp(found.x)):
        print(f"{name:8}{value:10.3g} S/cm2, truly {truth:g}")
    print(f"mean error {found.fun:.3g} mV after {found.nit} generations")
    middle, best = cell.traces(np.exp([np.log(BOUNDS).mean(axis=1), found.x]).T, args.gpu)
    plot(args.plot, {"target": target, "middle of the bounds": middle, "fit": best})
    print(f"wrote {args.plot}")


if __name__ == "__main__":
    main()
