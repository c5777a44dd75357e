/* The doubles that a script reads and writes while the engine holds the model. One is fetched from the engine
 * into NEURON's memory just before, and afterwards compared with what was put there. */
#pragma once

#include "coreengine/base/containers.h"
#include "io/neuron/abi/library.h"
#include "io/neuron/snapshot/snapshot.h"

/* A zeroed one is empty. Set the first three members. */
typedef struct {
    cr_snapshot *snapshot;
    cr_engine *engine;
    bool may_poke;

    bool poked;
    int64_t stop; /* rises whenever what has been fetched becomes stale */
    cr_arena arena;
    cr_map known; /* from an address to its index in `all` */
    cr_list all;  /* of touched doubles */
    cr_list open, recent,
        constant;    /* of indices: touched in this stop; in the last that had any; always compared */
    cr_list groups;  /* of PtrVectors */
    cr_map group_of; /* from a PtrVector to its index there */
    struct cr_touched_group *scattered;
    cr_list offsets, values; /* scratch */
} cr_touches;

/* These two set *is_served to false if the model has to be written back instead. */
cr_status cr_touch(cr_touches *self, double *address, bool *is_served, cr_error *err);
cr_status cr_touch_all(cr_touches *self, const OcPtrVector *pointers, bool written, bool *is_served,
                       cr_error *err);

/* After an advance. Fetches the scalars, which a script can reach unseen. */
cr_status cr_touches_begin_stop(cr_touches *self, cr_error *err);

/* Sends the engine what the script has changed, or nothing and *is_served false if it cannot take it all. */
cr_status cr_touches_send(cr_touches *self, bool *is_served, cr_error *err);

bool cr_touches_can_send(cr_touches *self, double *address); /* a change of that double */

/* A change that the engine does not have. */
typedef struct {
    double *address;
    double value;
    cr_ref ref;
} cr_change;

/* Lists them, in the arena. */
cr_list cr_touches_changes(cr_touches *self);
