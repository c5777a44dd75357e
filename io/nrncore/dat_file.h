/* One of nrncore_write's files: lines of text, between which lie raw arrays. As with cr_h5, the first failure
 * is kept, with the file and the field, and later calls give zeros and NULL. */
#pragma once

#include "coreengine/base/arena.h"

#include <stdint.h>

typedef struct {
    const char *path;
    const char *subject; /* the mechanism being read, or NULL */
    char *at, *end;
    bool is_old; /* format 1.5 */
    cr_status status;
    cr_error *err;
    cr_arena arena; /* lives until the file is closed */
} cr_dat;

/* Reads the file and its version. Close it even after a failure. */
cr_status cr_dat_open(cr_dat *file, const char *directory, const char *name, cr_error *err);
cr_status cr_dat_close(cr_dat *file);

static inline bool cr_dat_ok(const cr_dat *file)
{
    return file->status == CR_OK;
}

void cr_dat_fail(cr_dat *file, const char *field, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void *cr_dat_alloc(cr_dat *file, cr_arena *arena, int64_t count, size_t size); /* NULL after any failure */

char *cr_dat_line(cr_dat *file, const char *field); /* never NULL */
/* The next word of a line, or the first of the next line. */
int32_t cr_dat_integer(cr_dat *file, char **line, const char *field, int32_t min, int32_t max);
double cr_dat_real(cr_dat *file, char **line, const char *field);
int32_t cr_dat_count(cr_dat *file, const char *field);

/* The size is checked against the file before anything is allocated. */
void *cr_dat_array(cr_dat *file, cr_arena *arena, const char *field, int64_t count, size_t size);
void cr_dat_expect_end(cr_dat *file);
