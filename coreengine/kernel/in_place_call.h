/* The argument of a kernel that works in place: some instances of one mechanism, in the host simulator's
 * memory. A field has a row for each instance, with an array's elements side by side. */
#ifndef CR_IN_PLACE_CALL_H
#define CR_IN_PLACE_CALL_H

#include "mechanisms/portable.h"

/* An evaluation within a step of CVode, whose results only CVode sees. The STATEs and their derivatives stay
 * in its vectors, where each instance has `width` numbers, and a field that no kernel reads is not stored. */
typedef struct {
    const double *y;
    double *ydot, *slopes; /* for ode_matsol the first is the right-hand side, and then the solution */
    const int
        *places; /* per variable: where it lies among an instance's numbers, or -1 if it stays a field */
    int64_t width;
    uint32_t summed_ions; /* a bit for each ion whose current something reads */
} cr_trial;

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
    const cr_trial *trial; /* or NULL */
    /* Has the host do the work for an instance, which the kernel has left as it was. */
    void (*defer)(const struct cr_in_place_call *call, int64_t instance);
} cr_in_place_call;

typedef void cr_in_place_kernel(const cr_in_place_call *call);

#endif
