"""Stimulates a bundle of myelinated fibres from a point electrode, and plots how many fire at each current.

Every fibre at every current is one copy of a sweep. Needs matplotlib.

    python examples/recruitment.py [--gpu] [--fibres N] [--plot recruitment.png]
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from neuron import h

import corerun

NODES, SPACING = 15, 900  # of Ranvier; um
RESISTIVITY = 300  # ohm cm
PULSE = [0, 0.5, 0.7], [0, -1, 0]  # ms; the cathodic current's shape
TSTOP = 3  # ms


class Fibre:
    """A double cable: hh nodes, and between them myelin with a thin space beneath it."""

    def __init__(self):
        self.sections, self.fields, self.times = [], [], h.Vector(PULSE[0])
        for k in range(3 * NODES - 2):
            section, is_node = h.Section(), k % 3 == 0
            section.L, section.diam, section.Ra = (1, 3.3, 70) if is_node else (SPACING / 2, 6.9, 70)
            middle = section.insert("hh" if is_node else "pas").insert("extracellular")(0.5)
            middle.xraxial[0], middle.xg[0], middle.xc[0] = (3e5, 1e10, 0) if is_node else (8e4, 4e-6, 4e-4)
            if is_node:
                middle.hh.gnabar, middle.hh.gkbar, middle.hh.gl = 3.6, 1.08, 0.009
            else:
                middle.pas.g, middle.pas.e = 1e-4, -65
            if self.sections:
                section.connect(self.sections[-1])
            self.sections.append(section)
            self.fields.append(h.Vector(PULSE[1]))
            self.fields[-1].play(middle._ref_e_extracellular, self.times, sec=section)
        lengths = np.array([section.L for section in self.sections])
        self.places = np.cumsum(lengths) - lengths / 2 - lengths.sum() / 2  # um from the middle
        end = self.sections[-1]
        self.detector = h.NetCon(end(0.5)._ref_v, None, sec=end)
        self.detector.threshold = -10
        self.spikes = h.Vector()
        self.detector.record(self.spikes)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--fibres", type=int, default=100)
    parser.add_argument("--plot", default="recruitment.png")
    args = parser.parse_args()

    h.celsius, h.dt = 20, 0.005
    fibre, draw = Fibre(), np.random.default_rng(1).uniform
    distances, shifts = draw(300, 1500, args.fibres), draw(-0.5, 0.5, args.fibres) * SPACING  # um
    currents = np.geomspace(0.01, 1, 16)  # mA
    vary = []
    for field, place in zip(fibre.fields, fibre.places):
        per_milliamp = 1e4 * RESISTIVITY / (4 * np.pi * np.hypot(distances, place + shifts))  # mV
        vary.append((field, np.outer(np.outer(currents, per_milliamp), PULSE[1])))
    copies = corerun.sweep(TSTOP, vary, gpu=args.gpu, stop_on=fibre.detector)
    fired = np.array([len(copy.spike_times) > 0 for copy in copies]).reshape(len(currents), -1)

    recruited = 100 * fired.mean(axis=1)
    for current, share in zip(currents, recruited):
        print(f"{current:6.3f} mA  {share:5.1f}%")
    figure = Figure(figsize=(5, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.semilogx(currents, recruited, "o-")
    axes.set(xlabel="current (mA)", ylabel="fibres that fire (%)")
    figure.savefig(args.plot, dpi=110)


if __name__ == "__main__":
    main()
