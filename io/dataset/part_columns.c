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
    {"kind", CR_H5_I32, 1, offsetof(cr_source, kind), NAN, 1},
    {"gid", CR_H5_I32, 1, offsetof(cr_source, gid), -1, 1},
    {"ref", CR_H5_I32, 3, offsetof(cr_source, ref), NAN, 1},
    {"threshold", CR_H5_F64, 1, offsetof(cr_source, threshold), 10, 1},
    {"above", CR_H5_BOOL, 1, offsetof(cr_source, above), 0, 1},
    {"origin", CR_H5_I32, 1, offsetof(cr_source, origin), 0, 2},
    {0},
};

const cr_column cr_event_columns[] = {
    {"kind", CR_H5_I32, 1, offsetof(cr_event, kind), NAN, 1},
    {"time", CR_H5_F64, 1, offsetof(cr_event, time), NAN, 1},
    {"sent", CR_H5_F64, 1, offsetof(cr_event, sent), NAN, 1},
    {"connection", CR_H5_I32, 1, offsetof(cr_event, index), -1, 1},
    {"mechanism", CR_H5_I32, 1, offsetof(cr_event, mechanism), -1, 1},
    {"instance", CR_H5_I32, 1, offsetof(cr_event, instance), -1, 1},
    {"flag", CR_H5_F64, 1, offsetof(cr_event, flag), 0, 1},
    {"movable", CR_H5_BOOL, 1, offsetof(cr_event, movable), 0, 1},
    {"origin", CR_H5_I32, 1, offsetof(cr_event, origin), 0, 2},
    {0},
};

const cr_column cr_sending_columns[] = {
    {"sent", CR_H5_F64, 1, offsetof(cr_sending, sent), NAN, 2},
    {"origin", CR_H5_I32, 1, offsetof(cr_sending, lineage.origin), NAN, 2},
    {"turn", CR_H5_I32, 1, offsetof(cr_sending, lineage.turn), NAN, 2},
    {"delays", CR_H5_F64, CR_DELAY_RUNS, offsetof(cr_sending, lineage.delays), NAN, 2},
    {"repeats", CR_H5_I32, CR_DELAY_RUNS, offsetof(cr_sending, lineage.repeats), NAN, 2},
    {"early", CR_H5_I32, CR_EARLY_RUNS, offsetof(cr_sending, lineage.early), NAN, 2},
    {"late", CR_H5_I32, CR_LATE_WORDS, offsetof(cr_sending, lineage.late), NAN, 2},
    {0},
};

const cr_column cr_input_columns[] = {
    {"time", CR_H5_F64, 1, offsetof(cr_input, time), NAN, 1},
    {"gid", CR_H5_I32, 1, offsetof(cr_input, gid), -1, 1},
    {"source", CR_H5_I32, 1, offsetof(cr_input, source), -1, 1},
    {0},
};

const cr_column cr_play_columns[] = {
    {"target", CR_H5_I32, 3, offsetof(cr_play, target), NAN, 1},
    {"continuous", CR_H5_BOOL, 1, offsetof(cr_play, continuous), NAN, 1},
    {"point_count", CR_H5_I32, 1, offsetof(cr_play, count), NAN, 1},
    {"jump_count", CR_H5_I32, 1, offsetof(cr_play, jump_count), 0, 1},
    {"cursor", CR_H5_I32, 1, offsetof(cr_play, cursor), 0, 1},
    {"jump_cursor", CR_H5_I32, 1, offsetof(cr_play, jump_cursor), 0, 1},
    {"pending", CR_H5_BOOL, 1, offsetof(cr_play, pending), 0, 1},
    {0},
};

const cr_column cr_transfer_columns[] = {
    {"id", CR_H5_I64, 1, offsetof(cr_transfer, id), NAN, 1},
    {"ref", CR_H5_I32, 3, offsetof(cr_transfer, ref), NAN, 1},
    {0},
};

const char *const cr_mechanism_kinds[] = {
    [CR_DENSITY] = "density",         [CR_POINT] = "point",
    [CR_ARTIFICIAL] = "artificial",   [CR_ION] = "ion",
    [CR_CAPACITANCE] = "capacitance", [CR_EXTRACELLULAR] = "extracellular"};
