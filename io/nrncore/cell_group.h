/* One cell group of an nrncore_write directory (a "set" in messages): the files ID_1.dat, ID_2.dat and
 * ID_gap.dat of one of NEURON's threads. */
#pragma once

#include "io/nrncore/types.h"

typedef struct {
    cr_nrncore_table *table;
    cr_model *model;
    cr_dat file;
    int32_t *type_of;      /* each mechanism's number in the table */
    int32_t *mechanism_of; /* each type's index in the model, or -1 */
} cr_cell_group;

/* Fills and validates an empty model. */
cr_status cr_cell_group_read(cr_nrncore_table *table, int32_t id, bool has_gaps, cr_model *model,
                             cr_error *err);

/* The parts of ID_2.dat that belong to mechanisms, in the file's order. */
void cr_nrncore_read_list(cr_cell_group *group, int32_t count);
void cr_nrncore_read_instances(cr_cell_group *group, int32_t mechanism);
void cr_nrncore_read_opaque(cr_cell_group *group);

/* Turns NEURON's type and index of a variable into a ref. `field` names them in a failure. */
cr_ref cr_nrncore_ref(cr_cell_group *group, const char *field, int32_t type, int32_t index);
