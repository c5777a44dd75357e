/* The list of the model's tables, and the one traversal of the references (cr_ref) in them.
 *
 * To add a table: give cr_model its count and its array, add an entry at the end of cr_table, and describe it
 * in cr_tables. Its refs are then visited everywhere. Each operation that has to know more than its refs
 * refuses a model that has rows in it, until it is named in that operation's call of cr_model_check_tables.
 */
#pragma once

#include "coreengine/model/model.h"

/* A table is named by one of these, or by CR_TABLE_INSTANCES + m for the instances of mechanism m. */
typedef enum {
    CR_TABLE_NODES,
    CR_TABLE_MECHANISMS,
    CR_TABLE_GLOBALS,
    CR_TABLE_SOURCES,
    CR_TABLE_CONNECTIONS,
    CR_TABLE_WEIGHTS,
    CR_TABLE_EVENTS,
    CR_TABLE_SCALARS,
    CR_TABLE_PLAYS,
    CR_TABLE_TRANSFER_SOURCES,
    CR_TABLE_TRANSFER_TARGETS,
    CR_TABLE_SAMPLERS,
    CR_TABLE_TRACES,
    CR_TABLE_PROJECTIONS,
    CR_TABLE_PENDING_RULE_SPIKES,
    CR_TABLE_INSTANCES /* new tables go just before this */
} cr_table;

/* What a run does with the variable that a ref names. */
typedef enum {
    CR_ROLE_NONE,     /* the table has no refs */
    CR_ROLE_POINTER,  /* a mechanism's code reads it and may write it */
    CR_ROLE_DRIVEN,   /* the engine writes it */
    CR_ROLE_WATCHED,  /* the engine reads it within a step */
    CR_ROLE_RECORDED, /* the engine reads it after a step */
    CR_ROLE_PROCESS   /* it names an instance that calls net_event, and no variable */
} cr_ref_role;

typedef struct {
    const char *name;    /* in messages and in datasets */
    size_t count_offset; /* in cr_model */
    size_t rows_offset;  /* in cr_model, of the pointer to its rows */
    size_t row_size;     /* 0 for a table with an array for each column */
    bool structural;     /* a new number of rows needs a new plan */
    cr_ref_role role;
    size_t ref_offset; /* in a row */
} cr_table_info;

extern const cr_table_info cr_tables[CR_TABLE_INSTANCES];

static inline int32_t cr_table_count(const cr_model *model)
{
    return CR_TABLE_INSTANCES + model->mechanism_count;
}

int32_t cr_table_length(const cr_model *model, int32_t table); /* its number of rows */

/* These two are for tables with a row_size. New rows are zeroed; the caller checks the model's arena. */
void *cr_table_row(const cr_model *model, int32_t table, int32_t row);
void *cr_table_allocate(cr_model *model, int32_t table, int32_t length);

/* The mask of a table and all before it, which therefore never takes in a table that is added later. */
#define CR_TABLES_THROUGH(last) ((2U << (last)) - 1)

/* CR_ERR_UNSUPPORTED, naming the table and `operation`, if a table outside the mask `handled` has rows. */
cr_status cr_model_check_tables(const cr_model *model, unsigned handled, const char *operation,
                                cr_error *err);

/* The table whose row ref.index is, or -1 for t and an unset POINTER. An operation that moves rows keeps a
 * map for each table, and remaps a ref by passing its index through the map of this one. */
static inline int32_t cr_ref_table(cr_ref ref)
{
    if (ref.owner >= 0)
        return CR_TABLE_INSTANCES + ref.owner;
    if (ref.owner == CR_REF_VOLTAGE || ref.owner == CR_REF_I_MEMBRANE)
        return CR_TABLE_NODES;
    return ref.owner == CR_REF_SCALAR ? CR_TABLE_SCALARS : ref.owner == CR_REF_WEIGHT ? CR_TABLE_WEIGHTS : -1;
}

/* A ref and where it lies. The ref may be changed in place by whoever owns the model. */
typedef struct {
    cr_ref *ref;
    cr_ref_role role;
    int32_t table, row;
    int32_t element, count; /* of the row's refs: the POINTERs of an instance, the terms of a trace */
    size_t stride;          /* between them */
} cr_ref_site;

/* Moves `at`, which starts zeroed, to the model's next ref; false at the end. The unused ref of an external
 * source is left out. */
bool cr_model_next_ref(const cr_model *model, cr_ref_site *at);

#define CR_EACH_REF(at, model) for (cr_ref_site at = {0}; cr_model_next_ref((model), &(at));)
