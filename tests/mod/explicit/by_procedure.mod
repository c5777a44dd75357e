: SOLVE of a PROCEDURE, in the style of the 1990s, with a TABLE that depends on dt and celsius.
INDEPENDENT { t FROM 0 TO 1 WITH 1 (ms) }

NEURON {
    SUFFIX by_procedure
    USEION na READ ena WRITE ina
    RANGE gbar
    GLOBAL minf
}

PARAMETER {
    gbar = 0.0003
    dt (ms)
    celsius (degC)
}

ASSIGNED { v ena ina minf mexp }

STATE { m }

INITIAL {
    tabled(v)
    m = minf
}

BREAKPOINT {
    SOLVE advance
    ina = gbar * m * block(v) * (v - ena)
}

PROCEDURE advance() {
    tabled(v)
    m = m + mexp * (minf - m)
    VERBATIM
    return 0;
    ENDVERBATIM
    m = 100
}

PROCEDURE tabled(v) {
    TABLE minf, mexp DEPEND dt, celsius FROM -64 TO -30 WITH 70
    minf = 1 / (1 + exp(-(v + 45) / 6))
    mexp = 1 - exp(-dt * 3 ^ ((celsius - 20) / 10) * (2 + minf))
}

FUNCTION block(v) {
    TABLE FROM -100 TO 50 WITH 33
    block = 1 / (1 + exp((v + 30) / 11))
}
