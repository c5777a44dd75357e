/* One call of corerun.sweep, which may run its copies in several parts. */
#pragma once

#include <stdint.h>

typedef struct {
    double tstop, every; /* ms; `every` is 0 for each step */
    int gpu, threads;    /* the latter is 0 unless it was given */
    int (*is_interrupted)(void);

    /* These are set when the job begins. */
    double t, dt; /* ms */
    int32_t batch_limit;
    struct cr_sweep_job_state *state; /* from malloc */
} cr_sweep_job;
