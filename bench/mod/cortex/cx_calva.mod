: Low-voltage-activated calcium current.
NEURON {
    SUFFIX cx_calva
    USEION ca READ eca WRITE ica
    RANGE gbar, g
}
PARAMETER { gbar = 0 (S/cm2) }
ASSIGNED {
    v (mV) celsius (degC) g (S/cm2) eca (mV) ica (mA/cm2)
    minf mtau (ms) hinf htau (ms)
}
STATE { m h }
BREAKPOINT {
    SOLVE gating METHOD cnexp
    g = gbar*m*m*h
    ica = g*(v - eca)
}
DERIVATIVE gating {
    rates()
    m' = (minf - m)/mtau
    h' = (hinf - h)/htau
}
INITIAL {
    rates()
    m = minf
    h = hinf
}
PROCEDURE rates() {
    LOCAL q
    q = 2.3^((celsius - 34)/10)
    minf = 1/(1 + exp(-(v + 42)/6.2))
    mtau = (1.8 + 6.5/(1 + exp((v + 36)/5.5)))/q
    hinf = 1/(1 + exp((v + 88)/6.5))
    htau = (7 + 16/(1 + exp((v + 52)/7)))/q
}
