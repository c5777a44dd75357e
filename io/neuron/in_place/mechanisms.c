/* Stands in for the functions in NEURON's memb_func. Each call looks at the settings that its kernel was made
 * for, and at NEURON's TABLEs, and goes to NEURON's own function if no kernel suits. */
#include "io/neuron/in_place/in_place.h"

#include "coreengine/base/clock.h"
#include "coreengine/base/containers.h"
#include "coreengine/base/parallel.h"
#include "coreengine/base/text.h"
#include "io/neuron/in_place/equations.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

/* The settings that kernels are made for, as bits. */
enum { EXACT = 1, SECOND_ORDER = 2, VARIABLE_STEP = 4, USES_TABLES = 8, SETTINGS = 16 };

enum { MAX_GLOBALS = 256, MAX_GLOBAL_LENGTH = 128 };

typedef struct {
    cr_stand_ins made;
    cr_host_inputs inputs[NMODL_FUNCTION_END];
    const cr_neuron_type *type;
    bool has_kernel, serves_trials;
    int *places;              /* see cr_trial */
    _Atomic int mapped_width; /* for which `places` holds; -1 if the STATEs are not all fields */
    int ions[CR_MAX_IONS];    /* their numbers among NEURON's types */
    cr_error failure;
} variant;

typedef struct {
    nrn_mechanism_function *own[NMODL_FUNCTION_END];
    nrn_mechanism_function *own_of_ion;
    bool described, has_pointers;
    bool current_is_read;       /* of an ion */
    const cr_neuron_type *type; /* NULL if its text cannot be used */
    const double *usetable;
    _Atomic(variant *) variants[SETTINGS];
} replaced_type;

/* Like NEURON's own tables, this lasts for the process. */
static struct {
    bool on, exact;
    bool any_current_is_read; /* as far as we know, since some mechanism is not understood */
    cr_arena arena;
    cr_list types; /* of replaced_type *, by number */
    size_t replaced_count;
    pthread_mutex_t lock; /* NEURON's threads may all find a kernel missing at once */
    int32_t compilations;
    double compile_seconds;
} state = {.lock = PTHREAD_MUTEX_INITIALIZER};

static variant without_kernels;

static replaced_type *type_at(int number)
{
    return CR_ITEM(state.types, replaced_type *, number);
}

static int settings_of(const replaced_type *entry)
{
    return (state.exact ? EXACT : 0) | (*nrn.secondorder ? SECOND_ORDER : 0) |
           (*nrn.cvode_active_ ? VARIABLE_STEP : 0) |
           (entry->usetable && *entry->usetable != 0 ? USES_TABLES : 0);
}

static const Memb_list *some_instances(int number)
{
    for (int k = 0; k < *nrn.nrn_nthread; k++) {
        const Memb_list *list = cr_neuron_memb_list(cr_neuron_thread(k), number);
        if (list && list->nodecount)
            return list;
    }
    return NULL;
}

/* A vector of one gains nothing. */
static bool is_alone(const Memb_list *list)
{
    return list->nodecount == 1 && *nrn.cvode_active_;
}

static bool needs_kernels(int number)
{
    int lists = 0;
    for (int k = 0; k < *nrn.nrn_nthread; k++) {
        const Memb_list *list = cr_neuron_memb_list(cr_neuron_thread(k), number);
        lists += list && list->nodecount && !is_alone(list);
    }
    return lists > 0;
}

static bool is_replaced(const replaced_type *entry)
{
    return entry->own[NMODL_CURRENT_FUNCTION] || entry->own[NMODL_STATE_FUNCTION] ||
           entry->own[NMODL_ODE_SPEC];
}

static int ion_number(const nmodl_info *info, int k)
{
    const char *name = cr_text_format(&state.arena, "%s_ion", info->ions[k].name);
    const Symbol *ion = name ? cr_neuron_look_up(name) : NULL;
    return ion && (size_t)ion->subtype < state.types.count ? ion->subtype : 0;
}

/* Notes what a mechanism can see of the others during a step. `info` is NULL if that is not known. */
static void note_reach(replaced_type *entry, const nmodl_info *info)
{
    state.any_current_is_read |= !info;
    entry->has_pointers = !info;
    for (int k = 0; info && k < info->ion_count; k++)
        type_at(ion_number(info, k))->current_is_read |= (info->ions[k].reads & NMODL_CURRENT) != 0;
    for (int k = 0; info && k < info->pointer_count; k++)
        entry->has_pointers |= !info->pointers[k].opaque;
}

