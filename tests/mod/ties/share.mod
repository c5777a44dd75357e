: A leak that depends on the other instances of its thread, through a GLOBAL that all of them write.
NEURON {
    THREADSAFE
    SUFFIX share
    GLOBAL pool
    RANGE part, seen
    NONSPECIFIC_CURRENT i
}
PARAMETER { part = 1 }
ASSIGNED { v i pool seen }
INITIAL {
    pool = 0
    seen = 0
}
BREAKPOINT {
    SOLVE mix
    i = 1e-5 * seen * (v + 65)
}
PROCEDURE mix() {
    pool = 0.9 * pool + 0.1 * part
    seen = pool
}
