/* The order of simultaneous events. NEURON serves them in the order in which they entered its queue. Of two
 * events that were also sent at the same time, that is the order of the deliveries that sent them, and so on
 * back. Tiles and ranks share no counter, so an event carries a summary of its ancestors instead:
 *
 *   root ---> delivery ---> delivery ---> delivery ---> the event
 *   origin    delay, branch delay, branch delay, branch turn
 *
 * The latest generation whose delays differ decides, since the longer delay was sent first. If none does, the
 * ancestors have always been simultaneous, and the origin decides, or else the earliest branch that differs.
 * The summary has a fixed size, and what it forgets depends on the ancestors alone.
 *
 * A bin of the bin queue is a stack, so a delivery from one reverses the order that all earlier generations
 * give. */
#ifndef CR_LINEAGE_H
#define CR_LINEAGE_H

#include "mechanisms/portable.h"

/* These are part of the format of datasets. */
enum { CR_DELAY_RUNS = 6, CR_EARLY_RUNS = 7, CR_LATE_WORDS = 5, CR_MAX_TURN = 7, CR_MAX_PLACE = 8191 };
enum {
    CR_REVERSED = 1 << 30
}; /* in `repeats`: the order has been reversed an odd number of times up to this run */

/* A branch says which of its parent's events an ancestor was, in 16 bits: its turn, then the place of its
 * connection among those of the source. */
typedef struct cr_lineage {
    uint32_t origin;                 /* orders the roots; 0 if their order is unknown */
    uint32_t repeats[CR_DELAY_RUNS]; /* of each of the delays; all 0 for a root */
    uint32_t turn;                   /* how many sends came before it in the same delivery */
    double delays[CR_DELAY_RUNS];    /* ms, the latest first */
    uint32_t early[CR_EARLY_RUNS];   /* the first branches, each with its repeats in the low 16 bits */
    uint32_t late[CR_LATE_WORDS];    /* the last branches, two to a word, the latest last */
} cr_lineage;

/* When an event or a spike was sent (ms), and by what. */
typedef struct {
    double sent;
    cr_lineage lineage;
} cr_sending;

CR_FUNCTION bool cr_has_ancestors(const cr_lineage *lineage)
{
    return lineage->repeats[0] != 0;
}

CR_FUNCTION bool cr_is_known(const cr_sending *sending)
{
    return cr_has_ancestors(&sending->lineage) || sending->lineage.origin;
}

/* When NEURON tests thresholds in the step from `t`: after the events due by then, and before all others. */
CR_FUNCTION double cr_tested_at(double t)
{
    return t + (t < 0 ? -t : t) * 1.2e-16 + 1e-290; /* the next double, but never a subnormal */
}

/* When a detector's spike was sent. NEURON dates it 1e-10 ms into its step. If that began at a power of
 * two, taking the lag off again may fall short, where the doubles are denser. */
CR_FUNCTION double cr_detected_at(double spike_time)
{
    double start = spike_time - 1e-10, next = cr_tested_at(start);
    return next + 1e-10 == spike_time ? cr_tested_at(next) : next;
}

/* Whether it was sent by a WATCH's event, or by what follows from one without delay; see cr_inherit. */
CR_FUNCTION bool cr_follows_watch(const cr_lineage *lineage)
{
    return lineage->delays[0] < 0;
}

CR_FUNCTION uint32_t cr_run_length(const cr_lineage *lineage, int run)
{
    return lineage->repeats[run] & (CR_REVERSED - 1);
}

/* -1 if the order has been reversed up to a run; else 1. */
CR_FUNCTION int cr_run_sign(const cr_lineage *lineage, int run)
{
    return lineage->repeats[run] & CR_REVERSED ? -1 : 1;
}

/* Turns an event's lineage into that of an event which its delivery sends. A branch is stored so that it
 * needs the same sign as the origin. */
