: A cell that any change in the order of its events shows in. `code` hashes that order, and the played `salt`.
: An input above `level` fires it, `lead` ms ahead, unless it rests. A weaker one moves the end of the rest.
NEURON {
    THREADSAFE
    ARTIFICIAL_CELL Tally
    RANGE code, salt, level, rest, lead, first
}
PARAMETER {
    salt = 0
    level = 0.5
    rest = 1 (ms)
    lead = 0 (ms)
    first = -1 (ms) : if not negative, it starts at rest and fires then
}
ASSIGNED { code resting }
INITIAL {
    code = 0
    resting = 0
    if (first >= 0) {
        resting = 1
        net_send(first, 2)
    }
}
NET_RECEIVE(w) {
    if (flag == 0) {
        code = fmod(31 * code + floor(1000 * w) + salt, 1000003)
        if (resting == 0 && w > level) {
            resting = 2
            net_send(rest, 1)
            net_event(t + lead)
        } else if (resting == 2 && w < level / 2) {
            net_move(t + rest)
        }
    } else {
        code = fmod(31 * code + flag + salt, 1000003)
        resting = 0
        if (flag == 2) { net_event(t) }
    }
}
