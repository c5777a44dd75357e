#include "io/neuron/abi/warnings.h"

#include "coreengine/base/containers.h"

#include <stdio.h>
#include <string.h>

static struct {
    void (*warn)(const char *message);
    cr_arena warning_arena;
    cr_list warnings;
} session;

void cr_session_warn(const char *message)
{
    for (size_t k = 0; k < session.warnings.count; k++)
        if (strcmp(CR_ITEM(session.warnings, char *, k), message) == 0)
            return;
    char *kept = cr_arena_string(&session.warning_arena, message);
    if (kept)
        CR_APPEND(&session.warnings, &session.warning_arena, char *, kept);
    if (session.warn)
        session.warn(message);
    else
        fprintf(stderr, "corerun: warning: %s\n", message);
}

void cr_session_set_warning_handler(void (*handler)(const char *message))
{
    session.warn = handler;
    session.warnings = (cr_list){0};
    cr_arena_release(&session.warning_arena);
}
