: A GLOBAL that each instance takes from the one before.
NEURON {
    SUFFIX carried
    NONSPECIFIC_CURRENT i
    RANGE gbar, seen
    GLOBAL last
}

PARAMETER { gbar = 0.0003 }

ASSIGNED { v i seen last }

INITIAL {
    last = v
    seen = v
}

BREAKPOINT {
    SOLVE pass_on
    i = gbar * (v - seen)
}

PROCEDURE pass_on() {
    seen = last
    last = (last + v - 5) / 2
}
