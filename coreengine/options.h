/* The options of an engine: its device and its arithmetic. */
#pragma once

#include "coreengine/comm/exchange.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    CR_DEVICE_CPU,
    CR_DEVICE_GPU,
    CR_DEVICE_EMULATED_GPU /* the GPU's plan and lane-and-barrier code on the CPU: slow, for tests */
} cr_device;

/* Zero is the default of every member. The bridge keeps an engine between runs, so a member that a flag sets
 * must also be compared in its same_options(). */
typedef struct {
    cr_device device;
    int threads;                 /* CPU threads; default 1 */
    int gpu_count;               /* the GPUs that a machine's ranks share out; default all */
    int first_gpu;               /* the one whose turn is first */
    bool exact;                  /* NEURON's order of operations; CPU only */
    bool allow_verbatim;         /* run the C of VERBATIM blocks */
    int32_t tile_nodes;          /* forces the size of tiles */
    int32_t event_capacity;      /* forces the first size of every buffer that grows */
    const cr_exchange *exchange; /* borrowed; NULL for a single rank */
    bool separate_ranks;         /* those that share a GPU do not run as one model */
    bool starts_quickly;         /* on kernels that are little optimised, until the tuned ones are ready */
    const char *target;          /* borrowed: a GPU or processor for which each load also fills the cache */
    bool quiet;                  /* no warnings, for a second engine on the same model */
} cr_engine_options;
