/* Formats the message of a cr_error. */
#include "coreengine/base/error.h"

#include <stdarg.h>
#include <stdio.h>

void cr_error_format(cr_error *err, cr_status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->status = status;
}

cr_status cr_error_prefix(cr_error *err, const char *format, ...)
{
    char context[sizeof err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);
    cr_error cause = *err;
    return cr_error_set(err, cause.status, "%s: %s", context, cause.message);
}
