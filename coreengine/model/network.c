/* Expands a network on one rank, which takes an equal range of every population's cells and draws the
 * connections that end on them. */
#include "coreengine/model/network.h"

#include "coreengine/model/network_templates.h"
#include "coreengine/model/replicate.h"

#include <math.h>
#include <string.h>

static const char purpose[] = "a network";

typedef struct {
    int32_t first_gid;
    int32_t first, count; /* this rank's cells */
    int32_t *sources;     /* the source of each cell, of any rank; NULL if the population projects nowhere */
} local_cells;

typedef struct {
    const cr_network *network;
    cr_templates templates;
    cr_copies copies;
    local_cells *local;
} builder;

cr_status cr_network_rule(const cr_network *network, int32_t index, cr_rule *rule, int32_t *degrees,
                          cr_error *err)
{
    const cr_projection_spec *spec = &network->projection_specs[index];
    int32_t source_count = network->populations[spec->source].count;
    *rule = cr_rule_make(network->seed, index, network->populations[spec->target].count,
                         spec->source == spec->target, spec->synapse_count);
    rule->weight = spec->weight[0];
    rule->weight_span = spec->weight[1] - spec->weight[0];
    rule->delay = spec->delay[0];
    rule->delay_span = spec->delay[1] - spec->delay[0];
    if (spec->degree < 0)
        return cr_rule_draw_degrees(rule, spec->probability, source_count, degrees, err);
    for (int32_t source = 0; source < source_count; source++)
        degrees[source] = spec->degree;
    return CR_OK;
}

static cr_status copy_templates(builder *b, const cr_model *templates, int rank, int ranks, cr_error *err)
{
    const cr_network *network = b->network;
    cr_arena *scratch = &b->templates.arena;
    int32_t *counts = CR_NEW(scratch, int32_t, b->templates.blocks.count), gid = 0;
    b->local = CR_NEW(scratch, local_cells, network->population_count);
    CR_TRY(cr_arena_check(scratch, purpose, err));
    for (int32_t p = 0; p < network->population_count; p++) {
        int64_t cells = network->populations[p].count, first = cells * rank / ranks;
        b->local[p] = (local_cells){gid, (int32_t)first, (int32_t)(cells * (rank + 1) / ranks - first), NULL};
        counts[b->templates.block[p]] = b->local[p].count;
        gid += (int32_t)cells;
    }
    return cr_replicate_blocks(templates, &b->templates.blocks, counts, (int64_t)rank << 32, &b->copies, err);
}

/* Sets a variable of the template in this rank's cells: to `values`, or else to their gids. */
static void set_in_cells(const builder *b, const local_cells *own, cr_ref ref, const double *values)
{
    for (int32_t k = 0; k < own->count; k++)
        *cr_model_locate(b->copies.model, cr_copies_ref(&b->copies, ref, k)) =
            values ? values[own->first + k] : own->first_gid + own->first + k;
}

static int32_t own_source(const builder *b, int32_t population, int32_t k)
{
    return cr_spread_at(&b->copies.tables[CR_TABLE_SOURCES], b->templates.source[population], k);
}

/* Gives this rank's cells of population p their gids, their random streams and their varied values. */
static void individualise_cells(const builder *b, int32_t p)
{
    const cr_population *population = &b->network->populations[p];
    const local_cells *own = &b->local[p];
    cr_model *model = b->copies.model;
    int32_t block = b->templates.block[p];
    for (int32_t k = 0; k < own->count; k++)
        model->sources[own_source(b, p, k)].gid = own->first_gid + own->first + k;
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        const cr_mechanism_facts *facts = &b->templates.facts[m];
        const cr_ordering *instances = &b->templates.blocks.tables[CR_TABLE_INSTANCES + m];
        for (int32_t s = 0; s < facts->stream_count; s++)
            for (int32_t row = instances->starts[block]; row < instances->starts[block + 1]; row++)
                set_in_cells(b, own, (cr_ref){m, facts->streams[s] + CR_RANDOM_ID1, instances->order[row]},
                             NULL);
    }
    for (int32_t v = 0; v < population->varied_count; v++)
        set_in_cells(b, own, population->varied[v],
                     population->values + (size_t)v * (size_t)population->count);
}

/* A stale block would give all copies of a template the same first draws. */
static void drop_stale_blocks(const builder *b)
{
    cr_model *model = b->copies.model;
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        const cr_mechanism_facts *facts = &b->templates.facts[m];
        for (int32_t s = 0; s < facts->stream_count; s++)
            for (int32_t i = 0; i < model->mechanisms[m].count; i++) {
                double *position =
                    cr_model_locate(model, (cr_ref){m, facts->streams[s] + CR_RANDOM_POSITION, i});
                *position = floor(*position);
            }
    }
}

