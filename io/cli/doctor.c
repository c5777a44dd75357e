/* corerun doctor: what this machine has of what a run needs, and the remedy for what it lacks. */
#include "coreengine/backend/cuda_driver.h"
#include "coreengine/engine.h"
#include "coreengine/jit/cache.h"
#include "coreengine/jit/nvrtc.h"
#include "coreengine/jit/system_cc.h"
#include "io/cli/commands.h"
#include "io/hdf5/loader.h"
#include "io/mpi/mpi_library.h"
#include "io/neuron/abi/versions.h"

#include <dlfcn.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

__attribute__((format(printf, 2, 3))) static void say(const char *subject, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("%-9s", subject);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
}

static bool say_failure(const char *subject, const cr_error *err)
{
    say(subject, "MISSING: %s", err->message);
    return false;
}

/* Asks the Python of the environment that this command is in, or else the PATH's. NEURON is not started. */
static void examine_neuron(void)
{
    cr_path own, path;
    const char *folder = cr_own_folder(&own); /* in a wheel, PREFIX/lib/pythonX.Y/site-packages/corerun */
    if (folder && strstr(folder, "-packages/corerun") && cr_environment("PATH") &&
        cr_path_format(&path, "%s/../../../../bin:%s", folder, cr_environment("PATH")))
        setenv("PATH", path.text, 1);
    char version[64] = "";
    /* NOLINTNEXTLINE(cert-env33-c): a constant command */
    FILE *python =
        popen("python3 -I -c 'import importlib.metadata as m; print(*(d.version for d in m.distributions()"
              " if d.name.lower() in (\"neuron\", \"neuron-nightly\")), end=\"\")' 2>/dev/null",
              "r");
    if (python) {
        version[fread(version, 1, sizeof version - 1, python)] = '\0';
        pclose(python);
    }
    if (!version[0])
        say("NEURON", "none from pip. Datasets run without it; for scripts, run `pip install neuron`");
    else if (cr_neuron_version_is_known(version))
        say("NEURON", "%s", version);
    else
        say("NEURON", "%s, which will run scripts alone. For corerun, run `pip install 'neuron>=8.2.7'`",
            version);
}

static void examine_mpi(const cr_settings *settings)
{
    cr_error err;
    char version[8192] = "";
    int length;
    if (cr_mpi_load(settings->mpi_lib, &err) != CR_OK) {
        say("MPI", "none, which only several ranks need: %s", err.message);
        return;
    }
    int (*describe)(char *, int *) = (int (*)(char *, int *))dlsym(RTLD_DEFAULT, "MPI_Get_library_version");
    if (describe)
        describe(version, &length);
    say("MPI", "%.*s", (int)strcspn(version, ",\n"), version);
}

/* One compartment of 1 uF/cm2 with a leak of 1 mS/cm2. */
static cr_status make_tiny_model(cr_model **out, cr_error *err)
{
    static const cr_field capacitance[] = {{"cm", 1}, {"i_cap", 1}}, leak[] = {{"i", 1}};
    CR_TRY(cr_model_create(out, err));
    cr_arena *arena = &(*out)->arena;
#define COPY(type, ...)                                                                                      \
    cr_arena_copy(arena, (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type), sizeof(type))
    (*out)->nodes = (cr_nodes){.count = 1,
                               .parent = COPY(int32_t, -1),
                               .a = COPY(double, 0),
                               .b = COPY(double, 0),
                               .area = COPY(double, 100),
                               .v = COPY(double, -65)};
    const cr_mechanism mechanisms[] = {
        {.name = "capacitance",
         .kind = CR_CAPACITANCE,
         .count = 1,
         .node = COPY(int32_t, 0),
         .field_count = 2,
         .fields = cr_arena_copy(arena, capacitance, 2, sizeof *capacitance),
         .column_count = 2,
         .data = COPY(double, 1, 0)},
        {.name = "leak",
         .kind = CR_DENSITY,
         .count = 1,
         .node = COPY(int32_t, 0),
         .field_count = 1,
         .mod_text =
             "NEURON { SUFFIX leak NONSPECIFIC_CURRENT i }\nASSIGNED { v i }\nBREAKPOINT { i = 0.001 * v }\n",
         .fields = cr_arena_copy(arena, leak, 1, sizeof *leak),
         .column_count = 1,
         .data = COPY(double, 0)}};
#undef COPY
    (*out)->mechanisms = cr_arena_copy(arena, mechanisms, 2, sizeof *mechanisms);
    (*out)->mechanism_count = 2;
    return cr_arena_check(arena, "a tiny model", err);
}

