#include "coreengine/sweep/effects.h"

#include "coreengine/model/extracellular.h"
#include "coreengine/model/ion_style.h"
#include "coreengine/model/mod_queries.h"

#include <string.h>

static const char unread[] = "nothing in the model reads the value";
static const char initialised[] =
    "initialisation replaces the value; a sweep with start=\"current\" can vary it";

typedef struct {
    bool tried;
    nmodl_module *module; /* NULL without a text, or if it cannot be translated */
    nmodl_code code;
} translation;

typedef struct {
    const cr_model *model;
    const cr_sweep *sweep;
    translation *of; /* per mechanism, made when first needed */
} reader;

/* NULL if what the mechanism reads is not known. */
static const nmodl_info *translate(const reader *self, int32_t m)
{
    translation *own = &self->of[m];
    nmodl_request request = {.prefix = "m_", .initial = true};
    if (!own->tried && cr_mod_parse(&self->model->mechanisms[m], &own->module, &(cr_error){0}) == CR_OK &&
        (nmodl_module_info(own->module)->runs_verbatim ||
         nmodl_emit(own->module, &request, &own->code, &(nmodl_error){0}) != NMODL_OK)) {
        nmodl_module_destroy(own->module);
        own->module = NULL;
    }
    own->tried = true;
    return own->module ? nmodl_module_info(own->module) : NULL;
}

static bool may_read(const reader *self, int32_t m, const char *name, nmodl_scope scope)
{
    const nmodl_info *info = translate(self, m);
    for (int v = 0; info && v < info->variable_count; v++)
        if (info->variables[v].scope == scope && strcmp(info->variables[v].name, name) == 0)
            return self->of[m].code.locations[v].read;
    return !info || scope == NMODL_FIELD;
}

static bool is_state(const reader *self, int32_t m, const char *name)
{
    const nmodl_info *info = translate(self, m);
    for (int v = 0; info && v < info->variable_count; v++)
        if (info->variables[v].is_state && strcmp(info->variables[v].name, name) == 0)
            return true;
    return false;
}

static bool is_global_read(const reader *self, const char *name)
{
    for (int32_t m = 0; m < self->model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &self->model->mechanisms[m];
        bool has_code = mechanism->mod_text && mechanism->count;
        if (has_code && may_read(self, m, name, NMODL_GLOBAL))
            return true;
    }
    return cr_ions_read_global(self->model, name);
}

static bool is_ion_column_read(const reader *self, cr_ref ref)
{
    const cr_mechanism *ion = &self->model->mechanisms[ref.owner];
    unsigned bit = ref.column == CR_ION_EREV    ? NMODL_EREV
                   : ref.column == CR_ION_INNER ? NMODL_INNER
                                                : NMODL_OUTER;
    if (bit != NMODL_EREV && cr_has_style(ion, ref.index, CR_USES_NERNST))
        return true;
    for (int32_t m = 0; m < self->model->mechanism_count; m++) {
        if (!self->model->mechanisms[m].mod_text)
            continue;
        const nmodl_info *info = translate(self, m);
        if (!info)
            return true;
        for (const nmodl_ion *use = info->ions; use < info->ions + info->ion_count; use++) {
            size_t length = strlen(use->name);
            if (strncmp(ion->name, use->name, length) == 0 && strcmp(ion->name + length, "_ion") == 0 &&
                ((use->reads | use->writes) & bit))
                return true;
        }
    }
    return false;
}

static bool same_ref(cr_ref a, cr_ref b)
{
    return a.owner == b.owner && a.column == b.column && a.index == b.index;
}

static bool is_read_from_outside(const reader *self, cr_ref ref)
{
    const cr_model *model = self->model;
    for (int32_t k = 0; k < self->sweep->record_count; k++)
        if (same_ref(self->sweep->records[k], ref))
            return true;
    for (const cr_mechanism *m = model->mechanisms; m < model->mechanisms + model->mechanism_count; m++)
        for (size_t k = 0; k < (size_t)m->pointer_count * (size_t)m->count; k++)
            if (same_ref(m->pointers[k], ref))
                return true;
    for (int32_t s = 0; s < model->source_count; s++)
        if (model->sources[s].kind == CR_SOURCE_DETECTOR && same_ref(model->sources[s].ref, ref))
            return true;
    for (int32_t k = 0; k < model->transfer_source_count; k++)
        if (same_ref(model->transfer_sources[k].ref, ref))
            return true;
    return false;
}

