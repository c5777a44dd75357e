/* The model is walked twice: once to count columns and terms, and once to store them. */
#include "io/report/columns.h"

#include "coreengine/base/containers.h"
#include "coreengine/model/cells.h"
#include "io/report/lfp_weights.h"
#include "io/report/variable.h"

#include <string.h>

typedef struct {
    cr_ref ref;
    const cr_mechanism *mechanism; /* NULL for a variable of the nodes */
    cr_buckets instances;          /* by node */
} variable;

typedef struct {
    int32_t node;
    int32_t element; /* its section if the model has a map, else its number among the cell's compartments */
    float position;  /* within the element */
    bool chosen;
} site;

typedef struct {
    const cr_model *model;
    const cr_report_spec *spec;
    cr_cells cells;
    int32_t *gid;         /* of each cell: the lowest that is wanted, or -1 */
    int32_t *compartment; /* of each node: its number in the cell, or -1 at the end of a section */
    variable *variables, section, lists, segment, lfp, lfp_offsets;
    cr_lfp_weights weights;
    site *sites; /* of the cell being walked: a site per node */
    int32_t site_count;
    bool mapped; /* the section map has that cell */

    cr_trace *trace; /* its arrays are NULL while counting */
    cr_label *labels;
    int64_t columns, terms;
} walker;

static void add_term(walker *w, cr_ref ref, int32_t index, double weight)
{
    ref.index = index;
    if (w->trace->refs)
        w->trace->refs[w->terms] = ref;
    if (w->trace->weights)
        w->trace->weights[w->terms] = weight;
    w->terms++;
}

static void end_column(walker *w, int32_t gid, int32_t element, float position)
{
    if (w->labels)
        w->labels[w->columns] = (cr_label){gid, element, position};
    w->columns++;
    if (w->trace->first_term)
        w->trace->first_term[w->columns] = (int32_t)w->terms;
}

/* The indices of a variable's values at a node are item(v, k) for k from *first up to the result. */
static int32_t items_at(const variable *v, int32_t node, int32_t *first)
{
    *first = v->mechanism ? v->instances.first[node] : node;
    return v->mechanism ? v->instances.first[node + 1] : node + (v->ref.owner != CR_REF_NONE);
}

static int32_t item(const variable *v, int32_t k)
{
    return v->mechanism ? v->instances.items[k] : k;
}

static double map_value(const walker *w, const variable *v, int32_t node, int32_t element, double otherwise)
{
    int32_t first = 0;
    if (!v->mechanism || items_at(v, node, &first) == first)
        return otherwise;
    return *cr_model_locate(w->model, (cr_ref){v->ref.owner, v->ref.column + element, item(v, first)});
}

static int32_t whole_number(double value)
{
    return value >= 0 && value <= INT32_MAX ? (int32_t)value : 0;
}

/* NEURON puts the root section first: its compartments follow the root, each the parent of the next. */
static void choose_root_section(const walker *w)
{
    for (int32_t k = w->compartment[w->sites[0].node] < 0; k < w->site_count; k++) {
        int32_t node = w->sites[k].node;
        if (w->compartment[node] < 0 || (k && w->model->nodes.parent[node] != w->sites[k - 1].node))
            break;
        w->sites[k].chosen = true;
        if (!k) /* a cell whose root has membrane was not made of sections */
            break;
    }
}

static bool same_section(const walker *w, const site *a, const site *b)
{
    return w->mapped ? a->element == b->element : w->model->nodes.parent[b->node] == a->node;
}

static void keep_centres(const walker *w)
{
    for (int32_t first = 0, end = 1; first < w->site_count; first = end++) {
        if (!w->sites[first].chosen)
            continue;
        while (end < w->site_count && w->sites[end].chosen &&
               same_section(w, &w->sites[end - 1], &w->sites[end]))
            end++;
        for (int32_t k = first; k < end; k++)
            w->sites[k].chosen = k == first + (end - first) / 2;
    }
}