static cr_status run_tiny_model(cr_engine *engine, cr_model *model, cr_error *err)
{
    enum { STEPS = 40 };
    CR_TRY(cr_engine_load(engine, model, err));
    CR_TRY(cr_engine_advance(engine, STEPS, NULL, err));
    CR_TRY(cr_engine_collect(engine, model, err));
    double expected = -65 / pow(1 + model->dt, STEPS); /* backward Euler, with a time constant of 1 ms */
    if (!(fabs(model->nodes.v[0] - expected) < 1e-6))
        return cr_error_set(err, CR_ERR_SIMULATION, "a tiny model ends at %g mV, not %g", model->nodes.v[0],
                            expected);
    return CR_OK;
}

static bool try_device(const char *subject, const char *name, cr_engine_options options)
{
    cr_error err;
    cr_model *model = NULL;
    cr_engine *engine = NULL;
    bool works = make_tiny_model(&model, &err) == CR_OK &&
                 cr_engine_create(&options, &engine, &err) == CR_OK &&
                 run_tiny_model(engine, model, &err) == CR_OK;
    cr_engine_destroy(engine);
    cr_model_destroy(model);
    say(subject, "%s: %s%s", name, works ? "a tiny model runs" : "FAILS: ", works ? "" : err.message);
    return works;
}

static bool examine_processor(void)
{
    cr_error err;
    cr_system_cc compiler;
    if (cr_system_cc_find(&compiler, &err) != CR_OK)
        return say_failure("compiler", &err);
    say("compiler", "%s%s", compiler.program.text, compiler.options);
    char name[64];
    snprintf(name, sizeof name, "with %s vector instructions", cr_level_name(cr_level_here()));
    return try_device("CPU", name, (cr_engine_options){0});
}

static bool examine_gpus(bool wanted)
{
    cr_error err;
    cr_cuda_driver driver;
    cr_nvrtc nvrtc;
    cr_gpu_limits limits = {.capability = 90};
    bool has_driver = cr_cuda_driver_open(&driver, &err) == CR_OK, works = has_driver;
    if (has_driver)
        say("driver", "for CUDA %d.%d, with %d GPUs", driver.version / 1000, driver.version % 1000 / 10,
            driver.device_count);
    else
        say("driver", "%s%s", wanted ? "MISSING: " : "none, which only --gpu needs: ", err.message);
    if (has_driver)
        cr_cuda_device_limits(&driver, 0, &limits, &err);
    if (cr_nvrtc_open(limits.capability, &nvrtc, &err) == CR_OK)
        say("NVRTC", "%d.%d", nvrtc.major, nvrtc.minor);
    else
        say("NVRTC", "%s%s", wanted ? "MISSING: " : "none, which only --gpu needs: ", err.message);
    for (int k = 0; has_driver && k < driver.device_count; k++) {
        char name[128] = "";
        driver.DeviceGetName(name, sizeof name, k);
        works &= try_device("GPU", name, (cr_engine_options){.device = CR_DEVICE_GPU, .first_gpu = k});
    }
    return works;
}

cr_status cr_command_doctor(const cr_settings *settings, bool *passed, cr_error *err)
{
    if (settings->arguments.count)
        return cr_error_set(err, CR_ERR_INPUT, "usage: corerun doctor [--gpu]");
    cr_error failure;
    cr_path cache;
    examine_neuron();
    bool writes = cr_hdf5_load(&failure) == CR_OK || say_failure("HDF5", &failure);
    if (writes)
        say("HDF5", "loads");
    say("cache", "%s",
        cr_cache_folder(&cache) ? cache.text : "none, so every run compiles: set CORERUN_CACHE");
    examine_mpi(settings);
    bool has_cpu = examine_processor(), has_gpu = examine_gpus(settings->gpu);
    *passed = writes && (settings->gpu ? has_gpu : has_cpu);
    printf("A run on the %s would %s.\n", settings->gpu ? "GPU" : "CPU", *passed ? "work" : "fail");
    return CR_OK;
}
