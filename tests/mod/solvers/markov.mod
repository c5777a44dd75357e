: KINETIC with CONSERVE and a steady state.
NEURON {
    SUFFIX markov
    USEION na READ ena WRITE ina
    RANGE gbar, net_opening
}

PARAMETER { gbar = 0.001 }

ASSIGNED { v ena ina net_opening }

STATE { closed ready open inactive }

INITIAL { SOLVE scheme STEADYSTATE sparse }

BREAKPOINT {
    SOLVE scheme METHOD sparse
    ina = gbar * open * (v - ena)
}

KINETIC scheme {
    LOCAL up, down
    up = 3 * exp((v + 40) / 18)
    down = 2 * exp(-(v + 40) / 22)
    ~ closed <-> ready (2 * up, down)
    ~ ready <-> open (up, 2 * down)
    net_opening = f_flux - b_flux
    ~ open <-> inactive (1.5, 0.01)
    ~ inactive <-> closed (0.1 * down, 0.002)
    CONSERVE closed + ready + open + inactive = 1
}
