/* The run-time compilers and their cache. Each test has a folder of its own, which is also its cache. */
#include "coreengine/jit/cache.h"
#include "coreengine/jit/jit.h"
#include "coreengine/jit/nvrtc.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char one[] = "int answer(void) { return 1; }";
static const char two[] = "int answer(void) { return 2; }";
static cr_path folder;

static int enter(void **state)
{
    (void)state;
    unsetenv("CORERUN_CC");
    unsetenv("CORERUN_DUMP");
    return cr_folder_create_unique("/tmp", &folder) ? setenv("CORERUN_CACHE", folder.text, 1) : -1;
}

static int leave(void **state)
{
    (void)state;
    cr_folder_remove(folder.text);
    return 0;
}

static int answer_of(const cr_cpu_module *module)
{
    return ((int (*)(void))cr_cpu_module_symbol(module, "answer"))();
}

static void expect(const char *source, int answer, bool compiles)
{
    cr_cpu_module *module;
    cr_error err;
    bool compiled;
    if (cr_cpu_module_load(source, (cr_jit_options){0}, &module, &compiled, &err) != CR_OK)
        fail_msg("%s", err.message);
    assert_int_equal(answer_of(module), answer);
    assert_int_equal(compiled, compiles);
    assert_null(cr_cpu_module_symbol(module, "absent"));
    cr_cpu_module_unload(module);
}

static void expect_failure(const char *source, const char *words)
{
    cr_cpu_module *module;
    cr_error err;
    bool compiled;
    assert_int_equal(cr_cpu_module_load(source, (cr_jit_options){0}, &module, &compiled, &err),
                     CR_ERR_COMPILE);
    assert_null(module);
    if (!strstr(err.message, words))
        fail_msg("no '%s' in: %s", words, err.message);
}

/* There must be `count` files that match. */
static cr_path one_of(size_t count, const char *below, size_t which)
{
    cr_path path;
    glob_t found;
    cr_path_format(&path, "%s/%s", folder.text, below);
    assert_int_equal(glob(path.text, 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, count);
    cr_path_format(&path, "%s", found.gl_pathv[which]);
    globfree(&found);
    return path;
}

static cr_path only_file(const char *below)
{
    return one_of(1, below, 0);
}

enum { ENTRIES = 2 }; /* for a kernel: under its compiler's key, and under one for any */

static void source_and_options_are_in_the_key(void **state)
{
    (void)state;
    expect(one, 1, true);
    expect(two, 2, true);
    expect(one, 1, false);
    setenv("CORERUN_CC", "cc -DN=3", 1);
    expect("int answer(void) { return N; }", 3, true);
    setenv("CORERUN_CC", "cc -DN=4", 1);
    expect("int answer(void) { return N; }", 4, true);
}

static void jit_options_reach_the_compiler_and_the_key(void **state)
{
    (void)state;
    static const char source[] = "#ifndef CR_FAST_COMPILE\n#define CR_FAST_COMPILE 0\n#endif\n"
                                 "int answer(void) { return CR_FAST_COMPILE; }";
    const cr_jit_options cases[] = {{0}, {.fast_compile = true}, {.relaxed_aliasing = true}};
    for (int k = 0; k < 6; k++) {
        cr_cpu_module *module;
        cr_error err;
        bool compiled;
        assert_int_equal(cr_cpu_module_load(source, cases[k % 3], &module, &compiled, &err), CR_OK);
        assert_int_equal(compiled, k < 3);
        assert_int_equal(answer_of(module), cases[k % 3].fast_compile);
        cr_cpu_module_unload(module);
    }
}

static void a_damaged_entry_is_rebuilt(void **state)
{
    (void)state;
    expect(one, 1, true);
    for (size_t k = 0; k < ENTRIES; k++) {
        int descriptor = open(one_of(ENTRIES, "*/kernel-*", k).text, O_WRONLY);
        assert_int_equal(pwrite(descriptor, "damage", 6, 4096), 6);
        close(descriptor);
    }
    expect(one, 1, true);
    for (size_t k = 0; k < ENTRIES; k++)
        assert_int_equal(truncate(one_of(ENTRIES, "*/kernel-*", k).text, 10), 0);
    expect(one, 1, true);
    expect(one, 1, false);
}

static void entries_long_unused_are_removed(void **state)
{
    (void)state;
    expect(one, 1, true);
    cr_path entry = one_of(ENTRIES, "*/kernel-*", 0);
    assert_int_equal(utimensat(AT_FDCWD, entry.text, (struct timespec[2]){{1000, 0}, {1000, 0}}, 0), 0);
    expect(two, 2, true);
    assert_int_not_equal(access(entry.text, F_OK), 0);
}

static void an_unusable_folder_is_passed_over(void **state)
{
    (void)state;
    cr_path own, next, chosen;
    assert_true(cr_cache_folder(&own));
    assert_int_equal(chmod(own.text, 0777), 0);
    cr_path_format(&next, "%s/next", folder.text);
    setenv("XDG_CACHE_HOME", next.text, 1);
    assert_true(cr_cache_folder(&chosen));
    assert_memory_equal(chosen.text, next.text, strlen(next.text));

    assert_true(cr_file_create(folder.text, "file", "", 0));
    setenv("CORERUN_CACHE", only_file("file").text, 1);
    expect(one, 1, true);
    expect(one, 1, false);
    unsetenv("XDG_CACHE_HOME");
}

static void a_module_that_stays_loaded_is_not_taken_for_the_next(void **state)
{
    (void)state;
    setenv("CORERUN_CC", "cc -Wl,-z,nodelete", 1);
    expect(one, 1, true);
    expect(two, 2, true);
}

static void *load_one(void *compiled)
{
    cr_cpu_module *module;
    cr_error err;
    return cr_cpu_module_load(one, (cr_jit_options){0}, &module, compiled, &err) == CR_OK ? module : NULL;
}

static void threads_that_want_one_kernel_compile_it_once(void **state)
{
    (void)state;
    enum { COUNT = 4 };
    pthread_t threads[COUNT];
    bool compiled[COUNT];
    int compilations = 0;
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, load_one, &compiled[i]), 0);
    for (int i = 0; i < COUNT; i++) {
        void *module;
        pthread_join(threads[i], &module);
        assert_non_null(module);
        assert_int_equal(answer_of(module), 1);
        cr_cpu_module_unload(module);
        compilations += compiled[i];
    }
    assert_int_equal(compilations, 1);
    one_of(ENTRIES, "*/*", 0);
}

