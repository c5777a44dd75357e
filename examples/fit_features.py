"""Fits a cell's conductances to eFEL features of three current steps, and plots the result.

A generation of SciPy's differential evolution is one sweep, with a copy for each candidate and step. Needs
efel, scipy and matplotlib.

    python examples/fit_features.py [--gpu] [--generations N] [--plot fit_features.png]
"""

import argparse

import efel
import numpy as np
from matplotlib.figure import Figure
from neuron import h
from scipy.optimize import differential_evolution

import corerun

START, END, TSTOP, EVERY = 10, 90, 100, 0.1  # ms
STEPS = [-0.1, 0.25, 0.5]  # nA
TRUTH = {"gnabar_hh": 0.15, "gkbar_hh": 0.03, "g_pas": 0.0002}  # S/cm2, to be found again
BOUNDS = [(0.03, 0.4), (0.005, 0.1), (2e-5, 2e-3)]

# Each with the deviation that counts as an error of 1.
FEATURES = {
    "voltage_base": 0.5,
    "steady_state_voltage_stimend": 1,
    "spike_count": 1,
    "AP_height": 1,
    "AHP_depth_abs": 0.5,
}
MISSING = 20  # the error of a feature that only one of two traces has


class Cell:
    def __init__(self):
        self.soma, self.dendrite = h.Section(), h.Section()
        self.soma.L = self.soma.diam = 20
        self.dendrite.L, self.dendrite.diam, self.dendrite.nseg = 300, 1.5, 9
        self.dendrite.connect(self.soma.insert("hh"))
        self.dendrite.insert("pas")
        self.clamp = h.IClamp(self.soma(0.5))
        self.clamp.delay, self.clamp.dur = START, END - START

    def traces(self, candidates, gpu):
        """`candidates` has a row per conductance. Returns an array of candidates by steps by samples."""
        refs = [corerun.Range(self.dendrite if name == "g_pas" else self.soma, name) for name in TRUTH]
        vary = [
            *zip(refs, np.repeat(candidates, len(STEPS), 1)),
            (self.clamp._ref_amp, STEPS * len(candidates[0])),
        ]
        copies = corerun.sweep(TSTOP, vary, [self.soma(0.5)._ref_v], gpu, every=EVERY, on_error="mask")
        return np.reshape([copy.traces for copy in copies], (len(candidates[0]), len(STEPS), -1))


def features(traces):
    """An array of candidates by steps by features, with NaN for those that a trace lacks."""
    times = EVERY * np.arange(traces.shape[-1])
    rows = np.nan_to_num(traces).reshape(-1, len(times))
    listed = [{"T": times, "V": row, "stim_start": [START], "stim_end": [END]} for row in rows]
    found = efel.get_mean_feature_values(listed, list(FEATURES), raise_warnings=False)
    return np.array([[one[name] for name in FEATURES] for one in found], float).reshape(*traces.shape[:2], -1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--generations", type=int, default=30)
    parser.add_argument("--plot", default="fit_features.png")
    args = parser.parse_args()

    cell = Cell()
    target = cell.traces([[value] for value in TRUTH.values()], args.gpu)
    wanted = features(target)

    def errors(logarithms):
        found = features(cell.traces(np.exp(logarithms), args.gpu))
        scores = np.nan_to_num(np.abs(found - wanted) / list(FEATURES.values()))
        return (scores + MISSING * (np.isnan(found) != np.isnan(wanted))).sum(axis=(1, 2))

    best = differential_evolution(
        errors,
        np.log(BOUNDS),
        maxiter=args.generations,
        seed=1,
        vectorized=True,
        updating="deferred",
        polish=False,
    )
    for (name, truth), value in zip(TRUTH.items(), np.exp(best.x)):
        print(f"{name:10}{value:10.3g} S/cm2, truly {truth:g}")
    figure = Figure(figsize=(8, 5), layout="constrained")
    (fitted,) = cell.traces(np.exp(best.x)[:, None], args.gpu)
    for axes, step, true, found in zip(figure.subplots(len(STEPS), sharex=True), STEPS, target[0], fitted):
        axes.plot(EVERY * np.arange(len(true)), true, "k-", EVERY * np.arange(len(true)), found, "C1--")
        axes.set(ylabel=f"mV, at {step} nA")
    axes.set(xlabel="time (ms)")
    axes.legend(["target", "fit"])
    figure.savefig(args.plot, dpi=100)
    print(f"wrote {args.plot}")


if __name__ == "__main__":
    main()
