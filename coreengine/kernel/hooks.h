/* What the step calls of a model's generated code. The library has a step that was compiled ahead
 * (prebuilt/step.c) and makes these calls through a table, so that a quickly compiled program need
 * hold only its mechanisms. */
#ifndef CR_HOOKS_H
#define CR_HOOKS_H

#include "coreengine/kernel/context.h"

/* Each is cr_all_NAME(c). */
#define CR_LIST_HOOKS(f)                                                                                     \
    f(prepare_instance) f(watch) f(before_breakpoint) f(currents) f(second_order_cur) f(states) f(diffuse)   \
        f(after_solve) f(before_step)

#define CR_HOOK_MEMBER(name) void (*name)(cr_context * c);

typedef struct cr_hooks {
    CR_LIST_HOOKS(CR_HOOK_MEMBER)
    void (*receive)(cr_context *c, const cr_queued_event *event);
    void (*visit_one)(cr_context *c, int32_t index, int32_t node, int *at);
    int32_t (*max_sends)(int32_t mechanism);
} cr_hooks;

#endif
