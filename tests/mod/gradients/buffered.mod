: A KINETIC scheme of second order, whose passes are repeated, and a current by nrn_ghk with noise.
NEURON {
    SUFFIX buffered
    NONSPECIFIC_CURRENT i
    RANGE on, noise
    RANDOM stream
}
PARAMETER { on = 40 noise = 0.1 }
ASSIGNED { v i drive }
STATE { a b ab }
INITIAL { a = 0.2  b = 0.5  drive = 0  random_setseq(stream, 0) }
BEFORE BREAKPOINT { drive = random_normal(stream, 1, noise) }
BREAKPOINT {
    SOLVE scheme METHOD sparse
    i = 1e-4 * nrn_ghk(v, a, ab * drive, 1)
}
KINETIC scheme {
    ~ a << (exp(v / 20))
    ~ a + b <-> ab (on, 2)
}