/* The cells of other ranks that may project here become external sources. */
static cr_status add_remote_sources(const builder *b, cr_error *err)
{
    const cr_network *network = b->network;
    cr_model *model = b->copies.model;
    int64_t total = model->source_count;
    for (int32_t k = 0; k < network->projection_spec_count; k++) {
        int32_t p = network->projection_specs[k].source;
        if (b->local[p].sources)
            continue;
        b->local[p].sources = CR_NEW(&model->arena, int32_t, network->populations[p].count);
        total += network->populations[p].count - b->local[p].count;
    }
    if (total >= INT32_MAX)
        return cr_error_set(err, CR_ERR_MEMORY, "the network has too many spike sources for one rank");
    cr_source *sources =
        total > model->source_count ? CR_NEW(&model->arena, cr_source, total) : model->sources;
    CR_TRY(cr_arena_check(&model->arena, purpose, err));
    model->sources = memmove(sources, model->sources, (size_t)model->source_count * sizeof *sources);
    for (int32_t p = 0; p < network->population_count; p++) {
        const local_cells *own = &b->local[p];
        for (int32_t cell = 0; own->sources && cell < network->populations[p].count; cell++) {
            bool here = cell >= own->first && cell - own->first < own->count;
            own->sources[cell] = here ? own_source(b, p, cell - own->first) : model->source_count;
            if (!here)
                sources[model->source_count++] = (cr_source){
                    .kind = CR_SOURCE_EXTERNAL, .gid = own->first_gid + cell, .ref = {CR_REF_NONE, 0, 0}};
        }
    }
    return CR_OK;
}

static cr_status make_projection(const builder *b, int32_t index, cr_projection *out, cr_error *err)
{
    const cr_projection_spec *spec = &b->network->projection_specs[index];
    const local_cells *targets = &b->local[spec->target];
    cr_arena *arena = &b->copies.model->arena;
    int32_t source_count = b->network->populations[spec->source].count;
    size_t synapses = (size_t)spec->synapse_count;
    *out = (cr_projection){.source_count = source_count,
                           .first_target = targets->first,
                           .target_count = targets->count,
                           .sources = b->local[spec->source].sources,
                           .degrees = CR_NEW(arena, int32_t, source_count),
                           .mechanisms = CR_NEW(arena, int32_t, synapses),
                           .weight_counts = CR_NEW(arena, int32_t, synapses),
                           .instances = CR_NEW(arena, int32_t, synapses * (size_t)targets->count)};
    CR_TRY(cr_arena_check(arena, purpose, err));
    for (size_t s = 0; s < synapses; s++) {
        cr_ref synapse = spec->synapses[s];
        out->mechanisms[s] = synapse.owner;
        out->keeps_weights |= b->templates.facts[synapse.owner].keeps_weights;
        out->weight_counts[s] = b->templates.facts[synapse.owner].weight_count;
        for (int32_t k = 0; k < targets->count; k++)
            out->instances[(size_t)k * synapses + s] = cr_copies_ref(&b->copies, synapse, k).index;
    }
    return cr_network_rule(b->network, index, &out->rule, out->degrees, err);
}

static cr_status build(builder *b, const cr_model *templates, int rank, int ranks, cr_error *err)
{
    const cr_network *network = b->network;
    CR_TRY(cr_templates_find(network, templates, &b->templates, err));
    CR_TRY(copy_templates(b, templates, rank, ranks, err));
    cr_model *model = b->copies.model;
    for (int32_t s = 0; s < model->source_count; s++)
        model->sources[s].recorded = model->sources[s].halts = false;
    for (int32_t p = 0; p < network->population_count; p++)
        individualise_cells(b, p);
    drop_stale_blocks(b);
    CR_TRY(add_remote_sources(b, err));
    cr_projection *projections = CR_NEW(&model->arena, cr_projection, network->projection_spec_count);
    CR_TRY(cr_arena_check(&model->arena, purpose, err));
    for (int32_t p = 0; p < network->projection_spec_count; p++)
        CR_TRY(make_projection(b, p, &projections[p], err));
    model->projections = projections;
    model->projection_count = network->projection_spec_count;
    return cr_projections_store(model, false, err);
}

cr_status cr_network_expand(const cr_network *network, const cr_model *templates, int rank, int ranks,
                            cr_model **out, cr_error *err)
{
    builder b = {.network = network};
    cr_status status = build(&b, templates, rank, ranks, err);
    *out = status == CR_OK ? b.copies.model : NULL;
    if (status == CR_OK)
        b.copies.model = NULL;
    cr_copies_release(&b.copies);
    cr_arena_release(&b.templates.arena);
    return status;
}
