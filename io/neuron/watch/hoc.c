/* The hooks in NEURON's libraries: hoc's interpreter, and the functions through which it and the Python
 * module reach objects and doubles. */
#include "io/neuron/watch/watch.h"

#include "io/neuron/abi/redirect.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <string.h>

const cr_watcher *cr_watching;

enum {
    EXECUTE,
    CALL_METHOD,
    POINTER_ARGUMENT,
    HANDLE_ARGUMENT,
    RANGE_POINTER,
    CALL,
    COMPONENT,
    NODE,
    PYTHON_RANGE_POINTER,
    CREATE,
    UNREF,
    FREE_SECTION,
    ASSIGN_CABLE,
    ASSIGN_RANGE,
    POP_POINTER,
    POP_HANDLE,
    HOOK_COUNT,
    FIRST_OF_PYTHON = CALL, /* the Python module calls those from here on, and hoc those before CALL */
    FIRST_OF_BOTH = CREATE
};

static void *own[HOOK_COUNT];

#define OWN(hook, function) ((__typeof__(function) *)own[hook])

static struct {
    bool tried, works, outlasts_calls;
    int depth;     /* of hoc's frames of ours, and of Python's calls into hoc */
    int max_depth; /* for the trial */
} state;

static void leave(const int *entered)
{
    (void)entered;
    state.depth--;
}

#define NESTED __attribute__((cleanup(leave), unused)) const int entered = ++state.depth

static void interpret(void **code)
{
    NESTED;
    state.max_depth = state.depth > state.max_depth ? state.depth : state.max_depth;
    if (--*nrn.bbs_poll_ == 0)
        nrn.bbs_handle();
    void ***const pc = nrn.hoc_pc; /* these three stay in registers */
    const int *const returning = nrn.hoc_returning;
    const volatile int *const interrupted = nrn.hoc_intset;
    for (*pc = code; **pc && !*returning;) {
        if (*interrupted)
            nrn.hoc_execerror("interrupted", NULL);
        void **at = (*pc)++;
        if (cr_watching)
            cr_vet_instruction(*at, at + 1);
        ((nrn_plain_function *)*at)();
    }
}

/* At hoc's top level, its prompt serves the graphical interface, whose fields write to the model directly. */
static void execute(void **code)
{
    interpret(code);
    if (!state.depth)
        cr_watch_release();
}

static void call_method(Object *object, Symbol *method, int argument_count)
{
    if (cr_watching)
        cr_vet_method(object, method, argument_count);
    OWN(CALL_METHOD, call_method)(object, method, argument_count);
}

static void call(void)
{
    NESTED;
    if (cr_watching)
        cr_vet_function(**nrn.hoc_pc);
    OWN(CALL, call)();
}

static void component(void)
{
    NESTED;
    OWN(COMPONENT, component)();
}

static Object *create(Symbol *class_name, int argument_count)
{
    if (cr_watching)
        cr_vet_creation(class_name);
    return OWN(CREATE, create)(class_name, argument_count);
}

static void unref(Object *object)
{
    if (cr_watching && object && object->refcount <= 1)
        cr_vet_deletion(object);
    OWN(UNREF, unref)(object);
}

static void free_section(void *item)
{
    cr_watch_release();
    OWN(FREE_SECTION, free_section)(item);
}

static void assign_cable(Symbol *property, double *value, int operation)
{
    cr_watch_release();
    OWN(ASSIGN_CABLE, assign_cable)(property, value, operation);
}

static double *pop_pointer(void)
{
    double *address = OWN(POP_POINTER, pop_pointer)();
    cr_watch_touch(address);
    return address;
}

static Datum *pointer_argument(Datum *out, size_t position)
{
    OWN(POINTER_ARGUMENT, pointer_argument)(out, position);
    if (cr_watching)
        cr_watch_touch(NRN_ADDRESS(*out));
    return out;
}

static data_handle *handle_argument(data_handle *out, size_t position)
{
    OWN(HANDLE_ARGUMENT, handle_argument)(out, position);
    if (cr_watching)
        cr_watch_touch(NRN_ADDRESS(*out));
    return out;
}

static data_handle *pop_handle(data_handle *out)
{
    OWN(POP_HANDLE, pop_handle)(out);
    if (cr_watching)
        cr_watch_touch(NRN_ADDRESS(*out));
    return out;
}

static data_handle *range_pointer(data_handle *out, Section *section, Symbol *variable, double x)
{
    OWN(RANGE_POINTER, range_pointer)(out, section, variable, x);
    if (cr_watching)
        cr_watch_touch(NRN_ADDRESS(*out));
    return out;
}

/* An array's index is on hoc's stack, and NEURON derives the cable from a diameter at once. */
void cr_vet_assignment(Section *section, const Symbol *variable)
{
    if (variable->arayinfo || variable->rng.type == NRN_MORPHOLOGY)
        cr_watch_release();
    int segments = section->nnode - 1, ends = variable->rng.type == NRN_VOLTAGE;
    for (int k = -ends; cr_watching && k < segments + ends; k++) {
        double x = k < 0 ? 0 : k == segments ? 1 : (k + .5) / segments;
        data_handle handle;
        cr_neuron_drop_handle(range_pointer(&handle, section, (Symbol *)variable, x)->m_offset_owner);
    }
}

static void assign_range(Section *section, Symbol *variable, data_handle *value, int operation)
{
    cr_vet_assignment(section, variable);
    OWN(ASSIGN_RANGE, assign_range)(section, variable, value, operation);
}

