: Low-threshold, slowly inactivating (D-type) potassium current.
NEURON {
    SUFFIX cx_kd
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
    g = gbar*m*h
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
    minf = 1/(1 + exp(-(v + 40)/8))
    mtau = (0.6 + 3/(exp((v + 45)/20) + exp(-(v + 45)/20)))/q
    hinf = 1/(1 + exp((v + 68)/7))
    htau = 450/q
}
