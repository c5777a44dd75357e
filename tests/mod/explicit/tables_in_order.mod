: In a thread-safe file NEURON fills `early` while `late` holds zeros, and `last` after it.
NEURON {
    SUFFIX tables_in_order
    NONSPECIFIC_CURRENT i
    RANGE gbar
}
PARAMETER { gbar = 1e-4 }
ASSIGNED { v i }
BREAKPOINT { i = gbar * (early(v) + last(v)) * (v + 70) }
FUNCTION early(u) {
    TABLE FROM -100 TO 50 WITH 30
    early = 0.5 + late(u)
}
FUNCTION late(u) {
    TABLE FROM -100 TO 50 WITH 20
    late = 1 / (1 + exp(-(u + 50) / 8))
}
FUNCTION last(u) {
    TABLE FROM -100 TO 50 WITH 10
    last = 2 * late(u)
}
