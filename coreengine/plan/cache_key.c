/* The digest of a model's structure, by which a load knows that the last plan still serves. */
#include "coreengine/plan/cache_key.h"

#include "coreengine/model/projection.h"
#include "coreengine/model/tables.h"

/* Counts and refs are digested for every table. A column that the plan reads has to be added by hand. */
_Static_assert(CR_TABLE_INSTANCES == CR_TABLE_PENDING_RULE_SPIKES + 1,
               "digest the new table's structure here");

enum { CHUNK = 510 };

/* Gathers small items, since each addition to a digest has a fixed cost. */
typedef struct {
    cr_digest digest;
    int64_t waiting[CHUNK];
    size_t count;
} summary;

static void drain(summary *s)
{
    cr_digest_add(&s->digest, s->waiting, s->count * sizeof *s->waiting);
    s->count = 0;
}

static void add(summary *s, int64_t value)
{
    s->waiting[s->count++] = value;
    if (s->count == CHUNK)
        drain(s);
}

static void add_array(summary *s, const void *items, int64_t count, size_t size)
{
    cr_digest_add(&s->digest, items ? items : "", items ? (size_t)count * size : 0);
}

static void add_mechanism(summary *s, const cr_mechanism *mechanism, const cr_binding *binding)
{
    add(s, mechanism->kind);
    add(s, (int64_t)mechanism->pointer_count << 32 | mechanism->count);
    add(s, binding->shared_count);
    add(s, binding->ordered * 2 + binding->replica_shared);
    add_array(s, mechanism->node, mechanism->count, sizeof(int32_t));
    cr_digest_add_text(&s->digest, mechanism->name);
    if (!binding->module)
        return;
    cr_digest_add_text(&s->digest, binding->code.source);
    cr_digest_add_text(&s->digest, binding->text);
    add_array(s, binding->columns, binding->info->variable_count, sizeof(int32_t));
    add(s, binding->column_count);
    for (int32_t v = 0; v < binding->info->variable_count; v++)
        add(s, (int64_t)binding->code.locations[v].offset * 8 + binding->code.locations[v].storage);
    if (binding->geometry >= 0)
        add_array(s,
                  mechanism->data + (size_t)cr_mechanism_find_column(mechanism, "_diffusion", NULL) *
                                        (size_t)mechanism->count,
                  mechanism->count, sizeof(double));
}

static void add_tables(summary *s, const cr_model *model)
{
    for (int32_t table = 0; table < CR_TABLE_INSTANCES; table++)
        add(s, cr_tables[table].structural ? cr_table_length(model, table) : 0);
    CR_EACH_REF (at, model) {
        add(s, (int64_t)((uint64_t)(uint32_t)at.ref->owner << 32 | (uint32_t)at.ref->column));
        add(s, (int64_t)at.count << 32 | (uint32_t)at.ref->index);
    }
    for (int32_t k = 0; k < model->source_count; k++) {
        const cr_source *source = &model->sources[k];
        add(s, (int64_t)source->origin * 32 + source->kind * 8 + source->recorded * 4 +
                   (source->gid >= 0) * 2 + source->halts);
    }
    for (int32_t k = 0; k < model->play_count; k++)
        add(s, model->plays[k].continuous);
    for (int32_t k = 0; k < model->trace_count; k++) {
        add(s, model->traces[k].width);
        add_array(s, model->traces[k].first_term, (int64_t)model->traces[k].width + 1, sizeof(int32_t));
    }
}

static void add_projection(summary *s, const cr_projection *projection)
{
    int64_t synapses = projection->rule.synapse_count;
    add(s, projection->first_target);
    add_array(s, &projection->rule, 1, sizeof projection->rule);
    add_array(s, projection->sources, projection->source_count, sizeof(int32_t));
    add_array(s, projection->degrees, projection->source_count, sizeof(int32_t));
    add_array(s, projection->mechanisms, synapses, sizeof(int32_t));
    add_array(s, projection->instances, synapses * projection->target_count, sizeof(int32_t));
}

cr_digest cr_structure_of(const cr_model *model, const cr_bindings *bindings,
                          const cr_transfer_map *transfers)
{
    summary s = {0};
    const cr_connections *all = &model->connections;
    const int64_t settings[] = {model->bin_queue,
                                model->nodes.diam != NULL,
                                model->nodes.i_membrane != NULL,
                                bindings->mode.initial,
                                bindings->mode.second_order,
                                bindings->mode.replicated,
                                bindings->mode.adjoint,
                                bindings->varies_cable,
                                bindings->replica_shared_cm,
                                bindings->replica_shared_cable,
                                bindings->replica_shared_weights,
                                bindings->layers.count,
                                bindings->layers.replica_shared,
                                transfers->slot_count,
                                transfers->first_own,
                                transfers->crosses_ranks};
    add_array(&s, settings, 1, sizeof settings);
    add_array(&s, &model->dt, 1, sizeof model->dt);
    add_array(&s, model->nodes.parent, model->nodes.count, sizeof(int32_t));
    add_array(&s, bindings->layers.forms, model->nodes.count, sizeof(uint8_t));
    add_array(&s, bindings->layers.floats, model->nodes.count, sizeof(bool));
    for (int32_t m = 0; m < model->mechanism_count; m++)
        add_mechanism(&s, &model->mechanisms[m], &bindings->of[m]);
    add_array(&s, all->source, all->count, sizeof(int32_t));
    add_array(&s, all->mechanism, all->count, sizeof(int32_t));
    add_array(&s, all->instance, all->count, sizeof(int32_t));
    add_array(&s, all->place, all->count, sizeof(int32_t));
    add_array(&s, all->delay, all->count, sizeof(double));
    add_array(&s, all->count ? all->first_weight : NULL, (int64_t)all->count + 1, sizeof(int32_t));
    add_array(&s, transfers->target_slot, model->transfer_target_count, sizeof(int32_t));
    for (int32_t p = 0; p < model->projection_count; p++)
        add_projection(&s, &model->projections[p]);
    add_tables(&s, model);
    drain(&s);
    return s.digest;
}
