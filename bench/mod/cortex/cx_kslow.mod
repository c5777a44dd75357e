: Slowly inactivating potassium current.
NEURON {
    SUFFIX cx_kslow
    USEION k READ ek WRITE ik
    RANGE gbar, g
}
PARAMETER { gbar = 0 (S/cm2) }
ASSIGNED {
    v (mV) celsius (degC) g (S/cm2) ek (mV) ik (mA/cm2)
    minf mtau (ms) hinf htau (ms)
}
STATE { m h }
BREAKPOINT {
    SOLVE gating METHOD cnexp
    g = gbar*m*m*h
    ik = g*(v - ek)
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
    minf = 1/(1 + exp(-(v + 13)/12))
    if (v < -58) {
        mtau = (0.5 + 12*exp((v + 58)/38))/q
    } else {
        mtau = (0.5 + 12*exp(-(v + 58)/38))/q
    }
    hinf = 1/(1 + exp((v + 62)/11))
    htau = (120 + 330*exp(-((v + 82)/46)^2))/q
}
