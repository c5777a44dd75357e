: Reads another node's voltage through one POINTER, and writes a clamp's amplitude through another.
NEURON {
    POINT_PROCESS through_pointer
    NONSPECIFIC_CURRENT i
    POINTER far, command
}

ASSIGNED { v i far command }

BREAKPOINT { i = (v - far) / 50 }

AFTER SOLVE { command = (-50 - far) / 1000 }