/* A stepwise play that begins later leaves the value in force until then. */
static const char *overwriter(const cr_model *model, cr_ref ref)
{
    for (const cr_play *play = model->plays; play < model->plays + model->play_count; play++)
        if (same_ref(play->target, ref) &&
            (play->continuous || (play->pending && play->times[play->cursor] <= model->t)))
            return "a Vector.play overwrites the value";
    for (int32_t k = 0; k < model->transfer_target_count; k++)
        if (same_ref(model->transfer_targets[k].ref, ref))
            return "a target_var overwrites the value";
    return NULL;
}

static const char *judge_column(const reader *self, cr_ref ref)
{
    const cr_mechanism *mechanism = &self->model->mechanisms[ref.owner];
    if (mechanism->kind == CR_CAPACITANCE ? ref.column == CR_CAPACITANCE_CURRENT
                                          : mechanism->kind == CR_ION && cr_is_ion_current(ref.column))
        return "the current is computed at every step";
    if (mechanism->kind == CR_CAPACITANCE)
        return NULL;
    if (mechanism->kind == CR_EXTRACELLULAR)
        return ref.column > cr_layer_columns_of(mechanism).e ? "the value is computed at every step" : NULL;
    const cr_field *field = mechanism->fields;
    for (int32_t end = field->length; end <= ref.column;)
        end += (++field)->length;
    if (!self->sweep->goes_on &&
        (mechanism->kind == CR_ION
             ? cr_has_style(mechanism, ref.index,
                            ref.column == CR_ION_EREV ? CR_SETS_EREV : CR_SETS_CONCENTRATIONS)
             : is_state(self, ref.owner, field->name)))
        return initialised;
    bool is_read = mechanism->kind == CR_ION ? is_ion_column_read(self, ref)
                                             : may_read(self, ref.owner, field->name, NMODL_FIELD);
    return is_read || is_read_from_outside(self, ref) ? NULL : unread;
}

static const char *judge_connection(const cr_connections *all, int32_t c)
{
    return all->source[c] >= 0 && all->mechanism[c] >= 0
               ? NULL
               : "the NetCon is not active, or lacks a source or a target";
}

static const char *judge(const reader *self, const cr_variation *variation)
{
    const cr_model *model = self->model;
    cr_ref ref = variation->ref;
    if (variation->kind == CR_VARY_GLOBAL)
        return is_global_read(self, model->globals[variation->index].name) ? NULL : unread;
    if (variation->kind == CR_VARY_DELAY)
        return judge_connection(&model->connections, variation->index);
    if (variation->kind == CR_VARY_THRESHOLD && model->sources[variation->index].kind != CR_SOURCE_DETECTOR)
        return "the source sends its own events, and has no use for a threshold";
    if (variation->kind != CR_VARY_REF)
        return NULL;
    const char *reason = overwriter(model, ref);
    if (reason)
        return reason;
    /* In a run that goes on, a NetCon without a source may have events on their way. */
    if (ref.owner == CR_REF_WEIGHT && !self->sweep->goes_on && !is_read_from_outside(self, ref))
        return judge_connection(&model->connections, cr_connection_of_weight(&model->connections, ref.index));
    return ref.owner >= 0 ? judge_column(self, ref) : NULL;
}

cr_status cr_sweep_find_idle(const cr_model *model, const cr_sweep *sweep, const char **reasons,
                             cr_error *err)
{
    CR_SCRATCH(scratch);
    reader self = {model, sweep, CR_NEW(&scratch, translation, model->mechanism_count)};
    CR_TRY(cr_arena_check(&scratch, "the varied variables", err));
    for (int32_t v = 0; v < sweep->variations.count; v++)
        reasons[v] = judge(&self, &sweep->variations.all[v]);
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        nmodl_code_release(&self.of[m].code);
        nmodl_module_destroy(self.of[m].module);
    }
    return CR_OK;
}
