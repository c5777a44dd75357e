: Injects amp (nA) from the time del (ms) on, for dur (ms).
NEURON {
    POINT_PROCESS IClamp
    ELECTRODE_CURRENT i
    RANGE del, dur, amp
}

PARAMETER { del dur amp }

ASSIGNED { i }

INITIAL { i = 0 }

BREAKPOINT {
    i = 0
    if (del <= t && t < del + dur) { i = amp }
}
