/* How NEURON keeps its numbers and lists, which differs between its major versions. neuron_8.c and neuron_9.c
 * each provide all of this.
 *
 * Nodes, and a mechanism's instances, are numbered in rows, thread after thread. */
#pragma once

#include "coreengine/base/containers.h"
#include "io/neuron/abi/library.h"

/* One variable of many rows, with `length` doubles in each. They follow each other from `first` on, or if
 * that is NULL lie at `offset` in each of `rows`. */
typedef struct {
    double *first;
    double *const *rows;
    size_t count, offset, length;
} cr_neuron_column;

static inline double *cr_column_at(cr_neuron_column column, size_t row)
{
    return column.first ? column.first + row * column.length : column.rows[row] + column.offset;
}

/* The rows of the model as it stands. It starts with only `arena` set; the caller checks that for failures.
 */
typedef struct {
    cr_arena *arena;
    double ***rows_of_type;
    cr_map row_of_instance;
} cr_storage;

/* CR_NODE_DIAM has rows of its own, and so serves only to recognise addresses. */
typedef enum {
    CR_NODE_A,
    CR_NODE_B,
    CR_NODE_AREA,
    CR_NODE_V,
    CR_NODE_I_MEMBRANE,
    CR_NODE_DIAM
} cr_node_variable;

cr_neuron_column cr_storage_of_nodes(cr_storage *storage, cr_node_variable variable);
size_t cr_first_node(const NrnThread *thread);
size_t cr_row_of_node(const Node *node);

/* Comes before the next two for a type. `pdata` gets the dparam of its `count` instances. False if they are
 * not laid out as expected. */
bool cr_storage_list(cr_storage *storage, int type, size_t count, Datum **pdata);
size_t cr_storage_row(const cr_storage *storage, Prop *instance);
cr_neuron_column cr_storage_of_field(const cr_storage *storage, int type, int field, size_t offset,
                                     size_t length);
size_t cr_first_instance(const NrnThread *thread, int type);

typedef struct {
    const char *name;
    int length;
} cr_neuron_field;

/* A type's variables in NEURON's order, with nocmodl's own at the end: a list of cr_neuron_field. `declared`
 * lists those of its MOD text, if it has one, after which nocmodl adds `trailing` more. */
cr_status cr_neuron_fields(int type, cr_list declared, int trailing, cr_arena *arena, cr_list *out,
                           cr_error *err);

/* A number that changes when the type has to be described anew. */
int cr_neuron_type_edition(int type);

/* The name of corerun's own MOD text that stands for a built-in type's, or NULL. */
const char *cr_neuron_own_text(const char *type_name);

bool cr_neuron_has_legacy_units(void);

/* Lists of PlayRecord *: as of the last finitialize, and all. The last is NULL if this build hides it. */
const std_vector *cr_neuron_fixed_plays(void);
const std_vector *cr_neuron_fixed_records(void);
const std_vector *cr_neuron_play_records(void);

const std_vector *cr_neuron_sources(void); /* of PreSyn *; may be NULL */

/* The variable of a source_var that is not a voltage. */
typedef struct {
    int sgid, type, field, array_index;
} cr_source_field;

cr_list cr_neuron_source_fields(cr_arena *arena);
double *cr_source_field_in(Prop *instance, cr_source_field field);

/* Calls a bbcore_write or bbcore_read for an instance: its `index` counts within the thread, or for an
 * artificial cell within all. */
typedef struct {
    double *doubles;
    int *ints, *double_offset, *int_offset;
} cr_bbcore_buffers;

void cr_neuron_call_bbcore(bbcore_write_t *function, cr_bbcore_buffers buffers, int type, NrnThread *thread,
                           size_t index, Datum *dparam);

/* An error of NEURON's runs the cleanups of the frames that it leaves, up to the one that holds this:
 *
 *     CR_NEURON_UNWINDS;
 */
typedef struct {
    void *outer;
} cr_unwinding;

cr_unwinding cr_unwinding_begin(void);
void cr_unwinding_end(const cr_unwinding *scope);

#define CR_NEURON_UNWINDS                                                                                    \
    __attribute__((cleanup(cr_unwinding_end), unused)) const cr_unwinding unwinding = cr_unwinding_begin()

/* Within such a scope, whatever may call the script back goes through this. */
void cr_neuron_run_script(void (*body)(void *context), void *context);

/* For library.c: a stand-in for a member of `nrn`, by its name, or NULL; and the last step of binding. */
void *cr_neuron_stand_in(const char *member);
cr_status cr_neuron_bind_version(cr_error *err);
