/* Prints warnings or passes them to a handler, and remembers those already given. */
#include "coreengine/base/warning.h"

#include "coreengine/base/containers.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static struct {
    pthread_mutex_t lock; /* of `arena` and `given` */
    void (*handler)(const char *message);
    bool once;
    cr_arena arena;
    cr_list given;
} warnings = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Notes the message, and says whether it is new. */
static bool is_new(const char *message)
{
    pthread_mutex_lock(&warnings.lock);
    size_t k = 0;
    while (k < warnings.given.count && strcmp(CR_ITEM(warnings.given, char *, k), message) != 0)
        k++;
    bool found = k < warnings.given.count;
    char *copy = found ? NULL : cr_arena_string(&warnings.arena, message);
    if (copy)
        CR_APPEND(&warnings.given, &warnings.arena, char *, copy);
    pthread_mutex_unlock(&warnings.lock);
    return !found;
}

void cr_warn(const char *format, ...)
{
    char message[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    if (warnings.once && !is_new(message))
        return;
    if (warnings.handler)
        warnings.handler(message);
    else
        fprintf(stderr, "corerun: warning: %s\n", message);
}

void cr_warnings_give_once(void)
{
    warnings.once = true;
}

void cr_warnings_set_handler(void (*handler)(const char *message))
{
    pthread_mutex_lock(&warnings.lock);
    warnings.handler = handler;
    warnings.given = (cr_list){0};
    cr_arena_release(&warnings.arena);
    pthread_mutex_unlock(&warnings.lock);
}
