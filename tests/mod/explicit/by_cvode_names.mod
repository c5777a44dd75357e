: Under a fixed step, cvode_t and after_cvode just call their PROCEDURE. Also BEFORE and AFTER blocks.
NEURON {
    SUFFIX by_cvode_names
    NONSPECIFIC_CURRENT i
    RANGE gbar, peak, rising, order
}

PARAMETER { gbar = 0.0002 }

ASSIGNED { v i peak rising order }

BEFORE INITIAL { order = 1 }

INITIAL {
    peak = v
    note(2)
}

AFTER INITIAL { note(3) }

BEFORE BREAKPOINT { note(4) }

AFTER SOLVE { note(v) }

BEFORE STEP { note(t) }

BREAKPOINT {
    SOLVE climb METHOD cvode_t
    SOLVE track METHOD after_cvode
    i = gbar * (rising * (v - peak + 5) + order)
}

PROCEDURE climb() { rising = t / 10 }

PROCEDURE track() {
    if (v > peak) { peak = v }
    note(5)
}

PROCEDURE note(mark) { order = order / 2 + mark / 10 }
