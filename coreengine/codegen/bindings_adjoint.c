/* Binds the parameters of a gradient: finds what depends on them, and refuses what has no derivative. */
#include "coreengine/codegen/bindings.h"
#include "coreengine/model/ion_style.h"

static const char no_derivative[] = "has no derivative: it acts only through comparisons or the times of "
                                    "events, which a gradient holds fixed, or not at all";

bool cr_tapes_currents(const cr_bindings *all, int32_t m, nmodl_entry entry)
{
    return all->varies_shape && entry == NMODL_CURRENTS && all->of[m].info->kind == NMODL_POINT &&
           all->of[m].code.entries[entry].present;
}

bool cr_tapes_singly(const cr_bindings *all, int32_t m, nmodl_entry entry)
{
    return cr_tapes_currents(all, m, entry) ||
           (all->of[m].info->kind != NMODL_DENSITY && all->of[m].code.entries[entry].adjoint.tapes_ions);
}

int cr_tape_rows(const cr_bindings *all, int32_t m, nmodl_entry entry)
{
    const cr_binding *binding = &all->of[m];
    int rows = binding->code.entries[entry].adjoint.tape_rows;
    for (int k = 0; entry == NMODL_INITIAL && all->mode.initial && k < binding->info->ion_count; k++)
        if (cr_writes_concentration(binding->info, k))
            return rows + binding->info->ion_count;
    return rows + (cr_tapes_currents(all, m, entry) ? 2 + 2 * binding->info->ion_count : 0);
}

static cr_status check_model(const cr_model *model, const cr_bindings *all, cr_error *err)
{
    const char *what = all->mode.exact                ? "--exact"
                       : model->transfer_target_count ? "a gap junction by target_var; a POINTER can serve"
                       : all->points_to_i_membrane    ? "a POINTER to i_membrane_"
                       : all->varies_shape && cr_find_extracellular(model) >= 0
                           ? "L or diam with extracellular"
                           : NULL;
    if (what)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "a gradient cannot be taken with %s", what);
    for (int32_t m = 0; m < all->count; m++)
        if (cr_ion_has_celsius(&model->mechanisms[m]))
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "a gradient cannot be taken with a play into celsius, which %s needs",
                                model->mechanisms[m].name);
    for (const cr_binding *one = all->of; one < all->of + all->count; one++)
        if (one->module && one->info->diffusing_count)
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "mechanism %s: LONGITUDINAL_DIFFUSION cannot be differentiated",
                                one->info->name);
    return CR_OK;
}

static void bind_ion(const bool *varied, int32_t m, cr_bindings *all)
{
    cr_binding *ion = &all->of[m];
    ion->is_active = cr_any_differ(varied, 0, CR_ION_CURRENT) || ion->driven ||
                     cr_writes_to_ion(all, m) & ~(unsigned)NMODL_CURRENT;
    ion->replica_shared &= !ion->is_active;
}

cr_status cr_bind_parameters(const cr_model *model, const cr_parameters *parameters, cr_bindings *all,
                             cr_error *err)
{
    all->varies_cable = parameters->values.cable;
    all->varies_shape = parameters->shape;
    CR_TRY(check_model(model, all, err));
    for (int32_t m = 0; m < all->count; m++)
        if (model->mechanisms[m].kind == CR_ION)
            bind_ion(parameters->values.columns[m], m, all);
    for (int32_t m = 0; m < all->count; m++) {
        cr_binding *binding = &all->of[m];
        if (!binding->module)
            continue;
        binding->activity.weights = parameters->weights[m];
        binding->activity.shape = parameters->shape;
        for (int k = 0; k < binding->info->ion_count; k++) {
            const cr_binding *ion = &all->of[binding->ions[k]];
            binding->activity.ions[k] = (ion->is_active ? NMODL_EREV | NMODL_INNER | NMODL_OUTER : 0) |
                                        (ion->live ? NMODL_CURRENT : 0);
        }
        for (int32_t v = 0; v < binding->info->variable_count; v++)
            binding->uses[v].varied = binding->columns[v] >= 0 &&
                                      binding->columns[v] < parameters->column_counts[m] &&
                                      cr_any_differ(parameters->values.columns[m], binding->columns[v],
                                                    binding->info->variables[v].length);
    }
    return CR_OK;
}

static cr_status check_mechanism(const cr_binding *binding, cr_error *err)
{
    const char *name = binding->info->name;
    if (binding->activity.weights && !binding->code.weights_are_smooth)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "the weight of a NetCon to %s %s", name, no_derivative);
    for (int32_t v = 0; v < binding->info->variable_count; v++)
        if (binding->uses[v].varied && !binding->code.locations[v].is_smooth)
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "%s of %s %s", binding->info->variables[v].name,
                                name, no_derivative);
    return CR_OK;
}

cr_status cr_check_parameters(const cr_model *model, const cr_parameters *parameters, const cr_bindings *all,
                              cr_error *err)
{
    for (int32_t m = 0; m < all->count; m++)
        if (all->of[m].module)
            CR_TRY(check_mechanism(&all->of[m], err));
    for (int32_t p = 0; p < model->play_count; p++) {
        cr_ref target = model->plays[p].target;
        const cr_binding *owner = target.owner >= 0 ? &all->of[target.owner] : NULL;
        int32_t v = owner ? cr_binding_variable_at(owner, target.column) : -1;
        if (parameters->plays[p] && v >= 0 && !owner->code.locations[v].is_smooth)
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "the play into %s of %s %s",
                                owner->info->variables[v].name, owner->info->name, no_derivative);
    }
    return CR_OK;
}

void cr_add_dependents(const cr_bindings *all, cr_parameters *parameters)
{
    parameters->are_derived = true;
    for (int32_t m = 0; m < all->count; m++) {
        const cr_binding *binding = &all->of[m];
        bool *columns = parameters->values.columns[m];
        parameters->values.weights |= parameters->weights[m] |= binding->code.weights_are_active;
        for (int column = 0; binding->is_active && column < CR_ION_CURRENT; column++)
            columns[column] = true;
        for (int32_t v = 0; binding->module && v < binding->info->variable_count; v++)
            for (int e = 0; binding->columns[v] >= 0 && e < binding->info->variables[v].length; e++)
                columns[binding->columns[v] + e] |= binding->code.locations[v].active;
    }
}
