/* Runs each emulated lane as a fibre with its own stack. The fortified longjmp forbids jumps between
 * stacks. */
#undef _FORTIFY_SOURCE

#include "coreengine/backend/gpu_emulator.h"

#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

enum { STACK_BYTES = 1 << 20 };

/* A context starts each fibre; jumps, which make no system call, do the switching. */
typedef struct {
    cr_lane lane; /* first, so that a barrier can find its fibre */
    struct cr_emulator *block;
    ucontext_t start;
    jmp_buf resume;
    bool started, finished;
    int vote;
    char stack[STACK_BYTES];
} fibre;

struct cr_emulator {
    cr_cpu_function *function;
    const cr_device_state *state;
    const cr_launch *launch;
    jmp_buf scheduler;
    int outcome; /* of the last vote */
    fibre lanes[CR_EMULATED_LANES];
};

static _Thread_local fibre *starting;

cr_emulator *cr_emulator_create(void)
{
    return calloc(1, sizeof(cr_emulator));
}

void cr_emulator_destroy(cr_emulator *emulator)
{
    free(emulator);
}

static int barrier(cr_lane *lane, int vote)
{
    fibre *self = (fibre *)lane;
    self->vote = vote;
    if (!_setjmp(self->resume))
        _longjmp(self->block->scheduler, 1);
    return self->block->outcome;
}

static void serve(void)
{
    fibre *self = starting;
    for (;;) {
        self->block->function(self->block->state, self->block->launch, &self->lane);
        self->finished = true;
        barrier(&self->lane, 0);
    }
}

static void run_to_barrier(fibre *self)
{
    if (_setjmp(self->block->scheduler))
        return;
    if (self->started)
        _longjmp(self->resume, 1);
    self->started = true;
    getcontext(&self->start);
    self->start.uc_stack.ss_sp = self->stack;
    self->start.uc_stack.ss_size = sizeof self->stack;
    makecontext(&self->start, serve, 0);
    starting = self;
    setcontext(&self->start);
}

bool cr_emulator_run(cr_emulator *emulator, cr_cpu_function *function, const cr_device_state *state,
                     const cr_launch *launch, int32_t block, double *workspace)
{
    emulator->function = function;
    emulator->state = state;
    emulator->launch = launch;
    for (int k = 0; k < CR_EMULATED_LANES; k++) {
        emulator->lanes[k].lane = (cr_lane){block, k, CR_EMULATED_LANES, workspace, barrier, NULL};
        emulator->lanes[k].block = emulator;
        emulator->lanes[k].finished = false;
    }
    int finished = 0;
    for (bool backwards = (launch->serial + (uint32_t)block) % 2; !finished; backwards = !backwards) {
        int votes = 0;
        for (int k = 0; k < CR_EMULATED_LANES; k++) {
            fibre *next = &emulator->lanes[backwards ? CR_EMULATED_LANES - 1 - k : k];
            run_to_barrier(next);
            votes |= next->vote != 0;
            finished += next->finished;
        }
        emulator->outcome = votes;
    }
    for (int k = 0; k < CR_EMULATED_LANES && finished != CR_EMULATED_LANES; k++)
        emulator->lanes[k].started = false;
    return finished == CR_EMULATED_LANES;
}