/* A section's compartments are adjacent, and equally long. */
static void place_in_sections(const walker *w)
{
    for (int32_t first = 0, end = 1; first < w->site_count; first = end++) {
        if (w->compartment[w->sites[first].node] < 0)
            continue;
        while (end < w->site_count && w->compartment[w->sites[end].node] >= 0 &&
               w->sites[end].element == w->sites[first].element)
            end++;
        for (int32_t k = first; k < end; k++)
            w->sites[k].position = ((float)(k - first) + 0.5F) / (float)(end - first);
    }
}

static void find_sites(walker *w, int32_t cell)
{
    const cr_buckets *nodes = &w->cells.nodes;
    unsigned wanted = w->spec->lists;
    w->mapped = false;
    w->site_count = nodes->first[cell + 1] - nodes->first[cell];
    for (int32_t k = 0; k < w->site_count; k++) {
        int32_t node = nodes->items[nodes->first[cell] + k];
        int32_t own = w->compartment[node];
        /* The end of a section counts with the compartment beside it. */
        int32_t beside = own >= 0 ? node : k ? w->model->nodes.parent[node] : node;
        int32_t number = w->compartment[beside] < 0 ? 0 : w->compartment[beside];
        unsigned lists = (unsigned)whole_number(map_value(w, &w->lists, node, 0, 0));
        w->mapped |= map_value(w, &w->section, node, 0, -1) >= 0;
        w->sites[k] = (site){node, whole_number(map_value(w, &w->section, beside, 0, number)), k > 0,
                             own >= 0 && (!wanted || (lists & wanted))};
    }
    place_in_sections(w);
    if (wanted == CR_SOMA && !w->mapped)
        choose_root_section(w);
    if (w->spec->centres)
        keep_centres(w);
}

/* A field of the synapse with which Neurodamus steers reports; -1 if there is none. */
static int32_t synapse_column(const walker *w, const char *name)
{
    const cr_mechanism *mechanism = w->variables->mechanism;
    return mechanism && w->spec->kind == CR_REPORT_SYNAPSES ? cr_mechanism_find_column(mechanism, name, NULL)
                                                            : -1;
}

static void add_values(walker *w, int32_t gid)
{
    const variable *v = w->variables;
    const cr_report_spec *spec = w->spec;
    bool everywhere = v->mechanism && v->mechanism->kind == CR_POINT && (!spec->placed || !spec->lists);
    int32_t id = synapse_column(w, "synapseID"), selected = synapse_column(w, "selected_for_report");
    for (const site *s = w->sites; s < w->sites + w->site_count; s++)
        for (int32_t k = 0, end = items_at(v, s->node, &k); (s->chosen || everywhere) && k < end; k++) {
            if (selected >= 0 &&
                *cr_model_locate(w->model, (cr_ref){v->ref.owner, selected, item(v, k)}) == 0)
                continue;
            add_term(w, v->ref, item(v, k), 1);
            end_column(w, gid,
                       id < 0
                           ? s->element
                           : whole_number(*cr_model_locate(w->model, (cr_ref){v->ref.owner, id, item(v, k)})),
                       s->position);
        }
}

static const cr_set_member *first_member(const cr_report_spec *spec, int32_t gid)
{
    size_t low = 0;
    for (size_t high = spec->member_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (spec->members[middle].gid < gid)
            low = middle + 1;
        else
            high = middle;
    }
    return spec->members + low;
}

