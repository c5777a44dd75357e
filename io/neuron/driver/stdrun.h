/* NEURON's standard run system, stdrun.hoc. Its continuerun is replaced by one that first offers the run to a
 * function of ours. run() and saved references to either follow by themselves. */
#pragma once

#include "io/neuron/abi/library.h"

enum { CR_STDRUN_PROCEDURES = 4 }; /* continuerun, and those that it calls at every step */

typedef struct {
    bool prepared;
    char bodies[CR_STDRUN_PROCEDURES][4096]; /* the installed text, from the parentheses on */
    /* A procedure keeps its symbol when it is defined again, and a look-up takes longer than a small step. */
    const Symbol *in_use[CR_STDRUN_PROCEDURES], *stock[CR_STDRUN_PROCEDURES], *ours;
} cr_stdrun_state;

/* The hoc functions that the first call of cr_stdrun_install registers. */
#define CR_STDRUN_FUNCTIONS "corerun_offer", "corerun_end", "corerun_plots"

/* How continuerun goes on. The bare loop takes the same steps without step(), advance() and Plot(), which
 * can cost a small model a third of its time. */
typedef enum { CR_STOCK_LOOP = 0, CR_RUN_IS_DONE = 1, CR_BARE_LOOP = 2 } cr_way_on;

/* Replaces nothing until stdrun.hoc has been loaded, nor if the script has a continuerun of its own. `offer`
 * gets the time, the address of nstep_steprun, the number of graphs and using_cvode_, and returns a
 * cr_way_on; `end` is called after it either way. */
cr_status cr_stdrun_install(nrn_plain_function *offer, nrn_plain_function *end, cr_error *err);
void cr_stdrun_remove(void);
bool cr_stdrun_has_foreign_continuerun(void);

/* Whether a procedure of this name is on hoc's stack. */
bool cr_hoc_is_inside(const char *procedure);

/* The name of a procedure that continuerun calls at every step and that the script has replaced, or NULL. */
const char *cr_stdrun_replaced_procedure(void);
