: cnexp in its several forms; scratch and uniform GLOBALs and a file-level LOCAL, with no THREADSAFE.
NEURON {
    SUFFIX gate
    USEION k READ ek WRITE ik
    RANGE gbar, g
    GLOBAL ninf, ntau, tadj
}

PARAMETER {
    gbar = 0.002 (mho/cm2)
    q10 = 2.3456789
    celsius (degC)
}

ASSIGNED { v (millivolt) ek ik g ninf ntau tadj }

STATE { n slow clock follower }

LOCAL opening, cooled

INITIAL {
    tadj = q10 ^ ((celsius - 23) / 10)
    cooled = 1 / tadj
    rates(v)
    n = ninf
    slow = 0.2
}

BREAKPOINT {
    SOLVE states METHOD cnexp
    g = tadj * gbar * n ^ 4 * (1 + slow + follower)
    ik = g * (v - ek)
}

DERIVATIVE states {
    rates(v)
    n' = (ninf - n) / ntau
    slow' = opening * (1 - slow) - 0.05 * cooled * slow
    clock' = 0.5
    follower' = -(follower - n) * 2 + clock / 100
}

PROCEDURE rates(v) {
    opening = 0.02 * exp(v / 40)
    ninf = 1 / (1 + exp(-(v + 45) / 9))
    ntau = (1 + 3 / cosh((v + 40) / 25)) / tadj
}
