: State per connection, INITIAL inside NET_RECEIVE, and state_discontinuity.
NEURON {
    POINT_PROCESS depressing
    NONSPECIFIC_CURRENT i
}

ASSIGNED { v i }

STATE { g }

BREAKPOINT {
    SOLVE decay METHOD cnexp
    i = g * v
}

DERIVATIVE decay { g' = -g / 2 }

NET_RECEIVE(w, ready, before) {
    INITIAL {
        ready = 0.8
        before = t
    }
    ready = 1 - (1 - ready) * exp((before - t) / 9)
    state_discontinuity(g, g + w * ready / 1000)
    ready = ready / 2
    before = t
}
