: Counts in n how often the voltage reaches thresh (mV) from below, and keeps the last such time (ms).
NEURON {
    POINT_PROCESS APCount
    RANGE n, thresh, time, firing
}

PARAMETER { n thresh = -20 time }

: NEURON keeps a Vector's address in `space`.
ASSIGNED { v firing space }

INITIAL {
    n = 0
    firing = 0
    detect()
}

BREAKPOINT { SOLVE detect METHOD after_cvode }

PROCEDURE detect() {
    if (firing != 0) {
        firing = !(v < thresh && t > time)
    } else if (v >= thresh) {
        n = n + 1
        time = t
        firing = 1
    }
}
