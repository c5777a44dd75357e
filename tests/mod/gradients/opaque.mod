: VERBATIM code in the middle of a current.
NEURON {
    SUFFIX opaque
    NONSPECIFIC_CURRENT i
}
ASSIGNED { v i }
BREAKPOINT {
VERBATIM
    i = 1e-4 * v;
ENDVERBATIM
}
