/* NEURON 8 keeps each instance's variables side by side, gives many functions C's names, and leaves by
 * longjmp after an error. */
#include "io/neuron/abi/elf_symbols.h"
#include "io/neuron/abi/redirect.h"
#include "io/neuron/abi/storage.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unwind.h>

/* Copies of NEURON's lists in the form that NEURON 9 has. */
enum { PLAYS, RECORDS, PLAY_RECORDS, SOURCES, LIST_COUNT };

static struct {
    const int *ran_compat; /* NetStim's generators: none, hoc's Random, or bare Random123 streams */
    const uint32_t *lowindex;
    double result;
    void *jump; /* the OcJumpImpl to which an error in the innermost scope leads */
    bool is_unwinding;
    std_vector foreign_equations, lists[LIST_COUNT];
    cr_arena arena;
    cr_list items[LIST_COUNT];
} state;

/* ---- Storage ---- */

static double *address_in_node(const NrnThread *thread, int index, cr_node_variable variable)
{
    Node *node = thread->_v_node[index];
    for (const Prop *prop = node->prop; variable == CR_NODE_DIAM && prop; prop = prop->next)
        if (prop->_type == NRN_MORPHOLOGY)
            return prop->param;
    return variable == CR_NODE_A            ? thread->_actual_a + index
           : variable == CR_NODE_B          ? thread->_actual_b + index
           : variable == CR_NODE_AREA       ? &node->_area
           : variable == CR_NODE_V          ? node->_v
           : variable == CR_NODE_I_MEMBRANE ? thread->_nrn_fast_imem->_nrn_sav_rhs + index
                                            : NULL;
}

cr_neuron_column cr_storage_of_nodes(cr_storage *storage, cr_node_variable variable)
{
    cr_list rows = {0};
    for (int k = 0; k < *nrn.nrn_nthread; k++)
        for (int i = 0; i < cr_neuron_thread(k)->end; i++) {
            double *address = address_in_node(cr_neuron_thread(k), i, variable);
            if (address)
                CR_APPEND(&rows, storage->arena, double *, address);
        }
    return (cr_neuron_column){.rows = rows.items, .count = rows.count, .length = 1};
}

size_t cr_first_node(const NrnThread *thread)
{
    size_t row = 0;
    for (int k = 0; k < thread->id; k++)
        row += (size_t)cr_neuron_thread(k)->end;
    return row;
}

size_t cr_row_of_node(const Node *node)
{
    return cr_first_node(node->_nt) + (size_t)node->v_node_index;
}

bool cr_storage_list(cr_storage *storage, int type, size_t count, Datum **pdata)
{
    if (!storage->rows_of_type)
        storage->rows_of_type = CR_NEW(storage->arena, double **, *nrn.n_memb_func);
    double **rows = CR_NEW(storage->arena, double *, count);
    if (storage->arena->refused)
        return true;
    storage->rows_of_type[type] = rows;
    size_t row = 0;
    const hoc_Item *cells = (*nrn.nrn_is_artificial_)[type] ? (*nrn.nrn_pnt_template_)[type]->olist : NULL;
    for (const hoc_Item *item = cells ? cells->next : NULL; item != cells && row < count; item = item->next) {
        const Point_process *point = ((Object *)item->element)->this_pointer;
        if (point->ob != item->element || point->prop->_type != type)
            return false;
        rows[row] = point->prop->param;
        pdata[row++] = point->prop->dparam;
    }
    for (int k = 0; !cells && k < *nrn.nrn_nthread; k++) {
        const Memb_list *list = cr_neuron_memb_list(cr_neuron_thread(k), type);
        for (int i = 0; list && i < list->nodecount; i++, row++) {
            rows[row] = list->data[i];
            pdata[row] = list->pdata[i];
        }
    }
    bool is_looked_up = cr_neuron_type_at(type)->is_point || type == NRN_EXTRACELL;
    for (size_t i = 0; is_looked_up && i < row; i++)
        cr_map_put(&storage->row_of_instance, storage->arena, (uintptr_t)rows[i], (int32_t)i);
    return row == count;
}

size_t cr_storage_row(const cr_storage *storage, Prop *instance)
{
    return (size_t)cr_map_get(&storage->row_of_instance, (uintptr_t)instance->param);
}

