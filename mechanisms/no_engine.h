/* Stubs for the engine's side of instance.h, with which `corerun check` compiles a mechanism that is never
 * run. */
#ifndef CR_NO_ENGINE_H
#define CR_NO_ENGINE_H

#include "mechanisms/instance.h"

#if CR_ON_GPU
#define CR_EXPORTED extern "C" __global__
#else
#define CR_EXPORTED
#endif

CR_FUNCTION void cr_fail(cr_instance *self, cr_fault fault)
{
    self->node = fault;
}

CR_FUNCTION bool cr_has_failed(cr_instance *self)
{
    return self->node > CR_FAULT_NONE;
}

CR_FUNCTION double *cr_pointer(cr_instance *self, int pointer)
{
    return self->data + pointer;
}

CR_FUNCTION bool cr_pointing(cr_instance *self, int pointer)
{
    return self->node == pointer;
}

CR_FUNCTION void cr_set_voltage(cr_instance *self, double v)
{
    self->v = v;
}

CR_FUNCTION void cr_net_send(cr_instance *self, double time, double flag)
{
    self->t = time + flag;
}

CR_FUNCTION void cr_net_move(cr_instance *self, double time)
{
    self->t = time;
}

CR_FUNCTION void cr_net_event(cr_instance *self, double time)
{
    self->t = time;
}

CR_FUNCTION int cr_connection_count(cr_instance *self)
{
    return self->weights;
}

CR_FUNCTION double *cr_connection_weights(cr_instance *self, int k)
{
    return self->data + k;
}

CR_FUNCTION void *cr_allocate(cr_instance *self, uint64_t bytes)
{
    return self->data + bytes;
}

#endif
