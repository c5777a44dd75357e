/* Finds each population's template among the connected components of a model, and checks that the network can
 * be made from copies of them. */
#include "coreengine/model/network_templates.h"

#include "coreengine/base/containers.h"
#include "coreengine/model/mod_queries.h"

#include <string.h>

static const char purpose[] = "the templates of a network";

typedef struct {
    const cr_network *network;
    const cr_model *model;
    cr_templates *found;
    int32_t *population; /* per block, or -1 */
    int32_t *block;      /* per source */
    cr_map source;       /* by gid */
} finder;

static bool holds(const finder *f, int32_t block, int32_t table, int32_t item)
{
    const cr_ordering *rows = &f->found->blocks.tables[table];
    return item >= 0 && item < cr_table_length(f->model, table) && rows->row[item] >= rows->starts[block] &&
           rows->row[item] < rows->starts[block + 1];
}

/* Whether an unchecked ref names a weight or a mechanism's data in the block. */
static bool holds_ref(const finder *f, int32_t block, cr_ref ref)
{
    bool is_data = ref.owner >= 0 && ref.owner < f->model->mechanism_count && ref.column >= 0 &&
                   (ref.column == 0 || ref.column < f->model->mechanisms[ref.owner].column_count);
    return (is_data || ref.owner == CR_REF_WEIGHT) && holds(f, block, cr_ref_table(ref), ref.index);
}

static cr_status learn_facts(const finder *f, int32_t m, cr_error *err)
{
    const cr_mechanism *mechanism = &f->model->mechanisms[m];
    cr_mechanism_facts *facts = &f->found->facts[m];
    if (!mechanism->mod_text || !mechanism->count)
        return CR_OK;
    if (mechanism->opaque_int_count || mechanism->opaque_double_count)
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "mechanism %s keeps data of its own, such as a Vector or a random stream, which a "
            "population cannot give each cell. Use a RANDOM variable",
            mechanism->name);
    if (cr_mod_carries_globals(mechanism))
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "mechanism %s carries values between instances in a GLOBAL, which would tie a "
                            "population's cells together",
                            mechanism->name);
    nmodl_module *module;
    CR_TRY(cr_mod_parse(mechanism, &module, err));
    const nmodl_info *info = nmodl_module_info(module);
    facts->weight_count = info->weight_count;
    facts->keeps_weights = info->keeps_weights || info->weight_count > 1;
    facts->streams = CR_NEW(&f->found->arena, int32_t, info->variable_count);
    for (int v = 0; facts->streams && v < info->variable_count; v++) {
        int32_t length = 0, column = cr_mechanism_find_column(mechanism, info->variables[v].name, &length);
        if (info->variables[v].is_random && column >= 0 && length == CR_RANDOM_COLUMNS)
            facts->streams[facts->stream_count++] = column;
    }
    nmodl_module_destroy(module);
    return cr_arena_check(&f->found->arena, purpose, err);
}

static cr_status find_template(const finder *f, int32_t p, cr_error *err)
{
    int32_t gid = f->network->populations[p].gid, source = cr_map_get(&f->source, (uint64_t)gid);
    if (source < 0)
        return cr_error_set(err, CR_ERR_INPUT, "no cell has the gid %d", gid);
    int32_t block = f->block[source];
    if (f->population[block] >= 0)
        return cr_error_set(err, CR_ERR_INPUT,
                            "its template, gid %d, is that of population %d or is connected to it. Give each "
                            "population a cell of its own, and join them with a projection",
                            gid, f->population[block]);
    f->population[block] = p;
    f->found->block[p] = block;
    f->found->source[p] = source;
    return CR_OK;
}

static cr_status check_population(const finder *f, int32_t p, cr_error *err)
{
    const cr_population *population = &f->network->populations[p];
    if (population->count < 1)
        return cr_error_set(err, CR_ERR_INPUT, "it has %d cells", population->count);
    CR_TRY(find_template(f, p, err));
    for (int32_t v = 0; v < population->varied_count; v++) {
        if (!holds_ref(f, f->found->block[p], population->varied[v]) ||
            !cr_model_locate(f->model, population->varied[v]))
            return cr_error_set(err, CR_ERR_INPUT,
                                "varied variable %d is no parameter or weight of its template", v);
        for (int32_t cell = 0; cell < population->count; cell++)
            if (!isfinite(population->values[(size_t)v * (size_t)population->count + (size_t)cell]))
                return cr_error_set(err, CR_ERR_INPUT, "varied variable %d is not finite in cell %d", v,
                                    cell);
    }
    return CR_OK;
}

