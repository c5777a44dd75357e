: Small-conductance, calcium-activated potassium current.
NEURON {
    SUFFIX cx_sk
    USEION k READ ek WRITE ik
    USEION ca READ cai
    RANGE gbar, g
}
PARAMETER { gbar = 0 (S/cm2) }
ASSIGNED {
    v (mV) celsius (degC) g (S/cm2) ek (mV) ik (mA/cm2) cai (mM)
    zinf ztau (ms)
}
STATE { z }
BREAKPOINT {
    SOLVE gating METHOD cnexp
    g = gbar*z
    ik = g*(v - ek)
}
DERIVATIVE gating {
    rates()
    z' = (zinf - z)/ztau
}
INITIAL {
    rates()
    z = zinf
}
PROCEDURE rates() {
    zinf = 1/(1 + (0.0005/cai)^4.5)
    ztau = 2
}
