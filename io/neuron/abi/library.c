#include "io/neuron/abi/library.h"

#include "coreengine/base/warning.h"
#include "io/neuron/abi/elf_symbols.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

cr_neuron nrn;
static void *handle;
static short function_type; /* hoc's tag for a built-in function */

void *cr_neuron_symbol(const char *name)
{
    return handle ? dlsym(handle, name) : NULL;
}

nrn_symbol *cr_neuron_look_up(const char *name)
{
    nrn_symbol *symbol = nrn.look_up(name, *nrn.top_level_symbols);
    return symbol ? symbol : nrn.look_up(name, *nrn.built_in_symbols);
}

nrn_template *cr_neuron_template(const char *name)
{
    return nrn.look_up(name, *nrn.built_in_symbols)->template_;
}

/* The name in a class's type information, without the length that begins it. */
const char *cr_neuron_class_name(nrn_class class_)
{
    const char *const *information = ((const char *const *const *)class_)[-1];
    return information[1] + strspn(information[1], "0123456789");
}

cr_status cr_neuron_mismatch(cr_error *err, const char *what)
{
    return cr_error_set(err, CR_ERR_UNSUPPORTED,
                        "this build of NEURON lays out %s in a way that corerun does not know", what);
}

/* Under Python NEURON is loaded privately, but its name finds it. A static build has it in the program. */
static cr_status find_library(cr_error *err)
{
    handle = dlopen("libnrniv.so", RTLD_NOW | RTLD_NOLOAD);
    if (!handle)
        handle = dlopen(NULL, RTLD_NOW);
    const char *(*version_of)(int) = (const char *(*)(int))cr_neuron_symbol("_Z11nrn_versioni");
    if (!version_of)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "NEURON 9.0 is not loaded in this process");
    const char *version = version_of(0);
    if (strncmp(version, "9.0.", 4) != 0)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "this is NEURON %s; corerun knows only NEURON 9.0.x",
                            version);
    return CR_OK;
}

static cr_status find_exports(cr_error *err)
{
    enum { VTABLE_HEADER = 2 * sizeof(void *) };
    static const struct {
        const char *name;
        size_t member, shift;
    } exports[] = {
#define VARIABLE(member, type, name) {name, offsetof(cr_neuron, member), 0},
#define FUNCTION(member, result, arguments, name) {name, offsetof(cr_neuron, member), 0},
#define CLASS(member, name) {name, offsetof(cr_neuron, classes.member), VTABLE_HEADER},
        CR_NEURON_VARIABLES(VARIABLE) CR_NEURON_FUNCTIONS(FUNCTION) CR_NEURON_CLASSES(CLASS)};
    for (size_t k = 0; k < sizeof exports / sizeof *exports; k++) {
        char *address = cr_neuron_symbol(exports[k].name);
        if (!address)
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "this build of NEURON lacks %s, which corerun needs",
                                exports[k].name);
        address += exports[k].shift;
        memcpy((char *)&nrn + exports[k].member, (void *)&address, sizeof address);
    }
    return CR_OK;
}

static void *static_of_file(cr_elf_symbols table, const char *file, const char *name)
{
    return cr_elf_symbols_narrow_to_file(&table, file) ? cr_elf_symbols_static(&table, name, NULL) : NULL;
}

static void find_statics(void)
{
    cr_elf_symbols all;
    if (!cr_elf_symbols_open(&all, (void *)nrn.fail))
        return;
    nrn.step_callbacks = cr_elf_symbols_static(&all, "extra_scatterlist", NULL);
    nrn.random_plays = cr_elf_symbols_static(&all, "random_play_list_", NULL);
    nrn.extra_equation_list = cr_elf_symbols_static(&all, "nonvint_block_list", NULL);
    nrn.frames = (nrn_frame **)static_of_file(all, "code.cpp", "frame");
    nrn.top_frame = (nrn_frame **)static_of_file(all, "code.cpp", "fp");
    nrn.built_channels = (nrn_array **)static_of_file(all, "kschan.cpp", "channels");
    nrn.scop_state = static_of_file(all, "scoprand.cpp", "value");
    nrn.fstim_count = static_of_file(all, "fstim.cpp", "maxstim");
    nrn.fsyn_count = static_of_file(all, "synapse.cpp", "maxstim");
    nrn.fclamp_count = static_of_file(all, "clamp.cpp", "maxlevel");
    cr_elf_symbols transfer = all;
    if (cr_elf_symbols_narrow(&transfer, cr_elf_symbols_static(&all, "sgid2targets_", NULL))) {
        nrn.transfer_targets = cr_elf_symbols_static(&transfer, "targets_", NULL);
        nrn.transfer_target_ids = cr_elf_symbols_static(&transfer, "sgid2targets_", NULL);
        nrn.transfer_nodes = cr_elf_symbols_static(&transfer, "visources_", NULL);
        nrn.transfer_source_ids = cr_elf_symbols_static(&transfer, "sgids_", NULL);
        nrn.transfer_fields = cr_elf_symbols_static(&transfer, "non_vsrc_update_info_", NULL);
        nrn.transfers_are_set_up = cr_elf_symbols_static(&transfer, "is_setup_", NULL);
    }
    cr_elf_symbols_close(&all);
}

