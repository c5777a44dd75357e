: Inward rectifier.
NEURON {
    SUFFIX cx_kir
    USEION k READ ek WRITE ik
    RANGE gbar, g
}
PARAMETER { gbar = 0 (S/cm2) }
ASSIGNED {
    v (mV) celsius (degC) g (S/cm2) ek (mV) ik (mA/cm2)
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
    minf = 1/(1 + exp((v + 88)/12))
    mtau = 0.3 + 2/(exp((v + 70)/30) + exp(-(v + 70)/22))
}
