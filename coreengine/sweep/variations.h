/* What differs between the copies of a sweep, and how a copy gets its values. */
#pragma once

#include "coreengine/model/replicate.h"
#include "coreengine/sweep/geometry.h"

/* The comments say what a variation's `index` and `element` count. */
typedef enum {
    CR_VARY_REF,
    CR_VARY_GLOBAL,      /* the model's globals; their elements */
    CR_VARY_THRESHOLD,   /* sources */
    CR_VARY_DELAY,       /* connections */
    CR_VARY_WAVEFORM,    /* plays. A copy's value is the first of the play's `count` */
    CR_VARY_RESISTIVITY, /* sections */
    CR_VARY_LENGTH,      /* sections */
    CR_VARY_DIAMETER     /* sections; their segments */
} cr_variation_kind;

typedef struct {
    int32_t kind; /* a cr_variation_kind */
    cr_ref ref;   /* for CR_VARY_REF */
    int32_t index, element;
    const double *values; /* copy k has values[k * stride] */
    int64_t stride;
    double *gradients; /* laid out as `values`; NULL in a plain sweep */
} cr_variation;

typedef struct {
    int32_t count, section_count;
    const cr_variation *all;
    const cr_section *sections; /* those whose geometry is varied, as the model has them */
    const uint32_t *seeds;      /* Random123's global index per copy, or NULL */
} cr_variations;

static inline double cr_variation_value(const cr_variation *variation, int32_t copy)
{
    return variation->values[copy * variation->stride];
}

bool cr_variations_include(const cr_variations *variations, cr_variation_kind kind);

/* Where copy `k` of `copies` holds the one number that a variation sets; NULL for a waveform or geometry. */
double *cr_variation_place(const cr_variation *variation, const cr_copies *copies, int32_t k);

/* Gives copy `k` of `copies`, which were made of `original`, the values of the sweep's copy `copy`. Globals
 * and the seed hold for all of `copies`. */
cr_status cr_variations_apply(const cr_variations *variations, int32_t copy, const cr_model *original,
                              const cr_copies *copies, int32_t k, cr_error *err);

/* Adds to the gradients of the sweep's copy `copy` what copy `k` of `adjoints` holds: see
 * coreengine/adjoint.h. */
cr_status cr_variations_add_gradients(const cr_variations *variations, int32_t copy, const cr_model *original,
                                      const cr_copies *adjoints, int32_t k, cr_error *err);
