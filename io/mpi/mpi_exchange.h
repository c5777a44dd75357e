/* A cr_exchange on MPI. MPI is loaded at run time: building needs none, and one build serves Open MPI and
 * the libraries that share MPICH's ABI. */
#pragma once

#include "coreengine/comm/exchange.h"

#include <stdbool.h>

/* Collective over the whole job. Uses the process's MPI if it has one, else loads `library` or, if that is
 * NULL, the system's; and initialises it unless someone has. With `finalize`, an MPI that this call
 * initialised ends at cr_mpi_exchange_close. */
cr_status cr_mpi_exchange_open(const char *library, bool finalize, cr_exchange **out, cr_error *err);

/* Collective over a communicator of the MPI that the process already runs, which is duplicated.
 * `communicator` is the address of an MPI_Comm, such as NEURON's nrnmpi_comm. */
cr_status cr_mpi_exchange_attach(const void *communicator, cr_exchange **out, cr_error *err);

/* Collective, unless MPI has ended. Accepts NULL. */
void cr_mpi_exchange_close(cr_exchange *exchange);
