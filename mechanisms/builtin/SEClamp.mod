: A voltage clamp through the series resistance rs (MOhm), with three levels (mV) of given durations (ms).
NEURON {
    POINT_PROCESS SEClamp
    ELECTRODE_CURRENT i
    RANGE rs, dur1, amp1, dur2, amp2, dur3, amp3, vc
}

PARAMETER { rs = 1 dur1 amp1 dur2 amp2 dur3 amp3 }

ASSIGNED { v i vc tc2 tc3 on }

INITIAL {
    on = 0
    tc2 = dur1 + dur2
    tc3 = tc2 + dur3
}

BREAKPOINT {
    : Once more after the step, so that i goes with the new voltage.
    SOLVE drive METHOD after_cvode
    on = t < dur1 || t < tc2 || t < tc3
    vc = 0
    if (t < tc3) { vc = amp3 }
    if (t < tc2) { vc = amp2 }
    if (t < dur1) { vc = amp1 }
    drive()
}

PROCEDURE drive() {
    i = 0
    if (on != 0) { i = (vc - v) / rs }
}
