: derivimplicit, with its steady state.
NEURON {
    SUFFIX by_newton
    NONSPECIFIC_CURRENT i
    RANGE gbar
}

PARAMETER { gbar = 0.0005 }

ASSIGNED { v i drive }

STATE { free bound }

INITIAL {
    free = 0.1
    SOLVE binding STEADYSTATE derivimplicit
}

BREAKPOINT {
    SOLVE binding METHOD derivimplicit
    i = gbar * bound * (v + 85)
}

DERIVATIVE binding {
    drive = exp((v + 55) / 15)
    free' = drive - 4 * free / (free + 2) - free
    bound' = 30 * free * free * (1 - bound) - 2 * bound
}
