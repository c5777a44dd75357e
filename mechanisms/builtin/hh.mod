: Hodgkin and Huxley (1952), J Physiol 117:500, with the resting potential at -65 mV.
: Rates are read from a table with steps of 1 mV.
NEURON {
    SUFFIX hh
    THREADSAFE
    USEION na READ ena WRITE ina
    USEION k READ ek WRITE ik
    NONSPECIFIC_CURRENT il
    RANGE gnabar, gkbar, gl, el, gna, gk
    GLOBAL minf, hinf, ninf, mtau, htau, ntau
}

PARAMETER {
    gnabar = 0.12 (siemens/cm2)
    gkbar = 0.036 (siemens/cm2)
    gl = 0.0003 (siemens/cm2)
    el = -54.3 (millivolt)
}

STATE { m h n }

ASSIGNED { v celsius ena ek gna gk ina ik il minf hinf ninf mtau htau ntau }

INITIAL {
    gating(v)
    m = minf
    h = hinf
    n = ninf
}

BREAKPOINT {
    SOLVE relax METHOD cnexp
    gna = gnabar * m * m * m * h
    gk = gkbar * n * n * n * n
    ina = gna * (v - ena)
    ik = gk * (v - ek)
    il = gl * (v - el)
}

DERIVATIVE relax {
    gating(v)
    m' = (minf - m) / mtau
    h' = (hinf - h) / htau
    n' = (ninf - n) / ntau
}

PROCEDURE gating(u) {
    LOCAL speed, m_opens, m_total, h_opens, h_total, n_opens, n_total
    TABLE minf, hinf, ninf, mtau, htau, ntau DEPEND celsius FROM -100 TO 100 WITH 200
    m_opens = 0.1 * linoid(-(u + 40))
    h_opens = 0.07 * exp(-(u + 65) / 20)
    n_opens = 0.01 * linoid(-(u + 55))
    m_total = m_opens + 4 * exp(-(u + 65) / 18)
    h_total = h_opens + 1 / (exp(-(u + 35) / 10) + 1)
    n_total = n_opens + 0.125 * exp(-(u + 65) / 80)
    minf = m_opens / m_total
    hinf = h_opens / h_total
    ninf = n_opens / n_total
    speed = 3 ^ ((celsius - 6.3) / 10)
    mtau = 1 / (speed * m_total)
    htau = 1 / (speed * h_total)
    ntau = 1 / (speed * n_total)
}

: x / (exp(x / 10) - 1), by its series where that is 0 / 0.
FUNCTION linoid(x) {
    LOCAL scaled
    scaled = x / 10
    if (fabs(scaled) >= 1e-6) {
        linoid = x / (exp(scaled) - 1)
    } else {
        linoid = 10 * (1 - scaled / 2)
    }
}
