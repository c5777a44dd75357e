: Transient sodium current.
NEURON {
    SUFFIX cx_nat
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
    LOCAL a, b, q
    q = 2.3^((celsius - 34)/10)
    a = 0.34*linoid(v + 44, 4.2)
    b = 0.27*linoid(-(v + 17), 5)
    minf = a/(a + b)
    mtau = 1/(q*(a + b))
    a = 0.13*exp(-(v + 41)/18)
    b = 3.8/(1 + exp(-(v + 18)/5))
    hinf = a/(a + b)
    htau = 1/(q*(a + b))
}
: x/(1 - exp(-x/y)), continued through x = 0.
FUNCTION linoid(x, y) {
    if (fabs(x/y) < 1e-6) {
        linoid = y + x/2
    } else {
        linoid = x/(1 - exp(-x/y))
    }
}
