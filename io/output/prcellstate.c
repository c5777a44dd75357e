#include "io/output/prcellstate.h"

#include "coreengine/base/atomic_file.h"
#include "coreengine/model/cells.h"

typedef struct {
    const cr_model *model;
    const cr_source *source;
    cr_cells cells;
    int32_t cell; /* -1 for an artificial cell */
    FILE *out;
} printer;

/* The position of an instance's node in the cell, or -1 if it is elsewhere. */
static int32_t position_of(const printer *p, int32_t mechanism, int32_t instance)
{
    const cr_mechanism *m = &p->model->mechanisms[mechanism];
    if (m->kind == CR_ARTIFICIAL)
        return p->source->ref.owner == mechanism && p->source->ref.index == instance ? 0 : -1;
    return p->cells.cell[m->node[instance]] == p->cell ? p->cells.position[m->node[instance]] : -1;
}

static void print_nodes(const printer *p, int32_t source_node)
{
    const cr_nodes *nodes = &p->model->nodes;
    const int32_t *members = p->cells.nodes.items + p->cells.nodes.first[p->cell];
    int32_t count = p->cells.nodes.first[p->cell + 1] - p->cells.nodes.first[p->cell];
    /* NEURON's prcellstate prints one less than the position. */
    fprintf(p->out, "%d nodes  %d is the threshold node\n threshold %.15g\ninode parent area a b\n", count,
            p->cells.position[source_node] - 1, p->source->threshold);
    for (int32_t k = 0; k < count; k++) {
        int32_t n = members[k];
        fprintf(p->out, "%d %d %.15g %.15g %.15g\n", k, k ? p->cells.position[nodes->parent[n]] : -1,
                nodes->area[n], nodes->a[n], nodes->b[n]);
    }
    fprintf(p->out, "inode v\n");
    for (int32_t k = 0; k < count; k++)
        fprintf(p->out, "%d %.15g\n", k, nodes->v[members[k]]);
}

static void print_instance(const printer *p, const cr_mechanism *m, int32_t instance, int32_t position)
{
    for (int32_t f = 0, column = 0; f < m->field_count; f++)
        for (int32_t k = 0; k < m->fields[f].length; k++, column++)
            fprintf(p->out, " %d %d %.15g %s\n", position, column,
                    m->data[(size_t)column * (size_t)m->count + (size_t)instance], m->fields[f].name);
}

static void print_mechanism(const printer *p, int32_t index)
{
    const cr_mechanism *m = &p->model->mechanisms[index];
    bool begun = false;
    for (int32_t k = 0; k < m->count; k++) {
        int32_t position = position_of(p, index, k);
        if (position < 0)
            continue;
        if (!begun)
            fprintf(p->out, "%s size=%d\n", m->name, m->column_count);
        begun = true;
        print_instance(p, m, k, position);
    }
}

static void print_connections(const printer *p)
{
    const cr_connections *c = &p->model->connections;
    fprintf(p->out, "netcons\n target inode srcgid delay weights\n");
    for (int32_t k = 0; k < c->count; k++) {
        int32_t position = c->mechanism[k] < 0 ? -1 : position_of(p, c->mechanism[k], c->instance[k]);
        if (position < 0)
            continue;
        fprintf(p->out, "%s %d %d %.15g", p->model->mechanisms[c->mechanism[k]].name, position,
                c->source[k] < 0 ? -1 : p->model->sources[c->source[k]].gid, c->delay[k]);
        for (int32_t w = c->first_weight[k]; w < c->first_weight[k + 1]; w++)
            fprintf(p->out, " %.15g", c->weights[w]);
        fputc('\n', p->out);
    }
}

static void print_cell(printer *p)
{
    const cr_global *celsius = cr_model_find_global(p->model, "celsius");
    int32_t node = cr_source_node(p->model, p->source);
    p->cell = node < 0 ? -1 : p->cells.cell[node];
    fprintf(p->out, "gid = %d\nt = %.15g\n", p->source->gid, p->model->t);
    if (celsius && celsius->length)
        fprintf(p->out, "celsius = %.15g\n", celsius->values[0]);
    if (node >= 0)
        print_nodes(p, node);
    for (int32_t m = 0; m < p->model->mechanism_count; m++)
        print_mechanism(p, m);
    print_connections(p);
}

cr_status cr_cell_state_write(const cr_model *model, int32_t gid, bool gpu, bool as_init,
                              const char *directory, cr_error *err)
{
    printer p = {.model = model};
    for (int32_t s = 0; gid >= 0 && s < model->source_count; s++)
        if (model->sources[s].gid == gid && model->sources[s].kind != CR_SOURCE_EXTERNAL)
            p.source = &model->sources[s];
    if (!p.source)
        return CR_OK;
    cr_path path;
    cr_atomic_file file;
    CR_TRY(cr_make_directory(directory, err));
    char moment[400] = "init";
    if (!as_init)
        snprintf(moment, sizeof moment, "t%f", model->t);
    CR_TRY(cr_path_build(&path, err, "%s/%d_%s_%s.corenrn", directory, gid, gpu ? "acc_gpu" : "cpu", moment));
    CR_TRY(cr_atomic_file_open(&file, path.text, err));
    CR_SCRATCH(arena);
    p.cells = cr_cells_find(&arena, model);
    p.out = file.stream;
    cr_status status = cr_arena_check(&arena, "a cell's state", err);
    if (status == CR_OK)
        print_cell(&p);
    return cr_atomic_file_end(&file, status, err);
}
