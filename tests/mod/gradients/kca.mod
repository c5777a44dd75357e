: KINETIC with a steady state, driven by a concentration.
NEURON {
    SUFFIX kca
    USEION ca READ cai
    USEION k READ ek WRITE ik
    RANGE gbar, binding
}
PARAMETER { gbar = 0.01 binding = 200 }
ASSIGNED { v cai ek ik }
STATE { free bound open }
INITIAL { SOLVE scheme STEADYSTATE sparse }
BREAKPOINT {
    SOLVE scheme METHOD sparse
    ik = gbar * open * (v - ek)
}
KINETIC scheme {
    ~ free <-> bound (binding * cai, 0.3)
    ~ bound <-> open (exp(v / 50), 0.4)
    CONSERVE free + bound + open = 1
}
