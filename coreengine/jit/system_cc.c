/* Finds the system's C compiler, and runs it on a kernel in a clean environment. */
#include "coreengine/jit/system_cc.h"

#include "coreengine/base/parallel.h"
#include "coreengine/jit/jit_common.h"
#include "coreengine/jit/process.h"

#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif

/* No option here changes a result. A kernel must define all that it calls, or it would bind to whatever
 * NEURON has loaded under that name. */
static const char our_options[] =
    "-std=gnu11 -O3 -fopenmp-simd -ffp-contract=off "
    "-fno-math-errno -fno-trapping-math -fno-semantic-interposition -fPIC -pipe "
    "-Werror=implicit-function-declaration -shared -Wl,-z,defs -Wl,-Bsymbolic";

static const char relaxed_aliasing_options[] = "-fno-strict-aliasing -fwrapv";
static const char fast_compile_options[] = "-Og -DCR_FAST_COMPILE";

/* These limit two searches that take GCC most of its time on the long code of a KINETIC scheme. */
static const char fast_gcc_options[] = "-Og -DCR_FAST_COMPILE --param=lra-max-considered-reload-pseudos=10 "
                                       "--param=max-cselib-memory-locations=10";

/* On x86, GCC otherwise leaves each inlined exp as one serial chain. It can run out of registers this way. */
static const char scheduling_options[] = "-fschedule-insns -fsched-pressure";

enum { MAX_ARGUMENTS = 96, MAX_PARTS = 8 };

/* Finds a program by its path or on the PATH. The PATH's relative entries are skipped, since the current
 * folder belongs to a model. */
static bool locate(const char *name, int length, cr_path *out)
{
    if (memchr(name, '/', (size_t)length))
        return cr_path_format(out, "%.*s", length, name) && cr_file_is_program(out->text);
    const char *folder = getenv("PATH");
    for (folder = folder ? folder : "/usr/local/bin:/usr/bin:/bin"; *folder;) {
        int span = (int)strcspn(folder, ":");
        if (*folder == '/' && cr_path_format(out, "%.*s/%.*s", span, folder, length, name) &&
            cr_file_is_program(out->text))
            return true;
        folder += span + (folder[span] == ':');
    }
    return false;
}

/* PyPI's ziglang, beside our package, has Clang and a linker. */
static bool locate_zig(cr_path *out)
{
    cr_path own;
    const char *folder = cr_own_folder(&own);
    return folder && cr_path_format(out, "%s/../ziglang/zig", folder) && cr_file_is_program(out->text);
}

static bool is_zig(const cr_system_cc *compiler)
{
    return strcmp(strrchr(compiler->program.text, '/'), "/zig") == 0;
}

cr_status cr_system_cc_find(cr_system_cc *out, cr_error *err)
{
    const char *chosen = cr_environment("CORERUN_CC");
    out->options = "";
    if (!chosen) {
        if (locate("cc", 2, &out->program) || locate("gcc", 3, &out->program) ||
            locate("clang", 5, &out->program) || locate_zig(&out->program))
            return CR_OK;
        return cr_error_set(
            err, CR_ERR_COMPILE,
            "no C compiler: corerun compiles mechanisms when it runs, and none of cc, gcc and "
            "clang is on the PATH. Install one, as by `pip install ziglang`, or name it in CORERUN_CC");
    }
    if (locate(chosen, (int)strlen(chosen), &out->program))
        return CR_OK;
    chosen += strspn(chosen, " ");
    int length = (int)strcspn(chosen, " ");
    out->options = chosen + length;
    if (locate(chosen, length, &out->program))
        return CR_OK;
    return cr_error_set(err, CR_ERR_COMPILE, "no C compiler: CORERUN_CC names '%.*s', which is not a program",
                        length, chosen);
}

void cr_system_cc_identify_target(const cr_system_cc *compiler, cr_digest *digest)
{
    cr_digest_add_text(digest, our_options);
    cr_digest_add_text(digest, compiler->jit.relaxed_aliasing ? relaxed_aliasing_options : "");
    cr_digest_add_text(digest, compiler->jit.fast_compile ? fast_compile_options : scheduling_options);
    cr_level_identify(compiler->level, digest);
}

void cr_system_cc_identify(const cr_system_cc *compiler, cr_digest *digest)
{
    struct stat info = {0};
    stat(compiler->program.text, &info);
    int64_t version[] = {info.st_size, info.st_mtime};
    cr_digest_add(digest, version, sizeof version);
    cr_digest_add_text(digest, compiler->program.text);
    cr_digest_add_text(digest, compiler->options);
#ifdef __GLIBC__
    cr_digest_add_text(digest, gnu_get_libc_version());
#endif
}

static bool sets(const char *entry, const char *name)
{
    size_t length = strlen(name);
    return strncmp(entry, name, length) == 0 && entry[length] == '=';
}

/* Whether an environment variable is hidden from the compiler: what a sanitiser, conda or another build has
 * set must not reach it. A compiler that is not the system's keeps the library path, which it may need to
 * start at all. */