/* Refuses cells and gids that belong to no template, which would otherwise be lost silently. */
static cr_status check_nothing_is_left(const finder *f, cr_error *err)
{
    const cr_model *model = f->model;
    const cr_partition *blocks = &f->found->blocks;
    for (int32_t b = 0; b < blocks->count; b++) {
        const char *stray = NULL;
        for (int32_t m = -1; !stray && m < model->mechanism_count; m++) {
            const int32_t *starts = blocks->tables[m < 0 ? CR_TABLE_NODES : CR_TABLE_INSTANCES + m].starts;
            if (starts[b] < starts[b + 1])
                stray = m < 0 ? "a section" : model->mechanisms[m].name;
        }
        if (stray && f->population[b] < 0)
            return cr_error_set(err, CR_ERR_INPUT, "%s belongs to no population's template", stray);
    }
    for (int32_t s = 0; s < model->source_count; s++) {
        int32_t p = f->population[f->block[s]];
        if (model->sources[s].gid >= 0 && (p < 0 || f->found->source[p] != s))
            return cr_error_set(err, CR_ERR_INPUT, "gid %d is no population's, and a template has only one",
                                model->sources[s].gid);
    }
    return CR_OK;
}

typedef struct {
    double id2, id3;
} stream_name;

/* A cell's streams get its gid as id1, so the other two have to tell them apart. */
static cr_status check_streams(const finder *f, int32_t block, cr_error *err)
{
    const cr_model *model = f->model;
    CR_SCRATCH(scratch);
    cr_list names = {0};
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        const cr_mechanism_facts *facts = &f->found->facts[m];
        const cr_ordering *instances = &f->found->blocks.tables[CR_TABLE_INSTANCES + m];
        for (int32_t s = 0; s < facts->stream_count; s++)
            for (int32_t row = instances->starts[block]; row < instances->starts[block + 1]; row++) {
                cr_ref id2 = {m, facts->streams[s] + CR_RANDOM_ID2, instances->order[row]};
                cr_ref id3 = {m, facts->streams[s] + CR_RANDOM_ID3, instances->order[row]};
                stream_name name = {*cr_model_locate(model, id2), *cr_model_locate(model, id3)};
                for (size_t k = 0; k < names.count; k++)
                    if (CR_ITEM(names, stream_name, k).id2 == name.id2 &&
                        CR_ITEM(names, stream_name, k).id3 == name.id3)
                        return cr_error_set(
                            err, CR_ERR_INPUT,
                            "a random stream of %s has the same id2 and id3 (%.0f, %.0f) as another "
                            "in the template; id1 becomes the cell's gid",
                            model->mechanisms[m].name, name.id2, name.id3);
                CR_APPEND(&names, &scratch, stream_name, name);
            }
    }
    return cr_arena_check(&scratch, purpose, err);
}

static cr_status check_range(const char *name, const double *range, double min, cr_error *err)
{
    if (range[0] >= min && range[0] <= range[1] && isfinite(range[1] - range[0]))
        return CR_OK;
    return cr_error_set(err, CR_ERR_INPUT, "its %s run from %g to %g, but must be finite, in order%s", name,
                        range[0], range[1], min == 0 ? " and not negative" : "");
}

