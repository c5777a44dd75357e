: A gate from a TABLE whose points lie at no round voltages, and whose argument each instance shifts.
NEURON {
    SUFFIX tabled
    NONSPECIFIC_CURRENT i
    RANGE shift, tau
}
PARAMETER { shift = 0 (mV) }
ASSIGNED { v (mV) celsius (degC) i (mA/cm2) inf tau (ms) }
STATE { m }
INITIAL { m = 0.5 }
BREAKPOINT {
    SOLVE states METHOD cnexp
    i = 1e-3*m*(v + 80)
}
DERIVATIVE states {
    rates(v + shift)
    m' = (inf - m)/tau
}
PROCEDURE rates(u (mV)) {
    TABLE inf, tau DEPEND celsius FROM -70 TO -25 WITH 37
    inf = 1/(1 + exp(-(u + 45)/6))
    tau = (1 + 4*exp(-((u + 50)/12)^2))*6.3/celsius
}
