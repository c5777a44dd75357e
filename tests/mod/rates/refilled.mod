: A TABLE that is filled again at every ms. Only the instance that fills it gets a value of `unlisted`.
NEURON {
    SUFFIX refilled
    RANGE inf, unlisted
    GLOBAL factor
}
ASSIGNED { v (mV) inf unlisted factor }
STATE { m }
INITIAL {
    factor = 1
    m = 0
}
BREAKPOINT { SOLVE states METHOD cnexp }
DERIVATIVE states {
    factor = 1 + floor(t)
    rates(v)
    m' = inf - m
}
PROCEDURE rates(v (mV)) {
    TABLE inf DEPEND factor FROM -100 TO 40 WITH 70
    unlisted = factor*exp(v/30)
    inf = 1/(1 + unlisted)
}
