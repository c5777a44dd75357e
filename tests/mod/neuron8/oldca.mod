: A calcium current and its pool, with constants from UNITS, a TABLE, a LOCAL and C that only NEURON 8 compiles.
NEURON {
    SUFFIX oldca
    USEION ca READ eca WRITE ica, cai
}

UNITS {
    FARADAY = (faraday) (coulomb)
    R = (k-mole) (joule/degC)
    PI = (pi) (1)
}

PARAMETER { half = -30 }

ASSIGNED { v eca ica celsius open scale }

STATE { cai }

LOCAL rest

INITIAL {
    rest = 1e-4
    cai = rest
}

BREAKPOINT {
    SOLVE pool METHOD cnexp
    gate(v)
VERBATIM
    {
        double new = abs(2.5);
        scale = new;
    }
ENDVERBATIM
    ica = 1e-4 * PI * scale * open * (v - eca)
}

DERIVATIVE pool { cai' = -1e4 * ica / FARADAY - (cai - rest) / 5 }

PROCEDURE gate(v) {
    TABLE open DEPEND celsius FROM -100 TO 60 WITH 40
    open = 1 / (1 + exp(-4e-3 * FARADAY * (v - half) / (R * (celsius + 273.15))))
}
