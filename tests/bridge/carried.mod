: State that NEURON keeps in static variables: a LOCAL that only INITIAL sets, a TABLE that lacks a DEPEND,
: and FUNCTION_TABLEs.
NEURON { SUFFIX carried NONSPECIFIC_CURRENT i GLOBAL seed }
PARAMETER { seed = 1 }
ASSIGNED { v i }
LOCAL scale, shifts[2]
INITIAL {
    scale = 1e-4 * seed
    shifts[0] = -60 * seed
    shifts[1] = 3
}
BREAKPOINT { i = stale(v) * scale * shape(v) * surface(v, t) * level(v) * (v - shifts[0] - shifts[1]) }
FUNCTION stale(v) {
    TABLE DEPEND celsius FROM -100 TO 50 WITH 30
    stale = seed + v / 200 + celsius / 10
}
FUNCTION_TABLE shape(v)
FUNCTION_TABLE surface(v, t)
FUNCTION_TABLE level(v)
