/* Which of a rank's numbers go into a report. */
#pragma once

#include "io/report/spec.h"

typedef struct {
    int32_t gid, element;
    float position; /* within the element, from 0 at its parent to 1 */
} cr_label;

/* Fills all of `trace` but `every`, and a label per column, in the model's arena. A cell's columns are
 * adjacent, in an order that depends on that cell alone. Makes room for i_membrane if it is needed. */
cr_status cr_report_columns(cr_model *model, const cr_report_spec *spec, cr_trace *trace, cr_label **labels,
                            cr_error *err);
