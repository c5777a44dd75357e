/* Copies numbers between the model's order and the tiles'. */
#include "coreengine/base/parallel.h"
#include "coreengine/comm/collective.h"
#include "coreengine/model/ion_style.h"
#include "coreengine/runtime/engine_impl.h"

#define R123_USE_SSE 0
#include <Random123/threefry.h>
#include <string.h>

/* These are copied as they are, so the model and the kernels must number them alike. */
#define SAME(a, b) ((int)(a) == (int)(b))
_Static_assert(SAME(CR_ION_EREV, CR_EREV) && SAME(CR_ION_INNER, CR_INNER) && SAME(CR_ION_OUTER, CR_OUTER) &&
                   SAME(CR_ION_CURRENT, CR_CURRENT) && SAME(CR_ION_DIDV, CR_DIDV) &&
                   SAME(CR_ION_STYLE, CR_STYLE) && SAME(CR_ION_CELSIUS, CR_CELSIUS),
               "ion columns");
_Static_assert(SAME(CR_WATCH_ARMED, CR_CONDITION_ARMED) && SAME(CR_WATCH_TRIGGERED, CR_CONDITION_TRIGGERED),
               "WATCH states");

enum { WORTH_THREADS = 1 << 18 };

/* CODATA 2018, multiplied as NEURON does. */
static const double legacy_faraday = 96485.309, legacy_gas_constant = 8.3134;
static const double faraday = 1.602176634e-19 * 6.02214076e+23;   /* C/mol */
static const double gas_constant = 1.380649e-23 * 6.02214076e+23; /* J/(mol K) */

/* One tile of one replica. */
typedef struct {
    const cr_engine *engine;
    const cr_tile *tile;
    int32_t index;
    double *own, *replica_shared; /* where the tile's offsets count from */
    bool with_replica_shared;     /* whether to load the replica-shared values too */
    double *cable;                /* one of those two: see cr_bindings.replica_shared_cable */
    bool with_cable;
} tile_view;

static tile_view view_of(const cr_engine *engine, cr_staging staging, int32_t index)
{
    const cr_tile *tile = cr_plan_tile(&engine->plan, index);
    double *own = staging.values + tile->values;
    bool shares_cable = engine->bindings.replica_shared_cable;
    return (tile_view){engine,
                       tile,
                       index,
                       own,
                       engine->bindings.mode.replicated ? staging.replica_shared : own,
                       staging.replica == 0,
                       shares_cable ? staging.replica_shared : own,
                       staging.replica == 0 || !shares_cable};
}

/* One mechanism's instances in a tile. */
typedef struct {
    const int32_t *instances, *slots;
    int32_t count;
    double *first;
    int64_t stride;
} instance_set;

static instance_set instances_of(const tile_view *p, int32_t m, bool replica_shared)
{
    const cr_plan *plan = &p->engine->plan;
    const cr_range *range = cr_plan_range(plan, p->index, m);
    const cr_placement *placement = &plan->placements[m];
    return (instance_set){cr_bucket(placement->by_tile, p->index), placement->slot, range->count,
                          replica_shared ? p->replica_shared + *cr_plan_replica_shared(plan, p->index, m)
                                         : p->own + range->data,
                          range->stride};
}

static double *column_of(const cr_mechanism *mechanism, int32_t column)
{
    return mechanism->data + (size_t)column * (size_t)mechanism->count;
}

static void scatter(instance_set at, const double *from, int32_t column)
{
    double *to = at.first + column * at.stride;
    for (int32_t k = 0; k < at.count; k++)
        to[at.slots[at.instances[k]]] = from[at.instances[k]];
}

static void gather(instance_set at, int32_t column, double *to)
{
    const double *from = at.first + column * at.stride;
    for (int32_t k = 0; k < at.count; k++)
        to[at.instances[k]] = from[at.slots[at.instances[k]]];
}

static bool is_replica_shared_ion_column(const cr_binding *ion, int column)
{
    return ion->replica_shared && !cr_is_ion_current(column);
}

double *cr_movable_handle(const cr_engine *engine, double *values, int32_t tile, int32_t m, int32_t slot)
{
    const cr_range *range = cr_plan_range(&engine->plan, tile, m);
    int64_t column = engine->bindings.of[m].movable;
    int64_t first = cr_plan_tile(&engine->plan, tile)->values + range->data;
    return column < 0 ? NULL : values + first + column * range->stride + slot;
}

