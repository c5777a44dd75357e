/* The groups `populations` and `projections` of a dataset. */
#include "coreengine/model/network.h"

#include "coreengine/model/partition.h"
#include "io/dataset/dataset.h"

enum { MAX_GROUPS = 1 << 20 };

typedef struct {
    const cr_network *network;
    const cr_model *templates;
    cr_partition blocks;
} writer;

static void put_refs(cr_h5 *h5, const writer *w, const char *name, const cr_ref *refs, int32_t count)
{
    cr_ref *rows = cr_h5_alloc(h5, &h5->arena, name, count, sizeof *rows);
    for (int32_t k = 0; rows && k < count; k++)
        rows[k] = cr_partition_ref(&w->blocks, refs[k]);
    cr_h5_put(h5, name, CR_H5_I32, (cr_h5_shape){2, {count, 3}}, rows);
}

static void write_population(cr_h5 *h5, const writer *w, int32_t index)
{
    const cr_population *population = &w->network->populations[index];
    const char *group = cr_h5_name(h5, "populations/%d", index);
    cr_h5_group(h5, group);
    cr_h5_set_integer(h5, group, "gid", population->gid);
    cr_h5_set_integer(h5, group, "count", population->count);
    if (!population->varied_count)
        return;
    put_refs(h5, w, cr_h5_name(h5, "%s/varied", group), population->varied, population->varied_count);
    cr_h5_put(h5, cr_h5_name(h5, "%s/values", group), CR_H5_F64,
              (cr_h5_shape){2, {population->varied_count, population->count}}, population->values);
}

static void write_projection_spec(cr_h5 *h5, const writer *w, int32_t index)
{
    const cr_projection_spec *spec = &w->network->projection_specs[index];
    const char *group = cr_h5_name(h5, "projections/%d", index);
    cr_h5_group(h5, group);
    cr_h5_set_integer(h5, group, "source", spec->source);
    cr_h5_set_integer(h5, group, "target", spec->target);
    if (spec->degree >= 0)
        cr_h5_set_integer(h5, group, "degree", spec->degree);
    else
        cr_h5_set_real(h5, group, "probability", spec->probability);
    put_refs(h5, w, cr_h5_name(h5, "%s/synapses", group), spec->synapses, spec->synapse_count);
    cr_h5_put(h5, cr_h5_name(h5, "%s/weight", group), CR_H5_F64, (cr_h5_shape){1, {2}}, spec->weight);
    cr_h5_put(h5, cr_h5_name(h5, "%s/delay", group), CR_H5_F64, (cr_h5_shape){1, {2}}, spec->delay);
}

static void write_rules(cr_h5 *h5, void *context)
{
    writer *w = context;
    if (cr_h5_ok(h5))
        h5->status = cr_partition_for_ranks(w->templates, &h5->arena, &w->blocks, h5->err);
    cr_h5_group(h5, "populations");
    cr_h5_set_integer(h5, "populations", "seed", w->network->seed);
    for (int32_t p = 0; p < w->network->population_count && cr_h5_ok(h5); p++)
        write_population(h5, w, p);
    for (int32_t p = 0; p < w->network->projection_spec_count && cr_h5_ok(h5); p++)
        write_projection_spec(h5, w, p);
}

cr_status cr_network_write(const cr_network *network, const cr_model *templates, const char *directory,
                           cr_error *err)
{
    CR_TRY(cr_model_validate(templates, err));
    CR_TRY(cr_network_check(network, templates, err));
    writer w = {.network = network, .templates = templates};
    cr_dataset_extras extras = {.write_results = write_rules, .context = &w};
    return cr_dataset_write_with(templates, &extras, directory, NULL, err);
}

static int32_t count_groups(cr_h5 *h5, const char *parent)
{
    int32_t count = 0;
    while (count < MAX_GROUPS && cr_h5_has(h5, parent) &&
           cr_h5_has(h5, cr_h5_name(h5, "%s/%d", parent, count)))
        count++;
    return count;
}

