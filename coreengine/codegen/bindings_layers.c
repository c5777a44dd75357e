/* Finds how many of the layers of `extracellular` each node needs solved for: none, the first, or all.
 *
 * The layers from some layer outwards need no solving at a node where they are
 *   tied      by conductances so large that they stand at e_extracellular: a membrane current of 1 mA/cm2
 *             moves them by 1e-9 mV each. NEURON's defaults are such; or
 *   floating  joined only to the same layers of neighbours, where they are tied, as at the end of a section.
 *             They then stand at the weighted mean of those neighbours. */
#include "coreengine/codegen/bindings.h"

#include <string.h>

static const double tied_conductance = 1e9; /* S/cm2, at least */
static const double tied_share = 1e-9;      /* the most that the axial conductances may be of it */

/* Below this xg[0], in S/cm2, the drop across the tied layers is negligible beside that across the first. */
static const double insulating_conductance = 1e3;

typedef struct {
    const cr_model *model;
    const cr_mechanism *mechanism;
    cr_layer_columns columns;
    cr_layer_binding *layers;
    double *axial;      /* [layer * count + instance]: the sum of the conductances to the neighbours, S/cm2 */
    bool *has_membrane; /* per node */
} survey;

static double value_of(const survey *s, int32_t column, int32_t instance)
{
    return *cr_layer_value(s->mechanism, column, instance);
}

static void sum_axial_conductances(const survey *s)
{
    const cr_nodes *nodes = &s->model->nodes;
    for (int32_t i = 0; i < s->mechanism->count; i++) {
        int32_t node = s->mechanism->node[i], parent = cr_layer_parent(s->layers, nodes, node);
        for (int32_t k = 0; parent >= 0 && k < s->columns.layer_count; k++) {
            double *sums = s->axial + (size_t)k * (size_t)s->mechanism->count;
            double conductance = -value_of(s, s->columns.b + k, i);
            sums[i] += conductance;
            sums[s->layers->instance_at[parent]] += conductance * nodes->a[node] / nodes->b[node];
        }
    }
}

static void find_membranes(const survey *s, const cr_bindings *all)
{
    for (int32_t m = 0; m < all->count; m++) {
        const cr_mechanism *mechanism = &s->model->mechanisms[m];
        const cr_binding *binding = &all->of[m];
        bool crosses = binding->module ? binding->code.entries[NMODL_CURRENTS].present &&
                                             !binding->info->electrode && mechanism->kind != CR_ARTIFICIAL
                                       : mechanism->kind == CR_CAPACITANCE;
        for (int32_t i = 0; crosses && i < mechanism->count; i++)
            s->has_membrane[mechanism->node[i]] = true;
    }
}

static double axial_of(const survey *s, int32_t layer, int32_t instance)
{
    return s->axial[(size_t)layer * (size_t)s->mechanism->count + (size_t)instance];
}

static bool is_tied(const survey *s, int32_t instance, int32_t first_layer)
{
    for (int32_t k = first_layer; k < s->columns.layer_count; k++) {
        double xg = value_of(s, s->columns.xg + k, instance);
        if (xg < tied_conductance || axial_of(s, k, instance) > tied_share * xg ||
            value_of(s, s->columns.xc + k, instance) != 0)
            return false;
    }
    return true;
}

static bool is_floating(const survey *s, int32_t instance)
{
    for (int32_t k = 0; k < s->columns.layer_count; k++)
        if (value_of(s, s->columns.xg + k, instance) != 0 || value_of(s, s->columns.xc + k, instance) != 0 ||
            axial_of(s, k, instance) == 0)
            return false;
    return true;
}

static uint8_t layers_to_solve(const survey *s, int32_t instance)
{
    int32_t node = s->mechanism->node[instance];
    if (s->layers->floats[node]) {
        int32_t parent = cr_layer_parent(s->layers, &s->model->nodes, node);
        return parent >= 0 && s->layers->floats[parent] ? CR_ALL_LAYERS
               : s->has_membrane[node]                  ? CR_FIRST_LAYER
                                                        : CR_NO_LAYER;
    }
    return is_tied(s, instance, 0) ? CR_NO_LAYER : is_tied(s, instance, 1) ? CR_FIRST_LAYER : CR_ALL_LAYERS;
}