static double global_or(const cr_model *model, const char *name, double otherwise)
{
    const cr_global *global = cr_model_find_global(model, name);
    return global ? global->values[0] : otherwise;
}

static double thread_copy(const cr_engine *engine, int32_t m, int32_t v, int32_t instance, int element)
{
    return cr_thread_copy(&engine->model->mechanisms[m], &engine->bindings.of[m], v,
                          engine->global_values[m][v], instance, element);
}

/* The value of a variable that is the same in all instances. */
static double common_value(const cr_engine *engine, int32_t m, int32_t v, int element)
{
    const cr_binding *binding = &engine->bindings.of[m];
    const nmodl_variable *variable = &binding->info->variables[v];
    if (binding->columns[v] >= 0)
        return column_of(&engine->model->mechanisms[m], binding->columns[v] + element)[0];
    if (binding->uses[v].copies)
        return thread_copy(engine, m, v, 0, element);
    const double *known = engine->global_values[m][v];
    return known ? known[element] : variable->initial;
}

/* Mixes bytes into a seed: Threefry over their count and then 32 at a time, chained as in Skein. A model's
 * random numbers depend on every bit of this arithmetic. */
static threefry4x64_key_t mix_seed(threefry4x64_key_t seed, const void *bytes, size_t size)
{
    threefry4x64_ctr_t words = {{size}};
    for (size_t at = 0;; at += sizeof words) {
        seed = threefry4x64(words, seed);
        for (int k = 0; k < 4; k++)
            seed.v[k] ^= words.v[k];
        if (at >= size)
            return seed;
        words = (threefry4x64_ctr_t){{0}};
        memcpy(words.v, (const char *)bytes + at, size - at < sizeof words ? size - at : sizeof words);
    }
}

/* Seeds the streams that stand in for scop_random. The ids are the mechanism's name, the instance's number
 * within its copy of the model, and the start time and rank, so that a later run draws new numbers. The
 * field _scop_seed, if there is one, brings in what set_seed did before the model was saved. */
static void seed_streams(const cr_engine *engine, int32_t m, instance_set at, double *first)
{
    const cr_mechanism *mechanism = &engine->model->mechanisms[m];
    const char *text = mechanism->name;
    int32_t seeds = cr_mechanism_find_column(mechanism, "_scop_seed", NULL);
    int rank = cr_rank(engine->options.exchange);
    threefry4x64_key_t name = mix_seed((threefry4x64_key_t){{0}}, text, strlen(text));
    threefry4x64_key_t start =
        mix_seed(mix_seed(name, &engine->model->t, sizeof(double)), &rank, sizeof rank);
    for (int32_t k = 0; k < at.count; k++) {
        double *stream = first + at.slots[at.instances[k]];
        stream[0] = (uint32_t)name.v[0];
        stream[at.stride] = at.instances[k] % (mechanism->count / engine->copies);
        stream[2 * at.stride] =
            (uint32_t)start.v[0] + (seeds < 0 ? 0 : column_of(mechanism, seeds)[at.instances[k]]);
    }
}

static void load_instances(const tile_view *p, int32_t m)
{
    const cr_engine *engine = p->engine;
    const cr_mechanism *mechanism = &engine->model->mechanisms[m];
    const cr_binding *binding = &engine->bindings.of[m];
    for (int32_t v = 0; v < binding->info->variable_count; v++) {
        const nmodl_variable *variable = &binding->info->variables[v];
        nmodl_location place = binding->code.locations[v];
        if (place.storage != NMODL_COLUMN &&
            !(place.storage == NMODL_REPLICA_SHARED && p->with_replica_shared))
            continue;
        instance_set at = instances_of(p, m, place.storage == NMODL_REPLICA_SHARED);
        double *first = at.first + place.offset * at.stride;
        if (variable->scope == NMODL_SCOP_STREAM && binding->columns[v] < 0) {
            seed_streams(engine, m, at, first);
            continue;
        }
        for (int e = 0; e < variable->length; e++) {
            if (binding->columns[v] >= 0)
                scatter(at, column_of(mechanism, binding->columns[v] + e), place.offset + e);
            for (int64_t slot = 0; binding->columns[v] < 0 && slot < at.stride; slot++)
                first[e * at.stride + slot] = common_value(engine, m, v, e);
            for (int32_t k = 0; binding->uses[v].copies_differ && k < at.count; k++)
                first[e * at.stride + at.slots[at.instances[k]]] =
                    thread_copy(engine, m, v, at.instances[k], e);
        }
    }
    instance_set own = instances_of(p, m, false);
    for (int32_t k = 0; binding->code.thread_column >= 0 && k < own.count; k++)
        own.first[binding->code.thread_column * own.stride + own.slots[own.instances[k]]] =
            binding->thread_of[own.instances[k]];
    for (int k = 0; k < 2 && binding->geometry >= 0; k++)
        scatter(instances_of(p, m, false),
                column_of(mechanism, cr_mechanism_find_column(mechanism, "_diffusion", NULL) + 1 + k),
                binding->geometry + k);
}