cr_neuron_column cr_storage_of_field(const cr_storage *storage, int type, int field, size_t offset,
                                     size_t length)
{
    (void)field;
    return (cr_neuron_column){.rows = storage->rows_of_type[type], .offset = offset, .length = length};
}

size_t cr_first_instance(const NrnThread *thread, int type)
{
    size_t row = 0;
    for (int k = 0; k < thread->id; k++) {
        const Memb_list *list = cr_neuron_memb_list(cr_neuron_thread(k), type);
        row += list ? (size_t)list->nodecount : 0;
    }
    return row;
}

/* ---- Mechanism types ---- */

/* Whether each variable that hoc knows lies where the fields say. */
static bool agrees_with_hoc(const Symbol *type, cr_list fields)
{
    for (unsigned k = 0; k < type->s_varn; k++) {
        const Symbol *variable = type->ppsym[k];
        int offset = 0;
        for (const cr_neuron_field *field = fields.items;
             field < (cr_neuron_field *)fields.items + fields.count; offset += field++->length) {
            size_t length = strlen(field->name);
            const char *rest =
                strncmp(variable->name, field->name, length) == 0 ? variable->name + length : NULL;
            bool is_it = rest && (!*rest || (*rest == '_' && strcmp(rest + 1, type->name) == 0));
            if (is_it && variable->rng.index != offset)
                return false;
        }
    }
    return true;
}

cr_status cr_neuron_fields(int type, cr_list declared, int trailing, cr_arena *arena, cr_list *out,
                           cr_error *err)
{
    const Memb_func *registered = cr_neuron_type_at(type);
    int layers = *nrn.nrn_nlayer_extracellular, size = trailing;
    const cr_neuron_field of_layers[] = {{"xraxial", layers},    {"xg", layers},    {"xc", layers},
                                         {"e_extracellular", 1}, {"i_membrane", 1}, {"sav_g", 1},
                                         {"sav_rhs", 1}};
    if (type == NRN_EXTRACELL) {
        cr_list_append(out, arena, of_layers, sizeof of_layers / sizeof *of_layers, sizeof *of_layers);
        return CR_OK;
    }
    for (unsigned k = 0; (type == NRN_CAP || nrn.nrn_is_ion(type)) && k < registered->sym->s_varn; k++)
        CR_APPEND(out, arena, cr_neuron_field, {registered->sym->ppsym[k]->name, 1});
    if (declared.count)
        cr_list_append(out, arena, declared.items, declared.count, sizeof(cr_neuron_field));
    for (size_t f = 0; f < out->count; f++)
        size += CR_ITEM(*out, cr_neuron_field, f).length;
    if (size != (*nrn.nrn_prop_param_size_)[type] || !agrees_with_hoc(registered->sym, *out))
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "%s: NEURON 8 has other variables for it than its MOD text gives",
                            registered->sym->name);
    if (trailing && registered->vectorized)
        CR_APPEND(out, arena, cr_neuron_field, {"v", 1});
    return CR_OK;
}

int cr_neuron_type_edition(int type)
{
    bool is_netstim = strcmp(cr_neuron_type_at(type)->sym->name, "NetStim") == 0;
    return type == NRN_EXTRACELL ? *nrn.nrn_nlayer_extracellular
                                 : *nrn._nrnunit_use_legacy_ + (is_netstim ? 2 * *state.ran_compat : 0);
}

/* NetStim's own text chooses its generator by a static variable of C. */
const char *cr_neuron_own_text(const char *type_name)
{
    static const char *const netstims[] = {"NetStim:shared", "NetStim:random", "NetStim"};
    return strcmp(type_name, "NetStim") == 0 ? netstims[*state.ran_compat] : NULL;
}

bool cr_neuron_has_legacy_units(void)
{
    return *nrn._nrnunit_use_legacy_;
}

void cr_neuron_call_bbcore(bbcore_write_t *function, cr_bbcore_buffers buffers, int type, NrnThread *thread,
                           size_t index, Datum *dparam)
{
    const Memb_list *list = (*nrn.nrn_is_artificial_)[type] ? NULL : cr_neuron_memb_list(thread, type);
    double *values = list ? list->data[index] : ((Point_process *)dparam[1].m_container)->prop->param;
    function(buffers.doubles, buffers.ints, buffers.double_offset, buffers.int_offset, values, dparam,
             list ? list->_thread : NULL, thread);
}

