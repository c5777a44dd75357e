/* The instructions, functions and methods that leave the model alone. Some read or write a double of it, but
 * get its address through a hook of hoc.c. Whatever is not listed here releases the model. */
#include "io/neuron/watch/watch.h"

#include "coreengine/base/containers.h"
#include "io/neuron/abi/elf_symbols.h"

#include <stdio.h>
#include <string.h>

/* What an entry of the table says of an instruction, a function, a method or a class. */
enum {
    HARMLESS = 0,      /* as cr_vet_instruction takes it */
    WITHOUT_ARGUMENTS, /* only asks */
    WITHOUT_WINDOWS,   /* serves the graphical interface, if there is one */
    UNLESS_COPIED,     /* draws from a Random, of which the engine may have a copy */
    SCHEDULES,         /* CVode.event, unless it names a point process */
    GATHERS,
    SCATTERS,
    CALLS, /* these four are instructions, whose operands decide */
    PUSHES_VARIABLE,
    INDEXES_POINTER,
    INTERPOLATES
};

static const char instructions[] =
    "hoc_add hoc_sub hoc_mul hoc_div hoc_cyclic hoc_negate hoc_power hoc_and hoc_or hoc_not hoc_eq hoc_ne "
    "hoc_lt "
    "hoc_le hoc_gt hoc_ge hoc_bltin hoc_constpush hoc_pushzero hoc_nopop hoc_eval hoc_assign hoc_evalpointer "
    "hoc_ifcode hoc_forcode hoc_shortfor hoc_Break hoc_Continue hoc_Stop hoc_iterator hoc_iterator_stmt "
    "hoc_funcret hoc_procret hocobjret hoc_arg hoc_argassign hoc_argrefarg hoc_stringarg hoc_objectarg "
    "hoc_print hoc_prexpr hoc_prstr hoc_newline hoc_push_string hoc_assstr hoc_asgn_obj_to_str "
    "hoc_known_type "
    "hoc_chk_sym_has_ndim hoc_chk_sym_has_ndim1 hoc_chk_sym_has_ndim2 hoc_objectvar hoc_autoobject "
    "hoc_constobject hoc_push_current_object hoc_objvardecl hoc_newobj hoc_newobj_arg hoc_newobj_ret "
    "hoc_object_component hoc_object_eval hoc_object_asgn hoc_ob_pointer hoc_cmp_otype sec_access_push "
    "sec_access_pop sec_access_object ob_sec_access hoc_sec_internal_push forall_section forall_sectionlist "
    "for_segment for_segment1 hoc_ifsec hoc_ifseclist rangepoint rangevareval rangevarevalpointer "
    "range_interpolate_single range_const";

static const struct {
    const char *class_name; /* NULL for functions */
    int rule;
    const char *names; /* after a "-", all but those */
} rules[] = {
    {NULL, HARMLESS,
     "printf fprint sprint sscanf strcmp wopen ropen fscan getstr flushf numarg argtype startsw stopsw "
     "execute "
     "execute1 name_declared object_id object_push object_pop nrnpython secname issection ismembrane "
     "push_section pop_section this_section area ri n3d x3d y3d z3d arc3d diam3d"},
    {NULL, WITHOUT_WINDOWS, "doNotify doEvents"},
    {"PlotShape", WITHOUT_WINDOWS, "flush fast_flush begin"},
    {"Vector", HARMLESS,
     "- from_double record play play_remove apply fit plot line ploterr mark setrand addrand"},
    {"Vector", UNLESS_COPIED, "setrand addrand"},
    {"Matrix", HARMLESS, "-"},
    {"File", HARMLESS, "- chooser vread vwrite"},
    {"List", HARMLESS, "- browser"},
    {"SectionList", HARMLESS, "-"},
    {"SectionRef", HARMLESS, "- rename unname"},
    {"StringFunctions", HARMLESS, "len substr head tail left right is_name is_artificial is_point_process"},
    {"Random", UNLESS_COPIED, "- play Random123_globalindex"},
    {"PtrVector", HARMLESS, "size pset"},
    {"PtrVector", GATHERS, "gather getval"},
    {"PtrVector", SCATTERS, "scatter setval"},
    {"CVode", SCHEDULES, "event"},
    {"CVode", WITHOUT_ARGUMENTS, "active use_local_dt use_fast_imem"},
    {"NetCon", HARMLESS, "valid wcnt srcgid pre precell preseg syn postcell postseg"},
    {"NetCon", WITHOUT_ARGUMENTS, "active"},
    {"ParallelContext", WITHOUT_ARGUMENTS, "nthread t dt"},
    {"ParallelContext", HARMLESS,
     "psolve id nhost id_world nhost_world time step_time wait_time gid_exists gid2cell gid2obj barrier "
     "allreduce allgather alltoall broadcast py_alltoall py_allgather py_gather py_scatter py_broadcast"}};

/* Making or deleting one of these does nothing to the model, unless a record or play observes it. */
static const char loose_classes[] =
    "Vector Matrix File List SectionList SectionRef StringFunctions PythonObject CVode ParallelContext";

cr_known_instruction cr_known_instructions[CR_KNOWN_INSTRUCTIONS];
static cr_arena arena;
static cr_map table; /* by address */
static short hoc_function_types[3], variable_type;

static bool has_word(const char *words, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = words; (at = strstr(at, word)); at += length)
        if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

static void add_instruction(const char *name, size_t length, int rule)
{
    char symbol[80];
    snprintf(symbol, sizeof symbol, "_Z%zu%.*sv", length, (int)length, name);
    const void *address = cr_neuron_symbol(symbol);
    if (address)
        cr_map_put(&table, &arena, (uintptr_t)address, rule);
}

