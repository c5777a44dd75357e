/* Signals that end a run early, at a step boundary. They belong to the process, so there is one flag. */
#pragma once

#include <signal.h>
#include <stdbool.h>

typedef struct {
    int count;
    struct sigaction before[3];
} cr_signals;

/* Catches SIGINT, unless the process ignores it. A run that `writes_files` catches it regardless, and SIGTERM
 * too, and turns a limit on the size of files into an error, as a full disk gives. */
cr_signals cr_signals_catch(bool writes_files);
cr_signals cr_signals_leave(void); /* catches none */
void cr_signals_restore(const cr_signals *signals);

bool cr_signal_was_caught(void); /* since the last of the first two */
