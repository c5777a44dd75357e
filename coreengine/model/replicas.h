/* Replicas: one model that runs many times at once, each time from other numbers. They share the plan, and
 * every parameter in which they do not differ. */
#pragma once

#include "coreengine/model/model.h"

/* What is not the same in all replicas. Without replicas it is zeroed. */
typedef struct {
    bool **columns; /* per mechanism and column */
    bool weights;
    bool cable; /* the nodes' geometry, or thresholds */
} cr_differences;

/* What a gradient is taken by. Each replica needs its own adjoints of these, so they count as differences. */
typedef struct {
    cr_differences values;
    int32_t *column_counts; /* per mechanism, in `values`; an initialisation may add columns to the model */
    bool *weights;          /* per mechanism: those of the connections to it */
    bool *plays;            /* per play: its values */
    bool shape;             /* the areas and diameters too, and not only the axial conductances */
    bool are_derived;       /* they include all that an initialisation has computed from them */
} cr_parameters;

/* Replicas may differ in voltages, the data and opaque data of mechanisms, weights, scalars, the nodes'
 * geometry, the flags and thresholds of detectors, the cursors and values of plays, the random index, and
 * events other than CR_EVENT_SPIKE. All else must be the same, and there can be no samplers or projections.
 * Copies that would affect each other are refused with CR_ERR_UNSUPPORTED. */
typedef struct {
    int32_t count;
    int32_t copies; /* the model is this many copies of one original, one after another in each table */
    void *context;
    /* Puts a replica's numbers into the model. It is called several times for each. */
    cr_status (*select)(void *context, int32_t replica, cr_error *err);
    bool isolated;                   /* a fault ends only its own replica: see cr_engine_list_faults */
    const cr_parameters *parameters; /* NULL unless the run is to be reversed: see coreengine/adjoint.h */
} cr_replicas;

/* Selects every replica in turn, and compares it with the first. The result is from `arena`. */
cr_status cr_replicas_survey(const cr_model *model, const cr_replicas *replicas, cr_arena *arena,
                             cr_differences *out, cr_error *err);

static inline const bool *cr_differing_columns(const cr_differences *differences, int32_t mechanism)
{
    return differences->columns ? differences->columns[mechanism] : NULL;
}

static inline bool cr_any_differ(const bool *columns, int32_t first, int32_t count)
{
    for (int32_t k = 0; columns && k < count; k++)
        if (columns[first + k])
            return true;
    return false;
}
