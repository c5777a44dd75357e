/* Draws the degrees of a projection, and turns projections into ordinary connections. */
#include "coreengine/model/projection.h"

#include <stdlib.h>
#include <string.h>

cr_rule cr_rule_make(uint32_t seed, int32_t projection, int32_t targets, bool recurrent, int32_t synapses)
{
    cr_rule rule = {.seed = seed,
                    .projection = (uint32_t)projection,
                    .side = CR_SHUFFLE_MIN_SIDE,
                    .candidates = (uint32_t)(targets - recurrent),
                    .skips_self = recurrent,
                    .synapse_count = (uint32_t)synapses};
    while (rule.side * rule.side < rule.candidates)
        rule.side++;
    rule.shuffle_key = cr_rule_draw(&rule, CR_DRAW_KEY, 0, 0).v[0];
    return rule;
}

/* Fills sums[k - min] with the binomial distribution's running sum up to k, scaled so that the mode has
 * weight 1. It needs no library function, so it is the same on every machine. */
static void sum_binomial(double n, double p, int64_t min, int64_t mode, int64_t max, double *sums)
{
    double *weights = sums;
    weights[mode - min] = 1;
    for (int64_t k = mode; k < max; k++)
        weights[k + 1 - min] = weights[k - min] * ((n - (double)k) * p / ((double)(k + 1) * (1 - p)));
    for (int64_t k = mode; k > min; k--)
        weights[k - 1 - min] = weights[k - min] * ((double)k * (1 - p) / ((n - (double)(k - 1)) * p));
    for (int64_t k = 1; k <= max - min; k++)
        sums[k] += sums[k - 1];
}

cr_status cr_rule_draw_degrees(const cr_rule *rule, double probability, int32_t source_count,
                               int32_t *degrees, cr_error *err)
{
    int64_t n = rule->candidates, mode = (int64_t)fmin((double)(n + 1) * probability, (double)n);
    int64_t reach =
        40 + (int64_t)(10 * sqrt((double)n * probability * (1 - probability))); /* leaves out < 1e-17 */
    int64_t min = mode > reach ? mode - reach : 0, max = mode + reach < n ? mode + reach : n;
    double *sums = calloc((size_t)(max - min + 1), sizeof *sums);
    if (!sums)
        return cr_error_set(err, CR_ERR_MEMORY, "not enough host memory for a projection");
    sum_binomial((double)n, probability, min, mode, max, sums);
    for (int32_t source = 0; source < source_count; source++) {
        philox4x32_ctr_t words = cr_rule_draw(rule, CR_DRAW_DEGREE, (uint32_t)source, 0);
        /* Inverse transform sampling: the degree is the first whose running sum exceeds a 53-bit uniform
         * draw. */
        double drawn =
            ((double)words.v[0] * 0x1p-32 + (double)(words.v[1] >> 11) * 0x1p-53) * sums[max - min];
        int64_t low = 0;
        for (int64_t high = max - min; low < high;) {
            int64_t middle = (low + high) / 2;
            if (sums[middle] <= drawn)
                low = middle + 1;
            else
                high = middle;
        }
        degrees[source] = (int32_t)(min + low);
    }
    free(sums);
    return CR_OK;
}

double cr_projections_size(const cr_model *model)
{
    double size = 0;
    for (int32_t p = 0; p < model->projection_count; p++)
        for (int32_t source = 0; source < model->projections[p].source_count; source++)
            size += model->projections[p].degrees[source];
    return size;
}

/* Whether the engine can route it by rule: the delay must cover a window of one step, and the half step that
 * an artificial cell and the bin queue can each take. */
static bool is_routable(const cr_model *model, const cr_projection *projection)
{
    return !projection->keeps_weights && projection->rule.delay >= 2.1 * model->dt;
}

/* The state of store_each, which runs twice: it counts, and then writes into the enlarged arrays. */
typedef struct {
    cr_model *model;
    bool all, writing;
    int64_t connections, weights, events;
    int32_t *first_connection; /* per source of the projection in hand */
} storer;

static bool is_local(const cr_projection *p, cr_contact contact)
{
    return contact.target >= p->first_target && contact.target - p->first_target < p->target_count;
}

static void store_source(storer *s, const cr_projection *p, int32_t source)
{
    const cr_connections *into = &s->model->connections;
    s->first_connection[source] = (int32_t)s->connections;
    for (int32_t k = 0; k < p->degrees[source]; k++) {
        cr_contact contact = cr_rule_contact(&p->rule, source, k, p->degrees[source]);
        if (!is_local(p, contact))
            continue;
        int64_t at = s->connections++, weight = s->weights, target = contact.target - p->first_target;
        s->weights += p->weight_counts[contact.synapse];
        if (!s->writing)
            continue;
        into->source[at] = p->sources[source];
        into->mechanism[at] = p->mechanisms[contact.synapse];
        into->instance[at] = p->instances[target * p->rule.synapse_count + contact.synapse];
        into->delay[at] = contact.delay;
        into->weights[weight] = contact.weight;
        into->first_weight[at + 1] = (int32_t)s->weights;
    }
}

