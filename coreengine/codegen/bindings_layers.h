/* How a model uses `extracellular`. A part of cr_bindings. */
#pragma once

#include "coreengine/model/extracellular.h"

/* Which layers are solved for: none in an imposed field, the first in a double cable, or all. A cell takes
 * the highest form of its nodes. */
enum { CR_NO_LAYER, CR_FIRST_LAYER, CR_ALL_LAYERS, CR_LAYER_FORMS };

enum { CR_MAX_SOLVED_LAYERS = 32 }; /* the solver keeps three nodes' blocks on the stack */

/* All is zero without the mechanism. */
typedef struct {
    int32_t count, mechanism;
    int32_t *instance_at; /* per node; -1 if it has none */
    uint8_t *forms;       /* per node */
    bool *floats;         /* per node: a layer that is not solved for is at the mean of the neighbours' */
    unsigned form_mask;   /* a bit for each form that some node has */
    bool observed;        /* something reads i_membrane, or another value that the step does not need */
    bool replica_shared;  /* xg and xc are */
} cr_layer_binding;

static inline int32_t cr_solved_layers(const cr_layer_binding *layers, int form)
{
    return form == CR_ALL_LAYERS ? layers->count : form;
}

/* The node's parent if their layers are joined, or else -1. */
static inline int32_t cr_layer_parent(const cr_layer_binding *layers, const cr_nodes *nodes, int32_t node)
{
    int32_t parent = nodes->parent[node];
    bool joined = parent >= 0 && nodes->b[node] != 0 && layers->instance_at[node] >= 0;
    return joined && layers->instance_at[parent] >= 0 ? parent : -1;
}
