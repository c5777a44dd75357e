TITLE Arrays, loops, INCLUDE, DEFINE, CONSTANT, constants from UNITS, diam and area

DEFINE N 4

NEURON {
    SUFFIX language
    NONSPECIFIC_CURRENT i
    RANGE gbar, rate, shape
}

UNITS {
    FARADAY = (faraday) (coulomb)
    KILO_FARADAY = (faraday) (kilocoulombs)
    R = (k-mole) (joule/degC)
    PI = (pi) (1)
}

CONSTANT { SHIFT = 61.23456789 }

PARAMETER { gbar = 0.0001 }

ASSIGNED { v i diam area celsius rate[N] shape }

STATE { stage[N] }

INITIAL {
    FROM k = 0 TO N - 1 {
        rate[k] = weight(k)
        stage[k] = k / 10
    }
}

BREAKPOINT {
    LOCAL sum, part[2]
    SOLVE cascade
    sum = 0
    FROM k = 0 TO N - 1 BY 2 {
        part[k / 2] = stage[k] - stage[k + 1] / 2
        sum = sum + part[k / 2]
    }
    shape = PI * diam * diam / area + KILO_FARADAY / 1000
    i = gbar * shape * sum * (v + 1000 * R * (celsius + 273.15) / FARADAY)
}

PROCEDURE cascade() {
    stage[0] = stage[0] + dt * rate[0] * ((v + SHIFT) / 20 - stage[0])
    FROM k = 1 TO N - 1 { stage[k] = stage[k] + dt * rate[k] * (stage[k - 1] - stage[k]) }
}

INCLUDE "language.inc"