static cr_status add_members(walker *w, int32_t gid, cr_error *err)
{
    const variable *v = w->variables;
    CR_SCRATCH(scratch);
    cr_map site_of = {0};
    for (int32_t k = 0; k < w->site_count; k++) {
        double segment = map_value(w, &w->segment, w->sites[k].node, 0, -1);
        if (segment >= 0)
            cr_map_put(&site_of, &scratch, (uint64_t)whole_number(segment), k);
    }
    CR_TRY(cr_arena_check(&scratch, "a report", err));
    const cr_set_member *end = w->spec->members + w->spec->member_count;
    for (const cr_set_member *m = first_member(w->spec, gid); m < end && m->gid == gid; m++) {
        int32_t at = cr_map_get(&site_of, (uint64_t)m->segment), k = 0;
        if (at < 0)
            return cr_error_set(err, CR_ERR_INPUT, "the section mapping of gid %d has no compartment %d", gid,
                                m->segment);
        int32_t last = items_at(v, w->sites[at].node, &k);
        if (last - k != 1)
            return cr_error_set(err, CR_ERR_INPUT, "compartment %d of gid %d has %d values of %s, not one",
                                m->segment, gid, last - k, w->spec->variables.items[0]);
        add_term(w, v->ref, item(v, k), 1);
        end_column(w, gid, m->section, w->sites[at].position);
    }
    return CR_OK;
}

/* CoreNEURON's signs and scales. */
static void add_currents(walker *w, int32_t node)
{
    for (const variable *v = w->variables; v < w->variables + w->spec->variables.count; v++) {
        const char *name = v->mechanism ? v->mechanism->name : "";
        double scale =
            w->spec->by_area && v->ref.owner != CR_REF_I_MEMBRANE ? w->model->nodes.area[node] / 100 : 1;
        if (strcmp(name, "IClamp") == 0 || strcmp(name, "SEClamp") == 0)
            scale = -1;
        for (int32_t k = 0, end = items_at(v, node, &k); k < end; k++)
            add_term(w, v->ref, item(v, k), scale);
    }
}

/* In a report of the soma, the first column sums the whole cell. */
static void add_sums(walker *w, int32_t gid)
{
    bool whole_cell = w->spec->lists == CR_SOMA;
    for (const site *s = w->sites; s < w->sites + w->site_count; s++) {
        if (!s->chosen)
            continue;
        add_term(w, (cr_ref){CR_REF_VOLTAGE, 0, 0}, s->node,
                 0); /* keeps a column with no current in its cell */
        for (const site *t = whole_cell ? w->sites : s; t < (whole_cell ? w->sites + w->site_count : s + 1);
             t++)
            if (w->compartment[t->node] >= 0)
                add_currents(w, t->node);
        end_column(w, gid, s->element, s->position);
        whole_cell = false;
    }
}

static void find_electrodes(const walker *w, int32_t *first, int32_t *end)
{
    double range[2] = {0, 0};
    for (const site *s = w->sites; s < w->sites + w->site_count; s++)
        for (int k = 0; k < 2; k++)
            range[k] = fmax(range[k], map_value(w, &w->lfp_offsets, s->node, w->spec->lfp_number + k, 0));
    *first = (int32_t)fmin(range[0], *end);
    *end = (int32_t)fmin(range[1], *end);
}

static cr_status add_lfp(walker *w, int32_t gid, cr_error *err)
{
    const cr_ref current = {CR_REF_I_MEMBRANE, 0, 0};
    cr_lfp_weights own = w->spec->weights ? cr_lfp_weights_of(&w->weights, gid) : w->weights;
    int32_t compartments = 0;
    for (int32_t k = 0; k < w->site_count; k++)
        compartments += w->compartment[w->sites[k].node] >= 0;
    if (own.count && own.rows[own.count - 1].compartment >= compartments)
        return cr_error_set(err, CR_ERR_INPUT, "%s: gid %d has %d compartments, so there is no number %d",
                            w->spec->weights, gid, compartments, own.rows[own.count - 1].compartment);
    int32_t first = 0, end = own.electrodes;
    if (w->lfp_offsets.mechanism) /* each report of a report.conf has its own electrodes */
        find_electrodes(w, &first, &end);
    for (int32_t e = first; (own.count || !w->spec->weights) && compartments && e < end; e++) {
        size_t row = 0;
        for (const site *s = w->sites; s < w->sites + w->site_count; s++)
            if (!w->spec->weights && w->compartment[s->node] >= 0)
                add_term(w, current, s->node, s->chosen ? map_value(w, &w->lfp, s->node, e, 0) : 0);
            else if (row < own.count && own.rows[row].compartment == w->compartment[s->node])
                add_term(w, current, s->node, own.rows[row++].weights[e] * s->chosen);
        end_column(w, gid, e - first, 0.5F);
    }
    return CR_OK;
}

