: Steps only read the GLOBAL, which INITIAL leaves different in each thread.
NEURON {
    THREADSAFE
    SUFFIX scaled
    NONSPECIFIC_CURRENT i
    GLOBAL factor
    RANGE k
}
PARAMETER { k = 1 }
ASSIGNED { v i factor }
INITIAL { factor = k }
BREAKPOINT { i = 1e-4 * factor * (v + 50) }
