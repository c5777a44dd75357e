: Delayed rectifier with slow inactivation.
NEURON {
    SUFFIX cx_kdr
    USEION k READ ek WRITE ik
    RANGE gbar, g
}
PARAMETER { gbar = 0 (S/cm2) }
ASSIGNED {
    v (mV) celsius (degC) g (S/cm2) ek (mV) ik (mA/cm2)
    ninf ntau (ms) hinf htau (ms)
}
STATE { n h }
BREAKPOINT {
    SOLVE gating METHOD cnexp
    g = gbar*n*n*n*n*h
    ik = g*(v - ek)
}
DERIVATIVE gating {
    rates()
    n' = (ninf - n)/ntau
    h' = (hinf - h)/htau
}
INITIAL {
    rates()
    n = ninf
    h = hinf
}
PROCEDURE rates() {
    LOCAL a, b, q
    q = 2.3^((celsius - 34)/10)
    a = 0.034*linoid(v + 42, 5)
    b = 0.48*exp(-(v + 47)/40)
    ninf = a/(a + b)
    ntau = 1/(q*(a + b))
    hinf = 0.3 + 0.7/(1 + exp((v + 25)/9))
    htau = (400 + 600/(1 + exp((v + 30)/12)))/q
}
: x/(1 - exp(-x/y)), continued through x = 0.
FUNCTION linoid(x, y) {
    if (fabs(x/y) < 1e-6) {
        linoid = y + x/2
    } else {
        linoid = x/(1 - exp(-x/y))
    }
}
