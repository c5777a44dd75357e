: cnexp falls to derivimplicit.
NEURON {
    SUFFIX not_linear
    NONSPECIFIC_CURRENT i
    RANGE gbar
}

PARAMETER { gbar = 0.0005 }

ASSIGNED { v i }

STATE { w }

INITIAL { w = 0.5 }

BREAKPOINT {
    SOLVE states METHOD cnexp
    i = gbar * w * (v + 75)
}

DERIVATIVE states { w' = (v + 70) / 20 - 3 * w * w }
