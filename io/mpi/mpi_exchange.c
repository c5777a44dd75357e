/* The exchange between ranks, on MPI.
 *
 * A gather is usually one non-blocking collective, which runs while the engine computes: each rank sends a
 * slot that holds its message's length and, if there is room, the message. Longer messages take a second
 * round. Every rank sees every length, so all resize the slot alike, and all see one rank's lack of memory.
 * Counts are in words of 8 bytes, which aligns the messages and lets MPI's int reach 16 GB. */
#include "io/mpi/mpi_exchange.h"

#include "io/mpi/mpi_library.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum {
    MIN_SLOT = 32,
    MAX_SLOT = 4096,         /* beyond this a second round costs little in comparison */
    ALL_SLOTS = 1 << 20,     /* the most for all ranks together */
    ROUNDS_PER_REVIEW = 128, /* how soon a slot shrinks after a burst */
    THREAD_SERIALIZED = 2    /* in both ABIs */
};

#define NO_MEMORY UINT64_MAX /* in place of a length */

typedef struct {
    uint64_t *words;
    size_t capacity;
} buffer;

typedef struct {
    cr_exchange exchange;
    cr_mpi mpi;
    cr_mpi_handle communicator, request;
    bool pending, finalize;
    int slot, max_slot, recent_need, rounds;
    uint64_t *my_slot, *slots;
    buffer my_long, all_long; /* messages that do not fit a slot */
    size_t agreed_capacity;   /* what every rank has in all_long */
    int *counts, *offsets;
} mpi_exchange;

static size_t words_for(uint64_t bytes)
{
    return (size_t)(bytes / 8 + (bytes % 8 != 0));
}

static bool reserve(buffer *room, size_t words)
{
    if (words <= room->capacity)
        return true;
    uint64_t *larger = calloc(words, sizeof *larger);
    if (!larger)
        return false;
    free(room->words);
    *room = (buffer){larger, words};
    return true;
}

static bool fits_slot(const mpi_exchange *self, uint64_t bytes)
{
    return words_for(bytes) < (size_t)self->slot;
}

static cr_status start_round(mpi_exchange *self, const uint64_t *mine, int words, uint64_t *all,
                             cr_error *err)
{
    const cr_mpi *mpi = &self->mpi;
    int result = mpi->Iallgather(mine, words, mpi->uint64, all, words, mpi->uint64, self->communicator,
                                 &self->request);
    self->pending = result == 0;
    return cr_mpi_check(mpi, result, "sending", err);
}

/* MPI_Wait would keep its core. The awaited rank may need it, while a compiler or a leader's threads take
 * others. */
static cr_status finish_round(mpi_exchange *self, cr_error *err)
{
    const cr_mpi *mpi = &self->mpi;
    int result = 0, is_done = 0;
    self->pending = false;
    if (!mpi->Test)
        result = mpi->Wait(&self->request, mpi->no_status);
    while (mpi->Test && (result = mpi->Test(&self->request, &is_done, mpi->no_status)) == 0 && !is_done)
        sched_yield();
    return cr_mpi_check(mpi, result, "receiving", err);
}

static cr_status gather_begin(void *context, const void *mine, size_t bytes, cr_error *err)
{
    mpi_exchange *self = context;
    if (self->pending)
        return cr_error_set(err, CR_ERR_EXCHANGE, "an exchange was begun while another was under way");
    self->my_slot[0] = bytes;
    if (!fits_slot(self, bytes)) {
        if (reserve(&self->my_long, words_for(bytes)))
            memcpy(self->my_long.words, mine, bytes);
        else
            self->my_slot[0] = NO_MEMORY;
    } else if (bytes) {
        memcpy(self->my_slot + 1, mine, bytes);
    }
    return start_round(self, self->my_slot, self->slot, self->slots, err);
}

static cr_status lack_of_memory(const mpi_exchange *self, int rank, cr_error *err)
{
    return cr_error_set(err, rank == self->exchange.rank ? CR_ERR_MEMORY : CR_ERR_EXCHANGE,
                        "rank %d has not enough host memory for the exchange", rank);
}

/* Grows the buffer for long messages on all ranks. They tell each other whether they could, so that none is
 * left waiting in the second round. */
static cr_status grow_together(mpi_exchange *self, size_t words, cr_error *err)
{
    if (words <= self->agreed_capacity)
        return CR_OK;
    words += words / 4;
    uint64_t grown = reserve(&self->all_long, words), all_grown[self->exchange.size];
    CR_TRY(start_round(self, &grown, 1, all_grown, err));
    CR_TRY(finish_round(self, err));
    for (int rank = 0; rank < self->exchange.size; rank++)
        if (!all_grown[rank])
            return lack_of_memory(self, rank, err);
    self->agreed_capacity = words;
    return CR_OK;
}