static cr_status check_tables(cr_error *err)
{
    nrn_symbol *dt = nrn.look_up("dt", *nrn.built_in_symbols);
    if (!dt || dt->subtype != NRN_USER_DOUBLE || dt->value != nrn.dt)
        return cr_neuron_mismatch(err, "hoc symbols");
    nrn_symbol *netcon = nrn.look_up("NetCon", *nrn.built_in_symbols);
    if (!netcon || netcon->template_->symbol != netcon || !nrn.look_up("event", netcon->template_->members))
        return cr_neuron_mismatch(err, "hoc templates");
    if (NRN_COUNT(*nrn.types, nrn_type) <= NRN_PAS ||
        cr_neuron_type_at(NRN_CAPACITANCE)->symbol != nrn.look_up("capacitance", *nrn.built_in_symbols) ||
        cr_neuron_type_at(NRN_PAS)->symbol != nrn.look_up("pas", *nrn.built_in_symbols))
        return cr_neuron_mismatch(err, "mechanism types");
    if ((size_t)(nrn.all_instances->end - nrn.all_instances->begin) % sizeof(nrn_instances) != 0)
        return cr_neuron_mismatch(err, "lists of mechanisms");
    for (int k = 0; k < *nrn.thread_count; k++)
        if (cr_neuron_thread(k)->id != k)
            return cr_neuron_mismatch(err, "threads");
    return CR_OK;
}

/* Builds a source and a NetCon, which hoc never sees, and looks for their defaults. */
static cr_status check_connections(cr_error *err)
{
    void (*make_presyn)(nrn_presyn *, nrn_handle *, void *, void *) =
        (void (*)(nrn_presyn *, nrn_handle *, void *, void *))cr_neuron_symbol(
            "_ZN6PreSynC1EN6neuron9container11data_handleIdEEP6ObjectP7Section");
    void (*make_netcon)(nrn_netcon *, nrn_presyn *, void *) =
        (void (*)(nrn_netcon *, nrn_presyn *, void *))cr_neuron_symbol("_ZN6NetConC1EP6PreSynP6Object");
    if (!make_presyn || !make_netcon)
        return cr_neuron_mismatch(err, "NetCons");
    /* With room to spare, in case they have grown. Static, since the pair is never taken apart. */
    static nrn_presyn presyn[4];
    static nrn_netcon netcon[4];
    make_presyn(presyn, &(nrn_handle){.length = 1}, NULL, NULL);
    make_netcon(netcon, presyn, NULL);
    bool known = presyn->condition.class_ == nrn.classes.presyn && presyn->threshold == 10 &&
                 presyn->watched.length == 1 && presyn->saved_index == -1 && presyn->output_index == -1 &&
                 presyn->gid == -1 && NRN_COUNT(presyn->netcons, void *) == 1 &&
                 NRN_AT(presyn->netcons, nrn_netcon *, 0) == netcon && netcon->class_ == nrn.classes.netcon &&
                 netcon->delay == 1 && netcon->source == presyn && netcon->weight_count == 1 &&
                 !netcon->active;
    return known ? CR_OK : cr_neuron_mismatch(err, "NetCons");
}

cr_status cr_neuron_bind(cr_error *err)
{
    static bool bound;
    if (bound)
        return CR_OK;
    CR_TRY(find_library(err));
    CR_TRY(find_exports(err));
    CR_TRY(check_tables(err));
    CR_TRY(check_connections(err));
    find_statics();
    function_type = nrn.look_up("fadvance", *nrn.built_in_symbols)->type;
    cr_warnings_give_once();
    bound = true;
    return CR_OK;
}

double *cr_neuron_pointer_argument(int position)
{
    nrn_slot copy;
    nrn.handle_argument(&copy, (size_t)position);
    if (copy.row_owner) /* never the last owner: the argument is one */
        ((nrn_shared_count *)copy.row_owner)->owners--;
    return NRN_ADDRESS(copy);
}

/* A built-in function that is in none of hoc's tables. */
static nrn_symbol unlisted_function(nrn_proc *proc)
{
    return (nrn_symbol){.name = "corerun", .type = function_type, .proc = proc};
}

void cr_neuron_call(nrn_plain_function *function)
{
    nrn_proc proc = {.function = function};
    nrn_symbol symbol = unlisted_function(&proc);
    nrn.call(&symbol, 0);
    nrn.pop_number();
}

typedef struct {
    cr_status (*body)(void *context, cr_error *err);
    void *context;
    cr_error *err;
    cr_status status;
} guarded_call;

static guarded_call *next_call; /* a hoc function takes no context */

static void run_guarded(void)
{
    guarded_call *call = next_call;
    call->status = call->body(call->context, call->err);
    nrn.return_number(0);
}

cr_status cr_neuron_guard(cr_status (*body)(void *context, cr_error *err), void *context, cr_error *err)
{
    CR_TRY(cr_neuron_bind(err));
    nrn_proc proc = {.function = run_guarded};
    nrn_symbol symbol = unlisted_function(&proc);
    guarded_call call = {body, context, err, CR_OK};
    char message[1024];
    next_call = &call;
    int failed = nrn.call_guarded(&symbol, 0, message, sizeof message);
    next_call = NULL;
    if (failed)
        return cr_error_set(err, CR_ERR_INPUT, "NEURON: %s", message);
    nrn.pop_number();
    return call.status;
}
