/* Starts a compiler. */
#pragma once

#include <sys/types.h>

/* Runs arguments[0] with its output in the file `log`. With an `input` of -1 it reads nothing. Otherwise it
 * reads that descriptor and works in the background: at a low priority, so that the run comes first, and in a
 * process group of its own, which Ctrl-C spares. Returns 0 or an errno. */
int cr_process_start(char *const *arguments, char *const *environment, int input, const char *log,
                     pid_t *child);

/* Leaves one in the background only the time that nothing else wants. */
void cr_process_make_idle(pid_t started);
