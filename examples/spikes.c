/* Runs a dataset through the C API and prints its spikes.
 *
 *     spikes DIRECTORY TSTOP [FLAGS]
 */
#include <corerun.h>

#include <stdio.h>
#include <stdlib.h>

static cr_status print_spikes(const cr_simulation *simulation, cr_error *err)
{
    for (int64_t k = 0; k < cr_simulation_spike_count(simulation); k++) {
        double time;
        int32_t gid;
        cr_status status = cr_simulation_read_spikes(simulation, k, 1, &time, &gid, err);
        if (status != CR_OK)
            return status;
        printf("%.17g\t%d\n", time, (int)gid);
    }
    return CR_OK;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fprintf(stderr, "usage: spikes DIRECTORY TSTOP [FLAGS]\n");
        return 2;
    }
    cr_error err;
    cr_simulation *simulation;
    cr_status status = cr_simulation_open(argv[1], argc > 3 ? argv[3] : NULL, &simulation, &err);
    if (status == CR_OK)
        status = cr_simulation_run(simulation, strtod(argv[2], NULL), &err);
    if (status == CR_OK)
        status = print_spikes(simulation, &err);
    if (status != CR_OK)
        fprintf(stderr, "%s\n", err.message);
    cr_simulation_destroy(simulation);
    return status != CR_OK;
}
