/* A channel is a Unix socket with an abstract name. It has buffers of its own, since fflush(NULL) would wait
 * for a thread that is reading from a FILE. */
#include "coreengine/base/channel.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { BUFFER = 1 << 14 }; /* bytes; longer pieces pass it by */

struct cr_channel {
    int socket;
    pid_t owner;
    atomic_bool is_broken;
    size_t unsent;    /* bytes in `outgoing` */
    size_t next, end; /* of the unread bytes in `incoming` */
    char outgoing[BUFFER], incoming[BUFFER];
};

static struct sockaddr_un address_of(uint64_t name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "corerun-%016" PRIx64, name);
    return address;
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

int cr_channel_listen(uint64_t name)
{
    struct sockaddr_un address = address_of(name);
    int listener = new_socket();
    if (listener < 0 || (bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
                         listen(listener, SOMAXCONN) == 0))
        return listener;
    close(listener);
    return -1;
}

/* An abstract name has no permissions, so each end checks the other. */
static bool leads_to_own_user(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid())
        return true;
    errno = EACCES;
    return false;
}

/* Closes the socket if it fails. */
static cr_channel *channel_on(int socket, bool is_connected)
{
    bool is_usable = is_connected && leads_to_own_user(socket) && ioctl(socket, FIONBIO, &(int){0}) == 0;
    cr_channel *channel = is_usable ? calloc(1, sizeof *channel) : NULL;
    if (!channel) {
        close(socket);
        return NULL;
    }
    channel->socket = socket;
    channel->owner = getpid();
    return channel;
}

cr_channel *cr_channel_connect(uint64_t name)
{
    struct sockaddr_un address = address_of(name);
    int socket = new_socket();
    return socket < 0 ? NULL
                      : channel_on(socket, connect(socket, (struct sockaddr *)&address, sizeof address) == 0);
}

cr_channel *cr_channel_accept(int listener)
{
    cr_channel *channel = NULL;
    for (int socket; !channel && (socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        channel = channel_on(socket, true);
    return channel;
}

void cr_channel_close(cr_channel *channel)
{
    if (!channel)
        return;
    if (channel->owner == getpid()) /* or a forked child's copy of the socket would keep it open */
        cr_channel_break(channel);
    close(channel->socket);
    free(channel);
}

void cr_channel_break(cr_channel *channel)
{
    channel->is_broken = true;
    shutdown(channel->socket, SHUT_RDWR);
}

bool cr_channel_is_broken(const cr_channel *channel)
{
    return channel->is_broken;
}

cr_status cr_channel_check(const cr_channel *channel, cr_error *err)
{
    return channel->is_broken ? cr_error_set(err, CR_ERR_EXCHANGE, "another rank has broken off") : CR_OK;
}

/* The bytes that a call of send or recv has moved. */
static size_t moved(cr_channel *channel, ssize_t result)
{
    if (result == 0 || (result < 0 && errno != EINTR))
        cr_channel_break(channel);
    return result > 0 ? (size_t)result : 0;
}

static void send_now(cr_channel *channel, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size && !channel->is_broken;)
        done += moved(channel, send(channel->socket, bytes + done, size - done, MSG_NOSIGNAL));
}

void cr_channel_flush(cr_channel *channel)
{
    send_now(channel, channel->outgoing, channel->unsent);
    channel->unsent = 0;
}

void cr_channel_send(cr_channel *channel, const void *bytes, size_t size)
{
    if (size > BUFFER - channel->unsent)
        cr_channel_flush(channel);
    if (size > BUFFER) {
        send_now(channel, bytes, size);
    } else if (size) {
        memcpy(channel->outgoing + channel->unsent, bytes, size);
        channel->unsent += size;
    }
}

void cr_channel_receive(cr_channel *channel, void *bytes, size_t size)
{
    size_t done = 0;
    while (done < size && !channel->is_broken) {
        size_t left = size - done, unread = channel->end - channel->next;
        if (unread) {
            size_t taken = unread < left ? unread : left;
            memcpy((char *)bytes + done, channel->incoming + channel->next, taken);
            channel->next += taken;
            done += taken;
        } else if (left >= BUFFER) {
            done += moved(channel, recv(channel->socket, (char *)bytes + done, left, 0));
        } else {
            channel->next = 0;
            channel->end = moved(channel, recv(channel->socket, channel->incoming, BUFFER, 0));
        }
    }
    if (done < size)
        memset(bytes, 0, size);
}

void *cr_channel_receive_items(cr_channel *channel, cr_arena *arena, size_t count, size_t size)
{
    void *items = cr_arena_alloc(arena, count, size);
    if (items)
        cr_channel_receive(channel, items, count * size);
    else
        cr_channel_break(channel);
    return items;
}