static cr_status gather_long(mpi_exchange *self, const void **messages, const size_t *bytes, cr_error *err)
{
    size_t total = 0;
    for (int rank = 0; rank < self->exchange.size; rank++) {
        size_t words = fits_slot(self, bytes[rank]) ? 0 : words_for(bytes[rank]);
        if (words > (size_t)INT_MAX - total)
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "one exchange between the ranks exceeds MPI's 16 GB");
        self->counts[rank] = (int)words;
        self->offsets[rank] = (int)total;
        total += words;
    }
    if (!total)
        return CR_OK;
    CR_TRY(grow_together(self, total, err));
    for (int rank = 0; rank < self->exchange.size; rank++)
        if (self->counts[rank])
            messages[rank] = self->all_long.words + self->offsets[rank];
    const cr_mpi *mpi = &self->mpi;
    int result =
        mpi->Allgatherv(self->my_long.words, self->counts[self->exchange.rank], mpi->uint64,
                        self->all_long.words, self->counts, self->offsets, mpi->uint64, self->communicator);
    return cr_mpi_check(mpi, result, "exchanging long messages", err);
}

static void resize_slot(mpi_exchange *self, const size_t *bytes)
{
    for (int rank = 0; rank < self->exchange.size; rank++) {
        size_t need = 1 + words_for(bytes[rank]);
        if (need <= (size_t)self->max_slot && (int)need > self->recent_need)
            self->recent_need = (int)need;
    }
    bool review = ++self->rounds == ROUNDS_PER_REVIEW;
    if (review || self->recent_need > self->slot) {
        int slot = MIN_SLOT + self->recent_need + self->recent_need / 4;
        self->slot = slot < self->max_slot ? slot : self->max_slot;
    }
    if (review)
        self->rounds = self->recent_need = 0;
}

static cr_status gather_end(void *context, const void **messages, size_t *bytes, cr_error *err)
{
    mpi_exchange *self = context;
    if (!self->pending)
        return cr_error_set(err, CR_ERR_EXCHANGE, "an exchange was awaited that had not begun");
    CR_TRY(finish_round(self, err));
    for (int rank = 0; rank < self->exchange.size; rank++) {
        const uint64_t *slot = self->slots + (size_t)rank * (size_t)self->slot;
        if (slot[0] == NO_MEMORY)
            return lack_of_memory(self, rank, err);
        bytes[rank] = slot[0];
        messages[rank] = slot + 1;
    }
    CR_TRY(gather_long(self, messages, bytes, err));
    resize_slot(self, bytes);
    return CR_OK;
}

/* Finds this rank's number on its machine, by which the GPUs are shared out. A subworld cannot ask its
 * neighbours, which may be busy with other work, so it takes the rank in the whole job: launchers number a
 * machine's ranks in a row. */
static int find_node_rank(mpi_exchange *self)
{
    const cr_mpi *mpi = &self->mpi;
    int world_size = 0, result = mpi->Comm_size(mpi->world, &world_size);
    if (result != 0 || world_size != self->exchange.size)
        return result ? result : mpi->Comm_rank(mpi->world, &self->exchange.node_rank);
    cr_mpi_handle node = 0;
    result = mpi->Comm_split_type(self->communicator, mpi->shared_memory, 0, mpi->no_info, &node);
    if (result == 0)
        result = mpi->Comm_rank(cr_mpi_handle_at(mpi, &node), &self->exchange.node_rank);
    return result ? result : mpi->Comm_free(&node);
}

static cr_status size_up(mpi_exchange *self, cr_error *err)
{
    const cr_mpi *mpi = &self->mpi;
    CR_TRY(
        cr_mpi_check(mpi, mpi->Comm_rank(self->communicator, &self->exchange.rank), "finding the rank", err));
    CR_TRY(cr_mpi_check(mpi, mpi->Comm_size(self->communicator, &self->exchange.size), "counting the ranks",
                        err));
    int size = self->exchange.size, share = ALL_SLOTS / size;
    self->slot = MIN_SLOT;
    self->max_slot = share > MAX_SLOT ? MAX_SLOT : share < MIN_SLOT ? MIN_SLOT : share;
    self->my_slot = calloc(((size_t)size + 1) * (size_t)self->max_slot, sizeof *self->my_slot);
    self->counts = calloc(2 * (size_t)size, sizeof *self->counts);
    if (!self->my_slot || !self->counts)
        return lack_of_memory(self, self->exchange.rank, err);
    self->slots = self->my_slot + self->max_slot;
    self->offsets = self->counts + size;
    return CR_OK;
}