/* Loads a node's geometry and axial coupling. A row's scale makes the conductance between two nodes the same
 * in both their rows; see kernel/solve.h. */
static void load_cable(const tile_view *p, int32_t n)
{
    const cr_nodes *nodes = &p->engine->model->nodes;
    const cr_plan *plan = &p->engine->plan;
    const cr_tile *tile = p->tile;
    double *cable = p->cable;
    int32_t slot = plan->node_slot[n];
    cable[tile->area + slot] = nodes->area[n];
    if (nodes->diam)
        cable[tile->diam + slot] = nodes->diam[n];
    const cr_layers *layers = cr_plan_layers(plan, &p->engine->bindings, p->index);
    if (plan->request.solver == CR_SOLVER_HINES && !(layers && layers->solved)) {
        cable[tile->scale + slot] = nodes->a[n];
        cable[tile->conductance + slot] = nodes->b[n];
    } else if (!cr_is_kept(plan, nodes->parent[n]) || nodes->b[n] == 0) {
        cable[tile->scale + slot] = 1;
    } else {
        double conductance = -nodes->a[n] * cable[tile->scale + plan->node_slot[nodes->parent[n]]];
        cable[tile->conductance + plan->edge_slot[n]] = conductance;
        cable[tile->scale + slot] = conductance / -nodes->b[n];
    }
}

static void load_nodes(const tile_view *p)
{
    const cr_nodes *nodes = &p->engine->model->nodes;
    const cr_plan *plan = &p->engine->plan;
    for (int32_t k = 0; k < cr_bucket_size(plan->nodes, p->index); k++) {
        int32_t n = cr_bucket(plan->nodes, p->index)[k];
        p->own[p->tile->v + plan->node_slot[n]] = nodes->v[n];
        if (nodes->i_membrane)
            p->own[p->tile->i_membrane + plan->node_slot[n]] = nodes->i_membrane[n];
        if (p->with_cable)
            load_cable(p, n);
    }
}

static void load_observers(const tile_view *p)
{
    const cr_model *model = p->engine->model;
    const cr_plan *plan = &p->engine->plan;
    const cr_tile *tile = p->tile;
    for (int32_t k = 0; k < tile->detector_count; k++) {
        const cr_source *source = &model->sources[cr_bucket(plan->detectors, p->index)[k]];
        p->cable[tile->thresholds + k] = source->threshold;
        p->own[tile->above + k] = source->above;
    }
    double *weight = p->cable + tile->term_weights;
    for (int32_t k = 0; p->with_cable && k < tile->probe_count; k++) {
        cr_column_terms terms = cr_terms_of(model, plan, cr_bucket(plan->columns, p->index)[k]);
        for (int32_t j = 0; j < terms.term_count; j++)
            *weight++ = terms.weights ? terms.weights[j] : 1;
    }
}

static double *capacitances(const tile_view *p)
{
    return (p->engine->bindings.replica_shared_cm ? p->replica_shared : p->own) + p->tile->cm;
}

