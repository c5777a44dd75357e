/* The layer: sends the steps of a script that knows nothing of it to the engine. What the engine cannot run
 * goes to fall_back.h. Call these under hoc. */
#pragma once

#include "coreengine/comm/exchange.h"
#include "io/neuron/abi/library.h"

typedef struct {
    int gpu, strict;
    int quiet;                  /* fall back without a warning */
    int passive;                /* leave every run to NEURON, without a word */
    void (*observe)(int ended); /* called before and after each run; may be NULL */
    /* Writes the flags that `coreneuron`'s settings stand for, and returns their length, or -1. NEURON's own
     * call for this takes ASCII only. */
    int (*coreneuron_flags)(double tstop, char *text, int size);
    void *const *python_objects; /* see cr_watch_install; only for the call */
    int python_object_count;
    int is_worker; /* of a script that has the layer on */
} cr_layer_settings;

enum { CR_LAYER_HOOKS = 6 };

typedef struct {
    bool enabled;
    cr_layer_settings settings;
    Proc own[CR_LAYER_HOOKS]; /* NEURON's functions that the layer stands in for */
    nrn_switch_function *coreneuron_enabled;
    bool watches; /* see watch.h */

    /* Since the last finitialize. */
    bool has_run, refused;
    int64_t steps_taken, steps_in_place; /* by corerun, and that part of them */
    int64_t own_steps;                   /* by NEURON, while a flag waits for a whole run */

    bool counts_own_steps; /* the summary is ready for the steps of fadvance */
    const cr_exchange *own_exchange;
} cr_layer_state;

cr_status cr_layer_enable(const cr_layer_settings *settings, cr_error *err);
cr_status cr_layer_disable(cr_error *err);
