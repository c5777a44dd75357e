/* The ways from Python into NEURON's module: the slots, methods and properties of its types, and its
 * functions. Each that is not known to be harmless is replaced by a thunk that first releases the model. The
 * harmless ones reach hoc and the model's doubles through the hooks of hoc.c. */
#include "io/neuron/watch/watch.h"

#include "io/neuron/abi/elf_symbols.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* Python's stable ABI. */
enum {
    MP_ASS_SUBSCRIPT = 3,
    MP_SUBSCRIPT = 5,
    SQ_ASS_ITEM = 39,
    SQ_ITEM = 44,
    TP_BASE = 48,
    TP_BASES = 49,
    TP_CALL = 50,
    TP_DOC = 56,
    TP_GETATTRO = 58,
    TP_INIT = 60,
    TP_METHODS = 64,
    TP_NEW = 65,
    TP_REPR = 66,
    TP_SETATTRO = 69,
    TP_MEMBERS = 72,
    TP_GETSET = 73,
    SLOT_END = 81,
    HEAP_TYPE = 1 << 9
};

typedef struct {
    const char *name;
    void *function;
    int flags;
    const char *doc;
} PyMethodDef;

typedef struct {
    const char *name;
    void *get, *set;
    const char *doc;
    void *closure;
} PyGetSetDef;

/* What all versions of Python have at the start of a type. */
typedef struct PyTypeObject {
    intptr_t refcount;
    struct PyTypeObject *type;
    intptr_t size;
    const char *name;
    intptr_t basic_size;
} PyTypeObject;

static struct {
    void *(*PyType_GetSlot)(PyTypeObject *, int);
    int (*PyType_IsSubtype)(PyTypeObject *, PyTypeObject *);
    const char *(*PyUnicode_AsUTF8AndSize)(void *, intptr_t *);
    void *(*PyUnicode_FromFormat)(const char *, ...);
    void (*PyErr_Clear)(void);
    void (*Py_DecRef)(void *);
    unsigned long (*PyType_GetFlags)(PyTypeObject *);
    PyTypeObject *PyType_Type, *PyCFunction_Type;
    const void *zero; /* the one object for that number */
} python;

typedef enum {
    HARMLESS,
    RELEASES,
    INDEXES,         /* of a HocObject, which may be a _ref_ */
    SUBSCRIPTS,      /* likewise, by an object */
    SHOWS,           /* likewise, without an index */
    SETS,            /* an attribute, unless it is a POINTER */
    SETS_OF_SECTION, /* harmless for a range variable */
    GETS_OF_MECHANISM,
    SETS_OF_MECHANISM
} rule;

/* All other slots of these types are harmless. A slot of any other type of NEURON's releases the model. */
static const struct {
    const char *type;
    struct {
        int slot;
        rule rule;
    } slots[6];
    const char *methods; /* the harmless ones, between spaces */
} types[] = {
    {"hoc.HocObject",
     {{SQ_ITEM, INDEXES},
      {SQ_ASS_ITEM, INDEXES},
      {MP_SUBSCRIPT, SUBSCRIPTS},
      {MP_ASS_SUBSCRIPT, SUBSCRIPTS},
      {TP_REPR, SHOWS},
      {TP_SETATTRO, SETS}},
     " ref baseattr cas allsec hname same hocobjptr "},
    {"nrn.Section",
     {{TP_NEW, RELEASES}, {TP_INIT, RELEASES}, {TP_SETATTRO, SETS_OF_SECTION}},
     " name hname hoc_internal_name allseg cell same is_pysec has_membrane parentseg trueparentseg children "
     "orientation push n3d x3d y3d z3d arc3d diam3d "},
    {"nrn.Segment", {{TP_SETATTRO, SETS}}, " area ri volume x node_index point_processes "},
    {"nrn.Mechanism",
     {{TP_GETATTRO, GETS_OF_MECHANISM}, {TP_SETATTRO, SETS_OF_MECHANISM}},
     " name is_ion segment "},
    {"nrn.RangeVar", {{0}}, " name mech "},
    {"nrn.AllsegIter", {{0}}, ""},
    {"nrn.SegOfSecIter", {{0}}, ""},
    {"nrn.MechOfSegIter", {{0}}, ""},
    {"nrn.VarOfMechIter", {{0}}, ""}};

enum { MAX_THUNKS = 256 };

typedef void *entry_point(void *, void *, void *, void *);

static struct {
    entry_point *own;
    rule rule;
} entries[2 * MAX_THUNKS];

static int entry_count, thunk_count;
static int entry_of_thunk[MAX_THUNKS];
static void *known_function; /* of NEURON's module */
static entry_point *get_of_mechanism;
static PyTypeObject *hoc_object; /* NEURON makes this type twice, with the same slots */

