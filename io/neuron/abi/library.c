/* Finds NEURON's symbols, checks layout.h against it, and calls into hoc. */
#include "io/neuron/abi/library.h"

#include "coreengine/base/warning.h"
#include "io/neuron/abi/elf_symbols.h"
#include "io/neuron/abi/storage.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

cr_neuron nrn;

void *cr_neuron_symbol(const char *name)
{
    return nrn.library ? dlsym(nrn.library, name) : NULL;
}

Symbol *cr_neuron_look_up(const char *name)
{
    Symbol *symbol = nrn.hoc_table_lookup(name, *nrn.hoc_top_level_symlist);
    return symbol ? symbol : nrn.hoc_table_lookup(name, *nrn.hoc_built_in_symlist);
}

cTemplate *cr_neuron_template(const char *name)
{
    return nrn.hoc_table_lookup(name, *nrn.hoc_built_in_symlist)->ctemplate;
}

/* A mangled name begins with its length, which is skipped. */
const char *cr_neuron_class_name(nrn_vptr vptr)
{
    return NRN_TYPEID_NAME(vptr) + strspn(NRN_TYPEID_NAME(vptr), "0123456789");
}

cr_status cr_neuron_mismatch(cr_error *err, const char *what)
{
    nrn.mismatched = true;
    return cr_error_set(err, CR_ERR_UNSUPPORTED,
                        "this build of NEURON lays out %s in a way that corerun does not know", what);
}

/* Python loads NEURON's library privately, so it is opened again by name. In a static build NEURON is part
 * of the program. */
static cr_status find_library(cr_error *err)
{
    nrn.library = dlopen("libnrniv.so", RTLD_NOW | RTLD_NOLOAD);
    if (!nrn.library)
        nrn.library = dlopen(NULL, RTLD_NOW);
    const char *(*version_of)(int) = (const char *(*)(int))cr_neuron_symbol("_Z11nrn_versioni");
    if (!version_of)
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "no NEURON that corerun knows (" CR_NEURON_VERSIONS
                            ") is loaded in this process");
    const char *version = version_of(0);
    if (!cr_neuron_version_is_known(version))
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "this is NEURON %s; corerun knows only NEURON " CR_NEURON_VERSIONS, version);
    if ((version[0] == '8') != CR_NEURON_8)
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "this is NEURON %s, and the library that was loaded is for NEURON %d. Under "
                            "NEURON 8, use `python -m corerun` or corerun.enable(), and not CORENEURONLIB",
                            version, CR_NEURON_8 ? 8 : 9);
    return CR_OK;
}