/* ---- Lists ---- */

static const std_vector *as_vector(int which)
{
    if (state.arena.refused)
        nrn.hoc_execerror("corerun:", "no memory for a copy of NEURON's lists");
    char *first = state.items[which].items,
         *end = first ? first + state.items[which].count * sizeof(void *) : NULL;
    state.lists[which] = (std_vector){first, end, end};
    return &state.lists[which];
}

static const std_vector *copy_list(int which, const nrn_play_list *list)
{
    state.items[which].count = 0;
    for (long k = 0; k < list->count_; k++)
        CR_APPEND(&state.items[which], &state.arena, void *,
                  list->items_[k < list->free_ ? k : k + list->size_ - list->count_]);
    return as_vector(which);
}

const std_vector *cr_neuron_fixed_plays(void)
{
    return copy_list(PLAYS, (*nrn.net_cvode_instance)->fixed_play_);
}

const std_vector *cr_neuron_fixed_records(void)
{
    return copy_list(RECORDS, (*nrn.net_cvode_instance)->fixed_record_);
}

const std_vector *cr_neuron_play_records(void)
{
    return copy_list(PLAY_RECORDS, (*nrn.net_cvode_instance)->prl_);
}

const std_vector *cr_neuron_sources(void)
{
    const hoc_Item *list = nrn.net_cvode_instance_psl();
    state.items[SOURCES].count = 0;
    for (const hoc_Item *item = list ? list->next : NULL; item != list; item = item->next)
        CR_APPEND(&state.items[SOURCES], &state.arena, void *, item->element);
    return as_vector(SOURCES);
}

static void add_source_fields(const non_vsrc_entry *entry, cr_arena *arena, cr_list *fields)
{
    for (; entry; entry = entry->right) {
        add_source_fields(entry->left, arena, fields);
        CR_APPEND(fields, arena, cr_source_field, {entry->sgid, entry->type, entry->index, 0});
    }
}

cr_list cr_neuron_source_fields(cr_arena *arena)
{
    cr_list fields = {0};
    add_source_fields(nrn.non_vsrc_update_info_->root, arena, &fields);
    return fields;
}

double *cr_source_field_in(Prop *instance, cr_source_field field)
{
    return instance->param + field.field;
}

/* ---- Errors ---- */

static _Unwind_Reason_Code keep_unwinding(int version, _Unwind_Action actions, _Unwind_Exception_Class kind,
                                          struct _Unwind_Exception *exception, struct _Unwind_Context *frame,
                                          void *context)
{
    (void)version, (void)actions, (void)kind, (void)exception, (void)frame, (void)context;
    return _URC_NO_REASON;
}

static void unwind(void *jump);

static cr_redirection long_jump = {"_ZN10OcJumpImpl4ljmpEv", .ours = (void *)unwind};

/* If the jump would leave a scope, cr_unwinding_end makes it instead. */
static void unwind(void *jump)
{
    static struct _Unwind_Exception exception;
    state.is_unwinding = jump == state.jump;
    if (state.is_unwinding)
        _Unwind_ForcedUnwind(&exception, keep_unwinding, NULL);
    ((void (*)(void *))long_jump.own)(jump);
}

cr_unwinding cr_unwinding_begin(void)
{
    cr_unwinding scope = {state.jump};
    state.jump = *nrn._ZN10OcJumpImpl4oji_E;
    return scope;
}

void cr_unwinding_end(const cr_unwinding *scope)
{
    void *jump = state.jump;
    state.jump = scope->outer;
    if (state.is_unwinding && scope->outer != jump)
        unwind(jump);
}

static void *call_body(void *body, void *context)
{
    ((void (*)(void *))body)(context);
    return body;
}

static bool succeeds(void (*body)(void *), void *context)
{
    void *jump[2];
    nrn.OcJump_OcJump(jump);
    bool has_returned = nrn.OcJump_fpycall(jump, call_body, (void *)body, context);
    nrn.OcJump_destructor(jump);
    return has_returned;
}

/* NEURON's frames around a call of Python abort if they are unwound, so the error first jumps past them. */
void cr_neuron_run_script(void (*body)(void *), void *context)
{
    if (!succeeds(body, context))
        nrn.hoc_execerror_mes("corerun:", "the script has failed", 0);
}