/* Whatever reads a layer may be after its difference from e_extracellular, however small. */
static cr_status note_ref(const survey *s, const cr_bindings *all, cr_ref_site at, cr_error *err)
{
    cr_ref ref = *at.ref;
    cr_layer_columns columns = s->columns;
    uint8_t *form = &s->layers->forms[s->mechanism->node[ref.index]];
    if (ref.column >= columns.b)
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "the coupling b of extracellular cannot be recorded, played or pointed to");
    if (ref.column < columns.e) {
        s->layers->replica_shared = false;
        *form = cr_ref_is_written(all, at) ? CR_ALL_LAYERS : *form;
    } else if (ref.column >= columns.vext) {
        double xg = value_of(s, columns.xg, ref.index);
        if (ref.column > columns.vext || !(xg > 0 && xg < insulating_conductance))
            *form = CR_ALL_LAYERS;
    } else {
        s->layers->observed |= ref.column != columns.e;
    }
    return CR_OK;
}

static cr_status choose_forms(survey *s, const cr_differences *differences, cr_bindings *all, cr_error *err)
{
    cr_layer_binding *layers = s->layers;
    bool varies = cr_any_differ(cr_differing_columns(differences, layers->mechanism), 0, s->columns.e);
    layers->replica_shared = all->replica_shared_cable && !varies;
    sum_axial_conductances(s);
    find_membranes(s, all);
    for (int32_t i = 0; i < s->mechanism->count; i++)
        layers->floats[s->mechanism->node[i]] = is_floating(s, i);
    for (int32_t i = 0; i < s->mechanism->count; i++)
        layers->forms[s->mechanism->node[i]] =
            varies || all->mode.exact ? CR_ALL_LAYERS : layers_to_solve(s, i);
    for (int32_t i = 0; all->mode.adjoint && i < s->mechanism->count;
         i++) /* only those solves have adjoints */
        if (layers->forms[s->mechanism->node[i]] == CR_NO_LAYER)
            layers->forms[s->mechanism->node[i]] = CR_FIRST_LAYER;
    CR_EACH_REF (at, s->model)
        if (at.ref->owner == layers->mechanism)
            CR_TRY(note_ref(s, all, at, err));
    if (all->mode.initial) /* which solves nothing */
        memset(layers->forms, CR_NO_LAYER, (size_t)s->model->nodes.count);
    for (int32_t n = 0; n < s->model->nodes.count; n++)
        layers->form_mask |= 1U << layers->forms[n];
    if (layers->form_mask >> CR_ALL_LAYERS && layers->count > CR_MAX_SOLVED_LAYERS)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "extracellular has %d layers; corerun solves up to %d",
                            layers->count, CR_MAX_SOLVED_LAYERS);
    return CR_OK;
}

cr_status cr_bind_layers(const cr_model *model, const cr_differences *differences, cr_bindings *all,
                         cr_error *err)
{
    int32_t m = cr_find_extracellular(model);
    if (m < 0)
        return CR_OK;
    const cr_mechanism *mechanism = &model->mechanisms[m];
    CR_SCRATCH(scratch);
    survey s = {model, mechanism, cr_layer_columns_of(mechanism), .layers = &all->layers};
    s.axial = CR_NEW(&scratch, double, (size_t)s.columns.layer_count *(size_t)mechanism->count);
    s.has_membrane = CR_NEW(&scratch, bool, model->nodes.count);
    all->layers = (cr_layer_binding){.count = s.columns.layer_count,
                                     .mechanism = m,
                                     .instance_at = CR_NEW(&all->arena, int32_t, model->nodes.count),
                                     .forms = CR_NEW(&all->arena, uint8_t, model->nodes.count),
                                     .floats = CR_NEW(&all->arena, bool, model->nodes.count)};
    CR_TRY(cr_arena_check(&scratch, "extracellular", err));
    CR_TRY(cr_arena_check(&all->arena, "extracellular", err));
    memset(all->layers.instance_at, -1, (size_t)model->nodes.count * sizeof(int32_t));
    for (int32_t i = 0; i < mechanism->count; i++)
        all->layers.instance_at[mechanism->node[i]] = i;
    return choose_forms(&s, differences, all, err);
}
