/* Under NEURON 8 a script is not watched, so each stop takes a hand-over, and nothing works in place. */
#include "io/neuron/in_place/in_place.h"
#include "io/neuron/watch/watch.h"

const cr_watcher *cr_watching;

bool cr_watch_install(void *const *python_objects, int count, const char *const *own_functions)
{
    (void)python_objects, (void)count, (void)own_functions;
    return false;
}

bool cr_watch_outlasts_calls(void)
{
    return false;
}

void cr_watch_set(const cr_watcher *watcher)
{
    (void)watcher;
}

bool cr_watch_take_scheduled(void)
{
    return false;
}

void cr_in_place_begin(bool exact)
{
    (void)exact;
}

void cr_in_place_end(void)
{
}

void cr_in_place_prepare(void)
{
}

cr_status cr_in_place_check(cr_error *err)
{
    return cr_error_set(err, CR_ERR_UNSUPPORTED, "working in place needs NEURON 9");
}

/* NOLINTNEXTLINE(readability-non-const-parameter): as declared */
void cr_in_place_take_costs(int32_t *compilations, double *seconds)
{
    (void)compilations, (void)seconds;
}

int64_t cr_cvode_take_trials(void)
{
    return 0;
}

void cr_cvode_count_steps(bool on)
{
    (void)on;
}

int64_t cr_cvode_take_steps(void)
{
    return 0;
}