static cr_status walk(walker *w, cr_error *err)
{
    const cr_model *model = w->model;
    cr_report_kind kind = w->spec->kind;
    const cr_mechanism *first = kind < CR_REPORT_SUM ? w->variables->mechanism : NULL;
    w->columns = w->terms = 0;
    for (int32_t s = 0; first && first->kind == CR_ARTIFICIAL && s < model->source_count; s++) {
        const cr_source *source = &model->sources[s];
        if (source->kind == CR_SOURCE_PROCESS && source->ref.owner == w->variables->ref.owner &&
            source->gid >= 0 && cr_report_wants(w->spec, source->gid)) {
            add_term(w, w->variables->ref, source->ref.index, 1);
            end_column(w, source->gid, 0, 0.5F);
        }
    }
    for (int32_t cell = 0; cell < w->cells.count; cell++) {
        if (w->gid[cell] < 0)
            continue;
        find_sites(w, cell);
        if (kind == CR_REPORT_LFP)
            CR_TRY(add_lfp(w, w->gid[cell], err));
        else if (w->spec->members)
            CR_TRY(add_members(w, w->gid[cell], err));
        else
            (kind == CR_REPORT_SUM ? add_sums : add_values)(w, w->gid[cell]);
    }
    if (w->terms > INT32_MAX)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "too many values for one rank");
    return CR_OK;
}

static cr_status find_variable(const walker *w, cr_arena *scratch, const char *name, variable *v,
                               cr_error *err)
{
    CR_TRY(cr_variable_find(w->model, name, &v->ref, err));
    const cr_mechanism *m = v->mechanism = v->ref.owner < 0 ? NULL : &w->model->mechanisms[v->ref.owner];
    if (m)
        v->instances =
            cr_buckets_make(scratch, m->node, m->kind == CR_ARTIFICIAL ? 0 : m->count, w->model->nodes.count);
    return cr_arena_check(scratch, "a report", err);
}

static cr_status find_cells(walker *w, cr_arena *scratch, cr_error *err)
{
    const cr_model *model = w->model;
    w->cells = cr_cells_find(scratch, model);
    w->gid = CR_NEW(scratch, int32_t, w->cells.count);
    w->compartment = CR_NEW(scratch, int32_t, model->nodes.count);
    w->sites = CR_NEW(scratch, site, model->nodes.count);
    int32_t *counted = CR_NEW(scratch, int32_t, w->cells.count);
    CR_TRY(cr_arena_check(scratch, "a report", err));
    for (const cr_mechanism *m = model->mechanisms; m && m < model->mechanisms + model->mechanism_count; m++)
        for (int32_t k = 0; m->kind == CR_CAPACITANCE && k < m->count; k++)
            w->compartment[m->node[k]] = 1;
    for (int32_t n = 0; n < model->nodes.count; n++)
        w->compartment[n] = w->compartment[n] ? counted[w->cells.cell[n]]++ : -1;
    memset(w->gid, -1, (size_t)w->cells.count * sizeof *w->gid);
    for (int32_t s = 0; s < model->source_count; s++) {
        int32_t gid = model->sources[s].gid, node = cr_source_node(model, &model->sources[s]);
        int32_t *known = node < 0 ? NULL : &w->gid[w->cells.cell[node]];
        if (known && gid >= 0 && (*known < 0 || gid < *known) && cr_report_wants(w->spec, gid))
            *known = gid;
    }
    return CR_OK;
}

