/* The few calls of MPI that the exchange needs, bound at run time to Open MPI or to MPICH's ABI. Each member
 * is MPI's call of that name, and returns 0 for success. */
#pragma once

#include "coreengine/base/error.h"

#include <stdbool.h>
#include <stdint.h>

/* A pointer in Open MPI and an int in MPICH. Both travel in one register or stack slot, so one prototype
 * serves; read a handle that MPI has written through cr_mpi_handle_at. */
typedef intptr_t cr_mpi_handle;

typedef struct {
    bool is_open_mpi;
    cr_mpi_handle world, uint64, no_info;
    int shared_memory; /* MPI_COMM_TYPE_SHARED */
    void *no_status;

    int (*Init_thread)(int *argc, char ***argv, int required, int *provided);
    int (*Initialized)(int *flag);
    int (*Finalize)(void);
    int (*Finalized)(int *flag);
    int (*Error_string)(int code, char *text, int *length);
    int (*Comm_dup)(cr_mpi_handle communicator, cr_mpi_handle *copy);
    int (*Comm_split_type)(cr_mpi_handle communicator, int type, int key, cr_mpi_handle info,
                           cr_mpi_handle *part);
    int (*Comm_free)(cr_mpi_handle *communicator);
    int (*Comm_rank)(cr_mpi_handle communicator, int *rank);
    int (*Comm_size)(cr_mpi_handle communicator, int *size);
    int (*Iallgather)(const void *mine, int count, cr_mpi_handle type, void *all, int count_each,
                      cr_mpi_handle all_type, cr_mpi_handle communicator, cr_mpi_handle *request);
    int (*Allgatherv)(const void *mine, int count, cr_mpi_handle type, void *all, const int *counts,
                      const int *offsets, cr_mpi_handle all_type, cr_mpi_handle communicator);
    int (*Wait)(cr_mpi_handle *request, void *status);
    /* These only save time, and are NULL if the library lacks them. */
    int (*Comm_split)(cr_mpi_handle communicator, int colour, int key, cr_mpi_handle *part);
    int (*Test)(cr_mpi_handle *request, int *is_done, void *status);
} cr_mpi;

/* Brings an MPI into the process for good, unless it has one: `library`, or else the launcher's kind. */
cr_status cr_mpi_load(const char *library, cr_error *err);

cr_status cr_mpi_bind(cr_mpi *mpi, cr_error *err); /* to the MPI that the process has */

cr_mpi_handle cr_mpi_handle_at(const cr_mpi *mpi, const void *address);

cr_status cr_mpi_check(const cr_mpi *mpi, int result, const char *what, cr_error *err);

/* Fails if another MPI's launcher started the process. Each process would then be a job of its own, and
 * simulate the whole model. */
cr_status cr_mpi_check_launcher(int world_size, cr_error *err);
