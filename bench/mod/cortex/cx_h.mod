: Hyperpolarisation-activated cation current.
NEURON {
    SUFFIX cx_h
    NONSPECIFIC_CURRENT i
    RANGE gbar, g
}
PARAMETER { gbar = 0 (S/cm2) e = -45 (mV) }
ASSIGNED {
    v (mV) celsius (degC) g (S/cm2) i (mA/cm2)
    minf mtau (ms)
}
STATE { m }
BREAKPOINT {
    SOLVE gating METHOD cnexp
    g = gbar*m
    i = g*(v - e)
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
    a = 0.0065*linoid(-(v + 152), 12)
    b = 0.19*exp(v/33)
    minf = a/(a + b)
    mtau = 1/(a + b)
}
: x/(1 - exp(-x/y)), continued through x = 0.
FUNCTION linoid(x, y) {
    if (fabs(x/y) < 1e-6) {
        linoid = y + x/2
    } else {
        linoid = x/(1 - exp(-x/y))
    }
}