/* Takes over the communicator that MPI has written to `handle`. After a failure MPI is not finalised, which
 * would wait for ranks that know nothing of it. */
static cr_status take_over(const cr_mpi *mpi, cr_mpi_handle handle, cr_exchange **out, cr_error *err)
{
    mpi_exchange *self = calloc(1, sizeof *self);
    if (!self)
        return cr_error_set(err, CR_ERR_MEMORY, "not enough host memory for the exchange");
    self->exchange = (cr_exchange){.context = self,
                                   .gather_begin = gather_begin,
                                   .gather_end = gather_end,
                                   .close = cr_mpi_exchange_close};
    self->mpi = *mpi;
    self->communicator = cr_mpi_handle_at(mpi, &handle);
    cr_status status = size_up(self, err);
    if (status == CR_OK)
        *out = &self->exchange;
    else
        cr_mpi_exchange_close(&self->exchange);
    return status;
}

static cr_status split(void *context, bool joins, cr_exchange **out, cr_error *err)
{
    const mpi_exchange *self = context;
    const cr_mpi *mpi = &self->mpi;
    cr_mpi_handle part = 0;
    *out = NULL;
    CR_TRY(
        cr_mpi_check(mpi, mpi->Comm_split(self->communicator, joins, 0, &part), "dividing the ranks", err));
    if (!joins)
        return cr_mpi_check(mpi, mpi->Comm_free(&part), "dividing the ranks", err);
    CR_TRY(take_over(mpi, part, out, err));
    (*out)->node_rank = self->exchange.node_rank;
    return CR_OK;
}

static cr_status create(const cr_mpi *mpi, cr_mpi_handle communicator, bool finalize, cr_exchange **out,
                        cr_error *err)
{
    cr_mpi_handle copy = 0;
    cr_exchange *exchange = NULL;
    CR_TRY(cr_mpi_check(mpi, mpi->Comm_dup(communicator, &copy), "duplicating the communicator", err));
    CR_TRY(take_over(mpi, copy, &exchange, err));
    mpi_exchange *self = exchange->context;
    cr_status status = cr_mpi_check(mpi, find_node_rank(self), "finding the ranks of this machine", err);
    if (status != CR_OK) {
        cr_mpi_exchange_close(exchange);
        return status;
    }
    self->finalize = finalize;
    exchange->split = mpi->Comm_split ? split : NULL;
    *out = exchange;
    return CR_OK;
}

static bool has_ended(const cr_mpi *mpi)
{
    int ended = 0;
    return mpi->Finalized(&ended) != 0 || ended;
}

cr_status cr_mpi_exchange_open(const char *library, bool finalize, cr_exchange **out, cr_error *err)
{
    *out = NULL;
    cr_mpi mpi;
    int running = 0, provided = 0, size = 0;
    CR_TRY(cr_mpi_load(library, err));
    CR_TRY(cr_mpi_bind(&mpi, err));
    if (has_ended(&mpi))
        return cr_error_set(err, CR_ERR_EXCHANGE, "MPI has been finalised, and cannot start again");
    mpi.Initialized(&running);
    if (!running)
        CR_TRY(
            cr_mpi_check(&mpi, mpi.Init_thread(NULL, NULL, THREAD_SERIALIZED, &provided), "starting", err));
    CR_TRY(cr_mpi_check(&mpi, mpi.Comm_size(mpi.world, &size), "counting the ranks", err));
    CR_TRY(cr_mpi_check_launcher(size, err));
    return create(&mpi, mpi.world, finalize && !running, out, err);
}

cr_status cr_mpi_exchange_attach(const void *communicator, cr_exchange **out, cr_error *err)
{
    *out = NULL;
    cr_mpi mpi;
    int running = 0;
    CR_TRY(cr_mpi_bind(&mpi, err));
    mpi.Initialized(&running);
    if (!running || has_ended(&mpi))
        return cr_error_set(err, CR_ERR_EXCHANGE, "MPI is not running");
    if (!communicator)
        return cr_error_set(err, CR_ERR_EXCHANGE, "MPI is running, but its communicator was not found");
    return create(&mpi, cr_mpi_handle_at(&mpi, communicator), false, out, err);
}

void cr_mpi_exchange_close(cr_exchange *exchange)
{
    if (!exchange)
        return;
    mpi_exchange *self = exchange->context;
    if (!has_ended(&self->mpi)) {
        if (self->pending)
            finish_round(self, &(cr_error){0});
        self->mpi.Comm_free(&self->communicator);
        if (self->finalize)
            self->mpi.Finalize();
    }
    free(self->my_slot);
    free(self->counts);
    free(self->my_long.words);
    free(self->all_long.words);
    free(self);
}
