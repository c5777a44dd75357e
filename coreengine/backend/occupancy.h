/* Occupancy: how many blocks of a kernel a GPU holds at once. Unlike the driver's own count, it also says
 * which resource is the limit. */
#pragma once

typedef struct {
    int capability; /* 90 for 9.0 */
    int sm_count;
    int threads_per_sm, blocks_per_sm, registers_per_sm;
    int shared_per_sm;     /* bytes */
    int threads_per_block; /* at most */
    int shared_per_block;  /* at most, for a kernel that asks for it */
    int reserved_shared;   /* what the driver adds to each block's */
} cr_gpu_limits;

typedef struct {
    int registers;    /* per thread */
    int shared_bytes; /* per block, static and dynamic */
    int local_bytes;  /* per thread: spills and stack, which cost time but no occupancy */
    int max_threads;  /* per block; 0 if the kernel sets no bound */
} cr_kernel_needs;

typedef enum {
    CR_LIMIT_THREADS,
    CR_LIMIT_REGISTERS,
    CR_LIMIT_SHARED_MEMORY,
    CR_LIMIT_BLOCKS
} cr_occupancy_limit;

typedef struct {
    int threads;        /* per block */
    int blocks_per_sm;  /* 0 if the kernel cannot be launched so */
    int blocks_to_fill; /* the whole device */
    double fraction;    /* of an SM's warps */
    cr_occupancy_limit limit;
} cr_occupancy;

cr_occupancy cr_occupancy_at(const cr_gpu_limits *gpu, const cr_kernel_needs *kernel, int threads);

/* The most shared memory that a block can take and still be one of `blocks` on an SM. */
int cr_occupancy_shared_budget(const cr_gpu_limits *gpu, int blocks);

const char *cr_occupancy_limit_name(cr_occupancy_limit limit);
