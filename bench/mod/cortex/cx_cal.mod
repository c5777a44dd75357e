: L-type calcium current with a Goldman-Hodgkin-Katz driving force.
NEURON {
    SUFFIX cx_cal
    USEION ca READ cai, cao WRITE ica
    RANGE gbar, g
}
PARAMETER { gbar = 0 (S/cm2) }
ASSIGNED {
    v (mV) celsius (degC) g (S/cm2) cai (mM) cao (mM) ica (mA/cm2)
    minf mtau (ms)
}
STATE { m }
BREAKPOINT {
    SOLVE gating METHOD cnexp
    g = gbar*m*m
    ica = g*drive(v, 0.0431*(celsius + 273.15))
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
    LOCAL q
    q = 2.3^((celsius - 34)/10)
    minf = 1/(1 + exp(-(v + 14)/6))
    mtau = (0.2 + 1.4/(exp((v + 20)/14) + exp(-(v + 20)/14)))/q
}
: In mV; f is RT/2F.
FUNCTION drive(v, f) {
    drive = (cai/cao - exp(-v/f))*linoid(v, f)
}
: x/(1 - exp(-x/y)), continued through x = 0.
FUNCTION linoid(x, y) {
    if (fabs(x/y) < 1e-6) {
        linoid = y + x/2
    } else {
        linoid = x/(1 - exp(-x/y))
    }
}
