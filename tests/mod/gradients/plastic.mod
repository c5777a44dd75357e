: State in each connection, a factor from INITIAL, and a point current that an ion carries.
NEURON {
    POINT_PROCESS plastic
    USEION ca READ eca WRITE ica
    NONSPECIFIC_CURRENT i
    RANGE tau, recovery, first
}
PARAMETER { tau = 2 recovery = 9 first = 0.8 }
ASSIGNED { v i ica eca scale }
STATE { g }
INITIAL { scale = 2 / sqrt(tau) }
BREAKPOINT {
    SOLVE decay METHOD cnexp
    i = g * v / (1 + exp(-v / 30))
    ica = 0.01 * g * (v - eca)
}
DERIVATIVE decay { g' = -g / tau }
NET_RECEIVE(w, ready, before) {
    INITIAL {
        ready = first
        before = t
    }
    ready = 1 - (1 - ready) * exp((before - t) / recovery)
    g = g + w * ready * scale
    ready = ready / 2
    before = t
}
