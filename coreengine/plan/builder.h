/* What the parts of cr_plan_lay_out share while they fill one tile after another. */
#pragma once

#include "coreengine/plan/elimination_order.h"
#include "coreengine/plan/plan.h"

/* Nodes with the same ions and density mechanisms form a class. */
typedef struct {
    int32_t count;
    int32_t *of_node; /* numbered so that like classes are neighbours */
    uint8_t *has;     /* [class * mechanism_count + mechanism] */
} cr_classes;

/* The nodes of one class in the present tile. */
typedef struct {
    int32_t class_index, first_slot, size; /* with padding */
} cr_class_span;

typedef struct {
    const cr_model *model;
    const cr_bindings *bindings;
    cr_plan *plan;
    cr_arena scratch;
    size_t table_capacity;
    bool failed; /* the tables could not grow; what is built afterwards is thrown away */
    int32_t pad;
    cr_classes classes;
    cr_buckets play_records, exports, imports;
    cr_buckets cell_nodes;     /* only if something diffuses */
    const char *misfit;        /* a mechanism whose _diffusion field names no parent */
    cr_buckets *incoming;      /* per mechanism that needs them: the connections of each instance */
    int32_t **process_sources; /* per mechanism that fires: the source of each instance, or -1 */
    int32_t *leader_queue;     /* per unit: its queue + 1 */
    int32_t *keys;             /* room for an int per item of any kind */

    int32_t index; /* the present tile */
    cr_tile tile;
    cr_range *ranges;
    int32_t solved_layers;
    int64_t value_count;
    cr_elimination_order order;
    int32_t *parents, *counts;
    cr_class_span *spans;
    int32_t span_count;
} cr_builder;

/* Appends a zeroed table and sets *offset. The result is valid until the next call; NULL if there is no
 * memory. */
void *cr_builder_table(cr_builder *b, int32_t *offset, size_t count, size_t size);

/* A table of the present tile, valid as long. */
static inline void *cr_builder_table_at(const cr_builder *b, int32_t offset)
{
    return b->plan->tables + b->plan->tile_tables[b->index] + offset;
}

/* Reserve `count` doubles, and return the offset of the first. */
int32_t cr_builder_values(cr_builder *b, int64_t count);
int32_t cr_builder_replica_shared(cr_builder *b,
                                  int64_t count); /* in the values unless replicas share the cable */

/* Makes the tile's scratch at least this many doubles. */
void cr_builder_scratch(cr_builder *b, int64_t size);

bool cr_classes_make(const cr_model *model, cr_arena *arena, cr_classes *out);

/* Numbers the tile's nodes and adds the solver's tables. */
void cr_build_nodes(cr_builder *b);

/* Adds the tables of the CPU's solver, and returns its number of conductances. */
int32_t cr_build_solver_rows(cr_builder *b, const int32_t *nodes);

/* Adds the runs of a density mechanism, which belong to the header. */
void cr_build_runs(cr_builder *b, int32_t mechanism);

/* Numbers a mechanism's instances and gives them their columns. */
void cr_build_range(cr_builder *b, int32_t mechanism);

/* The layers of `extracellular` that the tile solves for. */
int32_t cr_count_solved_layers(const cr_builder *b);

/* Gives `extracellular` its columns, and fills its cr_layers. */
void cr_build_layers(cr_builder *b);

/* Numbers a point process's instances for the CPU, and adds its sites. */
void cr_build_site_groups(cr_builder *b, int32_t mechanism);

/* Adds a mechanism's tables of queues, POINTERs and connections, once all instances are numbered. */
void cr_build_links(cr_builder *b, int32_t mechanism);