/* ---- Stand-ins for functions that came with NEURON 9 ---- */

static double double_pop(void)
{
    return state.result;
}

typedef struct {
    Symbol *symbol;
    int argument_count;
} hoc_call;

static void call_symbol(void *context)
{
    const hoc_call *call = context;
    state.result = nrn.hoc_call_func(call->symbol, call->argument_count);
}

static void function_call(Symbol *symbol, int argument_count)
{
    cr_neuron_run_script(call_symbol, &(hoc_call){symbol, argument_count});
}

static int function_call_nothrow(Symbol *symbol, int argument_count, char *message, size_t size)
{
    snprintf(message, size, "the error that it has printed");
    return !succeeds(call_symbol, &(hoc_call){symbol, argument_count});
}

static void register_function(nrn_plain_function *function, const char *name, int type)
{
    nrn.hoc_install(name, type, 0, nrn.hoc_top_level_symlist)->u_proc->pf = function;
}

static void set_ids(nrnran123_State *stream, uint32_t id1, uint32_t id2, uint32_t id3)
{
    memcpy(stream->c + 1, (uint32_t[]){id3, id1, id2}, 3 * sizeof *stream->c);
}

static void set_position(nrnran123_State *stream, double position)
{
    nrn.nrnran123_setseq_parts(stream, (uint32_t)((uint64_t)position / 4), (char)((uint64_t)position % 4));
}

static double low_index(void)
{
    return *state.lowindex;
}

/* A rank changes its communicator only when subworlds of another size are made. */
static void subworld_info(int *changes, int *index, int *rank, int *size, int *world_size)
{
    *changes = *size = *nrn.nrnmpi_numprocs;
    *index = 0;
    *rank = *nrn.nrnmpi_myid;
    *world_size = *nrn.nrnmpi_numprocs_world;
}

static void no_token(void **token)
{
    *token = NULL;
}

void *cr_neuron_stand_in(const char *member)
{
    static const struct {
        const char *member;
        void *function;
    } ours[] = {{"nrn_function_call", (void *)function_call},
                {"nrn_double_pop", (void *)double_pop},
                {"nrn_function_call_nothrow", (void *)function_call_nothrow},
                {"nrn_register_function", (void *)register_function},
                {"nrnran123_setids", (void *)set_ids},
                {"nrnran123_setseq", (void *)set_position},
                {"mcell_lowindex", (void *)low_index},
                {"nrn2core_subworld_info", (void *)subworld_info},
                {"nrn_ensure_model_data_are_sorted_opaque", (void *)no_token},
                {"opaque_model_sorted_token_destructor", (void *)no_token}};
    for (size_t k = 0; k < sizeof ours / sizeof *ours; k++)
        if (strcmp(member, ours[k].member) == 0)
            return ours[k].function;
    return cr_neuron_symbol(strcmp(member, "nrn_thread_table_check") == 0 ? "_Z22nrn_thread_table_checkv"
                                                                          : member);
}

double *cr_neuron_pointer_argument(int position)
{
    return nrn.hoc_pgetarg(position);
}

cr_status cr_neuron_bind_version(cr_error *err)
{
    cr_elf_symbols all;
    if (cr_elf_symbols_open(&all, (void *)nrn.hoc_execerror)) {
        state.ran_compat = cr_elf_symbols_static(&all, "_ran_compat", NULL);
        state.lowindex = cr_elf_symbols_static(&all, "lowindex", NULL);
        cr_elf_symbols_close(&all);
    }
    if (!state.ran_compat || !state.lowindex)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "this NEURON 8's library has been stripped");
    if (!cr_redirect(nrn.library, &long_jump, true))
        return cr_neuron_mismatch(err, "its handling of errors");
    char *hook = (char *)nrn.nrn_nonvint_block; /* it has one hook for foreign equations, and not a list */
    state.foreign_equations = (std_vector){hook, hook + sizeof(void *), hook + sizeof(void *)};
    nrn.nonvint_block_list = &state.foreign_equations;
    nrn.kschan_channels = NULL; /* the layouts of these two are not those of layout.h */
    nrn.msc_ = NULL;
    return CR_OK;
}
