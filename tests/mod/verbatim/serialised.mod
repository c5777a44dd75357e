: A synapse that fails at random, with a Random123 stream and a Vector of strengths behind BBCOREPOINTERs.
: It counts events in a C variable under NEURON, so only its own bbcore_write and bbcore_read can carry it.
NEURON {
    THREADSAFE
    POINT_PROCESS serialised
    NONSPECIFIC_CURRENT i
    BBCOREPOINTER stream, strengths
    RANGE releases
}

ASSIGNED { v i stream strengths releases }

STATE { g }

VERBATIM
#include "nrnran123.h"
static long events_seen;
#define STREAM ((nrnran123_State*)_p_stream)
#define STRENGTHS ((IvocVect*)_p_strengths)

static void bbcore_write(double* x, int* d, int* x_at, int* d_at, _threadargsproto_) {
    int count = vector_capacity(STRENGTHS);
    if (d) {
        uint32_t* words = (uint32_t*)d + *d_at;
        char which;
        nrnran123_getids3(STREAM, words, words + 1, words + 2);
        nrnran123_getseq(STREAM, words + 3, &which);
        words[4] = which;
        words[5] = count;
        for (int k = 0; k < count; k++) x[*x_at + k] = vector_vec(STRENGTHS)[k];
    }
    *d_at += 6;
    *x_at += count;
}

static void bbcore_read(double* x, int* d, int* x_at, int* d_at, _threadargsproto_) {
    uint32_t* words = (uint32_t*)d + *d_at;
#if NRNBBCORE
    assert(!_p_stream);
    _p_stream = (double*)nrnran123_newstream3(words[0], words[1], words[2]);
    _p_strengths = (double*)vector_new1(words[5]);
#endif
    nrnran123_setseq(STREAM, words[3], (char)words[4]);
    for (uint32_t k = 0; k < words[5]; k++) vector_vec(STRENGTHS)[k] = x[*x_at + k];
    *d_at += 6;
    *x_at += words[5];
}
ENDVERBATIM

INITIAL {
    releases = 0
    VERBATIM
    nrnran123_setseq(STREAM, 0, 0);
    ENDVERBATIM
}

BREAKPOINT {
    SOLVE decay METHOD cnexp
    i = g * v
}

DERIVATIVE decay { g' = -g / 3 }

NET_RECEIVE(w) {
    VERBATIM
#ifndef CORENEURON_BUILD
    events_seen++;
#endif
    if (nrnran123_dblpick(STREAM) < 0.3) return;
    double size = vector_vec(STRENGTHS)[(int)releases % vector_capacity(STRENGTHS)];
    size *= nrnran123_negexp(STREAM);
    size += nrnran123_normal(STREAM) / 10;
    ENDVERBATIM
    g = g + w * size / 2000
    releases = releases + 1
}

PROCEDURE prepare() {
    VERBATIM
#if !NRNBBCORE
    _p_stream = nrnran123_newstream((uint32_t)*getarg(1), 7);
    _p_strengths = vector_arg(2);
#endif
    ENDVERBATIM
}
