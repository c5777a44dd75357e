: A synapse that ignores input during its pulse, hashes the order of its events in `code`, and fires when the
: voltage rises above `level`.
NEURON {
    THREADSAFE
    POINT_PROCESS Gate
    RANGE code, width, level, g
    NONSPECIFIC_CURRENT i
}
PARAMETER {
    width = 1 (ms)
    level = -20 (mV)
}
ASSIGNED { v i g code }
INITIAL {
    g = 0
    code = 0
    net_send(0, 2)
}
BREAKPOINT { i = g * v }
NET_RECEIVE(w) {
    if (flag == 0) {
        code = fmod(31 * code + floor(1000 * w), 1000003)
        if (g == 0) {
            g = 0.02 * w
            net_send(width, 1)
        }
    } else {
        code = fmod(31 * code + flag, 1000003)
        if (flag == 1) {
            g = 0
        } else if (flag == 2) {
            WATCH (v > level) 3
        } else {
            net_event(t)
        }
    }
}