static void load_mechanism(const tile_view *p, int32_t m)
{
    const cr_plan *plan = &p->engine->plan;
    const cr_mechanism *mechanism = &p->engine->model->mechanisms[m];
    const cr_binding *binding = &p->engine->bindings.of[m];
    const cr_range *range = cr_plan_range(plan, p->index, m);
    instance_set at = instances_of(p, m, false);
    for (int32_t k = 0; mechanism->kind == CR_CAPACITANCE && k < at.count; k++) {
        int32_t slot = plan->node_slot[mechanism->node[at.instances[k]]];
        capacitances(p)[slot] = column_of(mechanism, CR_CAPACITANCE_CM)[at.instances[k]];
        p->own[p->tile->i_cap + slot] = column_of(mechanism, CR_CAPACITANCE_CURRENT)[at.instances[k]];
    }
    for (int column = 0; mechanism->kind == CR_ION && column < mechanism->column_count; column++) {
        bool replica_shared = is_replica_shared_ion_column(binding, column);
        if (!replica_shared || p->with_replica_shared)
            scatter(instances_of(p, m, replica_shared), column_of(mechanism, column), column);
    }
    if (mechanism->kind == CR_EXTRACELLULAR)
        cr_layers_load(p->engine, p->index, p->own, p->cable, p->with_cable);
    if (binding->module)
        load_instances(p, m);
    const cr_site *sites = (const cr_site *)((const int32_t *)p->tile + range->sites);
    for (int32_t s = 0; p->with_cable && s < range->site_count; s++)
        p->cable[range->site_scale + s] = 1e2 / p->cable[p->tile->area + sites[s].node];
}

static void load_tile(tile_view p)
{
    const cr_plan *plan = &p.engine->plan;
    int64_t end =
        p.index + 1 < plan->tile_count ? cr_plan_tile(plan, p.index + 1)->values : plan->value_count;
    memset(p.own, 0, (size_t)(end - p.tile->values) * sizeof *p.own);
    load_nodes(&p);
    load_observers(&p);
    for (int32_t m = 0; m < p.engine->model->mechanism_count; m++)
        if (cr_plan_range(plan, p.index, m)->count)
            load_mechanism(&p, m);
}

static void load_ion_constants(const cr_model *model, const cr_mechanism *ion, double *constants)
{
    double kelvin = global_or(model, "celsius", 6.3) + 273.15;
    char legacy[256];
    snprintf(legacy, sizeof legacy, CR_LEGACY_UNITS_GLOBAL, ion->name);
    bool is_legacy = global_or(model, legacy, 0) != 0;
    double gas = constants[CR_NERNST_GAS] = 1000. * (is_legacy ? legacy_gas_constant : gas_constant);
    double charge = constants[CR_NERNST_FARADAY] = is_legacy ? legacy_faraday : faraday;
    constants[CR_NERNST_FACTOR] = ion->valence == 0 ? 0 : gas * kelvin / charge / ion->valence;
    constants[CR_NERNST_VALENCE] = cr_ion_has_celsius(ion) ? ion->valence : 0;
    int stem = (int)strlen(ion->name) - (int)strlen("_ion");
    for (int side = 0; side < 2; side++) {
        char name[256];
        snprintf(name, sizeof name, "%.*s%c0_%s", stem > 0 ? stem : 0, ion->name, "io"[side], ion -> name);
        constants[CR_FIRST_INNER + side] = global_or(model, name, 1);
    }
}

static void load_common(const cr_engine *engine, int32_t m, double *shared, double *constants)
{
    const cr_binding *binding = &engine->bindings.of[m];
    int32_t table_offset = binding->code.shared_count;
    for (int32_t v = 0; v < binding->info->variable_count; v++) {
        const nmodl_variable *variable = &binding->info->variables[v];
        nmodl_location place = binding->code.locations[v];
        if (place.storage != NMODL_CONSTANT && place.storage != NMODL_SHARED)
            continue;
        double *to = (place.storage == NMODL_CONSTANT ? constants : shared) + place.offset;
        if (place.storage == NMODL_SHARED && binding->uses[v].copies) {
            for (int32_t i = 0; i < engine->model->mechanisms[m].count; i++)
                for (int e = 0; e < variable->length; e++)
                    to[binding->thread_of[i] * variable->length + e] = thread_copy(engine, m, v, i, e);
            continue;
        }
        if (variable->scope != NMODL_FUNCTION_TABLE) {
            for (int e = 0; e < variable->length; e++)
                to[e] = common_value(engine, m, v, e);
            continue;
        }
        const cr_global *data = cr_model_find_global(engine->model, variable->name);
        *to = data ? table_offset : -1;
        if (data) {
            memcpy(shared + table_offset, data->values, (size_t)data->length * sizeof *shared);
            table_offset += data->length;
        }
    }
}

static void load_constants(const cr_engine *engine, cr_staging staging)
{
    const cr_model *model = engine->model;
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        const cr_binding *binding = &engine->bindings.of[m];
        double *constants = staging.constants + binding->constants;
        if (model->mechanisms[m].kind == CR_ION)
            load_ion_constants(model, &model->mechanisms[m], constants);
        else if (binding->module)
            load_common(engine, m, staging.replica_shared + engine->plan.shared_offsets[m], constants);
    }
}

