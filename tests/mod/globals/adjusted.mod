: The states derive a GLOBAL from celsius, and the next step's currents read it.
NEURON {
    SUFFIX adjusted
    NONSPECIFIC_CURRENT i
    GLOBAL factor
}

ASSIGNED { v i celsius factor steady }

STATE { x }

INITIAL {
    rates(v)
    x = steady
}

BREAKPOINT {
    SOLVE gate METHOD cnexp
    i = 0.001 * factor * x * (v + 85)
}

DERIVATIVE gate {
    rates(v)
    x' = (steady - x) * factor
}

PROCEDURE rates(v) {
    TABLE steady DEPEND celsius FROM -100 TO 60 WITH 20
    factor = 2 ^ ((celsius - 10) / 10)
    steady = 1 / (1 + exp(-(v + 30) / (5 + factor)))
}
