: A conductance towards a voltage that a POINTER gives, and another towards one that is transferred.
NEURON {
    THREADSAFE
    POINT_PROCESS Coupler
    POINTER seen
    RANGE g, g_gap, other
    NONSPECIFIC_CURRENT i
}
PARAMETER {
    g = 0
    g_gap = 0
}
ASSIGNED { v i seen other }
BREAKPOINT { i = g * (v - seen) + g_gap * (v - other) }