static cr_status check_projection_spec(const finder *f, const cr_projection_spec *spec, cr_error *err)
{
    int32_t count = f->network->population_count;
    if (spec->source < 0 || spec->source >= count || spec->target < 0 || spec->target >= count)
        return cr_error_set(err, CR_ERR_INPUT, "it joins populations %d and %d, but there are %d",
                            spec->source, spec->target, count);
    int32_t candidates = f->network->populations[spec->target].count - (spec->source == spec->target);
    if (spec->degree < -1 || spec->degree > candidates)
        return cr_error_set(err, CR_ERR_INPUT, "its degree is %d, but a source has %d cells to choose from",
                            spec->degree, candidates);
    if (spec->degree < 0 && !(spec->probability >= 0 && spec->probability <= 1))
        return cr_error_set(err, CR_ERR_INPUT, "its probability is %g", spec->probability);
    if (spec->synapse_count < 1)
        return cr_error_set(err, CR_ERR_INPUT, "it has no synapses");
    for (int32_t s = 0; s < spec->synapse_count; s++) {
        cr_ref synapse = spec->synapses[s];
        if (synapse.owner < 0 || !holds_ref(f, f->found->block[spec->target], synapse))
            return cr_error_set(err, CR_ERR_INPUT, "synapse %d is not on the template of its target", s);
        if (!f->found->facts[synapse.owner].weight_count)
            return cr_error_set(err, CR_ERR_INPUT, "synapse %d is a %s, which has no NET_RECEIVE", s,
                                f->model->mechanisms[synapse.owner].name);
    }
    CR_TRY(check_range("weights", spec->weight, -(double)INFINITY, err));
    return check_range("delays", spec->delay, 0, err);
}

static cr_status index_sources(finder *f, cr_error *err)
{
    cr_arena *arena = &f->found->arena;
    const cr_ordering *rows = &f->found->blocks.tables[CR_TABLE_SOURCES];
    f->block = CR_NEW(arena, int32_t, f->model->source_count);
    for (int32_t b = 0; f->block && b < f->found->blocks.count; b++)
        for (int32_t row = rows->starts[b]; row < rows->starts[b + 1]; row++)
            f->block[rows->order[row]] = b;
    for (int32_t s = 0; s < f->model->source_count; s++)
        if (f->model->sources[s].gid >= 0)
            cr_map_add(&f->source, arena, (uint64_t)f->model->sources[s].gid, s);
    return cr_arena_check(arena, purpose, err);
}

static cr_status check_all(finder *f, cr_error *err)
{
    const cr_network *network = f->network;
    int64_t cells = 0;
    CR_TRY(index_sources(f, err));
    for (int32_t m = 0; m < f->model->mechanism_count; m++)
        CR_TRY(learn_facts(f, m, err));
    for (int32_t p = 0; p < network->population_count; p++) {
        if (check_population(f, p, err) != CR_OK)
            return cr_error_prefix(err, "population %d", p);
        cells += network->populations[p].count;
    }
    if (cells < 1 || cells >= INT32_MAX)
        return cr_error_set(err, CR_ERR_INPUT, "a network cannot have %lld cells", (long long)cells);
    CR_TRY(check_nothing_is_left(f, err));
    for (int32_t p = 0; p < network->population_count; p++)
        if (check_streams(f, f->found->block[p], err) != CR_OK)
            return cr_error_prefix(err, "population %d", p);
    for (int32_t p = 0; p < network->projection_spec_count; p++)
        if (check_projection_spec(f, &network->projection_specs[p], err) != CR_OK)
            return cr_error_prefix(err, "projection %d", p);
    return CR_OK;
}

cr_status cr_templates_find(const cr_network *network, const cr_model *model, cr_templates *out,
                            cr_error *err)
{
    *out = (cr_templates){0};
    for (int32_t s = 0; s < model->source_count; s++)
        if (model->sources[s].kind == CR_SOURCE_EXTERNAL)
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "a template takes spikes from gid %d, which is no cell here",
                                model->sources[s].gid);
    for (int32_t e = 0; e < model->event_count; e++)
        if (model->events[e].kind == CR_EVENT_SPIKE)
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "a PatternStim cannot drive templates");
    CR_TRY(cr_partition_components(model, &out->arena, &out->blocks, err));
    out->block = CR_NEW(&out->arena, int32_t, network->population_count);
    out->source = CR_NEW(&out->arena, int32_t, network->population_count);
    out->facts = CR_NEW(&out->arena, cr_mechanism_facts, model->mechanism_count);
    finder f = {network, model, out, .population = CR_NEW(&out->arena, int32_t, out->blocks.count)};
    CR_TRY(cr_arena_check(&out->arena, purpose, err));
    memset(f.population, 0xff, (size_t)out->blocks.count * sizeof *f.population);
    return check_all(&f, err);
}

cr_status cr_network_check(const cr_network *network, const cr_model *templates, cr_error *err)
{
    cr_templates found;
    cr_status status = cr_templates_find(network, templates, &found, err);
    cr_arena_release(&found.arena);
    return status;
}
