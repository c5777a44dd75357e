#include "io/simulation/signals.h"

#include <stddef.h>

static const int numbers[] = {SIGINT, SIGTERM, SIGXFSZ};
static volatile sig_atomic_t caught;

static void note(int number)
{
    caught = number;
}

cr_signals cr_signals_catch(bool writes_files)
{
    cr_signals signals = {0};
    caught = 0;
    sigaction(SIGINT, NULL, signals.before);
    signals.count = writes_files ? 3 : signals.before[0].sa_handler != SIG_IGN;
    for (int k = 0; k < 3 && k < signals.count; k++) {
        struct sigaction action = {.sa_handler = numbers[k] == SIGXFSZ ? SIG_IGN : note,
                                   .sa_flags = SA_RESTART};
        sigaction(numbers[k], &action, &signals.before[k]);
    }
    return signals;
}

cr_signals cr_signals_leave(void)
{
    caught = 0;
    return (cr_signals){.count = 0};
}

void cr_signals_restore(const cr_signals *signals)
{
    for (int k = 0; k < 3 && k < signals->count; k++)
        sigaction(numbers[k], &signals->before[k], NULL);
}

bool cr_signal_was_caught(void)
{
    return caught != 0;
}
