/* NEURON's `extracellular`: layers of potential around a node. It is a mechanism of its own kind, without MOD
 * text, and section ends and roots have instances too.
 *
 *   inner ──┤ membrane ├── vext[0] ──┤ xg[0], xc[0] ├── vext[1] ──┤ xg[1] ├── e_extracellular
 *     │                      │                            ├───────┤ xc[1] ├── ground
 *   nodes.b                 b[0]                         b[1]                     to the parent node
 */
#pragma once

#include "coreengine/model/model.h"

enum { CR_LAYER_FIELD_COUNT = 9 };

/* The first column of each field. xg, xc, vext and b have a column for each layer. */
typedef struct {
    int32_t layer_count;
    int32_t xg, xc;         /* S/cm2; uF/cm2 */
    int32_t e, i_membrane;  /* mV; mA/cm2 */
    int32_t sav_g, sav_rhs; /* the membrane's slope and current before the last solve: S/cm2; mA/cm2 */
    int32_t inner, vext;    /* mV; inner is v + vext[0], which gap junctions read */
    int32_t b;              /* as nodes.b; without effect if the parent has no instance */
} cr_layer_columns;

cr_layer_columns cr_layer_columns_of(const cr_mechanism *extracellular);

/* Sets the CR_LAYER_FIELD_COUNT fields that the mechanism must have, in their order. */
void cr_layer_fields(int32_t layer_count, cr_field *fields);

/* The mechanism of kind CR_EXTRACELLULAR, or -1 if the model has no instance of it. */
int32_t cr_find_extracellular(const cr_model *model);

static inline double *cr_layer_value(const cr_mechanism *extracellular, int32_t column, int32_t instance)
{
    return extracellular->data + (size_t)column * (size_t)extracellular->count + (size_t)instance;
}

/* A part of cr_model_validate, for a mechanism whose shape has been checked. */
cr_status cr_extracellular_validate(const cr_mechanism *extracellular, cr_error *err);

/* Does what finitialize does to the layers, once the voltages are set. */
void cr_extracellular_rewind(cr_model *model);
