NEURON {
    SUFFIX by_euler
    NONSPECIFIC_CURRENT i
    RANGE gbar
}

PARAMETER { gbar = 0.0004 }

ASSIGNED { v i }

STATE { x z }

INITIAL { x = 0.3 }

BREAKPOINT {
    SOLVE states METHOD euler
    i = gbar * x * x * (v + 80)
}

DERIVATIVE states {
    x' = (1 - x) * exp((v + 50) / 30) - x * x - z
    z' = (x - z) / 4
}