/* A text of corerun's own describes the mechanism, but not NEURON's functions for it. */
static void describe(replaced_type *entry, int number)
{
    entry->described = true;
    const cr_neuron_type *type;
    bool is_known = cr_neuron_type_get(number, &type, &(cr_error){0}) == CR_OK;
    note_reach(entry, is_known ? type->info : NULL);
    if (!is_known || type->text != (*nrn.nrn_nmodl_text_)[number])
        return;
    for (int v = 0; v < type->info->variable_count; v++) {
        const nmodl_variable *variable = &type->info->variables[v];
        const cr_neuron_shared *shared = variable->is_switch ? cr_shared_named(type, variable->name) : NULL;
        if (variable->is_switch && !shared)
            return;
        entry->usetable = shared ? shared->address : entry->usetable;
    }
    entry->type = type;
}

static variant *plan_variant(const replaced_type *entry, const Memb_list *list)
{
    const nmodl_info *info = entry->type->info;
    int settings = settings_of(entry);
    variant *planned = CR_NEW(&state.arena, variant, 1);
    nmodl_use *uses = CR_NEW(&state.arena, nmodl_use, info->variable_count);
    int *places = CR_NEW(&state.arena, int, info->variable_count);
    cr_host_layout layout = cr_host_layout_of(entry->type, list, &state.arena);
    if (state.arena.refused)
        return NULL;
    planned->places = places;
    for (int v = 0; v < info->variable_count; v++)
        places[v] = -1;
    for (int k = 0; k < info->ion_count; k++)
        planned->ions[k] = ion_number(info, k);
    for (int v = 0; v < info->variable_count; v++)
        if (info->variables[v].is_switch)
            uses[v].setting = settings & USES_TABLES ? NMODL_NONZERO : NMODL_ZERO;
    planned->type = entry->type;
    planned->made = (cr_stand_ins){entry->type->module,
                                   uses,
                                   layout,
                                   settings & EXACT,
                                   .second_order = settings & SECOND_ORDER,
                                   .variable_step = settings & VARIABLE_STEP};
    bool integrated = settings & VARIABLE_STEP && entry->own[NMODL_ODE_SPEC];
    for (int function = NMODL_CURRENT_FUNCTION; function < NMODL_FUNCTION_END; function++)
        planned->made.wanted[function] = entry->own[function] && (function == NMODL_CURRENT_FUNCTION ||
                                                                  integrated == (function >= NMODL_ODE_SPEC));
    return planned;
}

static void make_variant(void *context, int32_t index, int thread)
{
    (void)thread;
    variant *planned = ((variant **)context)[index];
    cr_stand_ins_make(&planned->made, &planned->failure);
}

static void publish_variant(variant *made)
{
    for (int function = NMODL_CURRENT_FUNCTION; function < NMODL_FUNCTION_END; function++) {
        cr_host_inputs *inputs = &made->inputs[function];
        if (made->made.kernels[function] &&
            (!cr_host_inputs_of(made->type, &made->made.codes[function], &state.arena, inputs) ||
             inputs->global_count > MAX_GLOBALS))
            made->made.kernels[function] = NULL;
        made->has_kernel |= made->made.kernels[function] != NULL;
    }
    made->serves_trials =
        cr_stand_ins_serve_trials(&made->made) && !cr_neuron_type_at(made->type->number)->ode_synonym;
    state.compilations += made->made.compiled;
    replaced_type *entry = type_at(made->type->number);
    entry->variants[settings_of(entry)] = made;
}

/* Makes the missing kernels of all mechanisms that have instances, side by side. */
static void make_kernels(void)
{
    pthread_mutex_lock(&state.lock);
    double began = cr_now();
    CR_SCRATCH(scratch);
    cr_list missing = {0};
    for (int number = 0; (size_t)number < state.replaced_count; number++) {
        replaced_type *entry = type_at(number);
        const Memb_list *list = is_replaced(entry) ? some_instances(number) : NULL;
        if (list && !entry->described)
            describe(entry, number);
        if (!list || entry->variants[settings_of(entry)] || !needs_kernels(number))
            continue;
        variant *planned = entry->type ? plan_variant(entry, list) : NULL;
        if (planned)
            CR_APPEND(&missing, &scratch, variant *, planned);
        else
            entry->variants[settings_of(entry)] = &without_kernels;
    }
    cr_parallel_for(cr_core_count(), (int32_t)missing.count, make_variant, missing.items);
    for (size_t k = 0; k < missing.count; k++)
        publish_variant(CR_ITEM(missing, variant *, k));
    state.compile_seconds += cr_now() - began;
    pthread_mutex_unlock(&state.lock);
}

