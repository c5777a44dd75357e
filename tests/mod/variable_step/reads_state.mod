: A current that follows whatever its POINTER leads to.
NEURON {
    POINT_PROCESS reads_state
    NONSPECIFIC_CURRENT i
    POINTER far
}
ASSIGNED { i far }
BREAKPOINT { i = -5 * far }
