/* The Vectors, Randoms and Random123 streams that VERBATIM code keeps by address, copied to and from a
 * mechanism's opaque data as mechanisms/verbatim_encoding.h says. */
#ifndef CR_NEURON_SNAPSHOT_VERBATIM_OBJECTS_H
#define CR_NEURON_SNAPSHOT_VERBATIM_OBJECTS_H

#include "io/neuron/snapshot/snapshot_impl.h"

/* A zeroed one is ready; one serves all mechanisms of a snapshot. */
typedef struct cr_verbatim_objects {
    cr_map kind_of_address; /* of hoc's objects */
    cr_map holder_counts;   /* by address */
    bool listed;
    bool met_unknown; /* the last failure was an address that leads to none of these objects */
} cr_verbatim_objects;

/* `info` lists the holders. Changes nothing in NEURON. */
cr_status cr_verbatim_objects_pack(cr_snapshot *snapshot, int32_t m, const nmodl_info *info,
                                   cr_verbatim_objects *objects, cr_error *err);

/* Whether NEURON's objects can take what the run has made of them. */
cr_status cr_verbatim_objects_check(const cr_snapshot *snapshot, int32_t m, const nmodl_info *info,
                                    const cr_verbatim_objects *objects, cr_error *err);
void cr_verbatim_objects_return(const cr_snapshot *snapshot, int32_t m, const nmodl_info *info,
                                const cr_verbatim_objects *objects);

#endif
