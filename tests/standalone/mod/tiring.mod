: A synapse that keeps state in its weights, and gives half of each input after a self event.
NEURON {
    POINT_PROCESS Tiring
    NONSPECIFIC_CURRENT i
}
ASSIGNED { v i }
STATE { g }
INITIAL { g = 0 }
BREAKPOINT {
    SOLVE decay METHOD cnexp
    i = g * v
}
DERIVATIVE decay { g' = -g / 2 }
NET_RECEIVE(w, uses) {
    if (flag == 0) {
        uses = uses + 1
        net_send(1.7, 2)
    }
    g = g + w * (0.4 + 0.5 / uses)
}
