: A conductance (uS) that rises with tau1 and decays with tau2 (ms). One event's peak is its weight.
NEURON {
    POINT_PROCESS Exp2Syn
    NONSPECIFIC_CURRENT i
    RANGE tau1, tau2, e, g
}

PARAMETER {
    tau1 = 0.1
    tau2 = 10
    e = 0
}

ASSIGNED { v i g factor }

STATE { A B }

INITIAL {
    LOCAL peak_time
    : The difference of the exponentials needs 0 < tau1 < tau2.
    if (tau1 / tau2 > 0.9999) {
        tau1 = 0.9999 * tau2
    } else if (tau1 / tau2 < 1e-9) {
        tau1 = 1e-9 * tau2
    }
    peak_time = tau1 * tau2 / (tau2 - tau1) * log(tau2 / tau1)
    factor = 1 / (exp(-peak_time / tau2) - exp(-peak_time / tau1))
    A = 0
    B = 0
}

BREAKPOINT {
    SOLVE decay METHOD cnexp
    g = B - A
    i = g * (v - e)
}

DERIVATIVE decay {
    A' = -A / tau1
    B' = -B / tau2
}

NET_RECEIVE(peak) {
    LOCAL jump
    jump = peak * factor
    A = A + jump
    B = B + jump
}
