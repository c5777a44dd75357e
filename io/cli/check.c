/* corerun check: whether MOD files translate and compile for the CPU and for a GPU. */
#include "io/cli/commands.h"

#include "coreengine/base/parallel.h"
#include "coreengine/base/text.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

typedef struct {
    cr_arena arena;
    const char **paths;
    int count, capacity;
} file_list;

typedef struct {
    cr_error cpu, gpu; /* CR_ERR_DEVICE for the GPU means that there is no NVRTC */
    bool is_ready;
    cr_loop_report loops;
} verdict;

typedef struct {
    int on_cpu, on_gpu;
    int with_loops, vectorised; /* mechanisms; the second have no scalar loop */
    cr_error no_gpu_compiler;
} tally;

static void judge(const char *path, verdict *out)
{
    CR_SCRATCH(arena);
    char *text;
    size_t size;
    cr_status status = cr_text_read_file(&arena, path, &text, &size, &out->cpu);
    for (size_t k = 0; status == CR_OK && k < size; k++)
        if (!text[k])
            status = cr_error_set(&out->cpu, CR_ERR_INPUT, "%s: byte %zu is zero; save it as UTF-8 text",
                                  path, k + 1);
    if (status == CR_OK)
        status = cr_mechanism_check(text, path, CR_DEVICE_CPU, &out->cpu);
    if (status == CR_OK)
        status = cr_mechanism_loops(text, path, &out->loops, &out->cpu);
    out->cpu.status = status;
    if (status == CR_OK)
        out->gpu.status = cr_mechanism_check(text, path, CR_DEVICE_GPU, &out->gpu);
}

static void report(const char *path, const verdict *found, tally *counts)
{
    if (found->cpu.status != CR_OK) {
        printf("%s: does not run\n%s\n", path, found->cpu.message);
    } else if (found->gpu.status == CR_OK) {
        printf("%s: runs on CPU and GPU\n", path);
        counts->on_gpu++;
    } else if (found->gpu.status == CR_ERR_DEVICE) {
        printf("%s: runs on CPU; translates for GPU\n", path);
        counts->no_gpu_compiler = found->gpu;
        counts->on_gpu++;
    } else {
        printf("%s: runs on CPU only: %s\n", path, found->gpu.message);
    }
    fputs(found->loops.text, stdout);
    counts->with_loops += found->loops.count > 0;
    counts->vectorised += found->loops.count && !found->loops.scalar_count;
    counts->on_cpu += found->cpu.status == CR_OK;
    fflush(stdout);
}

static cr_status add_file(file_list *files, const char *path, cr_error *err)
{
    if (files->count == files->capacity) {
        files->capacity = 2 * files->capacity + 64;
        const char **more = CR_NEW(&files->arena, const char *, files->capacity);
        CR_TRY(cr_arena_check(&files->arena, "the paths", err));
        for (int k = 0; k < files->count; k++)
            more[k] = files->paths[k];
        files->paths = more;
    }
    files->paths[files->count++] = path;
    return CR_OK;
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

static cr_status add_folder(file_list *files, const char *folder, cr_error *err);

/* Links to folders are not followed, so the walk ends. */
static cr_status add_entry(file_list *files, const char *folder, const char *name, cr_error *err)
{
    const char *path =
        cr_text_format(&files->arena, "%s%s%s", folder, strrchr(folder, '\0')[-1] == '/' ? "" : "/", name);
    CR_TRY(cr_arena_check(&files->arena, "a path", err));
    struct stat entry;
    if (lstat(path, &entry) == 0 && S_ISDIR(entry.st_mode))
        return add_folder(files, path, err);
    return is_mod_name(name) ? add_file(files, path, err) : CR_OK;
}

static cr_status add_folder(file_list *files, const char *folder, cr_error *err)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, alphasort);
    if (count < 0)
        return cr_error_set(err, CR_ERR_IO, "cannot read %s: %s", folder, strerror(errno));
    cr_status status = CR_OK;
    for (int k = 0; k < count; k++) {
        if (status == CR_OK)
            status = add_entry(files, folder, entries[k]->d_name, err);
        free(entries[k]);
    }
    free((void *)entries);
    return status;
}

static cr_status add_argument(file_list *files, const char *path, cr_error *err)
{
    struct stat entry;
    int before = files->count;
    if (stat(path, &entry) != 0 || !S_ISDIR(entry.st_mode))
        return add_file(files, path, err);
    CR_TRY(add_folder(files, path, err));
    return files->count > before ? CR_OK : cr_error_set(err, CR_ERR_INPUT, "%s holds no .mod files", path);
}

typedef struct {
    const char *const *paths;
    verdict *verdicts; /* one more than there are paths */
    pthread_mutex_t lock;
    int reported;
    tally counts;
} check_loop;

/* Files are judged side by side, and reported in order. */
static void check_file(void *context, int32_t index, int thread)
{
    (void)thread;
    check_loop *loop = context;
    judge(loop->paths[index], &loop->verdicts[index]);
    pthread_mutex_lock(&loop->lock);
    loop->verdicts[index].is_ready = true;
    for (; loop->verdicts[loop->reported].is_ready; loop->reported++)
        report(loop->paths[loop->reported], &loop->verdicts[loop->reported], &loop->counts);
    pthread_mutex_unlock(&loop->lock);
}

static cr_status check_all(file_list *files, int threads, bool *passed, cr_error *err)
{
    int count = files->count;
    check_loop loop = {files->paths, CR_NEW(&files->arena, verdict, count + 1), PTHREAD_MUTEX_INITIALIZER,
                       .reported = 0};
    CR_TRY(cr_arena_check(&files->arena, "the verdicts", err));
    cr_parallel_for(threads < count ? threads : count, count, check_file, &loop);
    const tally counts = loop.counts;
    if (counts.no_gpu_compiler.status != CR_OK)
        printf("Nothing was compiled for a GPU: %s\n", counts.no_gpu_compiler.message);
    if (counts.with_loops)
        printf("Vector code on the CPU: %d of the %d mechanisms that compute in every step\n",
               counts.vectorised, counts.with_loops);
    printf("%d file%s: %d for CPU, %d for GPU\n", count, count == 1 ? "" : "s", counts.on_cpu, counts.on_gpu);
    *passed = counts.on_gpu == count;
    return CR_OK;
}

cr_status cr_command_check(const cr_settings *settings, bool *passed, cr_error *err)
{
    file_list files = {0};
    cr_status status = CR_OK;
    if (settings->arguments.count == 0)
        status =
            cr_error_set(err, CR_ERR_INPUT, "name the MOD files or folders: corerun check FILES-OR-DIRS");
    for (int k = 0; k < settings->arguments.count && status == CR_OK; k++)
        status = add_argument(&files, settings->arguments.items[k], err);
    if (status == CR_OK)
        status =
            check_all(&files, settings->engine.threads ? settings->engine.threads : cr_default_thread_count(),
                      passed, err);
    cr_arena_release(&files.arena);
    return status;
}