static bool is_withheld(const char *entry, const char *program)
{
    static const char *const names[] = {
        "LD_PRELOAD",     "LD_AUDIT",        "LD_RUN_PATH",         "CPATH",
        "C_INCLUDE_PATH", "GCC_EXEC_PREFIX", "COMPILER_PATH",       "LC_ALL",
        "TMPDIR",         "GCC_COLORS",      "DEPENDENCIES_OUTPUT", "CCC_OVERRIDE_OPTIONS"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (sets(entry, names[i]))
            return true;
    bool of_system = strncmp(program, "/usr/bin/", 9) == 0 || strncmp(program, "/bin/", 5) == 0;
    return of_system && (sets(entry, "LD_LIBRARY_PATH") || sets(entry, "LIBRARY_PATH"));
}

static char **make_environment(const char *program, char *temporary)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    char **entries = (char **)calloc(count + 3, sizeof *entries);
    if (!entries)
        return NULL;
    char **next = entries;
    *next++ = "LC_ALL=C";
    *next++ = temporary;
    for (size_t i = 0; i < count; i++)
        if (!is_withheld(environ[i], program))
            *next++ = environ[i];
    return entries;
}

typedef struct {
    cr_path options, source, output, log, temporary;
    char *arguments[MAX_ARGUMENTS + MAX_PARTS];
    size_t source_at; /* among the arguments */
} command;

static bool is_clang(const cr_system_cc *compiler)
{
    cr_path real;
    return is_zig(compiler) ||
           (realpath(compiler->program.text, real.text) && strstr(strrchr(real.text, '/'), "clang"));
}

static const char *fast_options(const cr_system_cc *compiler)
{
    return is_clang(compiler) ? fast_compile_options : fast_gcc_options;
}

static const char *report_options(const cr_system_cc *compiler)
{
    return is_clang(compiler) ? "-g -Rpass=loop-vectorize -Rpass-missed=loop-vectorize"
                              : "-g -fopt-info-vec-optimized-missed";
}

