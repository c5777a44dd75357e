: State that NEURON keeps in static variables: a LOCAL that only INITIAL sets, and FUNCTION_TABLEs.
NEURON { SUFFIX carried NONSPECIFIC_CURRENT i GLOBAL seed }
PARAMETER { seed = 1 }
ASSIGNED { v i }
LOCAL scale, shifts[2]
INITIAL {
    scale = 1e-4 * seed
    shifts[0] = -60 * seed
    shifts[1] = 3
}
BREAKPOINT { i = scale * shape(v) * surface(v, t) * level(v) * (v - shifts[0] - shifts[1]) }
FUNCTION_TABLE shape(v)
FUNCTION_TABLE surface(v, t)
FUNCTION_TABLE level(v)
