/* Gives pages back with madvise. An arena's arrays are private and anonymous memory, in which a discarded
 * page reads as zeros. */
#include "coreengine/model/trim.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    char *start, *end;
    size_t size; /* of a page */
} pages;

static pages pages_within(const void *start, size_t bytes)
{
    size_t size = (size_t)sysconf(_SC_PAGESIZE), ahead = -(uintptr_t)start % size;
    if (!start || bytes < ahead + size)
        return (pages){0};
    char *first = (char *)start + ahead;
    return (pages){first, first + (bytes - ahead) / size * size, size};
}

void cr_trim_discard(const void *start, size_t bytes)
{
    pages whole = pages_within(start, bytes);
    if (whole.start)
        madvise(whole.start, (size_t)(whole.end - whole.start), MADV_DONTNEED);
}

void cr_trim_move(void *to, const void *from, size_t bytes)
{
    enum { STRIDE = 1 << 22 };
    for (size_t done = 0; done < bytes; done += STRIDE) {
        size_t length = bytes - done < STRIDE ? bytes - done : STRIDE;
        memcpy((char *)to + done, (const char *)from + done, length);
        cr_trim_discard((const char *)from + done, length);
    }
}

static void discard_zeros(const void *start, size_t bytes)
{
    pages whole = pages_within(start, bytes);
    for (char *first = whole.start, *end = first; end != whole.end; first = end) {
        while (end < whole.end && !*end && memcmp(end, end + 1, whole.size - 1) == 0)
            end += whole.size;
        if (end > first)
            cr_trim_discard(first, (size_t)(end - first));
        else
            end += whole.size;
    }
}

static size_t data_bytes(const cr_mechanism *m)
{
    return (size_t)m->count * (size_t)m->column_count * sizeof *m->data;
}

void cr_model_trim(const cr_model *model)
{
    for (int32_t m = 0; m < model->mechanism_count; m++)
        discard_zeros(model->mechanisms[m].data, data_bytes(&model->mechanisms[m]));
}

static void discard_doubles(double **values, int32_t count)
{
    cr_trim_discard(*values, (size_t)count * sizeof **values);
    *values = NULL;
}

void cr_model_discard_values(cr_model *model)
{
    cr_nodes *nodes = &model->nodes;
    cr_connections *connections = &model->connections;
    discard_doubles(&nodes->a, nodes->count);
    discard_doubles(&nodes->b, nodes->count);
    discard_doubles(&nodes->area, nodes->count);
    discard_doubles(&nodes->v, nodes->count);
    discard_doubles(&connections->delay, connections->count);
    discard_doubles(&connections->weights, cr_weight_count(model));
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        cr_trim_discard(model->mechanisms[m].data, data_bytes(&model->mechanisms[m]));
        model->mechanisms[m].data = NULL;
    }
}
