: A conductance that peaks at gmax (uS) a time tau (ms) after onset, and is cut off after ten times tau.
NEURON {
    POINT_PROCESS AlphaSynapse
    NONSPECIFIC_CURRENT i
    RANGE onset, tau, gmax, e
}

PARAMETER {
    onset = 0
    tau = 0.1
    gmax = 0
    e = 0
}

ASSIGNED { v i g }

BREAKPOINT {
    LOCAL age, shape
    age = (t - onset) / tau
    shape = 0
    if (!(age < 0 || age > 10)) { shape = age * exp(1 - age) }
    g = gmax * shape
    i = g * (v - e)
}
