: Sets e_extracellular through a POINTER, and reads the membrane's current through another.
NEURON {
    SUFFIX electrode
    RANGE resistance, seen, current
    POINTER field, membrane
}
PARAMETER { resistance = 1 current = 0 }
ASSIGNED { seen field membrane area }
INITIAL { seen = 0  field = 0 }
BEFORE BREAKPOINT { field = resistance * current * sin(t) }
AFTER SOLVE { seen = resistance * membrane * area }
