/* fstim, fclamp and fsyn, the forerunners of IClamp, SEClamp and AlphaSynapse. NEURON keeps them in arrays of
 * their own, and the model gets point processes that do the same. */
#include "io/neuron/snapshot/snapshot_impl.h"

#include <math.h>

enum { ON, OFF, AMPLITUDE, CONDUCTANCE, LEVEL, ELECTRODE_COLUMNS };
enum { ONSET, TAU, PEAK, REVERSAL, PRESENT, SYNAPSE_COLUMNS };

typedef struct {
    const char *name, *text;
    int32_t field_count;
    cr_field fields[ELECTRODE_COLUMNS];
} stimulus_type;

/* An entry of fstim, or a level of fclamp. */
static const stimulus_type electrode = {
    "fstim_or_fclamp",
    "NEURON { POINT_PROCESS fstim_or_fclamp RANGE on, off, amplitude, g, level ELECTRODE_CURRENT i }\n"
    "PARAMETER { on (ms) off (ms) amplitude (nA) g (uS) level (mV) }\n"
    "ASSIGNED { v (mV) i (nA) }\n"
    "BREAKPOINT { if (t >= on && t < off) { i = amplitude + g * (level - v) } else { i = 0 } }\n",
    ELECTRODE_COLUMNS,
    {{"on", 1}, {"off", 1}, {"amplitude", 1}, {"g", 1}, {"level", 1}}};

static const stimulus_type synapse = {
    "fsyn",
    "NEURON { POINT_PROCESS fsyn RANGE onset, tau, peak, e, g NONSPECIFIC_CURRENT i }\n"
    "PARAMETER { onset (ms) tau (ms) peak (uS) e (mV) }\n"
    "ASSIGNED { v (mV) i (nA) g (uS) }\n"
    "BREAKPOINT {\n    LOCAL x\n    x = (t - onset) / tau\n"
    "    if (x > 0 && x < 10) { g = peak * x * exp(1 - x) } else { g = 0 }\n    i = g * (v - e)\n}\n",
    SYNAPSE_COLUMNS,
    {{"onset", 1}, {"tau", 1}, {"peak", 1}, {"e", 1}, {"g", 1}}};

typedef struct {
    const Node *node;
    double values[ELECTRODE_COLUMNS];
} instance;

/* NEURON has no type for it, so the other parts of writing find nothing to do. Its first three type numbers
 * are no mechanisms, which leaves room. */
static cr_status add_mechanism(cr_snapshot *snapshot, const stimulus_type *type, cr_list instances,
                               cr_error *err)
{
    static const cr_neuron_type without_fields = {
        .kind = CR_POINT, .voltage_field = -1, .conductance_field = -1};
    cr_model *model = snapshot->model;
    int32_t count = (int32_t)instances.count;
    if (!count)
        return CR_OK;
    if (cr_process.stepping.exact && isfinite(snapshot->until))
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "the engine cannot run fstim, fclamp or fsyn with --exact");
    cr_mechanism mechanism = {
        .name = type->name,
        .mod_text = type->text,
        .kind = CR_POINT,
        .count = count,
        .node = CR_NEW(&model->arena, int32_t, count),
        .field_count = type->field_count,
        .column_count = type->field_count,
        .fields = cr_arena_copy(&model->arena, type->fields, (size_t)type->field_count, sizeof(cr_field)),
        .data = CR_NEW(&model->arena, double, (size_t)type->field_count *instances.count)};
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    for (int32_t i = 0; i < count; i++) {
        const instance *one = &CR_ITEM(instances, instance, i);
        mechanism.node[i] = cr_node_of_row(snapshot, (int32_t)cr_row_of_node(one->node));
        for (int32_t f = 0; f < type->field_count; f++)
            mechanism.data[f * count + i] = one->values[f];
    }
    snapshot->mechanisms[model->mechanism_count] = (cr_live_mechanism){.type = &without_fields};
    model->mechanisms[model->mechanism_count++] = mechanism;
    return CR_OK;
}

static bool conducts(const fsyn_Stimulus *entry)
{
    return entry->sec && entry->mag_seg != 0;
}

cr_status cr_read_old_stimuli(cr_snapshot *snapshot, cr_error *err)
{
    static const double early = 1e-9; /* ms; by which NEURON moves a pulse */
    cr_list electrodes = {0}, synapses = {0};
    if (!nrn.knows_old_stimuli)
        return CR_OK;
    for (int k = 0; k < *nrn.fstim_maxstim; k++) {
        const fstim_Stimulus *entry = *nrn.fstim_pstim + k;
        double last = entry->delay + entry->duration - early;
        if (entry->sec)
            CR_APPEND(
                &electrodes, &snapshot->arena, instance,
                {entry->pnd,
                 {[ON] = entry->delay - early, [OFF] = nextafter(last, INFINITY), [AMPLITUDE] = entry->mag}});
    }
    for (int k = 0; k < *nrn.clamp_maxlevel; k++) /* the first level also holds before time 0 */
        CR_APPEND(&electrodes, &snapshot->arena, instance,
                  {*nrn.clamp_pnd,
                   {[ON] = k ? (*nrn.clamp_tswitch)[k] : -HUGE_VAL,
                    [OFF] = (*nrn.clamp_tswitch)[k + 1],
                    [CONDUCTANCE] = 1 / *nrn.clamp_resist,
                    [LEVEL] = (*nrn.clamp_vc)[k]}});
    for (int k = 0; k < *nrn.synapse_maxstim; k++) {
        const fsyn_Stimulus *entry = *nrn.synapse_pstim + k;
        if (conducts(entry))
            CR_APPEND(&synapses, &snapshot->arena, instance,
                      {entry->pnd,
                       {[ONSET] = entry->delay,
                        [TAU] = entry->duration,
                        [PEAK] = entry->mag,
                        [REVERSAL] = entry->erev,
                        [PRESENT] = entry->g / entry->mag_seg * entry->mag}});
    }
    CR_TRY(add_mechanism(snapshot, &electrode, electrodes, err));
    return add_mechanism(snapshot, &synapse, synapses, err);
}

/* fsyng() gives the last step's conductance. */
void cr_write_old_stimuli(const cr_snapshot *snapshot)
{
    int32_t m = cr_model_find_mechanism(snapshot->model, synapse.name);
    const double *present = m < 0 ? NULL : cr_columns_of(&snapshot->model->mechanisms[m], "g");
    for (int k = 0; present && k < *nrn.synapse_maxstim; k++) {
        fsyn_Stimulus *entry = *nrn.synapse_pstim + k;
        if (conducts(entry))
            entry->g = *present++ / entry->mag * entry->mag_seg;
    }
}
