: RANDOM, with all its distributions.
NEURON {
    POINT_PROCESS draws
    NONSPECIFIC_CURRENT i
    RANGE noise
    RANDOM first, second
}

ASSIGNED { i noise }

INITIAL {
    random_setids(first, 1, 2, 3)
    random_setseq(first, 5)
    random_setids(second, 4, 5, 6)
    random_setseq(second, 0)
}

BREAKPOINT { i = noise / 200 }

BEFORE STEP {
    noise = random_uniform(first) + random_normal(second)
    noise = noise + random_uniform(first, -3, 1) + random_normal(second, 0.5, 2)
    noise = noise + random_negexp(first) - random_negexp(second, 2)
    noise = noise + random_dpick(first) - random_ipick(second) / 2 ^ 32
}
