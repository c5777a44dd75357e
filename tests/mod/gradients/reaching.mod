: Reads and writes through POINTERs, and assigns to its node's voltage.
NEURON {
    POINT_PROCESS reaching
    NONSPECIFIC_CURRENT i
    POINTER far, command
    RANGE g, gain
}
PARAMETER { g = 0.002 gain = 0.001 }
ASSIGNED { v i far command }
INITIAL { command = 0 }
BREAKPOINT { i = g * (v - far) }
AFTER SOLVE { command = gain * (-50 - far) }
NET_RECEIVE(w) { v = v - w * v }
