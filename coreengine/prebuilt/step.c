/* A program like the generated ones, whose mechanisms are calls through a table. A switch that is on here
 * costs time and changes no result. One that is off must be off in the model: see suits_prebuilt_step. */
#define CR_EXACT 0
#define CR_INITIAL 0
#define CR_ADJOINT 0
#define CR_VARIES_SHAPE 0
#define CR_HINES 0
#define CR_CONTRACTION 0
#define CR_LANES 0
#define CR_WIDE 0
#define CR_I_MEMBRANE 0
#define CR_LAGGING_PLAYS 0
#define CR_POINTS_TO_TIME 0
#define CR_LATE_STATES 0
#define CR_RULES 0
#define CR_REPLICAS 0
#define CR_REPLICA_SHARED_CABLE 0
#define CR_REPLICA_SHARED_CM 0
#define CR_LAYERS 0
#define CR_LAYER_MECHANISM 0
#define CR_SOLVES_FIRST_LAYER 0
#define CR_SOLVES_ALL_LAYERS 0
#define CR_LAYERS_OBSERVED 0
#define CR_REPLICA_SHARED_LEAKS 0
#define CR_ELECTRODES 0

#define CR_READS_I_CAP 1
#define CR_PLAY_RECORDS 1
#define CR_TRANSFERS 1
#define CR_MOVES_EVENTS 1
#define CR_FIRES 1
#define CR_WATCHES 1

#define CR_TYPES_ONLY /* the mechanisms bring their own services */

#include "coreengine/prebuilt/step.h"

#include "coreengine/kernel/hooks.h"

#define CR_CALL_HOOK(name)                                                                                   \
    CR_FUNCTION void cr_all_##name(cr_context *c)                                                            \
    {                                                                                                        \
        c->fibre->hooks->name(c);                                                                            \
    }
CR_LIST_HOOKS(CR_CALL_HOOK)

#define cr_receive(c, event) (c)->fibre->hooks->receive(c, event)
#define cr_visit_one(c, index, node, at) (c)->fibre->hooks->visit_one(c, index, node, at)
#define cr_max_sends(mechanism) c->fibre->hooks->max_sends(mechanism)
#define cr_cpu_kernel cr_prebuilt_step

#include "coreengine/kernel/entry.h"