static cr_status prepare(walker *w, cr_arena *scratch, cr_error *err)
{
    const cr_report_spec *spec = w->spec;
    w->variables = CR_NEW(scratch, variable, spec->variables.count + 1);
    CR_TRY(find_cells(w, scratch, err));
    CR_TRY(find_variable(w, scratch, CR_SECTION_MAP ".section", &w->section, err));
    CR_TRY(find_variable(w, scratch, CR_SECTION_MAP ".lists", &w->lists, err));
    const cr_mechanism *map = w->section.mechanism;
    if (!map && (spec->lists & ~(unsigned)CR_SOMA) && w->cells.count)
        return cr_error_set(err, CR_ERR_INPUT,
                            "the model has no section mapping, so only soma and all can be told");
    if (spec->members && map && cr_mechanism_find_column(map, "segment", NULL) < 0)
        return cr_error_set(err, CR_ERR_INPUT,
                            "the section mapping has no field segment, which a compartment set needs; write "
                            "the dataset again");
    if (spec->members)
        CR_TRY(find_variable(w, scratch, CR_SECTION_MAP ".segment", &w->segment, err));
    for (int k = 0; spec->kind != CR_REPORT_LFP && k < spec->variables.count; k++)
        CR_TRY(find_variable(w, scratch, spec->variables.items[k], &w->variables[k], err));
    if (spec->kind != CR_REPORT_LFP)
        return CR_OK;
    if (spec->weights)
        return cr_lfp_weights_read(scratch, spec->weights, &w->weights, err);
    int32_t offsets = 0;
    if (map && spec->from_conf && cr_mechanism_find_column(map, "lfp_offsets", &offsets) >= 0) {
        if (spec->lfp_number + 1 >= offsets)
            return cr_error_set(err, CR_ERR_INPUT, "the model has electrodes for only %d LFP reports",
                                offsets - 1);
        CR_TRY(find_variable(w, scratch, CR_SECTION_MAP ".lfp_offsets[0]", &w->lfp_offsets, err));
    }
    if (map && cr_mechanism_find_column(map, "lfp", &w->weights.electrodes) >= 0)
        return find_variable(w, scratch, CR_SECTION_MAP ".lfp[0]", &w->lfp, err);
    return w->cells.count && !spec->from_conf
               ? cr_error_set(err, CR_ERR_INPUT, "the model has no LFP factors; give weights=FILE")
               : CR_OK;
}

static cr_status fill(walker *w, cr_model *model, cr_error *err)
{
    cr_arena *arena = &model->arena;
    cr_trace *trace = w->trace;
    CR_TRY(walk(w, err));
    trace->width = (int32_t)w->columns;
    trace->refs = CR_NEW(arena, cr_ref, w->terms);
    w->labels = CR_NEW(arena, cr_label, w->columns);
    if (w->spec->kind >= CR_REPORT_SUM) {
        trace->first_term = CR_NEW(arena, int32_t, w->columns + 1);
        trace->weights = CR_NEW(arena, double, w->terms);
    }
    CR_TRY(cr_arena_check(arena, "a report", err));
    CR_TRY(walk(w, err));
    bool wants_current = false;
    for (int64_t k = 0; k < w->terms; k++)
        wants_current |= trace->refs[k].owner == CR_REF_I_MEMBRANE;
    if (wants_current && !model->nodes.i_membrane)
        model->nodes.i_membrane = CR_NEW(arena, double, model->nodes.count);
    return cr_arena_check(arena, "a report", err);
}

cr_status cr_report_columns(cr_model *model, const cr_report_spec *spec, cr_trace *trace, cr_label **labels,
                            cr_error *err)
{
    CR_SCRATCH(scratch);
    walker w = {.model = model, .spec = spec, .trace = trace};
    *trace = (cr_trace){0};
    CR_TRY(prepare(&w, &scratch, err));
    CR_TRY(fill(&w, model, err));
    *labels = w.labels;
    return CR_OK;
}
