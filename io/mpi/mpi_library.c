/* Loads an MPI library, tells its ABI, and binds its calls and constants. */
#include "io/mpi/mpi_library.h"

#include "coreengine/base/dlsym_table.h"
#include "coreengine/base/files.h"
#include "coreengine/comm/launcher.h"

#include <stdlib.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "MPICH reads a handle from the start of ours");

#define CALL(name) CR_SYMBOL(cr_mpi, name, "MPI_" #name)

static const cr_symbol calls[] = {
    CALL(Init_thread), CALL(Initialized),     CALL(Finalize),  CALL(Finalized), CALL(Error_string),
    CALL(Comm_dup),    CALL(Comm_split_type), CALL(Comm_free), CALL(Comm_rank), CALL(Comm_size),
    CALL(Iallgather),  CALL(Allgatherv),      CALL(Wait),      {NULL, 0}};

enum { MAX_VERSION_TEXT = 8192, MAX_ERROR_TEXT = 1024 }; /* the larger of the two ABIs' */

/* Open MPI's plug-ins need its symbols in the global scope. */
static bool load(const char *name)
{
    return dlopen(name, RTLD_NOW | RTLD_GLOBAL) != NULL;
}

static bool load_open_mpi(void)
{
    return load("libmpi.so.40");
}

static bool load_mpich(void)
{
    return load("libmpi.so.12") || load("libmpich.so.12") || load("libmpi_cray.so.12");
}

cr_status cr_mpi_load(const char *library, cr_error *err)
{
    if (dlsym(RTLD_DEFAULT, "MPI_Initialized"))
        return CR_OK;
    if (library)
        return load(library) ? CR_OK : cr_error_set(err, CR_ERR_EXCHANGE, "cannot load MPI: %s", dlerror());
    bool by_mpich = cr_environment("PMI_SIZE") && !cr_environment("OMPI_COMM_WORLD_SIZE");
    if ((by_mpich && load_mpich()) || load_open_mpi() || load_mpich() || load("libmpi.so"))
        return CR_OK;
    return cr_error_set(
        err, CR_ERR_EXCHANGE,
        "no MPI library is on the library path: install Open MPI or MPICH, or name its libmpi.so "
        "with --mpi-lib");
}

static cr_status take_mpich_constants(cr_mpi *mpi, cr_error *err)
{
    static const char *const family[] = {"MPICH", "MVAPICH", "Intel(R) MPI", "ParaStation"};
    char version[MAX_VERSION_TEXT] = "";
    int length = 0;
    int (*get_version)(char *, int *) =
        (int (*)(char *, int *))dlsym(RTLD_DEFAULT, "MPI_Get_library_version");
    if (get_version)
        get_version(version, &length);
    bool known = false;
    for (size_t i = 0; i < sizeof family / sizeof *family; i++)
        known = known || strstr(version, family[i]);

    /* MPICH also builds a library with the standard's ABI, whose handles differ. */
    int (*get_abi)(int *, int *) = (int (*)(int *, int *))dlsym(RTLD_DEFAULT, "MPI_Abi_get_version");
    int major = -1, minor = -1;
    if (get_abi)
        get_abi(&major, &minor);
    if (!known || major > 0)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "this MPI has neither Open MPI's ABI nor MPICH's: %.*s",
                            (int)strcspn(version, "\n"), version);
    mpi->world = 0x44000000;
    mpi->uint64 = 0x4c00083e;
    mpi->no_info = 0x1c000000;
    mpi->shared_memory = 1;
    mpi->no_status = (void *)1;
    return CR_OK;
}

cr_status cr_mpi_bind(cr_mpi *mpi, cr_error *err)
{
    *mpi = (cr_mpi){0};
    const char *missing = cr_symbols_bind(RTLD_DEFAULT, calls, mpi);
    if (missing)
        return cr_error_set(err, CR_ERR_EXCHANGE, "no library of MPI 3 or later is loaded: %s is missing",
                            missing);
    cr_symbols_bind(RTLD_DEFAULT, (const cr_symbol[]){CALL(Comm_split), CALL(Test), {NULL, 0}}, mpi);
    mpi->world = (cr_mpi_handle)dlsym(RTLD_DEFAULT, "ompi_mpi_comm_world");
    mpi->uint64 = (cr_mpi_handle)dlsym(RTLD_DEFAULT, "ompi_mpi_uint64_t");
    mpi->no_info = (cr_mpi_handle)dlsym(RTLD_DEFAULT, "ompi_mpi_info_null");
    mpi->is_open_mpi = mpi->world && mpi->uint64 && mpi->no_info;
    return mpi->is_open_mpi ? CR_OK : take_mpich_constants(mpi, err);
}

cr_mpi_handle cr_mpi_handle_at(const cr_mpi *mpi, const void *address)
{
    if (mpi->is_open_mpi) {
        cr_mpi_handle pointer;
        memcpy(&pointer, address, sizeof pointer);
        return pointer;
    }
    int number;
    memcpy(&number, address, sizeof number);
    return number;
}

cr_status cr_mpi_check(const cr_mpi *mpi, int result, const char *what, cr_error *err)
{
    if (result == 0)
        return CR_OK;
    char text[MAX_ERROR_TEXT] = "";
    int length = 0;
    mpi->Error_string(result, text, &length);
    return cr_error_set(err, CR_ERR_EXCHANGE, "MPI failed while %s: %s", what, text);
}

cr_status cr_mpi_check_launcher(int world_size, cr_error *err)
{
    if (world_size > 1 || cr_launched_ranks() == 1)
        return CR_OK;
    return cr_error_set(
        err, CR_ERR_EXCHANGE,
        "%d ranks were launched, but the MPI library sees only this one: it is not the launcher's. "
        "Name the launcher's libmpi.so with --mpi-lib, or give srun the --mpi that the library has",
        cr_launched_ranks());
}
