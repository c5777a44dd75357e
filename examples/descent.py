"""Recovers a potassium density for each branch of a tree from its voltages, by L-BFGS, and plots the result.

One call of corerun.gradient gives the loss of three current steps and its derivative by all densities. Needs
scipy and matplotlib.

    python examples/descent.py [--gpu] [--iterations N] [--plot descent.png]
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from neuron import h
from scipy.optimize import minimize

import corerun

BRANCHES, SEGMENTS, TSTOP = 31, 3, 20  # ms
STEPS = [-0.3, 0.3, 1]  # nA
USUAL = 0.036  # S/cm2


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--iterations", type=int, default=400)
    parser.add_argument("--plot", default="descent.png")
    args = parser.parse_args()

    branches = [h.Section().insert("hh") for _ in range(BRANCHES)]
    for k, branch in enumerate(branches):
        branch.L, branch.diam, branch.Ra, branch.nseg, branch.gnabar_hh = 120, 1.5, 150, SEGMENTS, 0.04
        if k:
            branch.connect(branches[(k - 1) // 2])
    clamp = h.IClamp(branches[0](0.5))
    clamp.delay, clamp.dur = 2, 10
    record = [branch(0.5)._ref_v for branch in branches]

    def vary(logarithms):
        rows = np.tile(USUAL * np.exp(logarithms).repeat(SEGMENTS), (len(STEPS), 1))
        return [(corerun.Range(branches, "gkbar_hh"), rows), (clamp._ref_amp, STEPS)]

    truth = np.random.default_rng(1).uniform(-0.7, 0.7, BRANCHES)
    targets = np.array([copy.traces for copy in corerun.sweep(TSTOP, vary(truth), record, args.gpu)])
    history = []

    def loss(traces, copies):
        errors = traces - targets[copies]
        return (errors**2).mean(axis=(1, 2)), 2 * errors / errors[0].size

    def objective(logarithms):
        values, (by_density, _) = corerun.gradient(TSTOP, vary(logarithms), record, loss, args.gpu)
        history.append(values.sum())
        return values.sum(), USUAL * np.exp(logarithms) * by_density.reshape(-1, BRANCHES, SEGMENTS).sum(
            axis=(0, 2)
        )

    options = {"maxiter": args.iterations, "ftol": 1e-12, "gtol": 1e-8}
    found = minimize(objective, np.zeros(BRANCHES), jac=True, bounds=[(-2, 2)] * BRANCHES, options=options).x
    print(f"largest error {np.abs(np.expm1(found - truth)).max():.2%} after {len(history)} gradients")
    figure = Figure(figsize=(8, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.semilogy(history, "k")
    left.set(xlabel="gradients taken", ylabel="loss (mV²)")
    right.plot(USUAL * np.exp(truth), "ko", USUAL * np.exp(found), "C1x", fillstyle="none")
    right.set(xlabel="branch", ylabel="gkbar (S/cm²)")
    right.legend(["true", "recovered"])
    figure.savefig(args.plot, dpi=100)
    print(f"wrote {args.plot}")


if __name__ == "__main__":
    main()
