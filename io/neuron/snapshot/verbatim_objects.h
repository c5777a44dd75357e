/* The Vectors, Randoms and Random123 streams that VERBATIM code keeps by address, copied to and from a
 * mechanism's opaque data as mechanisms/verbatim_encoding.h says. */
#pragma once

#include "io/neuron/snapshot/snapshot_impl.h"

/* The objects that all mechanisms of a snapshot point to. A zeroed one is ready for use. */
typedef struct cr_verbatim_objects {
    cr_map kind_of_address; /* for each of hoc's Vectors and Randoms, which of the two it is */
    cr_map pointer_counts;  /* for each object, how many pointers to it have been read */
    bool listed;            /* kind_of_address has been filled */
    bool met_unknown;       /* the last failure was an address that leads to none of these objects */
} cr_verbatim_objects;

/* Copies the objects behind info->object_pointers to mechanism m's opaque data. Changes nothing in NEURON. */
cr_status cr_verbatim_objects_read(cr_snapshot *snapshot, int32_t m, const nmodl_info *info,
                                   cr_verbatim_objects *objects, cr_error *err);

/* Refuses changes that cannot be written back: an object made or dropped, or a shared Vector changed. */
cr_status cr_verbatim_objects_check(const cr_snapshot *snapshot, int32_t m, const nmodl_info *info,
                                    const cr_verbatim_objects *objects, cr_error *err);
/* Writes the objects that the run has changed back to NEURON. */
void cr_verbatim_objects_write(const cr_snapshot *snapshot, int32_t m, const nmodl_info *info,
                               const cr_verbatim_objects *objects);
