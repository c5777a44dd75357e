#include "io/dataset/unknown_names.h"

#include "coreengine/base/containers.h"
#include "coreengine/base/spelling.h"
#include "coreengine/base/text.h"
#include "coreengine/base/warning.h"
#include "coreengine/model/mod_queries.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    const cr_model *model;
    const char *directory;
    cr_arena *arena;
    cr_list globals; /* the names that the mechanisms know */
} checker;

static bool is_listed(cr_list names, cr_spelling *spelling)
{
    for (size_t k = 0; k < names.count; k++) {
        const char *name = CR_ITEM(names, const char *, k);
        if (strcmp(name, spelling->typed) == 0)
            return true;
        cr_spelling_consider(spelling, name);
    }
    return false;
}

static void add_name(const checker *self, cr_list *names, const char *name)
{
    if (name)
        CR_APPEND(names, self->arena, const char *, name);
}

static void warn(const checker *self, const char *what, const cr_spelling *spelling)
{
    cr_warn("%s: %s %s is unknown, and has no effect%s%s%s", self->directory, what, spelling->typed,
            spelling->best ? "; did you mean " : "", spelling->best ? spelling->best : "",
            spelling->best ? "?" : "");
}

/* NEURON's copy of v and the names that begin with an underscore are in no MOD text. */
static void check_fields(const checker *self, const cr_mechanism *mechanism, cr_list known)
{
    char what[128];
    snprintf(what, sizeof what, "%.100s's field", mechanism->name);
    for (int32_t f = 0; f < mechanism->field_count; f++) {
        cr_spelling field = {.typed = mechanism->fields[f].name};
        if (field.typed[0] != '_' && strcmp(field.typed, "v") != 0 && !is_listed(known, &field))
            warn(self, what, &field);
    }
}

/* False if the text cannot be parsed, which the engine will report. */
static bool check_mechanism(checker *self, const cr_mechanism *mechanism)
{
    if (mechanism->kind == CR_ION) {
        add_name(self, &self->globals, cr_text_format(self->arena, CR_LEGACY_UNITS_GLOBAL, mechanism->name));
        int length = (int)strlen(mechanism->name) - (int)strlen("_ion");
        for (const char *side = "io"; *side && length > 0; side++)
            add_name(
                self, &self->globals,
                cr_text_format(self->arena, "%.*s%c0_%s", length, mechanism->name, *side, mechanism->name));
    }
    nmodl_module *module = NULL;
    if (!mechanism->mod_text || cr_mod_parse(mechanism, &module, &(cr_error){0}) != CR_OK)
        return !mechanism->mod_text;
    const nmodl_info *info = nmodl_module_info(module);
    cr_list fields = {0};
    for (const nmodl_variable *v = info->variables; v < info->variables + info->variable_count; v++) {
        bool is_field = v->scope == NMODL_FIELD || v->scope == NMODL_ADDRESS || v->scope == NMODL_SCOP_STREAM;
        add_name(self, is_field ? &fields : &self->globals, cr_arena_string(self->arena, v->name));
    }
    nmodl_module_destroy(module);
    if (strcmp(mechanism->name, "section_map") != 0) /* whose text is empty */
        check_fields(self, mechanism, fields);
    return true;
}

static bool has_suffix_of_a_mechanism(const cr_model *model, const char *name)
{
    for (const char *at = name; (at = strchr(at, '_'));)
        if (cr_model_find_mechanism(model, ++at) >= 0)
            return true;
    return false;
}

static void check_globals(const checker *self)
{
    const cr_model *model = self->model;
    /* What was converted from nrncore_write has hoc's own variables, and the GLOBALs of mechanisms that were
     * loaded but not used. */
    bool has_all_of_neurons = cr_model_find_global(model, "hoc_ac_");
    for (int32_t g = 0; g < model->global_count; g++) {
        cr_spelling global = {.typed = model->globals[g].name};
        bool is_filled_table =
            strncmp(global.typed, "TABLE_", 6) == 0; /* which an edited text leaves behind */
        if (is_filled_table || is_listed(self->globals, &global))
            continue;
        if (!has_all_of_neurons || has_suffix_of_a_mechanism(model, global.typed) ||
            (global.best && strcmp(global.typed, "E") != 0 &&
             (global.distance == 0 || !strchr(global.typed, '_'))))
            warn(self, "the global", &global);
    }
}

void cr_dataset_warn_of_unknown_names(const cr_model *model, const char *directory)
{
    CR_SCRATCH(arena);
    checker self = {model, directory, &arena, .globals = {0}};
    bool parsed = true;
    add_name(&self, &self.globals, "celsius");
    for (int32_t m = 0; m < model->mechanism_count; m++)
        parsed &= check_mechanism(&self, &model->mechanisms[m]);
    if (parsed)
        check_globals(&self);
}
