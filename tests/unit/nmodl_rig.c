/* The rig of nmodl_rig.h: translates and compiles a MOD text, and plays the engine's part. */
#include "tests/unit/nmodl_rig.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char services[] =
    "#define LOG(k) ((double *)self->context)[k]\n"
    "CR_FUNCTION void cr_fail(cr_instance *self, cr_fault fault) { LOG(0) = fault; }\n"
    "CR_FUNCTION bool cr_has_failed(cr_instance *self) { return LOG(0) != 0; }\n"
    "CR_FUNCTION void cr_net_send(cr_instance *self, double t, double flag) { LOG(1) = t; LOG(2) = flag; }\n"
    "CR_FUNCTION void cr_set_voltage(cr_instance *self, double v) { LOG(3) = v; }\n";

static const char *const calls[NMODL_ENTRY_COUNT] = {[NMODL_PREPARE] = "prepare(self, data)",
                                                     [NMODL_PREPARE_INSTANCE] = "prepare_instance(self)",
                                                     [NMODL_INITIAL] = "initial(self)",
                                                     [NMODL_CURRENTS] = "currents(self, data)",
                                                     [NMODL_STATES] = "states(self)",
                                                     [NMODL_STATES_REST] = "states_rest(self)",
                                                     [NMODL_RECEIVE] = "receive(self, data, flag)"};

rig *rig_translate(const char *text, unsigned options)
{
    rig *self = test_calloc(1, sizeof *self);
    nmodl_error err;
    if (nmodl_parse(text, strlen(text), "rig.mod", false, &self->module, &err) != NMODL_OK)
        fail_msg("%s", err.message);
    self->info = nmodl_module_info(self->module);
    nmodl_use *uses = test_calloc((size_t)self->info->variable_count + 1, sizeof *uses);
    for (int k = 0; k < self->info->variable_count; k++)
        uses[k] = (nmodl_use){.uniform = options & RIG_UNIFORM,
                              .setting = options & RIG_NO_TABLES ? NMODL_ZERO : NMODL_NONZERO};
    nmodl_request request = {.prefix = "m_",
                             .uses = uses,
                             .exact = options & RIG_EXACT,
                             .initial = options & RIG_INITIAL,
                             .second_order = options & RIG_SECOND_ORDER,
                             .defers = true};
    if (nmodl_emit(self->module, &request, &self->code, &err) != NMODL_OK)
        fail_msg("%s", err.message);
    test_free(uses);
    return self;
}

static void compile(rig *self, bool exact)
{
    char *source = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&source, &length);
    assert_non_null(out);
    fprintf(out, "#define CR_EXACT %d\n%s%s", exact, self->code.source, services);
    fputs("void run(int entry, cr_instance *self, void *data, double flag) {\n", out);
    for (int entry = 0; entry < NMODL_ENTRY_COUNT; entry++)
        if (calls[entry] && self->code.entries[entry].present)
            fprintf(out, "if (entry == %d) m_%s;\n", entry, calls[entry]);
    fputs("}\n", out);
    assert_int_equal(fclose(out), 0);
    bool fresh;
    cr_error err;
    if (cr_cpu_module_load(source, (cr_jit_options){.relaxed_aliasing = true}, &self->compiled, &fresh,
                           &err) != CR_OK)
        fail_msg("%s", err.message);
    free(source);
}

rig *rig_open(const char *text, unsigned options)
{
    rig *self = rig_translate(text, options);
    compile(self, options & RIG_EXACT);
    const int counts[] = {0, self->code.column_count, self->code.constant_count, self->code.shared_count};
    for (int kind = NMODL_COLUMN; kind <= NMODL_SHARED; kind++)
        self->storage[kind] = test_calloc((size_t)counts[kind] + 1, sizeof(double));
    for (int k = 0; k < self->info->variable_count; k++) {
        const nmodl_location *location = &self->code.locations[k];
        if (location->storage != NMODL_NOWHERE)
            self->storage[location->storage][location->offset] = self->info->variables[k].initial;
    }
    self->self = (cr_instance){.data = self->storage[NMODL_COLUMN],
                               .stride = 1,
                               .constants = self->storage[NMODL_CONSTANT],
                               .tables = self->storage[NMODL_CONSTANT],
                               .shared = self->storage[NMODL_SHARED],
                               .dt = 0.025,
                               .is_last_step = 1,
                               .context = (struct cr_context *)&self->log};
    for (int k = 0; k < CR_MAX_IONS; k++) {
        self->self.ion[k] = self->ions[k];
        self->self.ion_stride[k] = 1;
    }
    rig_prepare(self);
    return self;
}

void rig_close(rig *self)
{
    for (int kind = NMODL_COLUMN; kind <= NMODL_SHARED; kind++)
        if (self->storage[kind])
            test_free(self->storage[kind]);
    cr_cpu_module_unload(self->compiled);
    nmodl_code_release(&self->code);
    nmodl_module_destroy(self->module);
    test_free(self);
}

const nmodl_location *rig_location(const rig *self, const char *name)
{
    int k = 0;
    while (k < self->info->variable_count && strcmp(self->info->variables[k].name, name) != 0)
        k++;
    if (k == self->info->variable_count)
        fail_msg("there is no variable %s", name);
    return &self->code.locations[k];
}

double *rig_value(rig *self, const char *name)
{
    const nmodl_location *location = rig_location(self, name);
    if (location->storage == NMODL_NOWHERE)
        fail_msg("%s has no storage", name);
    return self->storage[location->storage] + location->offset;
}

void rig_run(rig *self, nmodl_entry entry)
{
    void (*run)(int, cr_instance *, void *, double) = cr_cpu_module_symbol(self->compiled, "run");
    void *data = entry == NMODL_PREPARE    ? (void *)self->storage[NMODL_CONSTANT]
                 : entry == NMODL_CURRENTS ? (void *)&self->currents
                                           : (void *)self->weights;
    run((int)entry, &self->self, data, self->flag);
}

void rig_prepare(rig *self)
{
    rig_run(self, NMODL_PREPARE);
    rig_run(self, NMODL_PREPARE_INSTANCE);
}

void rig_advance(rig *self)
{
    rig_run(self, NMODL_STATES);
    rig_run(self, NMODL_STATES_REST);
}

void rig_assert_near(double value, double expected, double tolerance, const char *file, int line)
{
    if (fabs(value - expected) <= tolerance)
        return;
    print_error("%.17g is not within %g of %.17g\n", value, tolerance, expected);
    _fail(file, line);
}
