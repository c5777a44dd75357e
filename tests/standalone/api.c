/* Uses every call of corerun.h, rightly and wrongly. It leaves the spikes of a run in three legs in `legs`.
 *
 *     api DATASET FAILING_DATASET
 */
#include <corerun.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) expect((condition), #condition)

static void expect(int holds, const char *condition)
{
    if (holds)
        return;
    fprintf(stderr, "not true: %s\n", condition);
    exit(1);
}

static void misuse(const char *dataset, cr_simulation *simulation)
{
    cr_error err;
    cr_simulation *none = simulation;
    EXPECT(cr_simulation_open("nowhere", NULL, &none, &err) == CR_ERR_IO && strstr(err.message, "nowhere"));
    EXPECT(!none && err.status == CR_ERR_IO);
    EXPECT(cr_simulation_open(NULL, NULL, &none, NULL) == CR_ERR_INPUT);
    EXPECT(cr_simulation_open(dataset, NULL, NULL, NULL) == CR_ERR_INPUT);
    EXPECT(cr_simulation_open(dataset, "--report v", &none, &err) == CR_ERR_UNSUPPORTED);
    EXPECT(cr_simulation_run(NULL, 1, NULL) == CR_ERR_INPUT);
    EXPECT(cr_simulation_run(simulation, NAN, NULL) == CR_ERR_INPUT);
    EXPECT(cr_simulation_run(simulation, -1, NULL) == CR_ERR_INPUT);
    EXPECT(cr_simulation_read_spikes(simulation, 0, (size_t)-1, NULL, NULL, NULL) == CR_ERR_INPUT);
    EXPECT(cr_simulation_save_spikes(simulation, NULL, NULL) == CR_ERR_INPUT);
    EXPECT(cr_simulation_save_checkpoint(simulation, dataset, NULL) == CR_ERR_INPUT);
    cr_simulation_destroy(NULL);
}

static void fail_while_running(const char *dataset)
{
    cr_error err;
    cr_simulation *simulation = NULL;
    int32_t gid = -1;
    EXPECT(cr_simulation_open(dataset, NULL, &simulation, NULL) == CR_OK);
    EXPECT(cr_simulation_run(simulation, 25, NULL) == CR_OK);
    EXPECT(cr_simulation_run(simulation, 60, &err) == CR_ERR_SIMULATION && strstr(err.message, "NaN"));
    EXPECT(cr_simulation_read_spikes(simulation, 0, 1, NULL, &gid, NULL) == CR_OK && gid == 0);
    EXPECT(cr_simulation_run(simulation, 60, NULL) == CR_ERR_SIMULATION);
    EXPECT(cr_simulation_save_checkpoint(simulation, "failed", NULL) == CR_ERR_SIMULATION);
    cr_simulation_destroy(simulation);
}

int main(int argc, char **argv)
{
    cr_simulation *first = NULL, *second = NULL;
    EXPECT(argc == 3 && cr_simulation_open(argv[1], "--threads 2", &first, NULL) == CR_OK);
    misuse(argv[1], first);
    EXPECT(cr_simulation_run(first, 12.5, NULL) == CR_OK && fabs(cr_simulation_time(first) - 12.5) < 1e-9);
    EXPECT(cr_simulation_run(first, 31, NULL) == CR_OK);
    EXPECT(cr_simulation_save_checkpoint(first, "saved", NULL) == CR_OK);
    EXPECT(cr_simulation_open("saved", NULL, &second, NULL) == CR_OK);
    fail_while_running(argv[2]);
    EXPECT(cr_simulation_run(first, 60, NULL) == CR_OK && cr_simulation_run(second, 60, NULL) == CR_OK);
    EXPECT(cr_simulation_spike_count(first) == cr_simulation_spike_count(second));
    cr_simulation_destroy(first);
    EXPECT(cr_simulation_save_spikes(second, "legs", NULL) == CR_OK);
    cr_simulation_destroy(second);
    puts(cr_version());
    return 0;
}
