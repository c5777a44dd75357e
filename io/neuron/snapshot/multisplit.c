/* Joins the pieces into which ParallelContext.multisplit has cut cells. NEURON solves the nodes that share a
 * split id as one. So one of them, the joint, takes over the others' neighbours and point processes. They
 * stay as bare leaves of the joint, whose voltage they follow. The joined trees are then numbered anew. */
#include "coreengine/base/sort.h"
#include "coreengine/model/cells.h"
#include "io/neuron/snapshot/snapshot_impl.h"

#include <math.h>
#include <string.h>

static const double same_voltage = 1e-6; /* mV */

/* A conductance between two nodes: its size in the row of each. */
typedef struct {
    int32_t nodes[2];
    double in_row[2];
} edge;

typedef struct {
    cr_snapshot *snapshot;
    cr_model *model;
    cr_arena *scratch;
    int32_t *joint; /* per node: the one that stands for it */
    edge *edges;
    int32_t edge_count;
} joiner;

static cr_status refuse(cr_error *err, const char *why)
{
    return cr_error_set(err, CR_ERR_UNSUPPORTED, "the pieces of multisplit cannot be joined: %s", why);
}

static cr_status list_pieces(const std_vector **out, cr_error *err)
{
    if (*nrn.nrnmpi_numprocs > 1)
        return refuse(err, "they may lie on several ranks");
    if (!nrn.msc_)
        return refuse(err, CR_NEURON_8 ? "that needs NEURON 9" : "libnrniv.so has been stripped");
    const MultiSplitControl *control = *nrn.msc_;
    if (control->nth_ != *nrn.nrn_nthread || !control->multisplit_list_)
        return cr_neuron_mismatch(err, "multisplit");
    *out = control->multisplit_list_;
    return CR_OK;
}

/* The joint of a split id is its node that has a membrane, or else its first. */
static cr_status choose_joints(const joiner *j, const std_vector *pieces, const bool *has_membrane,
                               cr_error *err)
{
    cr_map joint_of_id = {0};
    for (int pass = 0; pass < 2; pass++)
        for (size_t k = 0; k < 2 * NRN_COUNT(*pieces, void *); k++) {
            const MultiSplit *piece = NRN_AT(*pieces, MultiSplit *, k / 2);
            int32_t node = piece->nd[k % 2] ? (int32_t)cr_row_of_node(piece->nd[k % 2]) : -1;
            if (node < 0 || has_membrane[node] != (pass == 0))
                continue;
            const int32_t *joint = cr_map_find(&joint_of_id, piece->sid[k % 2]);
            if (!joint)
                cr_map_put(&joint_of_id, j->scratch, piece->sid[k % 2], node);
            else if (has_membrane[node])
                return refuse(err, "two nodes with one id both have a membrane or ions");
            else if (fabs(j->model->nodes.v[node] - j->model->nodes.v[*joint]) > same_voltage)
                return refuse(err, "two nodes with one id differ in voltage");
            else
                j->joint[node] = *joint;
        }
    return cr_arena_check(j->scratch, "multisplit", err);
}

static cr_status move_point_processes(const joiner *j, cr_error *err)
{
    cr_model *model = j->model;
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        cr_mechanism *mechanism = &model->mechanisms[m];
        const nmodl_info *info = j->snapshot->mechanisms[m].type->info;
        for (int32_t i = 0; mechanism->kind == CR_POINT && i < mechanism->count; i++) {
            int32_t *node = &mechanism->node[i];
            if (j->joint[*node] != *node && model->nodes.i_membrane && !(info && info->electrode))
                return refuse(err, "i_membrane_ is in use, and a point process lies where a cell is cut");
            *node = j->joint[*node];
        }
    }
    return CR_OK;
}

static void list_edges(joiner *j)
{
    const cr_nodes *nodes = &j->model->nodes;
    for (int32_t n = 0; n < nodes->count; n++) {
        if (j->joint[n] != n) /* 1 uS; no current flows through it */
            j->edges[j->edge_count++] =
                (edge){{n, j->joint[n]}, {-1e2 / nodes->area[n], -1e2 / nodes->area[j->joint[n]]}};
        if (nodes->parent[n] < 0)
            continue;
        edge own = {{n, nodes->parent[n]}, {nodes->b[n], nodes->a[n]}};
        for (int side = 0; side < 2; side++) {
            int32_t joint = j->joint[own.nodes[side]];
            own.in_row[side] *= nodes->area[own.nodes[side]] / nodes->area[joint];
            own.nodes[side] = joint;
        }
        j->edges[j->edge_count++] = own;
    }
}