typedef struct {
    const cr_engine *engine;
    cr_staging staging;
    cr_model *model; /* to store into */
} tile_loop;

static void for_each_tile(tile_loop *loop, cr_loop_body *body)
{
    const cr_plan *plan = &loop->engine->plan;
    cr_parallel_for(plan->value_count > WORTH_THREADS ? plan->request.threads : 1, plan->tile_count, body,
                    loop);
}

static void load_one_tile(void *context, int32_t tile, int thread)
{
    (void)thread;
    const tile_loop *loop = context;
    load_tile(view_of(loop->engine, loop->staging, tile));
}

void cr_values_load(const cr_engine *engine, cr_staging staging)
{
    const cr_model *model = engine->model;
    const cr_plan *plan = &engine->plan;
    double *values = staging.values;
    memset(values + plan->scalars, 0,
           (size_t)(cr_plan_tile(plan, 0)->values - plan->scalars) * sizeof *values);
    if (plan->scalars && (staging.replica == 0 || !engine->bindings.replica_shared_weights))
        memcpy(staging.weights, model->connections.weights, (size_t)plan->scalars * sizeof *values);
    if (model->scalar_count)
        memcpy(values + plan->scalars, model->scalars, (size_t)model->scalar_count * sizeof *values);
    if (staging.replica == 0) {
        memset(staging.replica_shared, 0,
               (size_t)plan->replica_shared_count * sizeof *staging.replica_shared);
        load_constants(engine, staging);
    }
    for_each_tile(&(tile_loop){engine, staging, NULL}, load_one_tile);
}

static void store_instances(const tile_view *p, int32_t m, cr_mechanism *mechanism)
{
    const cr_binding *binding = &p->engine->bindings.of[m];
    for (int32_t v = 0; v < binding->info->variable_count; v++) {
        nmodl_location place = binding->code.locations[v];
        if (place.storage != NMODL_COLUMN || binding->columns[v] < 0 ||
            !(place.written || binding->uses[v].driven))
            continue;
        for (int e = 0; e < binding->info->variables[v].length; e++)
            gather(instances_of(p, m, false), place.offset + e,
                   column_of(mechanism, binding->columns[v] + e));
    }
}

static void store_tile(tile_view p, cr_model *model)
{
    const cr_plan *plan = &p.engine->plan;
    const cr_tile *tile = p.tile;
    for (int32_t k = 0; k < cr_bucket_size(plan->nodes, p.index); k++) {
        int32_t n = cr_bucket(plan->nodes, p.index)[k];
        model->nodes.v[n] = p.own[tile->v + plan->node_slot[n]];
        if (model->nodes.i_membrane)
            model->nodes.i_membrane[n] = p.own[tile->i_membrane + plan->node_slot[n]];
    }
    for (int32_t k = 0; k < tile->detector_count; k++)
        model->sources[cr_bucket(plan->detectors, p.index)[k]].above = p.own[tile->above + k] != 0;
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        cr_mechanism *mechanism = &model->mechanisms[m];
        const cr_binding *binding = &p.engine->bindings.of[m];
        instance_set at = instances_of(&p, m, false);
        for (int32_t k = 0; mechanism->kind == CR_CAPACITANCE && k < at.count; k++) {
            int32_t slot = plan->node_slot[mechanism->node[at.instances[k]]];
            column_of(mechanism, CR_CAPACITANCE_CM)[at.instances[k]] = capacitances(&p)[slot];
            column_of(mechanism, CR_CAPACITANCE_CURRENT)[at.instances[k]] = p.own[tile->i_cap + slot];
        }
        for (int column = 0; mechanism->kind == CR_ION && at.count && column < mechanism->column_count;
             column++)
            if (column != CR_ION_STYLE && !is_replica_shared_ion_column(binding, column))
                gather(at, column, column_of(mechanism, column));
        if (mechanism->kind == CR_EXTRACELLULAR && at.count)
            cr_layers_store(p.engine, p.index, p.own, p.cable);
        if (binding->module && at.count)
            store_instances(&p, m, mechanism);
    }
}

/* Fails if an initialisation has changed a GLOBAL that other mechanisms read as EXTERNAL, since they were
 * initialised with its earlier value. */