CR_FUNCTION void cr_add_generation(cr_lineage *lineage, double delay, uint32_t place, uint32_t turn,
                                   bool reverses)
{
    uint32_t earlier_turn = lineage->turn < CR_MAX_TURN ? lineage->turn : (uint32_t)CR_MAX_TURN;
    uint32_t reversed = lineage->repeats[0] & CR_REVERSED;
    uint32_t branch = (earlier_turn * (CR_MAX_PLACE + 1) + place) ^ (reversed ? 0xffff : 0);
    lineage->turn = turn;

    if (cr_has_ancestors(lineage) && lineage->delays[0] == delay && !reverses) {
        lineage->repeats[0] += cr_run_length(lineage, 0) < CR_REVERSED - 1;
    } else {
        for (int k = CR_DELAY_RUNS - 1; k > 0; k--) {
            lineage->delays[k] = lineage->delays[k - 1];
            lineage->repeats[k] = lineage->repeats[k - 1];
        }
        lineage->delays[0] = delay;
        lineage->repeats[0] = 1 | (reverses ? reversed ^ CR_REVERSED : reversed);
    }

    /* The last run never grows, so two lineages that part before it is filled differ from then on. */
    if (!lineage->early[CR_EARLY_RUNS - 1]) {
        int used = 0;
        while (lineage->early[used])
            used++;
        if (used && lineage->early[used - 1] >> 16 == branch)
            lineage->early[used - 1] += (lineage->early[used - 1] & 0xffff) < 0xffff;
        else
            lineage->early[used] = branch << 16 | 1;
    }

    for (int k = 0; k < CR_LATE_WORDS; k++)
        lineage->late[k] =
            lineage->late[k] << 16 | (k + 1 < CR_LATE_WORDS ? lineage->late[k + 1] >> 16 : branch);
}

/* The delay of a run. Before the root, and beyond what is remembered, it is endless. */
CR_FUNCTION double cr_run_delay(const cr_lineage *lineage, int run)
{
    return run < CR_DELAY_RUNS && lineage->repeats[run] ? lineage->delays[run] : 1e308;
}

CR_FUNCTION int32_t cr_run_branch(const cr_lineage *lineage, int run)
{
    return run < CR_EARLY_RUNS && lineage->early[run] ? (int32_t)(lineage->early[run] >> 16) : -1;
}

/* Orders two lineages by their roots, or else by their earliest branches that differ. */
CR_FUNCTION int cr_compare_branches(const cr_lineage *a, const cr_lineage *b)
{
    if (a->origin != b->origin)
        return a->origin < b->origin ? -1 : 1;
    for (int k = 0; k < CR_EARLY_RUNS; k++) {
        bool same = cr_run_branch(a, k) == cr_run_branch(b, k);
        int32_t of_a = cr_run_branch(a, k + (same && a->early[k] < b->early[k]));
        int32_t of_b = cr_run_branch(b, k + (same && b->early[k] < a->early[k]));
        if (of_a != of_b)
            return of_a < of_b ? -1 : 1;
    }
    for (int k = 0; k < CR_LATE_WORDS; k++)
        if (a->late[k] != b->late[k])
            return a->late[k] < b->late[k] ? -1 : 1;
    return 0;
}

/* Orders two events that were sent at the same time: negative if `a` was first, 0 if that is unknown. Where
 * one run is shorter, the next run's value meets the other's. */
CR_FUNCTION int cr_lineage_compare(const cr_lineage *a, const cr_lineage *b)
{
    for (int k = 0; k < CR_DELAY_RUNS; k++) {
        uint32_t length_a = cr_run_length(a, k), length_b = cr_run_length(b, k);
        if (length_a == length_b && a->delays[k] == b->delays[k]) /* as for plays that keep step */
            continue;
        bool same = cr_run_delay(a, k) == cr_run_delay(b, k);
        double of_a = cr_run_delay(a, k + (same && length_a < length_b));
        double of_b = cr_run_delay(b, k + (same && length_b < length_a));
        if (of_a != of_b) /* the later runs, which both share, give the sign */
            return (of_a > of_b ? -1 : 1) * cr_run_sign(a, 0) * cr_run_sign(a, k);
    }
    if (cr_run_sign(a, 0) != cr_run_sign(b, 0)) /* they differ in what is forgotten */
        return cr_run_sign(a, 0);
    int order = cr_compare_branches(a, b) * cr_run_sign(a, 0);
    return order ? order : (a->turn > b->turn) - (a->turn < b->turn);
}

#endif
