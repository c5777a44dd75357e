: Reads i_membrane_ at three moments of a step.
NEURON {
    POINT_PROCESS Probe
    POINTER im
    RANGE early, during, late
    NONSPECIFIC_CURRENT i
}
ASSIGNED { im early during late i }
BEFORE BREAKPOINT { early = im }
BREAKPOINT {
    during = im
    i = 0
}
AFTER SOLVE { late = im }
