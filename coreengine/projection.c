#include "coreengine/projection.h"

#include <stdlib.h>
#include <string.h>

cr_rule cr_rule_make(uint32_t seed, int32_t projection, int32_t targets, bool recurrent, int32_t synapses)
{
    cr_rule rule = {.seed = seed,
                    .projection = (uint32_t)projection,
                    .side = CR_SHUFFLE_LEAST_SIDE,
                    .candidates = (uint32_t)(targets - recurrent),
                    .skips_self = recurrent,
                    .synapse_count = (uint32_t)synapses};
    while (rule.side * rule.side < rule.candidates)
        rule.side++;
    rule.shuffle_key = cr_rule_draw(&rule, CR_DRAW_KEY, 0, 0).v[0];
    return rule;
}

/* Fills sums[k - least] with the binomial distribution's running sum up to k, scaled so that the mode has
 * weight 1. It needs no library function, so it is the same on every machine. */
static void sum_binomial(double n, double p, int64_t least, int64_t mode, int64_t most, double *sums)
{
    double *weights = sums;
    weights[mode - least] = 1;
    for (int64_t k = mode; k < most; k++)
        weights[k + 1 - least] = weights[k - least] * ((n - (double)k) * p / ((double)(k + 1) * (1 - p)));
    for (int64_t k = mode; k > least; k--)
        weights[k - 1 - least] = weights[k - least] * ((double)k * (1 - p) / ((n - (double)(k - 1)) * p));
    for (int64_t k = 1; k <= most - least; k++)
        sums[k] += sums[k - 1];
}

cr_status cr_rule_draw_degrees(const cr_rule *rule, double probability, int32_t source_count,
                               int32_t *degrees, cr_error *err)
{
    int64_t n = rule->candidates, mode = (int64_t)fmin((double)(n + 1) * probability, (double)n);
    int64_t reach =
        40 + (int64_t)(10 * sqrt((double)n * probability * (1 - probability))); /* leaves out < 1e-17 */
    int64_t least = mode > reach ? mode - reach : 0, most = mode + reach < n ? mode + reach : n;
    double *sums = calloc((size_t)(most - least + 1), sizeof *sums);
    if (!sums)
        return cr_error_set(err, CR_ERR_MEMORY, "not enough host memory for a projection");
    sum_binomial((double)n, probability, least, mode, most, sums);
    for (int32_t source = 0; source < source_count; source++) {
        philox4x32_ctr_t words = cr_rule_draw(rule, CR_DRAW_DEGREE, (uint32_t)source, 0);
        double drawn =
            ((double)words.v[0] * 0x1p-32 + (double)(words.v[1] >> 11) * 0x1p-53) * sums[most - least];
        int64_t low = 0;
        for (int64_t high = most - least; low < high;) {
            int64_t middle = (low + high) / 2;
            if (sums[middle] <= drawn)
                low = middle + 1;
            else
                high = middle;
        }
        degrees[source] = (int32_t)(least + low);
    }
    free(sums);
    return CR_OK;
}

typedef struct {
    int64_t connections, weights;
} tally;

/* Counts this rank's connections and, unless `into` is NULL, writes them. */
static void visit(const cr_projection *p, cr_connections *into, tally *so_far)
{
    for (int32_t source = 0; source < p->source_count && so_far->weights < INT32_MAX; source++)
        for (int32_t k = 0; k < p->degrees[source]; k++) {
            cr_contact contact = cr_rule_contact(&p->rule, source, k, p->degrees[source]);
            int64_t target = contact.target - p->first_target;
            if (target < 0 || target >= p->target_count)
                continue;
            int64_t at = so_far->connections++, weight = so_far->weights;
            so_far->weights += p->weight_counts[contact.synapse];
            if (!into)
                continue;
            into->source[at] = p->sources[source];
            into->mechanism[at] = p->mechanisms[contact.synapse];
            into->instance[at] = p->instances[target * p->rule.synapse_count + contact.synapse];
            into->delay[at] = contact.delay;
            into->weights[weight] = contact.weight;
            into->first_weight[at + 1] = (int32_t)so_far->weights;
        }
}

static void *enlarge(cr_arena *arena, const void *items, int64_t count, int64_t new_count, size_t size)
{
    void *larger = cr_arena_alloc(arena, (size_t)new_count, size);
    return larger && items && count ? memcpy(larger, items, (size_t)count * size) : larger;
}

cr_status cr_projections_store(cr_model *model, const cr_projection *projections, int32_t count,
                               cr_error *err)
{
    const cr_connections *old = &model->connections;
    tally before = {old->count, old->count ? old->first_weight[old->count] : 0}, after = before;
    for (int32_t p = 0; p < count; p++)
        visit(&projections[p], NULL, &after);
    if (after.connections == before.connections)
        return CR_OK;
    if (after.weights >= INT32_MAX)
        return cr_error_set(err, CR_ERR_MEMORY, "the projections need over 2^31 stored weights on one rank");
    cr_arena *arena = &model->arena;
    cr_connections all = {
        .count = (int32_t)after.connections,
        .source = enlarge(arena, old->source, old->count, after.connections, sizeof(int32_t)),
        .mechanism = enlarge(arena, old->mechanism, old->count, after.connections, sizeof(int32_t)),
        .instance = enlarge(arena, old->instance, old->count, after.connections, sizeof(int32_t)),
        .delay = enlarge(arena, old->delay, old->count, after.connections, sizeof(double)),
        .first_weight =
            enlarge(arena, old->first_weight, old->count + 1, after.connections + 1, sizeof(int32_t)),
        .weights = enlarge(arena, old->weights, before.weights, after.weights, sizeof(double))};
    CR_TRY(cr_arena_check(arena, "the connections of the projections", err));
    for (int32_t p = 0; p < count; p++)
        visit(&projections[p], &all, &before);
    model->connections = all;
    return CR_OK;
}