static Datum *python_range_pointer(Datum *out, Section *section, Symbol *variable, double x, int *error,
                                   int index)
{
    OWN(PYTHON_RANGE_POINTER, python_range_pointer)(out, section, variable, x, error, index);
    if (cr_watching)
        cr_watch_touch(NRN_ADDRESS(*out));
    return out;
}

/* Python reads a segment's v straight from its node. */
static Node *node_at(Section *section, double x)
{
    Node *node = OWN(NODE, node_at)(section, x);
    if (cr_watching && node && node->_nt)
        cr_watch_touch(nrn.node_voltage_storage(cr_neuron_thread(0)) + *node->_node_handle.row);
    return node;
}

static const cr_redirection hooks[HOOK_COUNT] = {
    [EXECUTE] = {"_Z11hoc_executeP4Inst", .ours = (void *)execute},
    [CALL_METHOD] = {"_Z16hoc_call_ob_procP6ObjectP6Symboli", .ours = (void *)call_method},
    [POINTER_ARGUMENT] =
        {"_ZN6neuron2oc6detail18hoc_get_arg_helperINS_9container19generic_data_handleEE4implEm",
         .ours = (void *)pointer_argument},
    [HANDLE_ARGUMENT] = {"_ZN6neuron2oc6detail18hoc_get_arg_helperINS_9container11data_handleIdEEE4implEm",
                         .ours = (void *)handle_argument},
    [RANGE_POINTER] = {"_Z16nrn_rangepointerP7SectionP6Symbold", .ours = (void *)range_pointer},
    [CALL] = {"_Z8hoc_callv", .ours = (void *)call},
    [COMPONENT] = {"_Z20hoc_object_componentv", .ours = (void *)component},
    [NODE] = {"_Z10node_exactP7Sectiond", .ours = (void *)node_at},
    [PYTHON_RANGE_POINTER] = {"_Z18nrnpy_rangepointerP7SectionP6SymboldPii",
                              .ours = (void *)python_range_pointer},
    [CREATE] = {"_Z11hoc_newobj1P6Symboli", .ours = (void *)create},
    [UNREF] = {"_Z13hoc_obj_unrefP6Object", .ours = (void *)unref},
    [FREE_SECTION] = {"_Z8sec_freeP8hoc_Item", .ours = (void *)free_section},
    [ASSIGN_CABLE] = {"_Z17cable_prop_assignP6SymbolPdi", .ours = (void *)assign_cable},
    [ASSIGN_RANGE] = {"_Z14nrn_rangeconstP7SectionP6SymbolN6neuron9container11data_handleIdEEi",
                      .ours = (void *)assign_range},
    [POP_POINTER] = {"_Z9hoc_pxpopv", .ours = (void *)pop_pointer},
    [POP_HANDLE] = {"_ZN6neuron2oc6detail14hoc_pop_helperINS_9container11data_handleIdEEE4implEv",
                    .ours = (void *)pop_handle}};

static bool redirect_all(void *library, int first, int end)
{
    for (int k = first; k < end; k++) {
        cr_redirection hook = hooks[k];
        if (!(own[k] = cr_neuron_symbol(hook.name)) || !cr_redirect(library, &hook, true))
            return false;
    }
    return true;
}

/* Our caller's guard is one frame of NEURON's own interpreter, which runs no more code. */
static bool hoc_is_running(void)
{
    void *returns[256];
    int count = backtrace(returns, sizeof returns / sizeof *returns), frames = 0;
    for (int k = 0; k < count; k++) {
        Dl_info info;
        frames += dladdr(returns[k], &info) && info.dli_saddr == own[EXECUTE];
    }
    return frames > 1 || count == sizeof returns / sizeof *returns;
}

static int trial_touches;

static void count_touch(double *address)
{
    trial_touches += address == nrn.dt;
}

static void ignore_release(void)
{
}

/* A build may have inlined the functions that we stand in for. Then these nested statements are missed. */
static bool passes_trial(void)
{
    const cr_watcher trial = {.touch = count_touch, .release = ignore_release};
    nrn.hoc_obj_run("func corerun_trial() { if (1) { while (1) { return $&1 } } }\n", NULL);
    state.max_depth = 0;
    cr_watching = &trial;
    nrn.hoc_obj_run("{ corerun_trial(&dt) }\n", NULL);
    cr_watching = NULL;
    nrn.hoc_obj_run("\n", NULL); /* or a script's next error would quote the trial */
    return state.max_depth - state.depth >= 4 && trial_touches >= 2;
}

bool cr_watch_install(void *const *python_objects, int count, const char *const *own_functions)
{
    if (state.tried)
        return state.works;
    state.tried = true;
    if (!cr_list_harmless(own_functions))
        return false;
    void *python = cr_watch_python(python_objects, count);
    state.works = python && redirect_all(nrn.library, EXECUTE, FIRST_OF_PYTHON) &&
                  redirect_all(nrn.library, FIRST_OF_BOTH, HOOK_COUNT) &&
                  redirect_all(python, FIRST_OF_PYTHON, HOOK_COUNT) && passes_trial();
    state.outlasts_calls = state.works && !hoc_is_running();
    return state.works;
}

bool cr_watch_outlasts_calls(void)
{
    return state.outlasts_calls;
}

void cr_watch_set(const cr_watcher *watcher)
{
    cr_watching = watcher;
}
