/* Whether the engine pays for a script that interrupts it. Costs are in the time that NEURON takes to step
 * one instance. They are counted, not measured, so that a script's steps are always divided in the same way.
 */
#pragma once

#include "coreengine/engine.h"

enum { CR_NEW_KERNEL_COST = 640000 };

typedef struct {
    int64_t steps, stops, events;
    int64_t instances; /* that NEURON would have spent time on at each step */
    int64_t copied;    /* the items handed over; 0 if the engine had kept the model */
} cr_work;

int64_t cr_items_to_copy(const cr_model *model); /* instances, connections and pending events; at least 1 */
int64_t cr_instances_to_step(const cr_model *model);
int64_t cr_cost_of_handover(int64_t items);

/* The loss against NEURON over the latest hand-overs, and how often in a row it has been too large. */
typedef struct {
    int64_t loss;
    int yields;
} cr_balance;

/* Adds the work to the balance. Returns how many steps the engine is now to yield. */
int64_t cr_weigh(cr_balance *balance, cr_work work, cr_device device);

/* Whether a run of so many steps is brief, as cr_intent has it. `*so_far` adds up brief runs, since many make
 * a long one. */
bool cr_is_brief(const cr_model *model, int64_t steps, int64_t *so_far);
