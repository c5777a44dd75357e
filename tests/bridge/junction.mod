NEURON { POINT_PROCESS Junction RANGE g, other NONSPECIFIC_CURRENT i }
PARAMETER { g = 0.002 }
ASSIGNED { v other i }
BREAKPOINT { i = g * (v - other) }
