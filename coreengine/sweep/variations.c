#include "coreengine/sweep/variations.h"

#include "coreengine/model/extracellular.h"

bool cr_variations_include(const cr_variations *variations, cr_variation_kind kind)
{
    for (int32_t v = 0; v < variations->count; v++)
        if (variations->all[v].kind == (int32_t)kind)
            return true;
    return false;
}

double *cr_variation_place(const cr_variation *variation, const cr_copies *copies, int32_t k)
{
    cr_model *model = copies->model;
    switch (variation->kind) {
    case CR_VARY_REF:
        return cr_model_locate(model, cr_copies_ref(copies, variation->ref, k));
    case CR_VARY_GLOBAL:
        return &model->globals[variation->index].values[variation->element];
    case CR_VARY_THRESHOLD:
        return &model->sources[cr_spread_at(&copies->tables[CR_TABLE_SOURCES], variation->index, k)]
                    .threshold;
    case CR_VARY_DELAY:
        return &model->connections
                    .delay[cr_spread_at(&copies->tables[CR_TABLE_CONNECTIONS], variation->index, k)];
    default:
        return NULL;
    }
}

/* A layer's axial resistance follows the length of its section, and its coupling is per area. */
static void stretch_layers(const cr_variations *variations, const cr_section *sections,
                           const cr_model *original, const cr_copies *copies, int32_t k, double *stretch)
{
    int32_t m = cr_find_extracellular(original);
    const cr_mechanism *layers = &original->mechanisms[m];
    cr_layer_columns columns = cr_layer_columns_of(layers);
    for (int32_t s = 0; s < variations->section_count; s++)
        for (int32_t n = 0; n <= sections[s].segment_count; n++)
            stretch[sections[s].nodes[n]] = sections[s].length / variations->sections[s].length;
    const double *areas = copies->model->nodes.area + (size_t)k * (size_t)original->nodes.count;
    for (int32_t i = 0; i < layers->count; i++) {
        int32_t node = layers->node[i];
        for (int32_t b = columns.b; stretch[node] > 0 && b < columns.b + columns.layer_count; b++)
            *cr_model_locate(copies->model, cr_copies_ref(copies, (cr_ref){m, b, i}, k)) =
                *cr_layer_value(layers, b, i) * (original->nodes.area[node] / areas[node]) / stretch[node];
    }
}

/* The number that a variation sets in its section; NULL if it is not one of geometry. */
static double *dimension_of(const cr_variation *one, cr_section *sections)
{
    return one->kind == CR_VARY_RESISTIVITY ? &sections[one->index].resistivity
           : one->kind == CR_VARY_LENGTH    ? &sections[one->index].length
           : one->kind == CR_VARY_DIAMETER  ? &sections[one->index].diameters[one->element]
                                            : NULL;
}

/* The sections as a copy has them; NULL without memory. */
static cr_section *sections_of(const cr_variations *variations, int32_t copy, cr_arena *arena)
{
    size_t count = (size_t)variations->section_count;
    cr_section *sections = cr_arena_copy(arena, variations->sections, count, sizeof *sections);
    for (cr_section *section = sections; sections && section < sections + count; section++)
        section->diameters =
            cr_arena_copy(arena, section->diameters, (size_t)section->segment_count, sizeof(double));
    if (!sections || arena->refused)
        return NULL;
    for (const cr_variation *one = variations->all; one < variations->all + variations->count; one++)
        if (dimension_of(one, sections))
            *dimension_of(one, sections) = cr_variation_value(one, copy);
    return sections;
}

static cr_status apply_geometry(const cr_variations *variations, int32_t copy, const cr_model *original,
                                const cr_copies *copies, int32_t k, cr_error *err)
{
    CR_SCRATCH(scratch);
    double *stretch = CR_NEW(&scratch, double, original->nodes.count);
    cr_section *sections = sections_of(variations, copy, &scratch);
    if (!sections)
        return cr_arena_check(&scratch, "the sections of a sweep", err);
    cr_sections_shape(sections, variations->section_count, &original->nodes, &copies->model->nodes,
                      k * original->nodes.count);
    if (cr_find_extracellular(original) >= 0)
        stretch_layers(variations, sections, original, copies, k, stretch);
    return CR_OK;
}

cr_status cr_variations_apply(const cr_variations *variations, int32_t copy, const cr_model *original,
                              const cr_copies *copies, int32_t k, cr_error *err)
{
    cr_model *model = copies->model;
    for (const cr_variation *one = variations->all; one < variations->all + variations->count; one++) {
        double *place = cr_variation_place(one, copies, k);
        if (place)
            *place = cr_variation_value(one, copy);
        else if (one->kind == CR_VARY_WAVEFORM)
            model->plays[cr_spread_at(&copies->tables[CR_TABLE_PLAYS], one->index, k)].values =
                (double *)one->values + copy * one->stride;
    }
    if (variations->seeds)
        model->random_index = variations->seeds[copy];
    return variations->section_count ? apply_geometry(variations, copy, original, copies, k, err) : CR_OK;
}

cr_status cr_variations_add_gradients(const cr_variations *variations, int32_t copy, const cr_model *original,
                                      const cr_copies *adjoints, int32_t k, cr_error *err)
{
    CR_SCRATCH(scratch);
    const cr_model *model = adjoints->model;
    cr_section *sections = variations->section_count ? sections_of(variations, copy, &scratch) : NULL;
    double *areas = CR_NEW(&scratch, double, sections ? original->nodes.count : 0);
    CR_TRY(cr_arena_check(&scratch, "the sections of a sweep", err));
    bool shape = sections && (cr_variations_include(variations, CR_VARY_LENGTH) ||
                              cr_variations_include(variations, CR_VARY_DIAMETER));
    for (const cr_variation *one = variations->all; one < variations->all + variations->count; one++) {
        double *gradient = one->gradients + copy * one->stride;
        if (one->kind == CR_VARY_REF) {
            *gradient += *cr_variation_place(one, adjoints, k);
        } else if (one->kind == CR_VARY_WAVEFORM) {
            const cr_play *play =
                &model->plays[cr_spread_at(&adjoints->tables[CR_TABLE_PLAYS], one->index, k)];
            for (int32_t j = 0; j < play->count; j++)
                gradient[j] += play->values[j];
        } else if (sections) {
            *gradient += cr_section_derivative(&sections[one->index], dimension_of(one, sections), areas,
                                               &model->nodes, k * original->nodes.count, shape);
        }
    }
    return CR_OK;
}
