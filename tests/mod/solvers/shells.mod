: A non-linear scheme over arrays, with COMPARTMENT, a << flux, a sink and LONGITUDINAL_DIFFUSION.
DEFINE SHELLS 3

NEURON {
    SUFFIX shells
    USEION ca READ cao WRITE cai, ica
    RANGE gbar
    GLOBAL volume
}

PARAMETER { gbar = 0.0001 }

ASSIGNED { v diam cai cao ica volume[SHELLS] }

STATE { ca[SHELLS] buffer[SHELLS] bound[SHELLS] }

INITIAL {
    FROM k = 0 TO SHELLS - 1 {
        volume[k] = (SHELLS - k) / 10
        ca[k] = 0.001
        buffer[k] = 0.02
        bound[k] = 0.001
    }
    cai = ca[0]
}

BREAKPOINT {
    SOLVE exchange METHOD sparse
    ica = gbar * (v - 13 * log(cao / cai)) / (1 + exp(-(v + 50) / 6))
}

KINETIC exchange {
    COMPARTMENT k, diam * diam * volume[k] { ca buffer bound }
    LONGITUDINAL_DIFFUSION k, 40 * diam * diam * volume[k] { ca }
    ~ ca[0] << (-ica * diam)
    ~ ca[2] -> (0.05 * diam)
    FROM k = 0 TO SHELLS - 2 { ~ ca[k] <-> ca[k + 1] (0.3, 0.3) }
    FROM k = 0 TO SHELLS - 1 { ~ 2 ca[k] + buffer[k] <-> bound[k] (900 * diam * diam * volume[k], 0.1) }
    cai = ca[0]
}