static cr_status check_unchanged(const cr_engine *engine, int32_t m, int32_t v, const double *values,
                                 cr_error *err)
{
    const nmodl_info *info = engine->bindings.of[m].info;
    for (int e = 0; e < info->variables[v].length; e++)
        if (values[e] != common_value(engine, m, v, e))
            return cr_error_set(
                err, CR_ERR_UNSUPPORTED,
                "the initialisation of %s changes %s, which another mechanism reads as EXTERNAL; call "
                "finitialize beforehand, and vary nothing that it depends on",
                info->name, info->variables[v].name);
    return CR_OK;
}

static bool is_written_global(const cr_binding *binding, int32_t v)
{
    nmodl_scope scope = binding->info->variables[v].scope;
    nmodl_location place = binding->code.locations[v];
    return place.written && place.storage != NMODL_NOWHERE &&
           (scope == NMODL_GLOBAL || scope == NMODL_FILE_LOCAL);
}

/* Writes a GLOBAL into `model`. If each instance has a copy, it takes the last instance's, as it would in
 * NEURON. */
static cr_status store_global(const cr_engine *engine, int32_t m, int32_t v, int32_t last, cr_staging staging,
                              cr_model *model, cr_error *err)
{
    const cr_binding *binding = &engine->bindings.of[m];
    const cr_plan *plan = &engine->plan;
    const nmodl_variable *variable = &binding->info->variables[v];
    nmodl_location place = binding->code.locations[v];
    if (place.storage != NMODL_COLUMN) {
        const double *first = place.storage == NMODL_SHARED ? staging.replica_shared + plan->shared_offsets[m]
                                                            : staging.constants + binding->constants;
        if (engine->bindings.mode.initial && binding->uses[v].observed)
            return check_unchanged(engine, m, v, first + place.offset, err);
        return cr_model_set_global(model, variable->name, first + place.offset, variable->length, err);
    }
    tile_view p =
        view_of(engine, staging, plan->unit_tile[cr_unit_of_instance(engine->model, plan, m, last)]);
    instance_set at = instances_of(&p, m, false);
    CR_TRY(cr_model_set_global(model, variable->name, at.first, variable->length, err));
    double *elements = cr_model_find_global(model, variable->name)->values;
    for (int e = 0; e < variable->length; e++)
        elements[e] = at.first[(place.offset + e) * at.stride + at.slots[last]];
    return CR_OK;
}

/* What an instance leaves in an element of a global that NEURON's threads copy. */
static double copy_left_by(const cr_engine *engine, int32_t m, int32_t v, cr_staging staging,
                           int32_t instance, int element)
{
    const cr_binding *binding = &engine->bindings.of[m];
    const cr_plan *plan = &engine->plan;
    nmodl_location place = binding->code.locations[v];
    int64_t at = place.offset + element;
    if (place.storage == NMODL_SHARED)
        return staging
            .replica_shared[plan->shared_offsets[m] + at +
                            (int64_t)binding->thread_of[instance] * binding->info->variables[v].length];
    if (place.storage == NMODL_CONSTANT)
        return staging.constants[binding->constants + at];
    tile_view p =
        view_of(engine, staging, plan->unit_tile[cr_unit_of_instance(engine->model, plan, m, instance)]);
    instance_set set = instances_of(&p, m, false);
    return set.first[at * set.stride + set.slots[instance]];
}

/* Gives each thread's copy of a global the value that its last instance leaves. It follows store_global. */
static cr_status store_thread_copies(const cr_engine *engine, int32_t m, int32_t v, cr_staging staging,
                                     cr_model *model, cr_error *err)
{
    const cr_binding *binding = &engine->bindings.of[m];
    const cr_mechanism *mechanism = &model->mechanisms[m];
    const nmodl_variable *variable = &binding->info->variables[v];
    cr_global *global = cr_model_find_global(model, variable->name);
    CR_SCRATCH(scratch);
    int32_t *last = CR_NEW(&scratch, int32_t, binding->thread_count);
    double *left = CR_NEW(&scratch, double, binding->thread_count);
    CR_TRY(cr_arena_check(&scratch, "NEURON's threads", err));
    for (int32_t i = 0; i < mechanism->count; i++)
        last[binding->thread_of[i]] = i;
    for (int e = 0; e < variable->length; e++) {
        for (int32_t thread = 0; thread < binding->thread_count; thread++)
            left[thread] = copy_left_by(engine, m, v, staging, last[thread], e);
        for (int32_t i = 0; i < mechanism->count; i++)
            column_of(mechanism, binding->copy_columns[v] + e)[i] = left[binding->thread_of[i]];
        if (global && binding->visible_thread >= 0)
            global->values[e] = left[binding->visible_thread];
    }
    return CR_OK;
}

