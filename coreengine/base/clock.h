/* Wall-clock time, for timings and progress. */
#pragma once

double cr_now(void); /* seconds, on a clock that never steps */
