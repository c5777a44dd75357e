: A pump whose scheme computes its own current, which it takes out of the total that it reads.
NEURON {
    SUFFIX pump
    USEION ca READ cai, ica WRITE cai, ica
}

PARAMETER { influx = 0.01 (mM/ms) }

ASSIGNED { ica (mA/cm2) pumped (mA/cm2) counted (mA/cm2) }

STATE { cai (mM) free bound }

INITIAL {
    cai = 1e-4
    free = 0.01
    bound = 0
    pumped = 0
}

BREAKPOINT {
    SOLVE scheme METHOD sparse
    counted = pumped
    ica = pumped
}

KINETIC scheme {
    ~ cai << (influx - 0.1 * (ica - counted))
    ~ cai + free <-> bound (300, 0.1)
    ~ bound <-> free (2, 0)
    pumped = f_flux
}