static double *address_in(const PyHocObject *object)
{
    return object->type_ == NRN_PY_SCALAR_POINTER ? NRN_ADDRESS(object->px_) : NULL;
}

static bool names_pointer(void *name)
{
    const char *text = python.PyUnicode_AsUTF8AndSize(name, NULL);
    if (!text)
        python.PyErr_Clear();
    return !text || strncmp(text, "_ref_", strlen("_ref_")) == 0;
}

static bool names_range_variable(void *name)
{
    const Symbol *symbol =
        names_pointer(name) ? NULL : cr_neuron_look_up(python.PyUnicode_AsUTF8AndSize(name, NULL));
    return symbol && symbol->type == cr_neuron_look_up("v")->type && symbol->rng.type != NRN_MORPHOLOGY;
}

/* A Mechanism finds its variables without a call that could be watched, so it is asked for the _ref_. */
static bool touch_variable(void *mechanism, void *name)
{
    void *ref_name = python.PyUnicode_FromFormat("_ref_%U", name);
    PyTypeObject *ref = ref_name ? get_of_mechanism(mechanism, ref_name, NULL, NULL) : NULL;
    bool is_double =
        ref && python.PyType_GetSlot(ref->type, TP_CALL) == python.PyType_GetSlot(hoc_object, TP_CALL);
    if (!ref)
        python.PyErr_Clear();
    if (is_double)
        cr_watch_touch(address_in((const PyHocObject *)ref));
    python.Py_DecRef(ref);
    python.Py_DecRef(ref_name);
    return is_double;
}

static void vet_index(const PyHocObject *object, bool is_zero)
{
    if (object->type_ == NRN_PY_SCALAR_POINTER && !is_zero)
        cr_watch_release();
    cr_watch_touch(address_in(object));
}

static void vet(rule which, void *self, void *first)
{
    if (which == INDEXES || which == SUBSCRIPTS || which == SHOWS)
        vet_index(self, which == SHOWS || first == (which == INDEXES ? NULL : python.zero));
    else if (which == GETS_OF_MECHANISM && !names_pointer(first))
        touch_variable(self, first);
    else if (which == RELEASES || (which == SETS && names_pointer(first)) ||
             (which == SETS_OF_SECTION && !names_range_variable(first)) ||
             (which == SETS_OF_MECHANISM && (names_pointer(first) || !touch_variable(self, first))))
        cr_watch_release();
}

static void *enter(int thunk, void *self, void *first, void *second, void *third)
{
    int entry = entry_of_thunk[thunk];
    if (cr_watching)
        vet(entries[entry].rule, self, first);
    return entries[entry].own(self, first, second, third);
}

