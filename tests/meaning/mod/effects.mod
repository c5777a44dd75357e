: FUNCTIONs that draw or count under cnexp, and a loop over as many shells as a PARAMETER says.
NEURON {
    POINT_PROCESS Effects
    RANGE shells, counted
    RANDOM r
}
PARAMETER { shells = 4 }
ASSIGNED { counted }
STATE { drawn decaying closed c[6] }
INITIAL {
    decaying = 1
    c[0] = 1
    counted = 0
}
BREAKPOINT {
    SOLVE exponential METHOD cnexp
    SOLVE spread METHOD sparse
}
DERIVATIVE exponential {
    drawn' = (1 - drawn) / noisy()
    decaying' = -decaying * noisy()
    closed' = (1 - closed) / count() - closed * count()
}
KINETIC spread {
    FROM k = 0 TO shells - 2 {
        ~ c[k] <-> c[k + 1] (1 + k, 1)
    }
}
FUNCTION noisy() { noisy = 1 + random_uniform(r) }
FUNCTION count() {
    counted = counted + 1
    count = 1 + counted / 1000
}
