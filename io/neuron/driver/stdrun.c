/* A procedure is known to be NEURON's own by compiling the installed text again under another name and
 * comparing the code. The copy of continuerun also serves the runs that are left to NEURON. */
#include "io/neuron/driver/stdrun.h"

#include "io/neuron/driver/session.h"

#include <stdio.h>
#include <string.h>

#define COPY "corerun_stock_"

static const char *const procedures[] = {"advance", "step", "Plot", "continuerun"};
enum { CONTINUERUN = 3, PROCEDURE_COUNT = CR_STDRUN_PROCEDURES };

static cr_stdrun_state *const state = &cr_session.stdrun;

/* `way` is a cr_way_on. */
static const char replacement[] =
    "() {local k, j, graphs, began, way, end, varies  localobj windows\n"
    "    began = startsw()\n"
    "    stoprun = 0\n"
    "    graphs = 0\n"
    "    for k = 0, 3 for j = 0, graphList[k].count() - 1 {\n"
    "        graphs += corerun_plots(graphList[k].object(j))\n"
    "    }\n"
    "    if (corerun_plots() && !graphs) {\n"
    "        windows = new PWManager()\n"
    "        for k = 1, windows.count() - 1 graphs += windows.is_mapped(k)\n"
    "    }\n"
    "    varies = using_cvode_\n"
    "    way = corerun_offer($1, &nstep_steprun, graphs, varies)\n"
    "    if (way == 2 && varies) if (cvode.use_local_dt) way = 0\n"
    "    if (way == 0) {\n"
    "        " COPY "continuerun($1)\n"
    "    } else {\n"
    "        if (way == 2) {\n"
    "            end = $1 - dt / 2\n"
    "            if (varies) { cvode.event(end = $1) }\n"
    "            while (t < end && stoprun == 0) {\n"
    "                if (using_cvode_) { fadvance() } else for k = 1, nstep_steprun fadvance()\n"
    "            }\n"
    "            if (using_cvode_ && stoprun == 0) fadvance()\n"
    "        }\n"
    "        flushPlot()\n"
    "        realtime = startsw() - began\n"
    "    }\n"
    "    k = corerun_end()\n"
    "}\n";

static const Symbol *define(const char *prefix, const char *name, const char *body)
{
    char text[sizeof state->bodies[0] + 64];
    snprintf(text, sizeof text, "proc %.20s%.20s%.4095s", prefix, name, body);
    nrn.hoc_obj_run(text, NULL);
    snprintf(text, sizeof text, "%.20s%.20s", prefix, name);
    return cr_neuron_look_up(text);
}

static void read_body(FILE *file, const char *name, char *body, size_t capacity)
{
    char line[1024], head[32];
    size_t length = 0, head_length = (size_t)snprintf(head, sizeof head, "proc %s(", name);
    rewind(file);
    while (length < capacity && fgets(line, sizeof line, file)) {
        if (length == 0 && strncmp(line, head, head_length) != 0)
            continue;
        length +=
            (size_t)snprintf(body + length, capacity - length, "%s", length ? line : line + head_length - 1);
        if (line[0] == '}' && length < capacity)
            return;
    }
    body[0] = '\0';
}

static cr_status read_bodies(cr_error *err)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/lib/hoc/stdrun.hoc", *nrn.neuron_home);
    FILE *file = fopen(path, "re");
    if (!file)
        return cr_error_set(err, CR_ERR_IO, "cannot read %s: %m", path);
    for (int k = 0; k < PROCEDURE_COUNT; k++)
        read_body(file, procedures[k], state->bodies[k], sizeof state->bodies[k]);
    fclose(file);
    for (int k = 0; k < PROCEDURE_COUNT; k++)
        if (!state->bodies[k][0])
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "%s has no procedure %s", path, procedures[k]);
    return CR_OK;
}

