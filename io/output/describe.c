#include "io/output/describe.h"

#include "coreengine/model/mod_queries.h"
#include "io/dataset/part.h"

#include <math.h>

static void describe_mechanism(const cr_mechanism *m, FILE *out)
{
    nmodl_module *module = NULL;
    cr_error ignored;
    bool verbatim = m->mod_text && cr_mod_parse(m, &module, &ignored) == CR_OK &&
                    nmodl_module_info(module)->runs_verbatim;
    nmodl_module_destroy(module);
    fprintf(out, "  %-24s %-12s %10d%s\n", m->name, cr_mechanism_kinds[m->kind], m->count,
            verbatim ? "  needs --allow-verbatim" : "");
}

static void describe_connections(const cr_connections *c, FILE *out)
{
    double min = INFINITY, max = -INFINITY;
    for (int32_t k = 0; k < c->count; k++)
        if (c->source[k] >= 0 && c->mechanism[k] >= 0) {
            min = fmin(min, c->delay[k]);
            max = fmax(max, c->delay[k]);
        }
    fprintf(out, "connections   %d", c->count);
    if (min <= max)
        fprintf(out, ", with delays from %g to %g ms", min, max);
    fputc('\n', out);
}

void cr_model_describe(const cr_model *model, FILE *out)
{
    int32_t cells = 0, artificial = 0, compartments = 0, gids = 0;
    for (int32_t n = 0; n < model->nodes.count; n++)
        cells += model->nodes.parent[n] < 0;
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        artificial += model->mechanisms[m].kind == CR_ARTIFICIAL ? model->mechanisms[m].count : 0;
        compartments += model->mechanisms[m].kind == CR_CAPACITANCE ? model->mechanisms[m].count : 0;
    }
    for (int32_t s = 0; s < model->source_count; s++)
        gids += model->sources[s].kind != CR_SOURCE_EXTERNAL && model->sources[s].gid >= 0;
    const cr_global *celsius = cr_model_find_global(model, "celsius");
    fprintf(out, "time          %.10g ms, dt %g ms, secondorder %d", model->t, model->dt, model->secondorder);
    if (celsius)
        fprintf(out, ", %g degC", celsius->values[0]);
    fprintf(out, "\ncells         %d with %d compartments, and %d artificial; %d gids\n", cells, compartments,
            artificial, gids);
    describe_connections(&model->connections, out);
    fprintf(out, "also          %d pending events, %d plays, %d transfer targets\nmechanisms\n",
            model->event_count, model->play_count, model->transfer_target_count);
    for (int32_t m = 0; m < model->mechanism_count; m++)
        describe_mechanism(&model->mechanisms[m], out);
}
