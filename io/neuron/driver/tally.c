#include "io/neuron/driver/tally.h"

#include "coreengine/base/clock.h"
#include "io/neuron/driver/session.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct cr_tally {
    pid_t owner;
    double began; /* by cr_now */
    _Atomic int64_t engine_steps, in_place_steps, neuron_steps, engine_nanoseconds;
    _Atomic bool used_cpu, used_gpu, has_reason;
    char reason[512];
};

/* NULL if this process does not count. */
static struct cr_tally *own_tally(void)
{
    return nrn.nrnmpi_myid && *nrn.nrnmpi_myid != 0 ? NULL : cr_session.tally;
}

/* Rounded down, so that 100% means all. */
static double percentage(long long part, long long all)
{
    return part ? floor(1e3 * (double)part / (double)all) / 10 : 0;
}

static void print_line(void)
{
    const struct cr_tally *tally = own_tally();
    if (!tally || tally->owner != getpid())
        return;
    long long in_place = tally->in_place_steps, ours = tally->engine_steps + in_place,
              all = ours + tally->neuron_steps;
    const char *device = !tally->used_gpu ? "CPU" : tally->used_cpu ? "CPU and the GPU" : "GPU";
    double seconds = cr_now() - tally->began;
    fflush(stdout);
    fprintf(stderr, "corerun took %.4g%% of %lld steps", percentage(ours, all), all);
    if (ours > in_place)
        fprintf(stderr, ", on the %s, in %.3g s of", device, 1e-9 * (double)tally->engine_nanoseconds);
    else
        fputs(ours ? ", in place on the CPU, in" : " in", stderr);
    fprintf(stderr, " the script's %.3g s", seconds);
    if (in_place && ours > in_place)
        fprintf(stderr, "; %.4g%% were in place on the CPU", percentage(in_place, all));
    if (ours < all)
        fputs("; NEURON took the rest", stderr);
    if ((ours < all || in_place) && tally->has_reason)
        fprintf(stderr, ": %.*s", (int)strcspn(tally->reason, "\n"), tally->reason);
    else if (ours < all)
        fputs(", for the script's callbacks or at its request", stderr);
    fputc('\n', stderr);
}

void cr_tally_join(int descriptor)
{
    void *memory = mmap(NULL, sizeof(struct cr_tally), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    cr_session.tally = memory == MAP_FAILED ? NULL : memory;
}

void cr_tally_begin(int descriptor)
{
    if (ftruncate(descriptor, sizeof(struct cr_tally)) == 0)
        cr_tally_join(descriptor);
    if (!cr_session.tally)
        return;
    cr_session.tally->owner = getpid();
    cr_session.tally->began = cr_now();
    atexit(print_line); /* hoc's quit() ends the process without Python's own handlers */
}

void cr_tally_engine(int64_t steps, double seconds, cr_device device)
{
    struct cr_tally *tally = own_tally();
    if (!tally || !steps)
        return;
    tally->engine_steps += steps;
    tally->engine_nanoseconds += (int64_t)(1e9 * seconds);
    *(device == CR_DEVICE_GPU ? &tally->used_gpu : &tally->used_cpu) = true;
}

void cr_tally_in_place(int64_t steps)
{
    struct cr_tally *tally = own_tally();
    if (tally && steps > 0)
        tally->in_place_steps += steps;
}

void cr_tally_neuron(int64_t steps)
{
    struct cr_tally *tally = own_tally();
    if (tally && steps > 0)
        tally->neuron_steps += steps;
}

void cr_tally_reason(const char *reason)
{
    struct cr_tally *tally = own_tally();
    if (tally && !atomic_exchange(&tally->has_reason, true))
        snprintf(tally->reason, sizeof tally->reason, "%s", reason);
}
