: Plain C around NMODL statements, with nocmodl's names, macros, and code that only the interpreter calls.
NEURON {
    SUFFIX plain_c
    USEION k READ ek WRITE ik
    RANGE gbar, levels
    GLOBAL gain
}

PARAMETER {
    gbar = 0.0004
    gain = 1.5
}

ASSIGNED { v ek ik levels[3] }

STATE { n }

VERBATIM
#include <math.h>
#include <stdio.h>
#define SQUARE(x) ((x) * (x))
#define JOIN(a, b) a##b
#if defined(NRN_VERSION_GTEQ) && NRN_VERSION_GTEQ(9, 0, 0) && !NRNBBCORE
#define OFFSET 48.0
#else
#define OFFSET 0.0
#endif
extern double hoc_epsilon;
typedef struct { double low, high; } band;
enum { BANDS = 3 };
static const band bands[BANDS] = {{-90, -62}, {-62, -55}, {-55, 100}};
static int calls;

static int band_of(double u) {
    for (int k = 0; k < BANDS; k++)
        if (u >= bands[k].low && u < bands[k].high) return k;
    return 0;
}
ENDVERBATIM

INITIAL { n = 0.1 }

BREAKPOINT {
    SOLVE advance
    VERBATIM
    ek = _ion_ek - 2; // a comment with ENDVERB and a { in it
    ENDVERBATIM
    ik = gbar * n * (v - ek)
}

FUNCTION target(u) {
    VERBATIM
    double JOIN(dis, tance) = abs(_lu + OFFSET);
    if (distance > 12) {
        _ltarget = 0.05;
    } else {
    ENDVERBATIM
        target = gain / (1 + distance)
    VERBATIM
    }
#if NRNBBCORE
    ENDVERBATIM
    target = 7
    VERBATIM
#endif
    ENDVERBATIM
}

PROCEDURE advance() {
    LOCAL rate
    VERBATIM
    switch (band_of(v)) {
    case 0: _lrate = 0.5; break;
    default: _lrate = SQUARE(gain_plain_c) * exp(v / 100);
    }
    levels[band_of(v)] += dt;
    n += dt * _lrate * (target(_threadargscomma_ v) - n);
    ENDVERBATIM
}

PROCEDURE report() {
    VERBATIM
    printf("%g %d\n", *getarg(1), ++calls);
    ENDVERBATIM
}
