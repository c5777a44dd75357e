: A file that is not thread safe, with a TABLE that follows celsius, GLOBALs that every instance sets, one that
: only some set, and a POINTER.
NEURON {
    SUFFIX warm
    NONSPECIFIC_CURRENT i
    GLOBAL steady, tau, peak, shift
    POINTER drive
}

PARAMETER { shift = 40 }

ASSIGNED { v i celsius steady tau peak drive }

STATE { x }

INITIAL { x = 0 }

BREAKPOINT {
    SOLVE gate METHOD cnexp
    i = 0.002 * x * (v + 80) - 1e-4 * drive
}

DERIVATIVE gate {
    rates(v)
    steady = 1 / (1 + exp(-(v + shift) / 10))
    if (v > 0) { peak = v }
    x' = (steady - x) / tau
}

PROCEDURE rates(v) {
    TABLE tau DEPEND celsius FROM -100 TO 60 WITH 20
    tau = (1 + exp(v / 50)) / 3 ^ (celsius / 10)
}
