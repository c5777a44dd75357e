/* Reads the monotonic clock. */
#include "coreengine/base/clock.h"

#include <time.h>

double cr_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
