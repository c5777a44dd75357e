/* The argument of a kernel that works in place: some instances of one mechanism, in the host simulator's
 * memory. A field has a row for each instance, with an array's elements side by side. */
#ifndef CR_IN_PLACE_CALL_H
#define CR_IN_PLACE_CALL_H

#include "mechanisms/portable.h"

typedef struct cr_in_place_call {
    int64_t count, first_row;
    const int *nodes; /* per instance */
    double *const *fields;
    double *const *const *slots; /* per slot and row: the address of an ion's value, or of diam */
    const double *v, *area;      /* per node */
    double *rhs, *electrode;     /* per node; the second may be NULL */
    double t, dt;
    double *const *globals; /* of those that the code uses, in the order of its variables */
    const double *const *tables;
    /* Has the host do the work for an instance, which the kernel has left as it was. */
    void (*defer)(const struct cr_in_place_call *call, int64_t instance);
} cr_in_place_call;

typedef void cr_in_place_kernel(const cr_in_place_call *call);

#endif
