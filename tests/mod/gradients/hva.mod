: cnexp with a singular rate, a GLOBAL parameter, a TABLE, and a current that is not linear in v.
NEURON {
    SUFFIX hva
    USEION ca READ cai, cao, eca WRITE ica
    RANGE gbar, half
    GLOBAL shift, hinf
}
PARAMETER { gbar = 0.002 half = -25 shift = 1 }
ASSIGNED { v cai cao eca ica hinf }
STATE { m h }
INITIAL {
    inactivation(v)
    m = opening(v) / (opening(v) + closing(v))
    h = hinf
}
BREAKPOINT {
    SOLVE gates METHOD cnexp
    ica = gbar * m * m * h * (v - eca) * (1 + tanh(v / 200))
}
DERIVATIVE gates {
    inactivation(v)
    m' = opening(v) * (1 - m) - closing(v) * m
    h' = (hinf - h) / 8
}
FUNCTION opening(v) {
    if (fabs(v - half) < 1e-6) { opening = 0.4 } else { opening = 0.1 * (half - v) / (exp((half - v) / 4) - 1) }
}
FUNCTION closing(v) { closing = 0.5 * exp((half - 20 - v) / 17) }
PROCEDURE inactivation(v) {
    TABLE hinf DEPEND shift FROM -100 TO 60 WITH 80
    hinf = 1 / (1 + exp((v + 40 + shift) / 12))
}
