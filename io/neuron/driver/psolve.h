/* How NEURON's psolve begins: from which time, and when it does not run at all. */
#pragma once

#include "io/neuron/driver/stop_rule.h"

/* The steps that psolve(tstop) takes. Where NEURON would ignore a new value of hoc's t, puts the old back. */
cr_stop_rule cr_psolve_begin(double tstop);

/* Whether NEURON's own psolve would raise an error, or stop almost at once. Such a call is left to it. */
bool cr_psolve_ends_early(double tstop);
