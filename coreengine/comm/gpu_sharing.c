#include "coreengine/comm/gpu_sharing.h"

#include "coreengine/base/files.h"
#include "coreengine/base/text.h"
#include "coreengine/comm/launcher.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

static struct {
    pid_t script, holder;
    bool is_worker;
    int turn;
} process;

void cr_gpu_sharing_begin(bool is_worker)
{
    process.script = process.script ? process.script : getpid();
    process.is_worker |= is_worker;
}

/* A worker takes the first turn that no living one has. Its lock lasts as long as it does. */
static int claim_turn(void)
{
    enum { MAX_WORKERS = 1024 };
    for (int turn = 0; turn < MAX_WORKERS; turn++) {
        char path[64];
        snprintf(path, sizeof path, "/tmp/corerun-gpu-turn-%u-%d", (unsigned)geteuid(), turn);
        int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        if (descriptor < 0)
            break;
        if (flock(descriptor, LOCK_EX | LOCK_NB) == 0)
            return turn;
        close(descriptor);
    }
    return 0;
}

/* The launcher counts all ranks of the machine, and an exchange only those of one subworld. */
int cr_gpu_turn(const cr_exchange *exchange)
{
    static const char *const variables[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                                            "MV2_COMM_WORLD_LOCAL_RANK", "PALS_LOCAL_RANKID"};
    bool is_forked = process.script && process.script != getpid();
    int64_t rank;
    for (size_t k = 0; !is_forked && k < sizeof variables / sizeof *variables; k++)
        if (cr_environment(variables[k]) &&
            cr_text_to_integer(cr_environment(variables[k]), 0, INT32_MAX, &rank))
            return (int)rank;
    if (!is_forked && cr_launched_ranks() > 1 && cr_environment("SLURM_LOCALID") &&
        cr_text_to_integer(cr_environment("SLURM_LOCALID"), 0, INT32_MAX, &rank))
        return (int)rank;
    if (exchange || !(is_forked || process.is_worker))
        return exchange ? exchange->node_rank : 0;
    if (process.holder != getpid())
        process.turn = claim_turn();
    process.holder = getpid();
    return process.turn;
}