static double *address_of(const cr_neuron_type *type, const cr_neuron_shared *shared, const NrnThread *thread)
{
    return shared->per_thread ? cr_copy_in_thread(type, shared, thread->id) : shared->address;
}

static bool is_filled_for(const cr_neuron_type *type, cr_table_depend depend, const NrnThread *thread,
                          const Memb_list *list)
{
    if (depend.global)
        return *address_of(type, depend.global, thread) == *depend.filled_for;
    if (depend.field < 0)
        return thread->_dt == *depend.filled_for;
    const double *values = nrn.get_data_ptrs(type->number)[depend.field] + list->m_storage_offset;
    for (int i = 0; i < list->nodecount; i++)
        if (values[i] != *depend.filled_for)
            return false;
    return true;
}

/* Whether a lookup of NEURON's would refill a TABLE. */
static bool has_stale_table(const cr_neuron_type *type, const cr_host_inputs *inputs, const NrnThread *thread,
                            const Memb_list *list)
{
    for (int k = 0; k < inputs->scale_count; k++)
        if (*inputs->scales[k] == 0)
            return true;
    for (int k = 0; k < inputs->depend_count; k++)
        if (!is_filled_for(type, inputs->depends[k], thread, list))
            return true;
    return false;
}

typedef struct {
    cr_in_place_call call;
    const cr_trial *trial;
    nrn_mechanism_function *own;
    const void *token;
    NrnThread *thread;
    const Memb_list *list;
    int number;
} neuron_call;

static void defer(const cr_in_place_call *call, int64_t instance)
{
    const neuron_call *whole = (const neuron_call *)call;
    Memb_list one = *whole->list;
    one.nodelist += instance;
    one.nodeindices += instance;
    one.pdata += instance;
    one.prop = one.prop ? one.prop + instance : NULL;
    one.nodecount = 1;
    one.m_storage_offset += (size_t)instance;
    whole->own(whole->token, whole->thread, &one, whole->number);
}

static bool kernel_suits(nmodl_function function, const variant *chosen, const NrnThread *thread,
                         const Memb_list *list)
{
    const cr_host_inputs *inputs = &chosen->inputs[function];
    if (!chosen->made.kernels[function] || (chosen->type->info->electrode && thread->_ecell_memb_list))
        return false;
    for (int k = 0; k < inputs->global_count; k++)
        if (inputs->globals[k] && !address_of(chosen->type, inputs->globals[k], thread))
            return false;
    return !has_stale_table(chosen->type, inputs, thread, list);
}

static void run_kernel(nmodl_function function, const variant *chosen, neuron_call *made)
{
    const cr_neuron_type *type = chosen->type;
    const cr_host_inputs *inputs = &chosen->inputs[function];
    NrnThread *thread = made->thread;
    bool electrode = type->info->electrode;
    double *globals[MAX_GLOBALS], unread[MAX_GLOBAL_LENGTH];
    for (int k = 0; k < inputs->global_count; k++)
        globals[k] = inputs->globals[k] ? address_of(type, inputs->globals[k], thread) : unread;
    bool has_currents = function == NMODL_CURRENT_FUNCTION;
    made->call = (cr_in_place_call){
        .count = made->list->nodecount,
        .first_row = (int64_t)made->list->m_storage_offset,
        .nodes = made->list->nodeindices,
        .fields = nrn.get_data_ptrs(type->number),
        .slots = (double *const *const *)nrn._pdata_ptr_cache_data(made->token, type->number)->begin,
        .v = nrn.node_voltage_storage(thread),
        .area = nrn.node_area_storage(thread),
        .rhs = has_currents ? nrn.node_rhs_storage(thread) : NULL,
        .electrode = has_currents && electrode ? nrn.node_sav_rhs_storage(thread) : NULL,
        .t = thread->_t,
        .dt = thread->_dt,
        .globals = globals,
        .tables = inputs->tables,
        .trial = made->trial,
        .defer = defer};
    chosen->made.kernels[function](&made->call);
}

