: An ion of its own, whose concentration it writes, and a reversal potential that it writes.
NEURON {
    SUFFIX own_ion
    USEION zn READ ezn, zno WRITE izn, zni VALENCE 2
    USEION br WRITE ebr, ibr VALENCE -1
    RANGE gbar
}

PARAMETER { gbar = 0.0002 }

ASSIGNED { v ezn zno izn ebr ibr }

STATE { zni }

INITIAL {
    zni = 0.01
    ebr = -70
}

BREAKPOINT {
    SOLVE pool METHOD cnexp
    izn = gbar * (v - ezn)
    ebr = -70 + 100 * zni / zno
    ibr = gbar * (v - ebr)
}

DERIVATIVE pool { zni' = -izn / 4 + (0.01 - zni) / 8 }
