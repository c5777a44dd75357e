/* Loops on several threads. OpenMP's runtime would hang in a forked child, and would end the process if it
 * could not start a thread. */
#pragma once

#include <stdint.h>

/* `thread` is below the loop's number of threads, and no two calls that overlap have the same. */
typedef void cr_loop_body(void *context, int32_t index, int thread);

/* Calls `body` for each index below `count`. The threads take indices in rising order as they become free, so
 * no call may wait for another. Returns how many threads could take part: fewer than `threads` if the system
 * has no more, and 1 within another loop. */
int cr_parallel_for(int threads, int32_t count, cr_loop_body *body, void *context);

int cr_core_count(void);           /* of those that this process may use */
int cr_default_thread_count(void); /* $OMP_NUM_THREADS, or else one for each core */
