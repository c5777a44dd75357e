: Each thread has its own running GLOBAL, array of LOCALs and scratch GLOBAL. All share the PROTECTed one.
NEURON {
    THREADSAFE
    SUFFIX tally
    GLOBAL total, last, calls
    RANGE k, out
}
PARAMETER { k = 1 }
ASSIGNED { total last calls out }
LOCAL recent[2]
INITIAL {
    total = 0
    recent[1] = k
    PROTECT calls = 0
}
BREAKPOINT {
    last = 3 * k
    total = total + k
    recent[0] = recent[1]
    recent[1] = recent[0] / 2 + k
    out = total + recent[0]
    PROTECT calls = calls + 1
}
