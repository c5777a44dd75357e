: LINEAR and NONLINEAR, solved in every step.
NEURON {
    SUFFIX algebraic
    NONSPECIFIC_CURRENT i
    RANGE gbar
}

PARAMETER { gbar = 0.0003 }

ASSIGNED { v i }

STATE { a b c x z }

INITIAL {
    x = 1
    z = 1
    SOLVE straight
}

BREAKPOINT {
    SOLVE straight
    SOLVE curved
    i = gbar * (a + c + x) * (v + 70)
}

LINEAR straight SOLVEFOR a, b, c {
    ~ b * exp(v / 60) - 2 * c = 0.1
    ~ a + b + c = 1
    ~ 3 * a = b - v / 100 * c
}

NONLINEAR curved SOLVEFOR x, z {
    ~ x * x + z * z = 3 + v / 100
    ~ exp(x - 1) = z
}
