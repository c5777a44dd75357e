/* The columns of the tables whose rows are structs in memory. Their names and defaults are part of the
 * format. */
#include "io/dataset/part.h"

#include <math.h>

_Static_assert(sizeof(cr_source_kind) == 4 && sizeof(cr_event_kind) == 4 && sizeof(cr_ref) == 12 &&
                   sizeof(bool) == 1,
               "columns are copied as they lie in memory");
_Static_assert(CR_SOURCE_PROCESS == 1 && CR_SOURCE_EXTERNAL == 2 && CR_EVENT_SELF == 1 && CR_REF_NONE == -6,
               "these values are part of the format");

const cr_column cr_source_columns[] = {
    {"kind", CR_H5_I32, 1, offsetof(cr_source, kind), NAN},
    {"gid", CR_H5_I32, 1, offsetof(cr_source, gid), -1},
    {"ref", CR_H5_I32, 3, offsetof(cr_source, ref), NAN},
    {"threshold", CR_H5_F64, 1, offsetof(cr_source, threshold), 10},
    {"above", CR_H5_BOOL, 1, offsetof(cr_source, above), 0},
    {0},
};

const cr_column cr_event_columns[] = {
    {"kind", CR_H5_I32, 1, offsetof(cr_event, kind), NAN},
    {"time", CR_H5_F64, 1, offsetof(cr_event, time), NAN},
    {"sent", CR_H5_F64, 1, offsetof(cr_event, sent), NAN},
    {"connection", CR_H5_I32, 1, offsetof(cr_event, index), -1},
    {"mechanism", CR_H5_I32, 1, offsetof(cr_event, mechanism), -1},
    {"instance", CR_H5_I32, 1, offsetof(cr_event, instance), -1},
    {"flag", CR_H5_F64, 1, offsetof(cr_event, flag), 0},
    {"movable", CR_H5_BOOL, 1, offsetof(cr_event, movable), 0},
    {0},
};

const cr_column cr_input_columns[] = {
    {"time", CR_H5_F64, 1, offsetof(cr_input, time), NAN},
    {"gid", CR_H5_I32, 1, offsetof(cr_input, gid), -1},
    {"source", CR_H5_I32, 1, offsetof(cr_input, source), -1},
    {0},
};

const cr_column cr_play_columns[] = {
    {"target", CR_H5_I32, 3, offsetof(cr_play, target), NAN},
    {"continuous", CR_H5_BOOL, 1, offsetof(cr_play, continuous), NAN},
    {"point_count", CR_H5_I32, 1, offsetof(cr_play, count), NAN},
    {"jump_count", CR_H5_I32, 1, offsetof(cr_play, jump_count), 0},
    {"cursor", CR_H5_I32, 1, offsetof(cr_play, cursor), 0},
    {"jump_cursor", CR_H5_I32, 1, offsetof(cr_play, jump_cursor), 0},
    {"pending", CR_H5_BOOL, 1, offsetof(cr_play, pending), 0},
    {0},
};

const cr_column cr_transfer_columns[] = {
    {"id", CR_H5_I64, 1, offsetof(cr_transfer, id), NAN},
    {"ref", CR_H5_I32, 3, offsetof(cr_transfer, ref), NAN},
    {0},
};

const char *const cr_mechanism_kinds[] = {[CR_DENSITY] = "density",
                                          [CR_POINT] = "point",
                                          [CR_ARTIFICIAL] = "artificial",
                                          [CR_ION] = "ion",
                                          [CR_CAPACITANCE] = "capacitance"};
