: FOR_NETCONS: a connection gains what all of them lose.
NEURON {
    POINT_PROCESS competing
    NONSPECIFIC_CURRENT i
    RANGE level
}

ASSIGNED { i level }

INITIAL { level = 0 }

BREAKPOINT { i = -level / 200 }

NET_RECEIVE(w, share) {
    LOCAL taken
    INITIAL { share = 1 }
    taken = 0
    FOR_NETCONS(other, other_share) {
        taken = taken + other * other_share / 10
        other_share = 0.9 * other_share
    }
    share = share + taken
    level = w * share
}
