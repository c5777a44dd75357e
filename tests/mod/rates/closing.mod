: A gate that is exactly zero from the end of its TABLE on, and of which the current takes a root.
NEURON {
    SUFFIX closing
    NONSPECIFIC_CURRENT i
}
ASSIGNED { v (mV) i (mA/cm2) inf tau (ms) }
STATE { m }
INITIAL { m = 0 }
BREAKPOINT {
    SOLVE states METHOD cnexp
    i = 1e-4*m^1.5*v
}
DERIVATIVE states {
    rates(v)
    m' = (inf - m)/tau
}
PROCEDURE rates(v (mV)) {
    TABLE inf, tau FROM -120 TO -90 WITH 30
    inf = tanh((-90 - v)/17)
    tau = 1 + exp(v/50)
}
