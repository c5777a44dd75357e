: FUNCTION_TABLE
NEURON {
    SUFFIX from_table
    NONSPECIFIC_CURRENT i
    RANGE gbar
}

PARAMETER { gbar = 0.0005 }

ASSIGNED { v i }

BREAKPOINT { i = gbar * opening(v) * (v + 20) }

FUNCTION_TABLE opening(v)