static variant *present_variant(replaced_type *entry)
{
    if (!entry->variants[settings_of(entry)])
        make_kernels();
    return entry->variants[settings_of(entry)];
}

static void run(nmodl_function function, const void *token, NrnThread *thread, Memb_list *list, int number)
{
    replaced_type *entry = type_at(number);
    variant *chosen = present_variant(entry);
    if (chosen && thread->id == 0)
        cr_stand_ins_improve(&chosen->made);
    neuron_call call;
    call.own = entry->own[function];
    call.trial = NULL;
    call.token = token;
    call.thread = thread;
    call.list = list;
    call.number = number;
    if (chosen && kernel_suits(function, chosen, thread, list))
        run_kernel(function, chosen, &call);
    else
        call.own(token, thread, list, number);
}

bool cr_in_place_may_see_others(int number)
{
    replaced_type *entry = (size_t)number < state.replaced_count ? type_at(number) : NULL;
    if (entry && is_replaced(entry) && !entry->described)
        make_kernels();
    return !entry || (is_replaced(entry) && (!entry->described || entry->has_pointers));
}

/* Finds where CVode has each STATE and derivative, from the addresses at which it keeps those of one
 * instance. */
static bool has_places(variant *chosen, const cr_ode_block *block)
{
    if (chosen->mapped_width == block->width || chosen->mapped_width < 0)
        return chosen->mapped_width >= 0;
    pthread_mutex_lock(&state.lock);
    bool is_mapped = chosen->mapped_width == block->width ||
                     cr_find_ode_places(chosen->type, &chosen->made.layout, block, chosen->places);
    chosen->mapped_width = is_mapped ? block->width : -1;
    pthread_mutex_unlock(&state.lock);
    return is_mapped;
}

static bool depends_on_dt(const cr_host_inputs *inputs)
{
    for (int k = 0; k < inputs->depend_count; k++)
        if (!inputs->depends[k].global && inputs->depends[k].field < 0)
            return true;
    return false;
}

cr_trial_kind cr_in_place_trial_kind(const NrnThread *thread, const cr_ode_block *block)
{
    replaced_type *entry = type_at(block->number);
    variant *chosen = is_replaced(entry) && !is_alone(block->list) ? present_variant(entry) : NULL;
    if (!chosen || !chosen->serves_trials || !has_places(chosen, block))
        return CR_NO_TRIAL;
    for (nmodl_function function = NMODL_CURRENT_FUNCTION; function < NMODL_FUNCTION_END; function++)
        if (function != NMODL_STATE_FUNCTION && entry->own[function] &&
            (!kernel_suits(function, chosen, thread, block->list) ||
             depends_on_dt(&chosen->inputs[function])))
            return CR_NO_TRIAL;
    return chosen->made.codes[NMODL_ODE_SPEC].gives_slopes ? CR_TRIAL_WITH_SLOPES : CR_TRIAL;
}

void cr_in_place_run_trial(nmodl_function function, const void *token, NrnThread *thread,
                           const cr_ode_block *block, cr_trial trial)
{
    const variant *chosen = present_variant(type_at(block->number));
    trial.places = chosen->places;
    trial.width = block->width;
    for (int k = 0; k < chosen->type->info->ion_count; k++)
        trial.summed_ions |=
            (uint32_t)(state.any_current_is_read || type_at(chosen->ions[k])->current_is_read) << k;
    neuron_call call;
    call.trial = &trial;
    call.token = token;
    call.thread = thread;
    call.list = block->list;
    run_kernel(function, chosen, &call);
}

#define DEFINE_STAND_IN(name, function)                                                                      \
    static void name(const void *token, NrnThread *thread, Memb_list *list, int number)                      \
    {                                                                                                        \
        if (is_alone(list))                                                                                  \
            type_at(number)->own[function](token, thread, list, number);                                     \
        else                                                                                                 \
            run(function, token, thread, list, number);                                                      \
    }

