: A leak whose conductance goes into the matrix as it is, and not as a difference of two currents.
NEURON {
    SUFFIX fastpas
    NONSPECIFIC_CURRENT i
    RANGE g, e
}

PARAMETER {
    g = 0.0005 (siemens/cm2)
    e = -65 (millivolt)
}

ASSIGNED { v (millivolt) i (milliamp/cm2) }

BREAKPOINT {
    CONDUCTANCE g
    i = g * (v - e)
}
