: High-voltage-activated calcium current.
NEURON {
    SUFFIX cx_cahva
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
    LOCAL a, b
    a = 0.06*linoid(v + 26, 4)
    b = 0.9*exp(-(v + 74)/17.5)
    minf = a/(a + b)
    mtau = 1/(a + b)
    a = 0.00045*exp(-(v + 14)/48)
    b = 0.006/(1 + exp(-(v + 16)/27))
    hinf = a/(a + b)
    htau = 1/(a + b)
}
: x/(1 - exp(-x/y)), continued through x = 0.
FUNCTION linoid(x, y) {
    if (fabs(x/y) < 1e-6) {
        linoid = y + x/2
    } else {
        linoid = x/(1 - exp(-x/y))
    }
}
