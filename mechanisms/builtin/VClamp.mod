: A two-electrode voltage clamp with three levels amp (mV) of the durations dur (ms).
: The input vi passes a low-pass filter (tau1) and is compared with the level; the error e drives the output vo
: through an amplifier (gain, tau2) and the resistance rstim (MOhm). e0, vo0 and vi0 are the last step's values.
NEURON {
    POINT_PROCESS VClamp
    ELECTRODE_CURRENT i
    RANGE dur, amp, gain, rstim, tau1, tau2, e0, vo0, vi0, fac
}

PARAMETER { dur[3] amp[3] gain = 1e5 rstim = 1 tau1 = 0.001 tau2 e0 vo0 vi0 fac }

ASSIGNED { v dt i stim tc }

STATE { e vo vi }

INITIAL {
    e = 0
    vo = v
    vi = v
    remember()
}

BREAKPOINT {
    SOLVE finish METHOD after_cvode
    choose_level()
    drive()
}

: Leaves tc beyond t for as long as the clamp is on.
PROCEDURE choose_level() {
    LOCAL found
    found = 0
    tc = 0
    FROM level = 0 TO 2 {
        if (found == 0) {
            stim = amp[level]
            tc = tc + dur[level]
            found = t < tc
        }
    }
    if (found != 0) { tc = tc + 100 }
}

PROCEDURE drive() {
    if (t <= tc) {
        SOLVE circuit
        i = (vo - v) / rstim
    } else {
        i = 0
        e0 = 0
        vo0 = 0
    }
}

: One backward Euler step of the electrode, the amplifier and the filter.
LINEAR circuit {
    LOCAL input_lag, output_lag
    input_lag = tau1 / dt
    output_lag = tau2 / dt
    ~ vi = v + fac * vo - fac * v
    ~ output_lag * vo - output_lag * vo0 + vo = -gain * e
    ~ -stim - e + vi - e + input_lag * vi - input_lag * e - input_lag * (vi0 - e0) = 0
}

PROCEDURE remember() {
    e0 = e
    vo0 = vo
    vi0 = vi
}

PROCEDURE finish() {
    drive()
    remember()
}
