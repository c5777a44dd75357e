/* Wall-clock time, for timings and progress. */
#ifndef CR_BASE_CLOCK_H
#define CR_BASE_CLOCK_H

double cr_now(void); /* seconds, on a clock that never steps */

#endif
