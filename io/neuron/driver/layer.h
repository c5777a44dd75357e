/* The layer: sends continuerun and psolve to the engine in a script that knows nothing of it. What the engine
 * cannot run is left to NEURON with a warning or, if `strict`, raised as an error. Call these under hoc. */
#pragma once

#include "io/neuron/abi/library.h"

typedef struct {
    int gpu, strict;
    int quiet;                  /* fall back without a warning */
    int passive;                /* leave every run to NEURON, without a word */
    void (*observe)(int ended); /* called before and after each run; may be NULL */
    /* Writes the flags that `coreneuron`'s settings stand for, and returns their length, or -1. NEURON's own
     * call for this takes ASCII only. */
    int (*coreneuron_flags)(double tstop, char *text, int size);
} cr_layer_settings;

enum { CR_LAYER_HOOKS = 6 };

typedef struct {
    bool enabled;
    cr_layer_settings settings;
    Proc own[CR_LAYER_HOOKS]; /* NEURON's functions that the layer stands in for */
    nrn_switch_function *coreneuron_enabled;
    bool has_run, refused; /* since the last finitialize */
    int64_t own_steps;     /* likewise */
} cr_layer_state;

cr_status cr_layer_enable(const cr_layer_settings *settings, cr_error *err);
cr_status cr_layer_disable(cr_error *err);