static void failures_name_their_cause(void **state)
{
    (void)state;
    expect_failure("#warning noise\nint answer(void) { return nowhere; }", "):\nkernel.c:2:");
    expect_failure("int hoc_absent(void); int answer(void) { return hoc_absent(); }", "hoc_absent");
    setenv("CORERUN_CC", "no-such-compiler -O1", 1);
    expect_failure(one, "'no-such-compiler'");
    unsetenv("CORERUN_CC");

    const char *search = getenv("PATH");
    char *saved = strdup(search ? search : "");
    setenv("PATH", folder.text, 1);
    expect_failure(one, "no C compiler");
    setenv("PATH", saved, 1);
    free(saved);
}

static void the_callers_signals_and_environment_do_not_matter(void **state)
{
    (void)state;
    assert_true(cr_file_create(folder.text, "stdint.h", "#error\n", 7));
    setenv("CPATH", folder.text, 1);
    signal(SIGCHLD, SIG_IGN);
    expect("#include <stdint.h>\nint answer(void) { return INT8_MAX; }", 127, true);
    expect_failure("int answer(void) { return nowhere; }", "nowhere");
    signal(SIGCHLD, SIG_DFL);
    unsetenv("CPATH");
}

static void a_dump_keeps_the_source(void **state)
{
    (void)state;
    expect(one, 1, true);
    setenv("CORERUN_DUMP", folder.text, 1);
    expect(one, 1, true);
    cr_blob source;
    assert_true(cr_file_read(only_file("*/kernel.c").text, &source));
    assert_string_equal(source.bytes, one);
    free(source.bytes);
    only_file("*/mechanisms/math.h");
    only_file("*/kernel.log");
}

static char *cuda_image(const char *source, int capability, bool compiles)
{
    void *image;
    bool compiled;
    cr_error err;
    if (cr_cuda_compile(source, capability, &image, &compiled, &err) != CR_OK)
        fail_msg("%s", err.message);
    assert_int_equal(compiled, compiles);
    return image;
}

static void nvrtc_takes_our_headers(void **state)
{
    (void)state;
    static const char source[] =
        "#include \"mechanisms/random.h\"\n"
        "extern \"C\" __global__ void draw(double *x)\n"
        "{ x[4] = cr_exp(cr_random_normal(cr_stream_at(x, 1, x, 1, 0), x[5], x[6])); }";
    cr_nvrtc nvrtc;
    cr_error err;
    if (cr_nvrtc_open(80, &nvrtc, &err) != CR_OK)
        skip();
    for (int round = 0; round < 2; round++) {
        char *cubin = cuda_image(source, 80, round == 0);
        assert_memory_equal(cubin, "\177ELF", 4);
        free(cubin);
    }
    char *ptx = cuda_image("__global__ void k(double *x) { x[0] = x[1] * x[2] + x[3]; }", 990, true);
    assert_non_null(strstr(ptx, "mul.rn.f64")); /* which the driver may not fuse */
    free(ptx);

    void *image;
    bool compiled;
    assert_int_equal(cr_cuda_compile("int x = nowhere;", 80, &image, &compiled, &err), CR_ERR_COMPILE);
    assert_non_null(strstr(err.message, "nowhere"));
}

static void a_missing_nvrtc_is_named(void **state)
{
    (void)state;
    cr_nvrtc nvrtc;
    cr_error err;
    setenv("CORERUN_NVRTC", "libabsent.so", 1);
    assert_int_equal(cr_nvrtc_open(80, &nvrtc, &err), CR_ERR_COMPILE);
    assert_non_null(strstr(err.message, "CORERUN_NVRTC: libabsent.so"));
    unsetenv("CORERUN_NVRTC");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter, leave)

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(source_and_options_are_in_the_key),
                                       TEST(jit_options_reach_the_compiler_and_the_key),
                                       TEST(a_damaged_entry_is_rebuilt),
                                       TEST(entries_long_unused_are_removed),
                                       TEST(an_unusable_folder_is_passed_over),
                                       TEST(a_module_that_stays_loaded_is_not_taken_for_the_next),
                                       TEST(threads_that_want_one_kernel_compile_it_once),
                                       TEST(failures_name_their_cause),
                                       TEST(the_callers_signals_and_environment_do_not_matter),
                                       TEST(a_dump_keeps_the_source),
                                       TEST(nvrtc_takes_our_headers),
                                       TEST(a_missing_nvrtc_is_named)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
