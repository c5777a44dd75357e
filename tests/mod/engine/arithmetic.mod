: Exposes the exponential and the division of a step's code. The STATE s is 1, and keeps them in that code.
NEURON {
    SUFFIX arithmetic
    RANGE x, y, power, quotient
}
PARAMETER { x y }
ASSIGNED { power quotient }
STATE { s }
INITIAL { s = 1 }
BREAKPOINT { SOLVE apply }
PROCEDURE apply() {
    power = exp(x*s)
    quotient = x*s/y
}
