/* A stream of bytes in both directions, between two of one user's processes on one machine.
 *
 * A failure breaks the channel for both ends, so neither is left waiting. What is sent after that is dropped,
 * and what is received is zeros: a group of calls needs one cr_channel_check. */
#pragma once

#include "coreengine/base/arena.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct cr_channel cr_channel;

/* A socket for others to connect to by `name`, or -1. The caller closes it. It makes no file. */
int cr_channel_listen(uint64_t name);

/* Neither waits: a connection can be made before it is accepted. NULL, with errno set, if there is none. */
cr_channel *cr_channel_connect(uint64_t name);
cr_channel *cr_channel_accept(int listener);
void cr_channel_close(cr_channel *channel); /* accepts NULL */

/* One thread may send while another receives. What is sent may wait for a flush. */
void cr_channel_send(cr_channel *channel, const void *bytes, size_t size);
void cr_channel_flush(cr_channel *channel);
void cr_channel_receive(cr_channel *channel, void *bytes, size_t size);

/* Into new room from the arena. If there is none it returns NULL, and breaks the channel. */
void *cr_channel_receive_items(cr_channel *channel, cr_arena *arena, size_t count, size_t size);

void cr_channel_break(cr_channel *channel); /* from any thread */
bool cr_channel_is_broken(const cr_channel *channel);

/* CR_ERR_EXCHANGE if it is broken. */
cr_status cr_channel_check(const cr_channel *channel, cr_error *err);

#define CR_SEND(channel, value) cr_channel_send((channel), &(value), sizeof(value))
#define CR_RECEIVE(channel, value) cr_channel_receive((channel), &(value), sizeof(value))