static cr_status find_exports(cr_error *err)
{
    static const struct {
        const char *own_name, *name;
        size_t member, shift;
        bool optional;
    } exports[] = {
#define VARIABLE(member, type) {#member, #member, offsetof(cr_neuron, member), 0, false},
#define FUNCTION(member, result, arguments, name) {#member, name, offsetof(cr_neuron, member), 0, false},
#define CLASS(member, name) {#member, name, offsetof(cr_neuron, vtables.member), NRN_VTABLE_HEADER, false},
#define OPTIONAL(member, result, arguments, name) {#member, name, offsetof(cr_neuron, member), 0, true},
        CR_NEURON_VARIABLES(VARIABLE) CR_NEURON_FUNCTIONS(FUNCTION) CR_NEURON_CLASSES(CLASS)
            CR_NEURON_OPTIONAL_FUNCTIONS(OPTIONAL)};
    for (size_t k = 0; k < sizeof exports / sizeof *exports; k++) {
        char *address = cr_neuron_symbol(exports[k].name);
        if (!address)
            address = cr_neuron_stand_in(exports[k].own_name);
        if (!address && exports[k].optional)
            continue;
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
    if (!cr_elf_symbols_open(&all, (void *)nrn.hoc_execerror))
        return;
    nrn.extra_scatterlist = cr_elf_symbols_static(&all, "extra_scatterlist", NULL);
    nrn.random_play_list_ = cr_elf_symbols_static(&all, "random_play_list_", NULL);
    nrn.nonvint_block_list = cr_elf_symbols_static(&all, "nonvint_block_list", NULL);
    nrn.code_frame = (Frame **)static_of_file(all, "code.cpp", "frame");
    nrn.code_fp = (Frame **)static_of_file(all, "code.cpp", "fp");
    nrn.kschan_channels = (std_vector **)static_of_file(all, "kschan.cpp", "channels");
    nrn.msc_ = (MultiSplitControl **)cr_elf_symbols_static(&all, "msc_", NULL);
    nrn.batch_var = (double ***)cr_elf_symbols_static(&all, "batch_var", NULL);
    nrn.batch_n = cr_elf_symbols_static(&all, "batch_n", NULL);
    nrn.mindelay_ = cr_elf_symbols_static(&all, "mindelay_", NULL);
    nrn.last_maxstep_arg_ = cr_elf_symbols_static(&all, "last_maxstep_arg_", NULL);
    nrn.scoprand_value = static_of_file(all, "scoprand.cpp", "value");
    nrn.fstim_maxstim = static_of_file(all, "fstim.cpp", "maxstim");
    nrn.synapse_maxstim = static_of_file(all, "synapse.cpp", "maxstim");
    nrn.clamp_maxlevel = static_of_file(all, "clamp.cpp", "maxlevel");
    nrn.fstim_pstim = (fstim_Stimulus **)static_of_file(all, "fstim.cpp", "pstim");
    nrn.synapse_pstim = (fsyn_Stimulus **)static_of_file(all, "synapse.cpp", "pstim");
    nrn.clamp_vc = (double **)static_of_file(all, "clamp.cpp", "vc");
    nrn.clamp_tswitch = (double **)static_of_file(all, "clamp.cpp", "tswitch");
    nrn.clamp_pnd = (Node **)static_of_file(all, "clamp.cpp", "pnd");
    nrn.knows_old_stimuli = nrn.fstim_maxstim && nrn.synapse_maxstim && nrn.clamp_maxlevel &&
                            nrn.fstim_pstim && nrn.synapse_pstim && nrn.clamp_vc && nrn.clamp_tswitch &&
                            nrn.clamp_pnd;
    cr_elf_symbols transfer = all;
    if (cr_elf_symbols_narrow(&transfer, cr_elf_symbols_static(&all, "sgid2targets_", NULL))) {
        nrn.targets_ = cr_elf_symbols_static(&transfer, "targets_", NULL);
        nrn.sgid2targets_ = cr_elf_symbols_static(&transfer, "sgid2targets_", NULL);
        nrn.visources_ = cr_elf_symbols_static(&transfer, "visources_", NULL);
        nrn.sgids_ = cr_elf_symbols_static(&transfer, "sgids_", NULL);
        nrn.non_vsrc_update_info_ = cr_elf_symbols_static(&transfer, "non_vsrc_update_info_", NULL);
        nrn.is_setup_ = cr_elf_symbols_static(&transfer, "is_setup_", NULL);
    }
    cr_elf_symbols_close(&all);
}

/* Checks the layouts of hoc's symbols, mechanism types and threads on the built-in ones. */
static cr_status check_tables(cr_error *err)
{
    Symbol *dt = nrn.hoc_table_lookup("dt", *nrn.hoc_built_in_symlist);
    if (!dt || dt->subtype != NRN_USERDOUBLE || dt->pval != nrn.dt)
        return cr_neuron_mismatch(err, "hoc symbols");
    Symbol *netcon = nrn.hoc_table_lookup("NetCon", *nrn.hoc_built_in_symlist);
    if (!netcon || netcon->ctemplate->sym != netcon ||
        !nrn.hoc_table_lookup("event", netcon->ctemplate->symtable))
        return cr_neuron_mismatch(err, "hoc templates");
    if (*nrn.n_memb_func <= NRN_PAS ||
        cr_neuron_type_at(NRN_CAP)->sym != nrn.hoc_table_lookup("capacitance", *nrn.hoc_built_in_symlist) ||
        cr_neuron_type_at(NRN_PAS)->sym != nrn.hoc_table_lookup("pas", *nrn.hoc_built_in_symlist))
        return cr_neuron_mismatch(err, "mechanism types");
    for (int k = 0; k < *nrn.nrn_nthread; k++)
        if (cr_neuron_thread(k)->id != k)
            return cr_neuron_mismatch(err, "threads");
    return CR_OK;
}

/* Constructs a PreSyn and a NetCon, which hoc never sees, and checks their default values. */
static cr_status check_connections(cr_error *err)
{
    /* Arrays leave room for larger classes in another build. Static, since the two are never destroyed. */
    static PreSyn presyn[4];
    static NetCon netcon[4];
#if CR_NEURON_8
    nrn.PreSyn_PreSyn(presyn, NULL, NULL, NULL);
    bool has_its_handle = !NRN_ADDRESS(presyn->thvar_);
#else
    nrn.PreSyn_PreSyn(presyn, &(data_handle){.m_array_dim = 1}, NULL, NULL);
    bool has_its_handle = presyn->thvar_.m_array_dim == 1;
#endif
    nrn.NetCon_NetCon(netcon, presyn, NULL);
    bool known = presyn->base.vptr == nrn.vtables.PreSyn && presyn->threshold_ == 10 && has_its_handle &&
                 presyn->hi_index_ == -1 && presyn->output_index_ == -1 && presyn->gid_ == -1 &&
                 NRN_COUNT(presyn->dil_, void *) == 1 && NRN_AT(presyn->dil_, NetCon *, 0) == netcon &&
                 netcon->vptr == nrn.vtables.NetCon && netcon->delay_ == 1 && netcon->src_ == presyn &&
                 netcon->cnt_ == 1 && !netcon->active_;
    return known ? CR_OK : cr_neuron_mismatch(err, "NetCons");
}

static cr_status check_streams(cr_error *err)
{
    nrnran123_State stream[4] = {0}; /* room for a larger struct */
    nrn.nrnran123_setids(stream, 1, 2, 3);
    nrn.nrnran123_setseq(stream, 4 * 5 + 2);
    bool known = memcmp(stream->c, (uint32_t[]){5, 3, 1, 2}, sizeof stream->c) == 0 && stream->which_ == 2;
    return known ? CR_OK : cr_neuron_mismatch(err, "Random123 streams");
}

cr_status cr_neuron_bind(cr_error *err)
{
    if (nrn.bound)
        return CR_OK;
    CR_TRY(find_library(err));
    CR_TRY(find_exports(err));
    CR_TRY(check_tables(err));
    CR_TRY(check_connections(err));
    CR_TRY(check_streams(err));
    find_statics();
    CR_TRY(cr_neuron_bind_version(err));
    nrn.function_type = nrn.hoc_table_lookup("fadvance", *nrn.hoc_built_in_symlist)->type;
    cr_warnings_give_once();
    nrn.bound = true;
    return CR_OK;
}

/* A built-in function that is in none of hoc's tables. */
static Symbol unlisted_function(Proc *proc)
{
    return (Symbol){.name = "corerun", .type = nrn.function_type, .u_proc = proc};
}

void cr_neuron_call(nrn_plain_function *function)
{
    Proc proc = {.pf = function};
    Symbol symbol = unlisted_function(&proc);
    nrn.nrn_function_call(&symbol, 0);
    nrn.nrn_double_pop();
}

typedef struct cr_guarded_call {
    cr_status (*body)(void *context, cr_error *err);
    void *context;
    cr_error *err;
    cr_status status;
} guarded_call;

static void run_guarded(void)
{
    guarded_call *call = nrn.guarded;
    call->status = call->body(call->context, call->err);
    nrn.hoc_retpushx(0);
}

cr_status cr_neuron_guard(cr_status (*body)(void *context, cr_error *err), void *context, cr_error *err)
{
    CR_TRY(cr_neuron_bind(err));
    Proc proc = {.pf = run_guarded};
    Symbol symbol = unlisted_function(&proc);
    guarded_call call = {body, context, err, CR_OK};
    char message[1024];
    nrn.guarded = &call;
    int failed = nrn.nrn_function_call_nothrow(&symbol, 0, message, sizeof message);
    nrn.guarded = NULL;
    if (failed)
        return cr_error_set(err, CR_ERR_INPUT, "NEURON: %s", message);
    nrn.nrn_double_pop();
    return call.status;
}
