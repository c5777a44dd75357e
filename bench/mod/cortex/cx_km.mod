: Muscarinic potassium current.
NEURON {
    SUFFIX cx_km
    USEION k READ ek WRITE ik
    RANGE gbar, g
}
PARAMETER { gbar = 0 (S/cm2) }
ASSIGNED {
    v (mV) celsius (degC) g (S/cm2) ek (mV) ik (mA/cm2)
    minf mtau (ms)
}
STATE { m }
BREAKPOINT {
    SOLVE gating METHOD cnexp
    g = gbar*m
    ik = g*(v - ek)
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
    LOCAL a, b, q
    q = 2.3^((celsius - 34)/10)
    a = 0.009*exp((v + 34)/10.5)
    b = 0.009*exp(-(v + 34)/10.5)
    minf = a/(a + b)
    mtau = 1/(q*(a + b))
}
