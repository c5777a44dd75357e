/* Networks given by rule: populations of copies of template cells, and projections between them. See
 * docs/networks.md. */
#pragma once

#include "coreengine/model/projection.h"

typedef struct {
    int32_t gid; /* of the template */
    int32_t count, varied_count;
    cr_ref *varied;
    double *values; /* [varied][cell] */
} cr_population;

typedef struct {
    int32_t source, target; /* populations */
    int32_t degree;         /* -1 if `probability` is given in its place */
    int32_t synapse_count;
    cr_ref *synapses; /* (mechanism, 0, instance) in the target's template */
    double probability;
    double weight[2], delay[2]; /* minimum and maximum */
} cr_projection_spec;

/* Cells get gids from 0 on, one population after another. */
typedef struct {
    uint32_t seed;
    int32_t population_count, projection_spec_count;
    cr_population *populations;
    cr_projection_spec *projection_specs;
} cr_network;

/* Makes one rank's model, to be initialised, from a valid model that holds the templates and nothing else.
 * The caller owns *out. */
cr_status cr_network_expand(const cr_network *network, const cr_model *templates, int rank, int ranks,
                            cr_model **out, cr_error *err);

/* Makes all the checks of cr_network_expand but those of memory. */
cr_status cr_network_check(const cr_network *network, const cr_model *templates, cr_error *err);

/* The rule of a checked network's projection, and the degrees of all its sources. */
cr_status cr_network_rule(const cr_network *network, int32_t projection_spec, cr_rule *rule, int32_t *degrees,
                          cr_error *err);
