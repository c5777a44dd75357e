: Transient (A-type) potassium current.
NEURON {
    SUFFIX cx_ka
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
    g = gbar*m*m*m*m*h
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
    minf = 1/(1 + exp(-(v + 12)/18))
    mtau = (0.15 + 0.35*exp(-((v + 75)/55)^2))/q
    hinf = 1/(1 + exp((v + 72)/9.5))
    htau = (3 + 17*exp(-((v + 80)/24)^2))/q
}
