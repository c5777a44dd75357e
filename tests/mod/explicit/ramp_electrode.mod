: ELECTRODE_CURRENT, at_time and EXTERNAL.
NEURON {
    POINT_PROCESS ramp_electrode
    ELECTRODE_CURRENT i
    RANGE onset, marks
    EXTERNAL q10_gate
}

PARAMETER { onset = 3.01 }

ASSIGNED { v i marks q10_gate }

INITIAL { marks = 0 }

BREAKPOINT {
    if (at_time(onset)) { marks = marks + 1 }
    i = marks * q10_gate * (t - onset) / 2000 - (v + 65) / 5000
}
