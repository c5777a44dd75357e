/* Errors: a status is returned, and the message is written once, where the cause is known. */
#pragma once

#include "corerun_error.h"

void cr_error_format(cr_error *err, cr_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Fills `err` and yields `status`. A macro, so that static analysis sees that the result is not CR_OK. */
#define cr_error_set(err, status, ...) (cr_error_format((err), (status), __VA_ARGS__), (status))

/* Puts context, such as a file name, and ": " before the message. Returns the error's status. */
cr_status cr_error_prefix(cr_error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Returns early on failure. Only for functions that hold nothing to release. */
#define CR_TRY(call)                                                                                         \
    do {                                                                                                     \
        cr_status try_status = (call);                                                                       \
        if (try_status != CR_OK)                                                                             \
            return try_status;                                                                               \
    } while (0)
