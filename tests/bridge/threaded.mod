: The same LOCALs in a thread-safe file, where each thread has its own.
NEURON { SUFFIX threaded NONSPECIFIC_CURRENT i GLOBAL seed, scratch THREADSAFE }
PARAMETER { seed = 1 }
ASSIGNED { v i scratch }
LOCAL unused, shifts[2], scale
INITIAL {
    scale = 1e-4 * seed
    shifts[0] = -60 * seed
    shifts[1] = 3
}
BREAKPOINT {
    scratch = v - shifts[0] - shifts[1]
    i = scale * scratch
}
