/* Connections that follow from a rule. The `k`th of a source's `degree` connections is a function of the
 * rule, the source and k alone, so any lane of any rank can make it when it is needed:
 *
 *   target   a keyed permutation of the population, taken at k: a source's targets all differ
 *   delay    drawn from the kth of `degree` equal parts of the range: uniform, yet rising with k
 *   synapse, weight   drawn uniformly
 *
 * Datasets hold rules in place of connections, so this arithmetic is part of their format. */
#ifndef CR_RULE_H
#define CR_RULE_H

#include "coreengine/kernel/layout.h"
#include "mechanisms/random.h"

enum { CR_DRAW_CONNECTION, CR_DRAW_DEGREE, CR_DRAW_KEY };
enum { CR_SHUFFLE_ROUNDS = 6, CR_SHUFFLE_PHILOX_ROUNDS = 7, CR_SHUFFLE_MIN_SIDE = 8 };

typedef struct {
    int32_t target, synapse;
    double weight, delay;
} cr_contact;

CR_FUNCTION philox4x32_ctr_t cr_rule_draw(const cr_rule *rule, uint32_t purpose, uint32_t source, uint32_t k)
{
    philox4x32_ctr_t counter = {{k, source, purpose, rule->projection}};
    philox4x32_key_t key = {{rule->seed, 1}}; /* NEURON's streams all have 0 here */
    return philox4x32(counter, key);
}

CR_FUNCTION uint32_t cr_word_below(uint32_t word, uint32_t bound)
{
    return (uint32_t)((uint64_t)word * bound >> 32);
}

/* Permutes the candidates: a Feistel cipher on side * side numbers, repeated until the result is a
 * candidate. */
CR_FUNCTION uint32_t cr_rule_shuffle(const cr_rule *rule, uint32_t source, uint32_t k)
{
    philox2x32_key_t key = {{rule->shuffle_key}};
    uint32_t left = k / rule->side, right = k % rule->side;
    do {
        for (uint32_t round = 0; round < CR_SHUFFLE_ROUNDS; round++) {
            philox2x32_ctr_t counter = {{right << 3 | round, source}};
            uint32_t sum =
                left + cr_word_below(philox2x32_R(CR_SHUFFLE_PHILOX_ROUNDS, counter, key).v[0], rule->side);
            left = right;
            right = sum < rule->side ? sum : sum - rule->side;
        }
    } while (left * rule->side + right >= rule->candidates);
    return left * rule->side + right;
}

CR_FUNCTION double cr_rule_delay(const cr_rule *rule, int32_t source, int32_t k, int32_t degree)
{
    uint32_t word = cr_rule_draw(rule, CR_DRAW_CONNECTION, (uint32_t)source, (uint32_t)k).v[0];
    return rule->delay + rule->delay_span * ((k + cr_random_fraction(word)) / degree);
}

CR_FUNCTION cr_contact cr_rule_contact(const cr_rule *rule, int32_t source, int32_t k, int32_t degree)
{
    philox4x32_ctr_t words = cr_rule_draw(rule, CR_DRAW_CONNECTION, (uint32_t)source, (uint32_t)k);
    int32_t target = (int32_t)cr_rule_shuffle(rule, (uint32_t)source, (uint32_t)k);
    cr_contact contact;
    contact.target = target + (rule->skips_self && target >= source);
    contact.synapse = (int32_t)cr_word_below(words.v[1], rule->synapse_count);
    contact.weight = rule->weight + rule->weight_span * cr_random_fraction(words.v[2]);
    contact.delay = cr_rule_delay(rule, source, k, degree);
    return contact;
}

#endif
