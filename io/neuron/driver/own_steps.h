/* The steps that a script asks for one at a time: fadvance, wherever it is called, and batch_run. The engine
 * takes them and keeps the model in between, or else they are taken in place. */
#pragma once

#include "io/neuron/abi/library.h"

/* These stand in for NEURON's functions, which they are given. */
void cr_own_fadvance(nrn_plain_function *neurons);
void cr_own_batch_run(nrn_plain_function *neurons);
double cr_own_solve(double (*neurons)(void *), void *cvode);
