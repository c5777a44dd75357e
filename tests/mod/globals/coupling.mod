: Sets the field through a POINTER, from an electrode's current that all instances share.
NEURON {
    SUFFIX coupling
    GLOBAL current
    RANGE resistance
    POINTER field
}

PARAMETER { resistance = 1 }

ASSIGNED { current field }

BEFORE BREAKPOINT { field = current * resistance }