static void store_pending_rule_spike(storer *s, const cr_projection *p, const cr_pending_rule_spike *spike)
{
    const cr_lineage *lineage = &spike->sending.lineage;
    int32_t connection = s->first_connection[spike->source], degree = p->degrees[spike->source];
    for (int32_t k = 0; k < degree; k++) {
        cr_contact contact = cr_rule_contact(&p->rule, spike->source, k, degree);
        if (!is_local(p, contact))
            continue;
        if (k >= spike->next && s->writing)
            s->model->events[s->events] = (cr_event){.kind = CR_EVENT_CONNECTION,
                                                     .index = connection,
                                                     .time = spike->time + contact.delay,
                                                     .origin = (int32_t)lineage->origin,
                                                     .sent = spike->sending.sent,
                                                     .lineage = cr_has_ancestors(lineage) ? lineage : NULL};
        s->events += k >= spike->next;
        connection += s->writing;
    }
}

static void store_each(storer *s, const cr_model *before)
{
    s->connections = before->connections.count;
    s->weights = cr_weight_count(before);
    s->events = before->event_count;
    for (int32_t index = 0; index < before->projection_count; index++) {
        const cr_projection *p = &before->projections[index];
        if (!s->all && is_routable(before, p))
            continue;
        for (int32_t source = 0; source < p->source_count; source++) {
            if (s->weights >= INT32_MAX)
                return;
            store_source(s, p, source);
        }
        for (int32_t v = 0; v < before->pending_rule_spike_count; v++)
            if (before->pending_rule_spikes[v].projection == index)
                store_pending_rule_spike(s, p, &before->pending_rule_spikes[v]);
    }
}

static void *enlarge(cr_arena *arena, const void *items, int64_t count, int64_t new_count, size_t size)
{
    void *larger = cr_arena_alloc(arena, (size_t)new_count, size);
    return larger && items && count ? memcpy(larger, items, (size_t)count * size) : larger;
}

static void make_room(const storer *s, const cr_model *before)
{
    const cr_connections *old = &before->connections;
    cr_arena *arena = &s->model->arena;
    int64_t count = s->connections, weights = cr_weight_count(before);
    s->model->connections = (cr_connections){
        .count = (int32_t)count,
        .source = enlarge(arena, old->source, old->count, count, sizeof(int32_t)),
        .mechanism = enlarge(arena, old->mechanism, old->count, count, sizeof(int32_t)),
        .instance = enlarge(arena, old->instance, old->count, count, sizeof(int32_t)),
        .delay = enlarge(arena, old->delay, old->count, count, sizeof(double)),
        .first_weight = enlarge(arena, old->first_weight, old->count + 1, count + 1, sizeof(int32_t)),
        .weights = enlarge(arena, old->weights, weights, s->weights, sizeof(double)),
        .place = old->place ? enlarge(arena, old->place, old->count, count, sizeof(int32_t)) : NULL};
    s->model->events = enlarge(arena, before->events, before->event_count, s->events, sizeof(cr_event));
    s->model->event_count = (int32_t)s->events;
    s->model->projections = CR_NEW(arena, cr_projection, before->projection_count);
    s->model->pending_rule_spikes = CR_NEW(arena, cr_pending_rule_spike, before->pending_rule_spike_count);
    s->model->projection_count = s->model->pending_rule_spike_count = 0;
}

static void keep_the_rest(const storer *s, const cr_model *before)
{
    cr_model *model = s->model;
    for (int32_t index = 0; !s->all && index < before->projection_count; index++) {
        if (!is_routable(before, &before->projections[index]))
            continue;
        for (int32_t v = 0; v < before->pending_rule_spike_count; v++)
            if (before->pending_rule_spikes[v].projection == index) {
                model->pending_rule_spikes[model->pending_rule_spike_count] = before->pending_rule_spikes[v];
                model->pending_rule_spikes[model->pending_rule_spike_count++].projection =
                    model->projection_count;
            }
        model->projections[model->projection_count++] = before->projections[index];
    }
    model->stored_projection_count += before->projection_count - model->projection_count;
}

cr_status cr_projections_store(cr_model *model, bool all, cr_error *err)
{
    static const char purpose[] = "storing the connections of the projections";
    const cr_model before = *model;
    int32_t max_sources = 0;
    for (int32_t p = 0; p < model->projection_count; p++)
        if ((all || !is_routable(model, &model->projections[p])) &&
            model->projections[p].source_count > max_sources)
            max_sources = model->projections[p].source_count;
    if (!max_sources)
        return CR_OK;
    storer s = {.model = model, .all = all, .first_connection = CR_NEW(&model->arena, int32_t, max_sources)};
    CR_TRY(cr_arena_check(&model->arena, purpose, err));
    store_each(&s, &before);
    if (s.weights >= INT32_MAX || s.events >= INT32_MAX)
        return cr_error_set(err, CR_ERR_MEMORY, "%s needs over 2^31 of them on one rank", purpose);
    make_room(&s, &before);
    CR_TRY(cr_arena_check(&model->arena, purpose, err));
    s.writing = true;
    store_each(&s, &before);
    keep_the_rest(&s, &before);
    return CR_OK;
}

/* Projections come only from a checked network, so this looks at what can change afterwards. */
cr_status cr_projections_validate(const cr_model *model, cr_error *err)
{
    for (int32_t p = 0; p < model->projection_count; p++)
        if (!is_routable(model, &model->projections[p]))
            return cr_error_set(
                err, CR_ERR_UNSUPPORTED,
                "projection %u cannot be routed by rule in steps of %g ms; list its connections "
                "with `corerun convert`",
                model->projections[p].rule.projection, model->dt);
    return CR_OK;
}
