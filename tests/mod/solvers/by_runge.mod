: NEURON's runge moves the clock and moves it back, which changes its last bits for every mechanism. So t is
: rounded here, and nothing else in this folder depends on it.
NEURON {
    SUFFIX by_runge
    NONSPECIFIC_CURRENT i
    RANGE gbar
}

PARAMETER { gbar = 0.0004 }

ASSIGNED { v i }

STATE { x z }

INITIAL { x = 0.3 }

BREAKPOINT {
    SOLVE states METHOD runge
    i = gbar * x * x * (v + 80)
}

DERIVATIVE states {
    LOCAL wave
    wave = sin(floor(10000 * t + 0.5) / 10000)
    x' = z + 0.2 * wave - x * x * x
    z' = (v + 65) / 100 - x - 0.3 * z
}
