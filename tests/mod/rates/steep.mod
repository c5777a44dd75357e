: Currents whose exponentials at v + 0.001 do not follow from those at v: a step, and v by two ways.
NEURON {
    SUFFIX steep
    NONSPECIFIC_CURRENT i
}
PARAMETER { width = 1e-6 (mV) is_shifted = 1 }
ASSIGNED { v (mV) i (mA/cm2) }
BREAKPOINT {
    LOCAL u
    u = v
    if (is_shifted) { u = v - 2 }
    i = 2e-4*(v + 80)/(1 + exp(-(v + 40)/width)) + 1e-3*(v + 80)/(1 + exp(-(v + 40)/12 - (u + 40)/20))
    i = i + 1e-4*v/(1 + exp(-0.062*v))
}
