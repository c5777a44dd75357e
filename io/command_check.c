/* corerun check: whether MOD files translate and compile for the CPU and for a GPU. */
#include "io/commands.h"

#include "io/text.h"
#include "nmodl_out/nmodl.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

typedef struct {
    int files, on_cpu, on_gpu;
    cr_error no_gpu_compiler; /* its status is CR_OK for as long as NVRTC works */
} tally;

/* Reads the file into `arena`, and says whether NMODL allows it and what keeps it off a GPU. */
static cr_status read_mod(cr_arena *arena, const char *path, char **text, const char **host_only,
                          nmodl_error *why, cr_error *err)
{
    size_t size;
    nmodl_module *module;
    if (cr_text_read_file(arena, path, text, &size, err) != CR_OK) {
        snprintf(why->message, sizeof why->message, "%.1000s", err->message);
        return err->status;
    }
    if (nmodl_parse(*text, size, path, true, &module, why) != NMODL_OK)
        return CR_ERR_INPUT;
    *host_only = cr_arena_string(arena, nmodl_module_info(module)->host_only);
    nmodl_module_destroy(module);
    return CR_OK;
}

static void check_for_gpu(const char *path, const char *text, tally *counts)
{
    cr_error err = {0};
    cr_status status = counts->no_gpu_compiler.status;
    if (status == CR_OK)
        status = cr_mechanism_check(text, path, CR_DEVICE_GPU, &err);
    if (status == CR_OK) {
        printf("%s: runs on CPU and GPU\n", path);
    } else if (status == CR_ERR_DEVICE) {
        printf("%s: runs on CPU; translates for GPU\n", path);
        if (err.status != CR_OK)
            counts->no_gpu_compiler = err;
    } else {
        printf("%s: runs on CPU only\n%s\n", path, err.message);
        return;
    }
    counts->on_gpu++;
}

static void check_file(const char *path, tally *counts)
{
    cr_arena arena = {0};
    cr_error err = {0};
    nmodl_error why;
    char *text;
    const char *host_only = NULL;
    counts->files++;
    if (read_mod(&arena, path, &text, &host_only, &why, &err) != CR_OK) {
        printf("%s: does not run\n%s\n", path, why.message);
    } else if (cr_mechanism_check(text, path, CR_DEVICE_CPU, &err) != CR_OK) {
        printf("%s: does not run\n%s\n", path, err.message);
    } else {
        counts->on_cpu++;
        if (host_only)
            printf("%s: runs on CPU only: %s\n", path, host_only);
        else
            check_for_gpu(path, text, counts);
    }
    fflush(stdout);
    cr_arena_release(&arena);
}

static bool is_mod_name(const char *name)
{
    size_t length = strlen(name);
    return length > 4 && strcasecmp(name + length - 4, ".mod") == 0;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static cr_status check_folder(const char *folder, tally *counts, cr_error *err);

/* Links to folders are not followed, so the walk ends. */
static cr_status check_entry(const char *folder, const char *name, tally *counts, cr_error *err)
{
    cr_arena arena = {0};
    const char *path =
        cr_text_format(&arena, "%s%s%s", folder, strrchr(folder, '\0')[-1] == '/' ? "" : "/", name);
    cr_status status = cr_arena_check(&arena, "a path", err);
    struct stat entry;
    if (status == CR_OK && lstat(path, &entry) == 0 && S_ISDIR(entry.st_mode))
        status = check_folder(path, counts, err);
    else if (status == CR_OK && is_mod_name(name))
        check_file(path, counts);
    cr_arena_release(&arena);
    return status;
}

static cr_status check_folder(const char *folder, tally *counts, cr_error *err)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, alphasort);
    if (count < 0)
        return cr_error_set(err, CR_ERR_IO, "cannot read %s: %s", folder, strerror(errno));
    cr_status status = CR_OK;
    for (int k = 0; k < count; k++) {
        if (status == CR_OK)
            status = check_entry(folder, entries[k]->d_name, counts, err);
        free(entries[k]);
    }
    free(entries);
    return status;
}

static cr_status check_argument(const char *path, tally *counts, cr_error *err)
{
    struct stat entry;
    int before = counts->files;
    if (stat(path, &entry) == 0 && S_ISDIR(entry.st_mode))
        CR_TRY(check_folder(path, counts, err));
    else
        check_file(path, counts);
    return counts->files > before ? CR_OK : cr_error_set(err, CR_ERR_INPUT, "%s holds no .mod files", path);
}

cr_status cr_command_check(const cr_flags *flags, bool *passed, cr_error *err)
{
    tally counts = {0};
    *passed = false;
    if (flags->arguments.count == 0)
        return cr_error_set(err, CR_ERR_INPUT, "name the MOD files or folders: corerun check FILES-OR-DIRS");
    for (int k = 0; k < flags->arguments.count; k++)
        CR_TRY(check_argument(flags->arguments.items[k], &counts, err));
    if (counts.no_gpu_compiler.status != CR_OK)
        printf("Nothing was compiled for a GPU: %s\n", counts.no_gpu_compiler.message);
    printf("%d file%s: %d for CPU, %d for GPU\n", counts.files, counts.files == 1 ? "" : "s", counts.on_cpu,
           counts.on_gpu);
    *passed = counts.on_gpu == counts.files;
    return CR_OK;
}
