/* ID_3.dat: the sections that pc.nrnbbcore_register_mapping named, which become the mechanism CR_SECTION_MAP.
 */
#pragma once

#include "coreengine/model/model.h"

typedef struct {
    cr_arena arena;
    struct cr_section_list *lists;
    int32_t electrodes; /* the most that any list has */
    int32_t offsets;    /* likewise; see struct cr_section_list */
    bool misplaced;     /* a list names a node of another cell */
} cr_sections;

/* Adds what the cell group's file, if it has one, says of the cells in `model`, whose nodes will begin at
 * `first_node` in the rank's model. */
cr_status cr_sections_read(cr_sections *sections, const char *directory, int32_t id, const cr_model *model,
                           int32_t first_node, cr_error *err);

cr_status cr_sections_attach(const cr_sections *sections, cr_model *model, cr_error *err);