/* A MOD file can add methods to Vector. */
static bool is_neurons(const Symbol *method)
{
    return method->type != variable_type && method->u_proc &&
           cr_share_library((void *)method->u_proc->pf, (void *)nrn.hoc_execerror);
}

static void add_rules(void)
{
    for (size_t k = 0; k < sizeof rules / sizeof *rules; k++) {
        const Symlist *names = rules[k].class_name ? cr_neuron_template(rules[k].class_name)->symtable
                                                   : *nrn.hoc_built_in_symlist;
        bool all_but = rules[k].names[0] == '-';
        for (const Symbol *symbol = names->first; symbol; symbol = symbol->next)
            if (has_word(rules[k].names, symbol->name) != all_but && (!all_but || is_neurons(symbol)))
                cr_map_put(&table, &arena, (uintptr_t)symbol, rules[k].rule);
    }
    for (const Symbol *symbol = (*nrn.hoc_built_in_symlist)->first; symbol; symbol = symbol->next)
        if (has_word(loose_classes, symbol->name))
            cr_map_put(&table, &arena, (uintptr_t)symbol, HARMLESS);
}

bool cr_list_harmless(const char *const *own_functions)
{
    static const char *const samples[] = {"corerun_procedure", "corerun_function", "corerun_object_function"};
    nrn.hoc_obj_run("proc corerun_procedure() {}\nfunc corerun_function() { return 0 }\n"
                    "obfunc corerun_object_function() { return $o1 }\n",
                    NULL);
    for (int k = 0; k < 3; k++)
        hoc_function_types[k] = cr_neuron_look_up(samples[k])->type;
    variable_type = cr_neuron_look_up("dt")->type;
    for (const char *name = instructions; *name; name += strspn(name, " ")) {
        add_instruction(name, strcspn(name, " "), HARMLESS);
        name += strcspn(name, " ");
    }
    add_instruction("hoc_call", strlen("hoc_call"), CALLS);
    add_instruction("hoc_varpush", strlen("hoc_varpush"), PUSHES_VARIABLE);
    add_instruction("hoc_argref", strlen("hoc_argref"), INDEXES_POINTER);
    add_instruction("hoc_argrefasgn", strlen("hoc_argrefasgn"), INDEXES_POINTER);
    add_instruction("range_interpolate", strlen("range_interpolate"), INTERPOLATES);
    add_rules();
    for (; *own_functions; own_functions++)
        cr_map_put(&table, &arena, (uintptr_t)cr_neuron_look_up(*own_functions), HARMLESS);
    return !arena.refused;
}

static int rule_of(const void *address)
{
    return cr_map_get(&table, (uintptr_t)address);
}

void cr_vet_function(const Symbol *function)
{
    for (int k = 0; k < 3; k++)
        if (function->type == hoc_function_types[k])
            return;
    int rule = rule_of(function);
    if (rule != HARMLESS && !(rule == WITHOUT_WINDOWS && !*nrn.hoc_usegui))
        cr_watch_release();
}

void cr_vet_by_rule(const void *instruction, void *const *operands)
{
    cr_known_instruction *known = cr_place_of_instruction(instruction);
    if (known->instruction != instruction)
        *known = (cr_known_instruction){instruction, rule_of(instruction)};
    const Symbol *symbol = operands[0];
    switch (known->rule) {
    case HARMLESS:
        break;
    case CALLS:
        cr_vet_function(symbol);
        break;
    case PUSHES_VARIABLE:
        if (symbol->type == variable_type && symbol->subtype == NRN_USERDOUBLE)
            for (int k = 0; k < (symbol->arayinfo ? symbol->arayinfo->sub : 1); k++)
                cr_watch_touch(symbol->pval + k);
        break;
    case INDEXES_POINTER:
        if ((int)(intptr_t)operands[1])
            cr_watch_release();
        break;
    case INTERPOLATES:
        cr_vet_assignment(nrn.chk_access(), symbol);
        break;
    default:
        cr_watch_release();
    }
}

static bool is_built_in(const Object *object)
{
    return object->ctemplate->sym->subtype & NRN_CPLUSOBJECT || object->ctemplate->is_point_;
}

static bool has_scheduled;

bool cr_watch_take_scheduled(void)
{
    bool had = has_scheduled;
    has_scheduled = false;
    return had;
}

/* Without a display a graph is an empty shell, whose methods do nothing. */
void cr_vet_method(const Object *object, const Symbol *method, int argument_count)
{
    int rule = is_built_in(object) && object->this_pointer ? rule_of(method) : HARMLESS;
    has_scheduled |= rule == SCHEDULES;
    if (rule == GATHERS || rule == SCATTERS)
        cr_watching->touch_all(object->this_pointer, rule == SCATTERS);
    else if (rule != HARMLESS && !(rule == WITHOUT_ARGUMENTS && !argument_count) &&
             !(rule == WITHOUT_WINDOWS && !*nrn.hoc_usegui) && !(rule == SCHEDULES && argument_count <= 2) &&
             !(rule == UNLESS_COPIED && !cr_watching->has_objects))
        cr_watch_release();
}

void cr_vet_creation(const Symbol *class_name)
{
    bool is_hoc = !(class_name->subtype & NRN_CPLUSOBJECT) && !class_name->ctemplate->is_point_;
    if (!is_hoc && rule_of(class_name) != HARMLESS)
        cr_watch_release();
}

void cr_vet_deletion(const Object *object)
{
    if (object->observers || (is_built_in(object) && rule_of(object->ctemplate->sym) != HARMLESS))
        cr_watch_release();
}
