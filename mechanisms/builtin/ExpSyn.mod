: A conductance (uS) that jumps by each event's weight and decays with the time constant tau (ms).
NEURON {
    POINT_PROCESS ExpSyn
    NONSPECIFIC_CURRENT i
    RANGE tau, e
}

PARAMETER {
    tau = 0.1
    e = 0
}

ASSIGNED { v i }

STATE { g }

INITIAL { g = 0 }

BREAKPOINT {
    SOLVE decay METHOD cnexp
    i = g * (v - e)
}

DERIVATIVE decay { g' = -g / tau }

NET_RECEIVE(jump) { g = g + jump }
