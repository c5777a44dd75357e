: A file that is not thread safe. Filling its TABLE sets a RANGE variable and a GLOBAL that it does not list.
NEURON {
    SUFFIX unlisted
    NONSPECIFIC_CURRENT i
    RANGE goal, lag, half
    GLOBAL top
}
PARAMETER { half = -50 }
ASSIGNED { v dt i goal lag share top }
STATE { x }
INITIAL {
    look(v)
    x = goal
}
BREAKPOINT {
    SOLVE move
    i = 1e-3 * (x + lag + top) * (v + 80)
}
PROCEDURE move() {
    look(v)
    x = x + share * (goal - x)
}
PROCEDURE look(u) {
    TABLE goal, share DEPEND dt, half FROM -100 TO 100 WITH 200
    goal = 1 / (1 + exp((half - u) / 10))
    top = goal
    lag = 2 + goal
    share = 1 - exp(-dt / lag)
}