/* Code holds the addresses of the procedure's own locals and numbers, which are listed in order. */
static bool are_twins(const Proc *a, const void *in_a, const Proc *b, const void *in_b)
{
    const Symbol *x = a->list ? a->list->first : NULL, *y = b->list ? b->list->first : NULL;
    for (; x && y; x = x->next, y = y->next)
        if (x == in_a && y == in_b)
            return x->type == y->type && strcmp(x->name, y->name) == 0 &&
                   (x->name[0] || *x->pval == *y->pval);
    return false;
}

static bool has_code_of(const Symbol *symbol, const Symbol *reference)
{
    if (!symbol || !reference || symbol->type != reference->type ||
        symbol->u_proc->size != reference->u_proc->size)
        return false;
    for (size_t k = 0; k < symbol->u_proc->size; k++) {
        const void *a = symbol->u_proc->in[k], *b = reference->u_proc->in[k];
        /* Words that start as zero cache a method's look-up once the code has run. */
        if (a != b && a && b && !are_twins(symbol->u_proc, a, reference->u_proc, b))
            return false;
    }
    return true;
}

static bool is_loaded(void)
{
    static const char *const names[] = {"continuerun",   "advance",   "step",          "Plot",
                                        "nstep_steprun", "graphList", "screen_update", "screen_update_invl",
                                        "using_cvode_",  "cvode",     "flushPlot",     "cvode_simgraph"};
    for (size_t k = 0; k < sizeof names / sizeof *names; k++)
        if (!nrn.hoc_table_lookup(names[k], *nrn.hoc_top_level_symlist))
            return false;
    return true;
}

/* Without a display a Graph is an empty shell, whose methods do nothing. Without an argument this says
 * whether there is a display: any window beside the main menu may show the run, or have a button to stop it.
 */
static void plots(void)
{
    if (!nrn.ifarg(1)) {
        nrn.hoc_retpushx(*nrn.hoc_usegui);
        return;
    }
    const Object *graph = *nrn.hoc_objgetarg(1);
    nrn.hoc_retpushx(graph->this_pointer || strcmp(graph->ctemplate->sym->name, "Graph") != 0);
}

cr_status cr_stdrun_install(nrn_plain_function *offer, nrn_plain_function *end, cr_error *err)
{
    static const char *const names[] = {CR_STDRUN_FUNCTIONS};
    nrn_plain_function *const functions[] = {offer, end, plots};
    for (int k = 0; !state->prepared && k < 3; k++)
        if (!cr_neuron_look_up(names[k]))
            nrn.nrn_register_function(functions[k], names[k], cr_neuron_look_up("fadvance")->type);
    if (!state->prepared) {
        if (!is_loaded())
            return CR_OK;
        CR_TRY(read_bodies(err));
        for (int k = 0; k < PROCEDURE_COUNT; k++) {
            state->in_use[k] = cr_neuron_look_up(procedures[k]);
            state->stock[k] = define(COPY, procedures[k], state->bodies[k]);
        }
        state->ours = define("corerun_", "continuerun", replacement);
        state->prepared = true;
    }
    if (has_code_of(state->in_use[CONTINUERUN], state->stock[CONTINUERUN]))
        define("", "continuerun", replacement);
    return CR_OK;
}

bool cr_stdrun_has_foreign_continuerun(void)
{
    return state->prepared && !has_code_of(state->in_use[CONTINUERUN], state->ours);
}

void cr_stdrun_remove(void)
{
    if (state->prepared && !cr_stdrun_has_foreign_continuerun())
        define("", "continuerun", state->bodies[CONTINUERUN]);
}

bool cr_hoc_is_inside(const char *procedure)
{
    if (!nrn.code_frame || !nrn.code_fp)
        return false;
    for (const Frame *frame = *nrn.code_fp; frame > *nrn.code_frame; frame--)
        if (frame->sp && frame->sp->name && strcmp(frame->sp->name, procedure) == 0)
            return true;
    return false;
}

const char *cr_stdrun_replaced_procedure(void)
{
    for (int k = 0; k < CONTINUERUN; k++)
        if (!has_code_of(state->in_use[k], state->stock[k]))
            return procedures[k];
    return NULL;
}
