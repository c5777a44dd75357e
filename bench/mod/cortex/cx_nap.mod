: Persistent sodium current.
NEURON {
    SUFFIX cx_nap
    USEION na READ ena WRITE ina
    RANGE gbar, g
}
PARAMETER { gbar = 0 (S/cm2) }
ASSIGNED {
    v (mV) celsius (degC) g (S/cm2) ena (mV) ina (mA/cm2)
    minf mtau (ms) hinf htau (ms)
}
STATE { m h }
BREAKPOINT {
    SOLVE gating METHOD cnexp
    g = gbar*m*m*m*h
    ina = g*(v - ena)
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
    minf = 1/(1 + exp(-(v + 51)/4.8))
    mtau = 5/(q*(0.18*linoid(v + 37, 6.5) + 0.13*linoid(-(v + 37), 6.5)))
    hinf = 1/(1 + exp((v + 47)/10))
    htau = (900 + 2600/(exp((v + 60)/25) + exp(-(v + 60)/25)))/q
}
: x/(1 - exp(-x/y)), continued through x = 0.
FUNCTION linoid(x, y) {
    if (fabs(x/y) < 1e-6) {
        linoid = y + x/2
    } else {
        linoid = x/(1 - exp(-x/y))
    }
}