/* clang-format off */
#define SIXTEEN(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7) \
                      X(n##8) X(n##9) X(n##a) X(n##b) X(n##c) X(n##d) X(n##e) X(n##f)
#define EACH_THUNK(f) SIXTEEN(f, 0x0) SIXTEEN(f, 0x1) SIXTEEN(f, 0x2) SIXTEEN(f, 0x3) SIXTEEN(f, 0x4) SIXTEEN(f, 0x5) \
                      SIXTEEN(f, 0x6) SIXTEEN(f, 0x7) SIXTEEN(f, 0x8) SIXTEEN(f, 0x9) SIXTEEN(f, 0xa) SIXTEEN(f, 0xb) \
                      SIXTEEN(f, 0xc) SIXTEEN(f, 0xd) SIXTEEN(f, 0xe) SIXTEEN(f, 0xf)
#define DEFINE_THUNK(k) static void *thunk_##k(void *w, void *x, void *y, void *z) { return enter(k, w, x, y, z); }
#define NAME_THUNK(k) thunk_##k,
EACH_THUNK(DEFINE_THUNK)
static entry_point *const thunks[MAX_THUNKS] = {EACH_THUNK(NAME_THUNK)};
/* clang-format on */

static bool is_neurons(const void *function)
{
    return function && cr_share_library(function, known_function);
}

/* The first rule for a function holds. False if there are too many. */
static bool add_entry(void *function, rule which)
{
    for (int k = 0; k < entry_count; k++)
        if ((void *)entries[k].own == function)
            return true;
    if (!is_neurons(function))
        return true;
    if (entry_count == 2 * MAX_THUNKS || thunk_count == MAX_THUNKS)
        return false;
    entries[entry_count].own = (entry_point *)function;
    entries[entry_count].rule = which;
    if (which != HARMLESS)
        entry_of_thunk[thunk_count++] = entry_count;
    entry_count++;
    return true;
}

static void replace(void **word)
{
    for (int k = 0; k < thunk_count; k++)
        if (*word == (void *)entries[entry_of_thunk[k]].own)
            *word = (void *)thunks[k];
}

static bool replace_method(void **function, const char *name, const char *harmless)
{
    char word[128];
    snprintf(word, sizeof word, " %s ", name);
    if (!add_entry(*function, strstr(harmless, word) ? HARMLESS : RELEASES))
        return false;
    replace(function);
    return true;
}

/* `known` is the type's index in `types`, or -1. */
static bool add_type(PyTypeObject *type, int known)
{
    bool fits = true;
    for (int slot = 1; slot < SLOT_END; slot++) {
        rule which = known < 0 ? RELEASES : HARMLESS;
        for (int k = 0; known >= 0 && k < 6; k++)
            which = types[known].slots[k].slot == slot ? types[known].slots[k].rule : which;
        if (slot != TP_BASE && slot != TP_BASES && slot != TP_DOC && slot != TP_METHODS &&
            slot != TP_MEMBERS && slot != TP_GETSET)
            fits &= add_entry(python.PyType_GetSlot(type, slot), which);
    }
    const char *harmless = known < 0 ? "" : types[known].methods;
    PyMethodDef *method = python.PyType_GetSlot(type, TP_METHODS);
    for (; is_neurons(method) && method->name; method++)
        fits &= replace_method(&method->function, method->name, harmless);
    PyGetSetDef *property = python.PyType_GetSlot(type, TP_GETSET);
    for (; is_neurons(property) && property->name; property++)
        fits &= replace_method(&property->get, property->name, harmless) &&
                replace_method(&property->set, "", "");
    return fits;
}

static bool is_type(const PyTypeObject *object)
{
    return python.PyType_IsSubtype(object->type, python.PyType_Type);
}

static PyTypeObject *type_named(void *const *objects, int count, const char *name)
{
    for (int k = 0; k < count; k++)
        if (is_type(objects[k]) && strcmp(((PyTypeObject *)objects[k])->name, name) == 0)
            return objects[k];
    return NULL;
}

static bool find_python(void)
{
#define FIND(name) (*(void **)&python.name = dlsym(RTLD_DEFAULT, #name))
    void *(*make_integer)(long) = (void *(*)(long))dlsym(RTLD_DEFAULT, "PyLong_FromLong");
    python.zero = make_integer ? make_integer(0) : NULL;
    return python.zero && FIND(PyType_GetFlags) && FIND(PyType_GetSlot) && FIND(PyType_IsSubtype) &&
           FIND(PyUnicode_AsUTF8AndSize) && FIND(PyUnicode_FromFormat) && FIND(PyErr_Clear) &&
           FIND(Py_DecRef) && FIND(PyType_Type) && FIND(PyCFunction_Type);
#undef FIND
}

/* A type holds its slots, and so does the descriptor of each, from which a subtype may take it. */
static bool replace_in(void *object)
{
    PyTypeObject *type = ((PyTypeObject *)object)->type;
    void **words = object;
    if (type == python.PyCFunction_Type) {
        PyMethodDef *definition = words[2];
        return !is_neurons(definition) || replace_method(&definition->function, definition->name, " cas ");
    }
    bool is_heap_type = is_type(object) && python.PyType_GetFlags(object) & HEAP_TYPE;
    intptr_t bytes = is_heap_type ? python.PyType_Type->basic_size : is_type(object) ? 0 : type->basic_size;
    for (intptr_t k = 2; k < bytes / (intptr_t)sizeof *words; k++)
        replace(&words[k]);
    return bytes > 0;
}

void *cr_watch_python(void *const *objects, int count)
{
    PyTypeObject *mechanism = find_python() ? type_named(objects, count, "nrn.Mechanism") : NULL;
    hoc_object = mechanism ? type_named(objects, count, "hoc.HocObject") : NULL;
    if (!hoc_object || hoc_object->basic_size != sizeof(PyHocObject))
        return NULL;
    known_function = python.PyType_GetSlot(hoc_object, TP_CALL);
    get_of_mechanism = (entry_point *)python.PyType_GetSlot(mechanism, TP_GETATTRO);
    bool whole = true;
    for (int k = 0; k < (int)(sizeof types / sizeof *types); k++) {
        PyTypeObject *type = type_named(objects, count, types[k].type);
        whole &= !type || add_type(type, k);
    }
    for (int k = 0; k < count; k++)
        whole &= !is_type(objects[k]) || add_type(objects[k], -1);
    for (int k = 0; k < count; k++)
        whole &= replace_in(objects[k]);
    Dl_info module;
    return whole && dladdr(known_function, &module) ? dlopen(module.dli_fname, RTLD_NOW | RTLD_NOLOAD) : NULL;
}