static void *get_rows(cr_h5 *h5, const char *name, cr_h5_type type, int32_t width, int32_t *count)
{
    cr_h5_shape shape = cr_h5_measure(h5, name);
    if (shape.rank != 2 || shape.dims[1] != width || shape.dims[0] >= INT32_MAX)
        cr_h5_fail(h5, name, "has the wrong shape: it must have %d values a row", width);
    *count = cr_h5_ok(h5) ? (int32_t)shape.dims[0] : 0;
    void *rows = cr_h5_alloc(h5, &h5->arena, name, (int64_t)*count * width, cr_h5_size(type));
    if (rows && *count)
        cr_h5_get(h5, name, type, 0, *count, rows);
    return rows;
}

static int32_t get_count(cr_h5 *h5, const char *group, const char *name)
{
    return (int32_t)cr_h5_integer(h5, group, name, 0, INT32_MAX - 1);
}

static cr_population read_population(cr_h5 *h5, const char *group)
{
    cr_population population = {.gid = get_count(h5, group, "gid"), .count = get_count(h5, group, "count")};
    const char *varied = cr_h5_name(h5, "%s/varied", group), *values = cr_h5_name(h5, "%s/values", group);
    if (!cr_h5_has(h5, varied))
        return population;
    int32_t rows = 0;
    population.varied = get_rows(h5, varied, CR_H5_I32, 3, &population.varied_count);
    population.values = get_rows(h5, values, CR_H5_F64, population.count, &rows);
    if (rows != population.varied_count)
        cr_h5_fail(h5, values, "has %d rows for %d varied variables", rows, population.varied_count);
    return population;
}

static void get_range(cr_h5 *h5, const char *name, double *range)
{
    int32_t count = 0;
    const double *values = cr_h5_get_all(h5, &h5->arena, name, CR_H5_F64, &count);
    if (!values || count < 1 || count > 2) {
        cr_h5_fail(h5, name, "must be one number, or the least and the greatest");
        return;
    }
    range[0] = values[0];
    range[1] = values[count - 1];
}

static cr_projection_spec read_projection_spec(cr_h5 *h5, const char *group)
{
    cr_projection_spec spec = {
        .source = get_count(h5, group, "source"), .target = get_count(h5, group, "target"), .degree = -1};
    bool by_degree = cr_h5_has_attribute(h5, group, "degree");
    if (by_degree == cr_h5_has_attribute(h5, group, "probability"))
        cr_h5_fail(h5, group, "must have one of the attributes degree and probability");
    if (by_degree)
        spec.degree = get_count(h5, group, "degree");
    else
        spec.probability = cr_h5_real(h5, group, "probability");
    spec.synapses = get_rows(h5, cr_h5_name(h5, "%s/synapses", group), CR_H5_I32, 3, &spec.synapse_count);
    get_range(h5, cr_h5_name(h5, "%s/weight", group), spec.weight);
    get_range(h5, cr_h5_name(h5, "%s/delay", group), spec.delay);
    return spec;
}

cr_network cr_network_read(cr_h5 *h5)
{
    cr_network network = {.population_count = count_groups(h5, "populations")};
    if (!network.population_count)
        return network;
    network.seed = (uint32_t)cr_h5_integer(h5, "populations", "seed", 0, UINT32_MAX);
    network.projection_spec_count = count_groups(h5, "projections");
    network.populations =
        cr_h5_alloc(h5, &h5->arena, "populations", network.population_count, sizeof(cr_population));
    network.projection_specs =
        cr_h5_alloc(h5, &h5->arena, "projections", network.projection_spec_count, sizeof(cr_projection_spec));
    for (int32_t p = 0; network.populations && p < network.population_count && cr_h5_ok(h5); p++)
        network.populations[p] = read_population(h5, cr_h5_name(h5, "populations/%d", p));
    for (int32_t p = 0; network.projection_specs && p < network.projection_spec_count && cr_h5_ok(h5); p++)
        network.projection_specs[p] = read_projection_spec(h5, cr_h5_name(h5, "projections/%d", p));
    return network;
}