DEFINE_STAND_IN(current, NMODL_CURRENT_FUNCTION)
DEFINE_STAND_IN(advance_state, NMODL_STATE_FUNCTION)
DEFINE_STAND_IN(ode_spec, NMODL_ODE_SPEC)
DEFINE_STAND_IN(ode_matsol, NMODL_ODE_MATSOL)

/* Clears an ion's current, and computes its reversal potential where the style says so. */
static void begin_ion_step(const void *token, NrnThread *thread, Memb_list *list, int number)
{
    (void)token, (void)thread;
    double *const *fields = nrn.get_data_ptrs(number);
    size_t first = list->m_storage_offset, count = (size_t)list->nodecount;
    double charge = NAN, factor = NAN; /* the latter in mV; both are found when they are first needed */
    for (size_t k = first; k < first + count; k++) {
        fields[CR_ION_CURRENT][k] = fields[CR_ION_DIDV][k] = 0;
        if (!(list->pdata[k - first][NRN_ION_STYLE].integer & CR_STYLE_NERNST_ALWAYS))
            continue;
        if (isnan(charge)) {
            charge = nrn.nrn_ion_charge(cr_neuron_type_at(number)->sym);
            factor = nrn.nrn_nernst(1, M_E, charge);
        }
        double inner = fields[CR_ION_INNER][k], outer = fields[CR_ION_OUTER][k];
        fields[CR_ION_EREV][k] = inner > 0 && outer > 0 && charge != 0 ? factor * log(outer / inner)
                                                                       : nrn.nrn_nernst(inner, outer, charge);
    }
}

static void replace(int number, bool on)
{
    Memb_func *registered = cr_neuron_type_at(number);
    nrn_mechanism_function **places[] = {&registered->current, &registered->state, &registered->ode_spec,
                                         &registered->ode_matsol};
    nrn_mechanism_function *const ours[] = {current, advance_state, ode_spec, ode_matsol};
    if (nrn.nrn_is_ion(number)) {
        nrn_mechanism_function **own = &type_at(number)->own_of_ion;
        *own = on ? registered->current : *own;
        registered->current = on ? begin_ion_step : *own;
    }
    for (int k = 0; (*nrn.nrn_nmodl_text_)[number] && k < NMODL_FUNCTION_END - NMODL_CURRENT_FUNCTION; k++) {
        nrn_mechanism_function **own = &type_at(number)->own[NMODL_CURRENT_FUNCTION + k];
        if (on)
            *own = *places[k];
        *places[k] = on && *own ? ours[k] : *own;
    }
}

void cr_in_place_begin(bool exact)
{
    if (!state.on || exact != state.exact) {
        cr_in_place_replace_vectors(true, exact);
        cr_in_place_replace_equations(!exact);
    }
    state.on = true;
    state.exact = exact;
    while (state.replaced_count < (size_t)*nrn.n_memb_func) {
        if (state.replaced_count == state.types.count)
            CR_APPEND(&state.types, &state.arena, replaced_type *, CR_NEW(&state.arena, replaced_type, 1));
        if (state.arena.refused)
            return;
        replace((int)state.replaced_count++, true);
    }
}

void cr_in_place_end(void)
{
    if (state.on) {
        cr_in_place_replace_vectors(false, false);
        cr_in_place_replace_equations(false);
    }
    state.on = false;
    while (state.replaced_count)
        replace((int)--state.replaced_count, false);
}

void cr_in_place_prepare(void)
{
    if (cr_neuron_lists_are_current())
        make_kernels();
}

cr_status cr_in_place_check(cr_error *err)
{
    if (!cr_neuron_lists_are_current())
        return CR_OK;
    cr_error_format(err, CR_ERR_UNSUPPORTED, "no mechanism of the model has a kernel that works in place");
    for (int number = 0; (size_t)number < state.replaced_count; number++) {
        const replaced_type *entry = type_at(number);
        const variant *chosen = entry->variants[settings_of(entry)];
        if (chosen && chosen->has_kernel && some_instances(number))
            return CR_OK;
        if (chosen && chosen->failure.status != CR_OK)
            *err = chosen->failure;
    }
    return *nrn.cvode_active_ && err->status == CR_ERR_UNSUPPORTED ? CR_OK : err->status;
}

void cr_in_place_take_costs(int32_t *compilations, double *seconds)
{
    *compilations += state.compilations;
    *seconds += state.compile_seconds;
    state.compilations = 0;
    state.compile_seconds = 0;
}
