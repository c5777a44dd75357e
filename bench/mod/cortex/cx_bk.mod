: Large-conductance potassium current, gated by voltage and calcium.
NEURON {
    SUFFIX cx_bk
    USEION k READ ek WRITE ik
    USEION ca READ cai
    RANGE gbar, g
}
PARAMETER { gbar = 0 (S/cm2) }
ASSIGNED {
    v (mV) celsius (degC) g (S/cm2) ek (mV) ik (mA/cm2) cai (mM)
    minf mtau (ms)
}
STATE { m }
BREAKPOINT {
    SOLVE gating METHOD cnexp
    g = gbar*m
    ik = g*(v - ek)
}
DERIVATIVE gating {
    rates()
    m' = (minf - m)/mtau
}
INITIAL {
    rates()
    m = minf
}
PROCEDURE rates() {
    LOCAL a, b
    a = 0.5/(1 + 0.15*exp(-v/15)/cai)
    b = 0.3/(1 + cai/(0.01*exp(-v/13)))
    minf = a/(a + b)
    mtau = 1/(a + b)
}
