/* MOD text for the mechanisms built into NEURON, for datasets that carry none. Each has the fields of
 * NEURON's own, in the same order, and gives the same results to the last bit. None has VERBATIM code. */
#pragma once

/* NULL if `name` is not built in. `column_count` is NEURON's number of doubles per instance, or 0 if that is
 * not known: builds of NEURON differ in whether hh keeps its rates per instance. */
const char *cr_builtin_mod_text(const char *name, int column_count);
