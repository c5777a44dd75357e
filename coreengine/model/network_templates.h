/* Which part of a model is the template of which population, and the checks of a network against them. */
#pragma once

#include "coreengine/model/network.h"
#include "coreengine/model/partition.h"

typedef struct {
    int32_t weight_count; /* 0 without a NET_RECEIVE */
    bool keeps_weights;   /* needs its connections stored */
    int32_t stream_count;
    int32_t *streams; /* the first column of each RANDOM variable */
} cr_mechanism_facts;

typedef struct {
    cr_arena arena;
    cr_partition blocks;
    int32_t *block, *source;   /* per population: its template, and the source that has the template's gid */
    cr_mechanism_facts *facts; /* per mechanism */
} cr_templates;

/* Checks the network. Release out->arena even if this fails. */
cr_status cr_templates_find(const cr_network *network, const cr_model *model, cr_templates *out,
                            cr_error *err);
