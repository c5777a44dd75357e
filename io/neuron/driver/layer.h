/* The layer: sends continuerun and psolve to the engine in a script that knows nothing of it. What the engine
 * cannot run is left to NEURON with a warning or, if `strict`, raised as an error. Call these under hoc. */
#ifndef CR_NEURON_DRIVER_LAYER_H
#define CR_NEURON_DRIVER_LAYER_H

#include "coreengine/base/error.h"

typedef struct {
    int gpu, strict;
    int passive;                /* leave every run to NEURON, without a word */
    void (*observe)(int ended); /* called before and after each run; may be NULL */
} cr_layer_settings;

cr_status cr_layer_enable(const cr_layer_settings *settings, cr_error *err);
void cr_layer_disable(void);

#endif
