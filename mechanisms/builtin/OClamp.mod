: A voltage clamp to vc (mV) through rs (MOhm), between the times on and off (ms), if switched_on.
NEURON {
    POINT_PROCESS OClamp
    ELECTRODE_CURRENT i
    RANGE rs, on, off, vc, switched_on
}

PARAMETER { rs = 1 on off vc switched_on }

ASSIGNED { v i onflag }

INITIAL { onflag = 0 }

BREAKPOINT {
    : Once more after the step, so that i goes with the new voltage.
    SOLVE drive METHOD after_cvode
    onflag = switched_on != 0 && on <= t && t <= off
    drive()
}

PROCEDURE drive() {
    i = 0
    if (onflag != 0) { i = (vc - v) / rs }
}
