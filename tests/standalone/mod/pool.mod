: Potassium in two shells outside the membrane. It has an array, a GLOBAL, a written concentration and an INCLUDE.
NEURON {
    SUFFIX pool
    USEION k READ ik WRITE ko
    RANGE gain, shell
    THREADSAFE
}
PARAMETER {
    gain = 0.3
    tau = 20
}
ASSIGNED { ik shell[2] }
STATE { ko }
INITIAL {
    ko = 2.5
    shells()
}
BREAKPOINT { SOLVE clear METHOD cnexp }
AFTER SOLVE { shells() }
DERIVATIVE clear { ko' = gain * ik + (2.5 - ko) / tau }
INCLUDE "shells.inc"
