/* Warnings. Like stderr, where they go is a setting of the whole process. */
#pragma once

void cr_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* From now on each different message is given once: a script runs the same model many times. */
void cr_warnings_give_once(void);

/* Sends the messages to `handler`, or for NULL to stderr, and forgets which have been given. */
void cr_warnings_set_handler(void (*handler)(const char *message));
