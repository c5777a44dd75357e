/* The last part of a generated program that runs on the library's step, in place of entry.h. */
#ifndef CR_PREBUILT_ENTRY_H
#define CR_PREBUILT_ENTRY_H

#include "coreengine/kernel/hooks.h"

#define CR_HOOK_VALUE(name) cr_all_##name,

__attribute__((visibility("default")))
const cr_hooks cr_cpu_hooks = {CR_LIST_HOOKS(CR_HOOK_VALUE) cr_receive, cr_visit_one, cr_max_sends};

#endif
