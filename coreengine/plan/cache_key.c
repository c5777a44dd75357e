#include "coreengine/plan/cache_key.h"

#include "coreengine/model/projection.h"

enum { CHUNK = 510 };

/* Gathers small items, since each addition to a digest costs a block of the cipher. */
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

static void add_ref(summary *s, cr_ref ref)
{
    add(s, (int64_t)((uint64_t)(uint32_t)ref.owner << 32 | (uint32_t)ref.column));
    add(s, ref.index);
}

static void add_array(summary *s, const void *items, int64_t count, size_t size)
{
    cr_digest_add(&s->digest, items ? items : "", items ? (size_t)count * size : 0);
}

static void add_mechanism(summary *s, const cr_mechanism *mechanism, const cr_binding *binding)
{
    add(s, mechanism->kind);
    add(s, mechanism->count);
    add(s, binding->shared_count);
    add(s, binding->ordered * 2 + binding->replica_shared);
    add_array(s, mechanism->node, mechanism->count, sizeof(int32_t));
    add_array(s, mechanism->pointers, (int64_t)mechanism->count * mechanism->pointer_count, sizeof(cr_ref));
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

static void add_observers(summary *s, const cr_model *model)
{
    for (int32_t k = 0; k < model->source_count; k++) {
        const cr_source *source = &model->sources[k];
        add(s, source->kind * 8 + (source->gid >= 0 || source->recorded) * 2 + source->halts);
        if (source->kind != CR_SOURCE_EXTERNAL)
            add_ref(s, source->ref);
    }
    for (int32_t line = 0; line < cr_play_record_count(model); line++) {
        add_ref(s, cr_play_record_ref(model, line));
        add(s, line < model->play_count && model->plays[line].continuous);
    }
    for (int32_t k = 0; k < model->trace_count; k++) {
        const cr_trace *trace = &model->traces[k];
        add_array(s, trace->first_term, (int64_t)trace->width + 1, sizeof(int32_t));
        add_array(s, trace->refs, trace->first_term ? trace->first_term[trace->width] : trace->width,
                  sizeof(cr_ref));
    }
    for (int32_t k = 0; k < model->transfer_source_count; k++)
        add_ref(s, model->transfer_sources[k].ref);
    for (int32_t k = 0; k < model->transfer_target_count; k++)
        add_ref(s, model->transfer_targets[k].ref);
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
    const int64_t counts[] = {model->mechanism_count,
                              model->source_count,
                              model->play_count,
                              model->sampler_count,
                              model->trace_count,
                              model->transfer_source_count,
                              model->transfer_target_count,
                              model->bin_queue,
                              model->nodes.diam != NULL,
                              model->nodes.i_membrane != NULL,
                              bindings->mode.initial,
                              bindings->mode.second_order,
                              bindings->mode.replicated,
                              bindings->replica_shared_cm,
                              bindings->replica_shared_weights,
                              transfers->slot_count,
                              transfers->first_own,
                              transfers->crosses_ranks};
    add_array(&s, counts, 1, sizeof counts);
    add_array(&s, &model->dt, 1, sizeof model->dt);
    add_array(&s, model->nodes.parent, model->nodes.count, sizeof(int32_t));
    for (int32_t m = 0; m < model->mechanism_count; m++)
        add_mechanism(&s, &model->mechanisms[m], &bindings->of[m]);
    add_array(&s, all->source, all->count, sizeof(int32_t));
    add_array(&s, all->mechanism, all->count, sizeof(int32_t));
    add_array(&s, all->instance, all->count, sizeof(int32_t));
    add_array(&s, all->delay, all->count, sizeof(double));
    add_array(&s, all->count ? all->first_weight : NULL, (int64_t)all->count + 1, sizeof(int32_t));
    add_array(&s, transfers->target_slot, model->transfer_target_count, sizeof(int32_t));
    for (int32_t p = 0; p < model->projection_count; p++)
        add_projection(&s, &model->projections[p]);
    add_observers(&s, model);
    drain(&s);
    return s.digest;
}
