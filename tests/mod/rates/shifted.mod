: A gate whose voltage each instance shifts, with a parameter as its power; and a current that is not linear in v.
NEURON {
    SUFFIX shifted
    NONSPECIFIC_CURRENT i
    RANGE shift, power, alpha
}
PARAMETER { shift = 0 (mV) power = 3 }
ASSIGNED { v (mV) i (mA/cm2) alpha (/ms) beta (/ms) }
STATE { m }
INITIAL { m = 0.5 }
BREAKPOINT {
    SOLVE states METHOD cnexp
    i = 1e-3*m^power*(v - 20)/(1 + exp(-v/16)/3.5)/(1 + exp((v - 10)/25)) + 1e-4*tanh((v + 60)/30)
}
DERIVATIVE states {
    rates(v - shift)
    m' = alpha*(1 - m) - beta*m
}
PROCEDURE rates(u (mV)) {
    if (u == -40) {
        alpha = 1
    } else {
        alpha = 0.1*(u + 40)/(1 - exp(-(u + 40)/10))
    }
    beta = 4*exp(-(u + 65)/18)
}
