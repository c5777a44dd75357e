/* The corerun command. */
#include "coreengine/base/warning.h"
#include "coreengine/comm/collective.h"
#include "coreengine/comm/launcher.h"
#include "corerun.h"
#include "io/cli/commands.h"
#include "io/mpi/mpi_exchange.h"
#include "io/simulation/standalone.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { EXIT_DONE, EXIT_VERDICT, EXIT_ERROR, EXIT_INTERRUPTED };

static int print_help(bool asked)
{
    FILE *out = asked ? stdout : stderr;
    fputs("usage: corerun -d DIR -e TSTOP -o OUT [FLAGS]      run a model\n"
          "       corerun info DIR                            describe a model and its plan\n"
          "       corerun convert SOURCE TARGET [--mod DIR]   write a model as an HDF5 dataset\n"
          "       corerun compare A B                         compare two spike files\n"
          "       corerun check MOD...                        say whether MOD files can run\n"
          "       corerun compile -d DIR [--target NAME]      fill the cache ahead of a job\n"
          "       corerun doctor [--gpu]                      say whether this machine can run\n"
          "       corerun flags                               say which ways in obey each flag\n\n",
          out);
    cr_settings_print_help(out);
    return asked ? EXIT_DONE : EXIT_ERROR;
}

/* Messages quote files that may be anyone's, so a terminal must not obey them. */
static int fail(const cr_error *err)
{
    char plain[sizeof err->message] = "";
    for (size_t k = 0; err->message[k]; k++) {
        unsigned char c = (unsigned char)err->message[k];
        plain[k] = (char)((c < ' ' && c != '\n' && c != '\t') || c == 127 ? '?' : c);
    }
    fprintf(stderr, "corerun: %s\n", plain);
    struct rusage usage;
    if (err->status == CR_ERR_MEMORY && strstr(plain, "host") && getrusage(RUSAGE_SELF, &usage) == 0)
        fprintf(stderr,
                "corerun: the process had used %.0f MB by then; with --mpi, ranks share the model out\n",
                1024e-6 * (double)usage.ru_maxrss);
    return EXIT_ERROR;
}

/* Without --mpi every rank would run the whole model and write the same files. */
static void warn_of_launcher(void)
{
    if (cr_launched_ranks() > 1)
        cr_warn("one of %d MPI ranks, but without --mpi each runs the whole model", cr_launched_ranks());
}

static cr_status run_model(const cr_settings *settings, const cr_exchange *exchange, const char *command,
                           bool *interrupted, cr_error *err)
{
    if (!command)
        return cr_standalone_run(settings, exchange, interrupted, err);
    return (strcmp(command, "convert") == 0 ? cr_command_convert : cr_command_compile)(settings, exchange,
                                                                                       err);
}

static int run_ranks(const cr_settings *settings, const char *command)
{
    cr_error err;
    cr_exchange *exchange = NULL;
    bool interrupted = false;
    cr_status status = CR_OK;
    if (settings->mpi)
        status = cr_mpi_exchange_open(settings->mpi_lib, !settings->skip_mpi_finalize, &exchange, &err);
    else
        warn_of_launcher();
    if (status == CR_OK)
        status = run_model(settings, exchange, command, &interrupted, &err);
    if (status != CR_OK && cr_rank(exchange) == 0)
        fail(&err);
    cr_mpi_exchange_close(exchange);
    return status != CR_OK ? EXIT_ERROR : interrupted ? EXIT_INTERRUPTED : EXIT_DONE;
}

static int dispatch(cr_settings *settings)
{
    /* compile and doctor take the flags of the run that they are for. */
    static const struct {
        const char *name;
        cr_way way;
        cr_status (*judge)(const cr_settings *settings, bool *passed, cr_error *err);
    } commands[] = {{"convert", CR_WAY_CONVERT, NULL},
                    {"compile", CR_WAY_RUN, NULL},
                    {"info", CR_WAY_INFO, NULL},
                    {"check", CR_WAY_CHECK, cr_command_check},
                    {"doctor", CR_WAY_RUN, cr_command_doctor},
                    {"compare", CR_WAY_COMPARE, cr_command_compare},
                    {NULL, CR_WAY_RUN, NULL}};
    cr_error err;
    const char *name = settings->arguments.count ? *settings->arguments.items++ : NULL;
    settings->arguments.count -= name != NULL;
    if (name && strcmp(name, "flags") == 0) {
        cr_settings_print_ways(stdout);
        return EXIT_DONE;
    }
    size_t k = 0;
    while (commands[k].name && !(name && strcmp(name, commands[k].name) == 0))
        k++;
    if (name && !commands[k].name) {
        cr_error_format(
            &err, CR_ERR_INPUT,
            "'%s' is not info, convert, compare, check, compile or doctor; a model is run with -d DIR", name);
        return fail(&err);
    }
    if (cr_settings_finish(settings, commands[k].way, &err) != CR_OK)
        return fail(&err);
    settings->engine.starts_quickly = !name && settings->gpu;
    if (!commands[k].judge && commands[k].way != CR_WAY_INFO)
        return run_ranks(settings, name);
    bool passed = true;
    cr_status status =
        commands[k].judge ? commands[k].judge(settings, &passed, &err) : cr_command_info(settings, &err);
    fflush(stdout);
    return status != CR_OK ? fail(&err) : passed ? EXIT_DONE : EXIT_VERDICT;
}

int main(int argc, char **argv)
{
    cr_settings settings;
    cr_error err;
    int result = EXIT_DONE;
    signal(SIGXFSZ, SIG_IGN);
#ifdef M_MMAP_THRESHOLD
    mallopt(M_MMAP_THRESHOLD, 1 << 20); /* or glibc raises it, and keeps the memory that loading has freed */
#endif
    if (argc == 4 && strcmp(argv[1], "tune") == 0)
        return cr_command_tune(argv[2], argv[3], &err) == CR_OK ? EXIT_DONE : fail(&err);
    cr_settings_init(&settings);
    if (cr_settings_parse(&settings, argc - 1, (const char *const *)argv + 1, &err) != CR_OK)
        result = fail(&err);
    else if (settings.help || argc < 2)
        result = print_help(settings.help);
    else if (settings.version)
        printf("corerun %s\n", cr_version());
    else
        result = dispatch(&settings);
    cr_settings_release(&settings);
    return result;
}