static bool make_command(const cr_system_cc *compiler, const char *tuning, const char *folder, bool report,
                         command *out)
{
    if (!cr_path_format(&out->options, "%s %s%s %s %s %s %s", our_options,
                        compiler->processor ? "-march=" : "",
                        compiler->processor ? compiler->processor : cr_level_options(compiler->level),
                        compiler->jit.relaxed_aliasing ? relaxed_aliasing_options : "", tuning,
                        report ? report_options(compiler) : "", compiler->options) ||
        !cr_path_format(&out->source, "%s/kernel.c", folder) ||
        !cr_path_format(&out->output, "%s/kernel.so", folder) ||
        !cr_path_format(&out->log, "%s/kernel.log", folder) ||
        !cr_path_format(&out->temporary, "TMPDIR=%s", folder))
        return false;
    char *last[] = {"-I", (char *)folder, "-o", out->output.text, out->source.text, "-lm", NULL};
    size_t count = 0;
    out->arguments[count++] = (char *)compiler->program.text;
    if (is_zig(compiler)) {
        out->arguments[count++] = "cc";
        out->arguments[count++] = "-fno-sanitize=undefined";
    }
    char *rest = NULL;
    for (char *word = strtok_r(out->options.text, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        if (count + sizeof last / sizeof *last == MAX_ARGUMENTS) {
            errno = E2BIG;
            return false;
        }
        out->arguments[count++] = word;
    }
    memcpy((void *)&out->arguments[count], (const void *)last, sizeof last);
    out->source_at = count + 4;
    return true;
}

static int start(const command *what, char **environment, int lock, pid_t *child)
{
    return cr_process_start(what->arguments, environment, lock, what->log.text, child);
}

/* Waits for the compiler. If the process ignores SIGCHLD the status is lost; it then reads as success, and
 * the output decides. */
static int await(pid_t child)
{
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

/* Whether the library is complete. A linker writes the table of sections last. */
static bool is_whole_library(const cr_blob *code)
{
    ElfW(Ehdr) header;
    if (code->size < sizeof header)
        return false;
    memcpy(&header, code->bytes, sizeof header);
    return memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
           header.e_shoff + (size_t)header.e_shnum * header.e_shentsize <= code->size;
}

static void drop_folder_name(char *log, const char *folder)
{
    size_t length = strlen(folder);
    char *kept = log;
    while (*log) {
        if (strncmp(log, folder, length) == 0 && log[length] == '/')
            log += length + 1;
        else
            *kept++ = *log++;
    }
    *kept = '\0';
}

static cr_status explain(const command *what, const char *folder, int status, cr_error *err)
{
    const char *program = what->arguments[0];
    if (WIFSIGNALED(status))
        return cr_error_set(err, CR_ERR_COMPILE, "%s was stopped while compiling a kernel: %s", program,
                            strsignal(WTERMSIG(status)));
    cr_blob log;
    if (cr_file_read(what->log.text, &log))
        drop_folder_name(log.bytes, folder);
    cr_compile_failure(program, log.size ? log.bytes : "it made no library and gave no reason", err);
    free(log.bytes);
    return CR_ERR_COMPILE;
}

static cr_status run(const cr_system_cc *compiler, const char *tuning, const char *folder, bool report,
                     cr_blob *out, cr_error *err)
{
    *out = (cr_blob){0};
    command what;
    pid_t child = 0;
    char **environment = make_environment(compiler->program.text, what.temporary.text);
    if (!environment)
        return cr_error_set(err, CR_ERR_MEMORY, "not enough host memory to start the compiler");
    int failure =
        make_command(compiler, tuning, folder, report, &what) ? start(&what, environment, -1, &child) : -1;
    failure = failure < 0 ? errno : failure;
    free((void *)environment);
    if (failure)
        return cr_error_set(err, CR_ERR_COMPILE, "cannot start %s: %s", compiler->program.text,
                            strerror(failure));

    int status = await(child);
    return status == 0 && cr_system_cc_collect(folder, out) ? CR_OK : explain(&what, folder, status, err);
}

/* Starts the compiler on one part, which becomes `object`. Returns its process, or 0. */
static pid_t start_part(const cr_system_cc *compiler, const char *folder, int part, int parts,
                        cr_path *object)
{
    command what;
    char tuning[256];
    pid_t child = 0;
    snprintf(tuning, sizeof tuning, "%s -c -DCR_PARTS=%d -DCR_PART=%d", fast_options(compiler), parts, part);
    char **environment = make_environment(compiler->program.text, what.temporary.text);
    if (environment && make_command(compiler, tuning, folder, false, &what) &&
        cr_path_format(object, "%s/part%d.o", folder, part)) {
        what.output = *object;
        child = start(&what, environment, -1, &child) == 0 ? child : 0;
    }
    free((void *)environment);
    return child;
}

static bool link_parts(const cr_system_cc *compiler, const char *folder, cr_path *objects, int parts)
{
    command what;
    pid_t child = 0;
    char **environment = make_environment(compiler->program.text, what.temporary.text);
    bool linked = environment && make_command(compiler, "", folder, false, &what);
    if (linked) {
        char **next = what.arguments + what.source_at;
        for (int part = 0; part < parts; part++)
            *next++ = objects[part].text;
        *next++ = "-lm";
        *next = NULL;
        linked = start(&what, environment, -1, &child) == 0 && await(child) == 0;
    }
    free((void *)environment);
    return linked;
}

bool cr_system_cc_run_parts(const cr_system_cc *compiler, const char *folder, cr_blob *out)
{
    int parts = compiler->jit.parts < cr_core_count() ? compiler->jit.parts : cr_core_count();
    parts = parts < MAX_PARTS ? parts : MAX_PARTS;
    if (parts < 2)
        return false;
    cr_path objects[MAX_PARTS];
    pid_t children[MAX_PARTS];
    for (int part = 0; part < parts; part++)
        children[part] = start_part(compiler, folder, part, parts, &objects[part]);
    bool compiled = true;
    for (int part = 0; part < parts; part++)
        compiled &= children[part] && await(children[part]) == 0;
    return compiled && link_parts(compiler, folder, objects, parts) && cr_system_cc_collect(folder, out);
}

bool cr_system_cc_collect(const char *folder, cr_blob *out)
{
    cr_path library;
    *out = (cr_blob){0};
    if (cr_path_format(&library, "%s/kernel.so", folder) && cr_file_read(library.text, out) &&
        is_whole_library(out))
        return true;
    free(out->bytes);
    *out = (cr_blob){0};
    return false;
}

/* A log that is not empty is that of a failure, perhaps of the scheduling. */
pid_t cr_system_cc_start(const cr_system_cc *compiler, const char *folder, int lock)
{
    command what;
    struct stat log;
    pid_t child = 0;
    bool has_failed = cr_path_format(&what.log, "%s/kernel.log", folder) && stat(what.log.text, &log) == 0 &&
                      log.st_size > 0;
    char **environment = make_environment(compiler->program.text, what.temporary.text);
    if (environment && make_command(compiler, has_failed || is_clang(compiler) ? "" : scheduling_options,
                                    folder, false, &what))
        child = start(&what, environment, lock, &child) == 0 ? child : 0;
    free((void *)environment);
    return child;
}

cr_status cr_system_cc_run(const cr_system_cc *compiler, const char *folder, bool report, cr_blob *out,
                           cr_error *err)
{
    if (compiler->jit.fast_compile || is_clang(compiler))
        return run(compiler, compiler->jit.fast_compile ? fast_options(compiler) : "", folder, report, out,
                   err);
    cr_status status = run(compiler, scheduling_options, folder, report, out, err);
    bool blames_scheduling =
        status != CR_OK && (strstr(err->message, "spill") || strstr(err->message, "sched") ||
                            strstr(err->message, "internal compiler error"));
    return blames_scheduling ? run(compiler, "", folder, report, out, err) : status;
}
