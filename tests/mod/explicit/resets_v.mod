: Assigns to v: in NET_RECEIVE that reaches the node, and in a PROCEDURE's own copy it does not.
NEURON {
    POINT_PROCESS resets_v
    NONSPECIFIC_CURRENT i
}

ASSIGNED { v i }

BREAKPOINT {
    shift()
    i = (v + 60) / 2000
}

PROCEDURE shift() { v = v + 3 }

NET_RECEIVE(w) { v = v + 4 * w }
