/* Finds the Vectors that change while the run reads them. The model has a copy of each Vector that is played,
 * that VERBATIM code holds or that serves as a table, so the engine cannot follow such a change. */
#include "io/neuron/snapshot/snapshot_impl.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_record(const PlayRecord *plr)
{
    return plr->vptr == nrn.vtables.YvecRecord || plr->vptr == nrn.vtables.TvecRecord ||
           plr->vptr == nrn.vtables.VecRecordDt || plr->vptr == nrn.vtables.VecRecordDiscrete;
}

static void note_recorded(cr_snapshot *snapshot, const IvocVect *vector)
{
    if (vector)
        cr_map_put(&snapshot->recorded_vectors, &snapshot->arena, (uintptr_t)vector, 1);
}

static void list_recorded_vectors(cr_snapshot *snapshot)
{
    const std_vector *records = cr_neuron_fixed_records();
    for (size_t k = 0; k < NRN_COUNT(*records, void *); k++)
        if (is_record(NRN_AT(*records, PlayRecord *, k)))
            note_recorded(snapshot, NRN_AT(*records, PlayRecord *, k)->y_);
    for (int32_t s = 0; s < snapshot->model->source_count; s++)
        if (snapshot->model->sources[s].recorded) {
            note_recorded(snapshot, snapshot->presyns[s]->tvec_);
            note_recorded(snapshot, snapshot->presyns[s]->idvec_);
        }
    snapshot->recorded_listed = true;
}

bool cr_is_recorded(cr_snapshot *snapshot, const IvocVect *vector)
{
    if (!vector || !isfinite(snapshot->until)) /* a model that runs elsewhere has no records */
        return false;
    if (!snapshot->recorded_listed)
        list_recorded_vectors(snapshot);
    return cr_map_find(&snapshot->recorded_vectors, (uintptr_t)vector) != NULL;
}

void cr_note_copied_vector(cr_snapshot *snapshot, const IvocVect *vector)
{
    if (vector && NRN_VECTOR_SIZE(vector))
        CR_APPEND(&snapshot->copied_vectors, &snapshot->arena, std_vector, vector->vec_);
}

typedef struct {
    const double *first, *copy;
    size_t count;
} table;

void cr_note_table(cr_snapshot *snapshot, const double *first, size_t count)
{
    if (count)
        CR_APPEND(&snapshot->tables, &snapshot->arena, table,
                  {first, cr_arena_copy(&snapshot->arena, first, count, sizeof *first), count});
}

bool cr_tables_are_unchanged(const cr_snapshot *snapshot)
{
    for (size_t k = 0; k < snapshot->tables.count; k++) {
        const table *one = &CR_ITEM(snapshot->tables, table, k);
        if (memcmp(one->first, one->copy, one->count * sizeof *one->first) != 0)
            return false;
    }
    return true;
}

static bool overlaps_a_table(const cr_snapshot *snapshot, const double *first, size_t count)
{
    for (size_t k = 0; k < snapshot->tables.count; k++) {
        const table *one = &CR_ITEM(snapshot->tables, table, k);
        if ((uintptr_t)first < (uintptr_t)(one->first + one->count) &&
            (uintptr_t)one->first < (uintptr_t)(first + count))
            return true;
    }
    return false;
}

/* The Vectors that a PlayRecord reads; NULL for those that it lacks. */
typedef struct {
    const IvocVect *of[3];
} read_vectors;

static read_vectors vectors_read_by(const PlayRecord *plr)
{
    const VecPlayContinuous *continuous = (const void *)plr;
    if (plr->vptr == nrn.vtables.VecPlayContinuous)
        return (read_vectors){{plr->y_, continuous->t_, continuous->discon_indices_}};
    if (plr->vptr == nrn.vtables.VecPlayStep)
        return (read_vectors){{plr->y_, ((const VecPlayStep *)plr)->t_}};
    if (plr->vptr == nrn.vtables.VecRecordDiscrete)
        return (read_vectors){{((const VecRecordDiscrete *)plr)->t_}};
    return (read_vectors){0};
}

bool cr_reads_recorded(cr_snapshot *snapshot, const PlayRecord *plr)
{
    read_vectors read = vectors_read_by(plr);
    return cr_is_recorded(snapshot, read.of[0]) || cr_is_recorded(snapshot, read.of[1]) ||
           cr_is_recorded(snapshot, read.of[2]);
}

/* All of NEURON's plays and records, whether or not finitialize has started them. */
static const std_vector *play_records(void)
{
    const std_vector *all = cr_neuron_play_records();
    return all ? all : cr_neuron_fixed_plays();
}

static int compare_vectors(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const std_vector *)left)->begin,
              b = (uintptr_t)((const std_vector *)right)->begin;
    return (a > b) - (a < b);
}

static int compare_address(const void *key, const void *item)
{
    const std_vector *vector = item;
    return ((uintptr_t)key >= (uintptr_t)vector->end) - ((uintptr_t)key < (uintptr_t)vector->begin);
}

bool cr_is_in_copied_vector(cr_snapshot *snapshot, const double *address)
{
    cr_list *vectors = &snapshot->copied_vectors;
    if (!snapshot->copied_sorted) {
        const std_vector *all = play_records();
        for (size_t k = 0; k < NRN_COUNT(*all, void *); k++) {
            read_vectors read = vectors_read_by(NRN_AT(*all, PlayRecord *, k));
            for (int v = 0; v < 3; v++)
                cr_note_copied_vector(snapshot, read.of[v]);
        }
        if (vectors->count)
            qsort(vectors->items, vectors->count, sizeof(std_vector), compare_vectors);
        snapshot->copied_sorted = true;
    }
    return overlaps_a_table(snapshot, address, 1) ||
           (vectors->count &&
            bsearch(address, vectors->items, vectors->count, sizeof(std_vector), compare_address));
}

bool cr_has_other_readers(const cr_snapshot *snapshot, const IvocVect *vector)
{
    for (size_t k = 0; snapshot->scalars.count && k < NRN_VECTOR_SIZE(vector); k++)
        if (cr_map_find(&snapshot->scalar_of_address, (uintptr_t)(NRN_VECTOR_DATA(vector) + k)))
            return true;
    return cr_map_find(&snapshot->played_vectors, (uintptr_t)vector) ||
           overlaps_a_table(snapshot, NRN_VECTOR_DATA(vector), NRN_VECTOR_SIZE(vector));
}

void cr_note_played_vectors(cr_snapshot *snapshot, const PlayRecord *plr)
{
    read_vectors read = vectors_read_by(plr);
    for (int v = 0; v < 3 && snapshot->holds_vectors; v++)
        if (read.of[v])
            cr_map_put(&snapshot->played_vectors, &snapshot->arena, (uintptr_t)read.of[v], 1);
}
