/* Who took a script's steps, for the line with which `python -m corerun` ends. The counts are in a file in
 * memory that the script's workers share. Nothing is counted until one of the first two calls has succeeded,
 * and then only by the first rank. */
#pragma once

#include "coreengine/options.h"

/* `descriptor` is an empty file for the first, which prints the line when the process exits. */
void cr_tally_begin(int descriptor);
void cr_tally_join(int descriptor);

void cr_tally_engine(int64_t steps, double seconds, cr_device device);
void cr_tally_in_place(int64_t steps);
void cr_tally_neuron(int64_t steps);
void cr_tally_reason(const char *reason); /* why the engine does not take steps; the first one is kept */