static cr_status store_common(cr_engine *engine, int32_t m, cr_staging staging, cr_model *model,
                              cr_error *err)
{
    cr_binding *binding = &engine->bindings.of[m];
    for (int32_t v = 0; v < binding->info->variable_count; v++) {
        const nmodl_variable *variable = &binding->info->variables[v];
        nmodl_location place = binding->code.locations[v];
        bool per_instance = variable->scope == NMODL_FIELD || variable->scope == NMODL_SCOP_STREAM;
        if (is_written_global(binding, v) && !engine->parts) {
            CR_TRY(store_global(engine, m, v, model->mechanisms[m].count - 1, staging, model, err));
            if (binding->uses[v].copies)
                CR_TRY(store_thread_copies(engine, m, v, staging, model, err));
        } else if (per_instance && place.written && binding->columns[v] < 0 &&
                   place.storage == NMODL_COLUMN && (place.read || engine->bindings.mode.initial)) {
            /* State that the model had no field for, such as a stream that the engine seeded, gets one. */
            cr_field field = {variable->name, variable->length};
            CR_TRY(cr_mechanism_add_fields(&model->arena, &model->mechanisms[m], &field, 1, err));
            binding->columns[v] = model->mechanisms[m].column_count - variable->length;
        }
    }
    return CR_OK;
}

/* Whether a part's copy of a GLOBAL may never have been set. It then has the merged model's value, which need
 * not be the part's own. */
static bool may_be_unset(const cr_engine *engine, int32_t m, int32_t v, const cr_global *left)
{
    const cr_binding *binding = &engine->bindings.of[m];
    const double *loaded = engine->global_values[m][v];
    return loaded && binding->code.locations[v].storage == NMODL_COLUMN &&
           !(binding->code.locations[v].complete && engine->step > engine->first_step) &&
           memcmp(loaded, left->values, (size_t)left->length * sizeof *loaded) == 0;
}

cr_status cr_values_store_globals(const cr_engine *engine, cr_staging staging, const cr_part *part,
                                  cr_model *to, cr_error *err)
{
    for (int32_t k = 0; k < part->rows[CR_TABLE_MECHANISMS].count; k++) {
        int32_t m = part->mechanism[k];
        const cr_binding *binding = &engine->bindings.of[m];
        cr_span rows = part->rows[CR_TABLE_INSTANCES + k];
        for (int32_t v = 0; rows.count && binding->module && v < binding->info->variable_count; v++) {
            if (!is_written_global(binding, v))
                continue;
            int32_t before = to->global_count;
            CR_TRY(store_global(engine, m, v, rows.first + rows.count - 1, staging, to, err));
            if (to->global_count > before && may_be_unset(engine, m, v, &to->globals[before]))
                to->global_count = before;
        }
    }
    return CR_OK;
}

static void store_one_tile(void *context, int32_t tile, int thread)
{
    (void)thread;
    const tile_loop *loop = context;
    store_tile(view_of(loop->engine, loop->staging, tile), loop->model);
}

cr_status cr_values_store(cr_engine *engine, cr_staging staging, cr_model *model, cr_error *err)
{
    const double *values = staging.values;
    const cr_plan *plan = &engine->plan;
    for (int32_t m = 0; m < model->mechanism_count; m++)
        if (engine->bindings.of[m].module)
            CR_TRY(store_common(engine, m, staging, model, err));
    if (plan->scalars)
        memcpy(model->connections.weights, staging.weights, (size_t)plan->scalars * sizeof *values);
    if (model->scalar_count)
        memcpy(model->scalars, values + plan->scalars, (size_t)model->scalar_count * sizeof *values);
    for_each_tile(&(tile_loop){engine, staging, model}, store_one_tile);
    for (int32_t n = 0;
         (engine->step > model->step || engine->pause == CR_BEFORE_STATES) && n < model->nodes.count; n++)
        model->nodes.v[n] = model->nodes.v[plan->stand_in[n]];
    model->t = engine->t;
    model->step = engine->step;
    return CR_OK;
}
