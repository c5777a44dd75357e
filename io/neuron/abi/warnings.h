#ifndef CR_NEURON_ABI_WARNINGS_H
#define CR_NEURON_ABI_WARNINGS_H

/* Passes each different message on once, to the handler or else to stderr. */
void cr_session_warn(const char *message);
void cr_session_set_warning_handler(void (*handler)(const char *message));

#endif