/* Walks each tree breadth first. Fills `out`'s parent, a and b, and the new number of each node. */
static cr_status number_nodes(const joiner *j, cr_nodes *out, int32_t *number, cr_error *err)
{
    int32_t *ends = CR_NEW(j->scratch, int32_t, 2 * j->edge_count);
    int32_t *visited = CR_NEW(j->scratch, int32_t, out->count);
    CR_TRY(cr_arena_check(j->scratch, "multisplit", err));
    for (int32_t k = 0; k < 2 * j->edge_count; k++)
        ends[k] = j->edges[k / 2].nodes[k % 2];
    cr_buckets ends_at = cr_buckets_make(j->scratch, ends, 2 * j->edge_count, out->count);
    CR_TRY(cr_arena_check(j->scratch, "multisplit", err));
    memset(number, -1, (size_t)out->count * sizeof *number);
    int32_t count = 0, roots = 0;
    for (int32_t root = 0, next = 0; root < out->count; root++) {
        if (number[root] >= 0 || j->joint[root] != root)
            continue;
        roots++;
        out->parent[count] = -1;
        visited[number[root] = count++] = root;
        for (; next < count; next++)
            for (int32_t k = 0; k < cr_bucket_size(ends_at, visited[next]); k++) {
                int32_t end = cr_bucket(ends_at, visited[next])[k], other = ends[end ^ 1];
                if (number[other] >= 0)
                    continue;
                out->parent[count] = next;
                out->a[count] = j->edges[end / 2].in_row[end % 2];
                out->b[count] = j->edges[end / 2].in_row[1 - end % 2];
                visited[number[other] = count++] = other;
            }
    }
    return j->edge_count == count - roots ? CR_OK : refuse(err, "they form a loop");
}

static double *renumbered(cr_model *model, const double *values, const int32_t *number)
{
    double *out = values ? CR_NEW(&model->arena, double, model->nodes.count) : NULL;
    for (int32_t n = 0; out && n < model->nodes.count; n++)
        out[number[n]] = values[n];
    return out;
}

/* Nothing diffuses across a cut, so each instance keeps its partner. The field _diffusion names that by its
 * place in the piece, which becomes its place in the joined cell. */
static cr_status renumber_diffusion(const joiner *j, cr_cells pieces, const int32_t *number, cr_error *err)
{
    const cr_model *model = j->model;
    cr_cells cells = cr_cells_find(j->scratch, model);
    CR_TRY(cr_arena_check(j->scratch, "multisplit", err));
    for (const cr_mechanism *m = model->mechanisms; m < model->mechanisms + model->mechanism_count; m++) {
        bool diffuses = cr_mechanism_find_column(m, "_diffusion", NULL) >= 0;
        double *places = diffuses ? cr_columns_of(m, "_diffusion") : NULL;
        for (int32_t i = 0; places && i < m->count; i++) {
            if (places[i] < 0)
                continue;
            int32_t partner = cr_bucket(pieces.nodes, pieces.cell[m->node[i]])[(int32_t)places[i]];
            if (partner >= m->node[i])
                return refuse(err, "a cut has turned the tree of LONGITUDINAL_DIFFUSION round");
            places[i] = cells.position[number[partner]];
        }
    }
    return CR_OK;
}

static cr_status renumber(const joiner *j, cr_error *err)
{
    cr_model *model = j->model;
    cr_nodes old = model->nodes;
    int32_t *number = CR_NEW(&j->snapshot->arena, int32_t, old.count);
    cr_cells pieces = cr_cells_find(&j->snapshot->arena, model);
    CR_TRY(cr_snapshot_check_memory(j->snapshot, err));
    CR_TRY(number_nodes(j, &model->nodes, number, err));
    CR_TRY(renumber_diffusion(j, pieces, number, err));
    model->nodes.area = renumbered(model, old.area, number);
    model->nodes.v = renumbered(model, old.v, number);
    model->nodes.diam = renumbered(model, old.diam, number);
    model->nodes.i_membrane = renumbered(model, old.i_membrane, number);
    for (cr_mechanism *m = model->mechanisms; m < model->mechanisms + model->mechanism_count; m++)
        for (int32_t i = 0; m->node && i < m->count; i++)
            m->node[i] = number[m->node[i]];
    j->snapshot->node_of_row = number;
    return CR_OK;
}

cr_status cr_join_pieces(cr_snapshot *snapshot, cr_error *err)
{
    if (!*nrn.nrn_multisplit_setup_)
        return CR_OK;
    const std_vector *pieces = NULL;
    CR_TRY(list_pieces(&pieces, err));
    cr_model *model = snapshot->model;
    int32_t count = model->nodes.count;
    CR_SCRATCH(scratch);
    joiner j = {snapshot, model, &scratch, CR_NEW(&scratch, int32_t, count),
                .edges = CR_NEW(&scratch, edge, 2 * (size_t)count)};
    bool *has_membrane = CR_NEW(&scratch, bool, count);
    CR_TRY(cr_arena_check(&scratch, "multisplit", err));
    for (int32_t n = 0; n < count; n++)
        j.joint[n] = n;
    for (const cr_mechanism *m = model->mechanisms; m < model->mechanisms + model->mechanism_count; m++)
        for (int32_t i = 0; m->node && m->kind != CR_POINT && i < m->count; i++)
            has_membrane[m->node[i]] = true;
    CR_TRY(choose_joints(&j, pieces, has_membrane, err));
    CR_TRY(move_point_processes(&j, err));
    list_edges(&j);
    return renumber(&j, err);
}
