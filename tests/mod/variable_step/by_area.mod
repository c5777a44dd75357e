: A density mechanism that reads the segment's area, in its current and in its state.
NEURON { SUFFIX by_area NONSPECIFIC_CURRENT i }
ASSIGNED { v i area }
STATE { x }
BREAKPOINT {
    SOLVE grow METHOD cnexp
    i = 0.1 * x * (v + 50) / area
}
DERIVATIVE grow { x' = area / 1000 - x }
