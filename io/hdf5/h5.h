/* HDF5 files by the names of their objects, such as "nodes/v"; the root is ".".
 *
 * The first failure is kept, with the file and the name, and later calls do nothing. So a run of calls needs
 * one check, and whatever a failed call would have read stays as it was. */
#pragma once

#include "coreengine/base/arena.h"
#include "coreengine/base/atomic_file.h"

typedef enum { CR_H5_BOOL, CR_H5_I32, CR_H5_U32, CR_H5_I64, CR_H5_U64, CR_H5_F32, CR_H5_F64 } cr_h5_type;

typedef struct {
    int rank; /* 0 for a scalar */
    int64_t dims[3];
} cr_h5_shape;

typedef struct {
    const char *name;
    bool known; /* it has been asked for */
} cr_h5_link;

typedef struct {
    int64_t id;
    cr_atomic_file file;
    bool writing;
    bool changing, broken; /* it is open for writing, new or not; HDF5 has failed to write it */
    cr_status status;
    cr_error *err;
    cr_arena arena; /* lives until the file is closed */
    int64_t bytes;
    cr_h5_link *links; /* sorted by name */
    size_t link_count;
} cr_h5;

/* Call cr_h5_close even if these fail. Opening refuses links that could lead out of the file. A created file
 * appears when it is closed without a failure. */
cr_status cr_h5_open(cr_h5 *h5, const char *path, cr_error *err);
cr_status cr_h5_create(cr_h5 *h5, const char *path, cr_error *err);
cr_status cr_h5_close(cr_h5 *h5);
cr_status cr_h5_seal(cr_h5 *h5); /* completes a created file under its temporary name; close it afterwards */

/* A file that can be opened again and changed in place. It stays readable if the process is killed
 * meanwhile, at the price of a chunk index without checksums. */
cr_status cr_h5_create_extensible(cr_h5 *h5, const char *path, cr_error *err);
cr_status cr_h5_reopen(cr_h5 *h5, const char *path, cr_error *err);

static inline bool cr_h5_ok(const cr_h5 *h5)
{
    return h5->status == CR_OK;
}

void cr_h5_fail(cr_h5 *h5, const char *name, const char *format, ...) __attribute__((format(printf, 3, 4)));
const char *cr_h5_name(cr_h5 *h5, const char *format, ...) __attribute__((format(printf, 2, 3)));
size_t cr_h5_size(cr_h5_type type);

/* Zeroed room, or NULL and a failure that says how much `name` needs; also NULL after any failure. */
void *cr_h5_alloc(cr_h5 *h5, cr_arena *arena, const char *name, int64_t count, size_t size);

/* Reading. */

bool cr_h5_has(cr_h5 *h5, const char *name);
/* The links at any depth inside a group are links[*first] and those after it. All become known. */
size_t cr_h5_contents(cr_h5 *h5, const char *group, size_t *first);
void cr_h5_refuse_unknown(cr_h5 *h5);

bool cr_h5_has_attribute(cr_h5 *h5, const char *object, const char *name);
int64_t cr_h5_integer(cr_h5 *h5, const char *object, const char *name, int64_t min, int64_t max);
double cr_h5_real(cr_h5 *h5, const char *object, const char *name);                         /* finite */
const char *cr_h5_string(cr_h5 *h5, cr_arena *arena, const char *object, const char *name); /* never NULL */

/* Fails for data that is not all in the file, so the shape is safe to allocate by. */
cr_h5_shape cr_h5_measure(cr_h5 *h5, const char *name);
/* `count` rows from row `first`. A scalar is repeated. */
void cr_h5_get(cr_h5 *h5, const char *name, cr_h5_type type, int64_t first, int64_t count, void *out);
/* A whole vector, or a scalar as one item. */
void *cr_h5_get_all(cr_h5 *h5, cr_arena *arena, const char *name, cr_h5_type type, int32_t *count);
const char **cr_h5_get_strings(cr_h5 *h5, cr_arena *arena, const char *name, int32_t *count);

/* Writing. Everything gets a checksum, and groups on the way to a name are made. */

void cr_h5_group(cr_h5 *h5, const char *name);
void cr_h5_link_to(cr_h5 *h5, const char *name, const char *existing); /* a second name */
void cr_h5_remove(cr_h5 *h5, const char *name);
void cr_h5_set_integer(cr_h5 *h5, const char *object, const char *name, int64_t value);
void cr_h5_set_real(cr_h5 *h5, const char *object, const char *name, double value);
void cr_h5_set_string(cr_h5 *h5, const char *object, const char *name, const char *value);
void cr_h5_mark_as_sonata(cr_h5 *h5); /* the root's attributes magic and version */
/* SONATA's readers want strings of variable length, which HDF5 stores without a checksum. */
void cr_h5_set_text(cr_h5 *h5, const char *object, const char *name, const char *value);
void cr_h5_set_enum(cr_h5 *h5, const char *object, const char *name, const char *const *labels, int count,
                    int value);
void cr_h5_put(cr_h5 *h5, const char *name, cr_h5_type type, cr_h5_shape shape, const void *data);
void cr_h5_put_strings(cr_h5 *h5, const char *name, const char *const *strings, int32_t count);

/* An array that grows by rows: a vector if `width` is 0. Closing the file ends it. */
typedef struct {
    const char *name;
    int64_t id, rows, width;
    cr_h5_type type;
} cr_h5_stream;

cr_h5_stream cr_h5_stream_begin(cr_h5 *h5, const char *name, cr_h5_type type, int64_t width,
                                int64_t rows_hint);
cr_h5_stream cr_h5_stream_reopen(cr_h5 *h5, const char *name, cr_h5_type type, int64_t width, int64_t rows);
void cr_h5_append(cr_h5 *h5, cr_h5_stream *stream, const void *data, int64_t rows);
void cr_h5_resize(cr_h5 *h5, cr_h5_stream *stream, int64_t rows);

/* For h5_read.c and h5_write.c. */
int64_t cr_h5_check(cr_h5 *h5, const char *name, int64_t result); /* fails, as HDF5 says why, if negative */
int64_t cr_h5_native(cr_h5_type type);
