/* Reads a cell group's nodes, sources, connections, plays and gap junctions, in the order of its files. */
#include "io/nrncore/cell_group.h"

#include "coreengine/base/atomic_file.h"
#include "coreengine/base/containers.h"

#include <string.h>
#include <unistd.h>

enum { CONTINUOUS_PLAY = 4 };

/* ID_1.dat. A source without a gid has the code -(type + 1000 * instance) instead, and -1 means none. */
typedef struct {
    int32_t source_count, connection_count;
    int32_t *source_gids, *connection_gids;
} gid_lists;

static cr_status open_file(const cr_nrncore_table *table, cr_dat *file, int32_t id, const char *kind,
                           cr_error *err)
{
    char name[32];
    snprintf(name, sizeof name, "%d_%s.dat", id, kind);
    if (cr_dat_open(file, table->directory, name, err) == CR_OK && file->is_old != table->is_old)
        cr_dat_fail(file, "version", "is not that of bbcore_mech.dat");
    return file->status;
}

static cr_status read_gids(const cr_nrncore_table *table, int32_t id, cr_arena *arena, gid_lists *gids,
                           cr_error *err)
{
    cr_dat file;
    open_file(table, &file, id, "1", err);
    gids->source_count = cr_dat_count(&file, "npresyn");
    gids->connection_count = cr_dat_count(&file, "nnetcon");
    gids->source_gids = cr_dat_array(&file, arena, "output_gid", gids->source_count, sizeof(int32_t));
    gids->connection_gids = cr_dat_array(&file, arena, "srcgid", gids->connection_count, sizeof(int32_t));
    cr_dat_expect_end(&file);
    return cr_dat_close(&file);
}

static void read_nodes(cr_cell_group *group, int32_t cells, bool has_diam)
{
    cr_dat *file = &group->file;
    cr_arena *arena = &group->model->arena;
    cr_nodes *nodes = &group->model->nodes;
    nodes->parent = cr_dat_array(file, arena, "parent", nodes->count, sizeof(int32_t));
    nodes->a = cr_dat_array(file, arena, "a", nodes->count, sizeof(double));
    nodes->b = cr_dat_array(file, arena, "b", nodes->count, sizeof(double));
    nodes->area = cr_dat_array(file, arena, "area", nodes->count, sizeof(double));
    nodes->v = cr_dat_array(file, arena, "v", nodes->count, sizeof(double));
    nodes->diam = has_diam ? cr_dat_array(file, arena, "diam", nodes->count, sizeof(double)) : NULL;
    if (cells > nodes->count)
        cr_dat_fail(file, "the number of cells", "is %d, but there are %d nodes", cells, nodes->count);
    for (int32_t n = 0; nodes->parent && n < nodes->count; n++)
        if (n < cells)
            nodes->parent[n] = -1;
        else if (nodes->parent[n] < 0 || nodes->parent[n] >= n)
            cr_dat_fail(file, "parent", "entry %d is %d, but a parent must come before its child", n,
                        nodes->parent[n]);
}

static int32_t mechanism_of(cr_cell_group *group, const char *field, int32_t type)
{
    int32_t m = type > 0 && type < group->table->count ? group->mechanism_of[type] : -1;
    if (m < 0)
        cr_dat_fail(&group->file, field, "type %d is not in the list of mechanisms", type);
    return m;
}

/* Sources by their gid, and by their code. */
typedef struct {
    cr_map gids, codes;
} source_index;

static int32_t index_source(cr_cell_group *group, source_index *index, int32_t gid, int32_t next)
{
    int32_t source =
        cr_map_add(gid < 0 ? &index->codes : &index->gids, &group->file.arena, gid < 0 ? ~gid : gid, next);
    if (source < 0 && cr_dat_ok(&group->file))
        group->file.status = cr_arena_check(&group->file.arena, "the gids", group->file.err);
    return source;
}

static cr_source *read_sources(cr_cell_group *group, const gid_lists *gids, int32_t detectors,
                               source_index *index)
{
    cr_dat *file = &group->file;
    const int32_t *places = cr_dat_array(file, &file->arena, "vindex", gids->source_count, sizeof *places);
    const double *thresholds = cr_dat_array(file, &file->arena, "threshold", detectors, sizeof *thresholds);
    cr_source *sources = cr_dat_alloc(file, &file->arena, gids->source_count, sizeof *sources);
    for (int32_t k = 0; places && thresholds && sources && k < gids->source_count && cr_dat_ok(file); k++) {
        int32_t gid = gids->source_gids[k], next = group->model->source_count;
        if (gid == -1 || (places[k] == -1 && k < detectors))
            continue;
        cr_source *s = &sources[group->model->source_count++];
        s->gid = gid < 0 ? -1 : gid;
        if (index_source(group, index, gid, next) != next)
            cr_dat_fail(file, "output_gid", "%d is used twice", gid);
        if (places[k] >= 0 && k < detectors) {
            s->ref = cr_nrncore_ref(group, "vindex", CR_REF_VOLTAGE, places[k]);
            s->threshold = thresholds[k];
        } else {
            s->kind = CR_SOURCE_PROCESS;
            s->ref = (cr_ref){mechanism_of(group, "vindex", -(places[k] % 1000)), 0, -(places[k] / 1000)};
        }
    }
    return sources;
}

static void link_sources(cr_cell_group *group, const gid_lists *gids, int32_t detectors)
{
    cr_dat *file = &group->file;
    cr_model *model = group->model;
    source_index index = {0};
    const cr_source *own = read_sources(group, gids, detectors, &index);
    int32_t count = model->source_count, own_count = count;
    int32_t *source = model->connections.source =
        cr_dat_alloc(file, &model->arena, gids->connection_count, sizeof *source);
    for (int32_t k = 0; source && k < gids->connection_count && cr_dat_ok(file); k++) {
        int32_t gid = gids->connection_gids[k];
        source[k] = gid == -1 ? -1 : index_source(group, &index, gid, count);
        if (source[k] == count && gid < 0)
            cr_dat_fail(file, "srcgid",
                        "NetCon %d comes from a source without a gid that is not in its thread", k);
        count += source[k] == count;
    }
    model->sources = cr_dat_alloc(file, &model->arena, count, sizeof *model->sources);
    if (!model->sources || !own || !source)
        return;
    memcpy(model->sources, own, (size_t)own_count * sizeof *own);
    model->source_count = count;
    for (int32_t k = 0; k < gids->connection_count; k++)
        if (source[k] >= own_count)
            model->sources[source[k]] =
                (cr_source){CR_SOURCE_EXTERNAL, gids->connection_gids[k], .ref = {CR_REF_NONE, 0, 0}};
}

static void read_connections(cr_cell_group *group, int32_t count, int32_t weights)
{
    cr_dat *file = &group->file;
    cr_arena *arena = &group->model->arena;
    cr_connections *c = &group->model->connections;
    c->count = count;
    c->mechanism = cr_dat_array(file, arena, "pnttype", count, sizeof(int32_t));
    c->instance = cr_dat_array(file, arena, "pntindex", count, sizeof(int32_t));
    c->weights = cr_dat_array(file, arena, "weights", weights, sizeof(double));
    c->delay = cr_dat_array(file, arena, "delays", count, sizeof(double));
    c->first_weight = cr_dat_alloc(file, arena, (int64_t)count + 1, sizeof(int32_t));
    int64_t used = 0;
    const char *suspect = "no mechanism";
    for (int32_t k = 0; c->first_weight && c->mechanism && k < count && cr_dat_ok(file); k++) {
        int32_t number = c->mechanism[k];
        c->mechanism[k] = number ? mechanism_of(group, "pnttype", number) : -1;
        const cr_nrncore_type *type = c->mechanism[k] < 0 ? NULL : &group->table->types[number];
        int arguments = type ? (type->info ? type->info->weight_count : 0) : 1;
        if (!arguments)
            cr_dat_fail(file, "pnttype", "NetCon %d goes to %s, whose text has no NET_RECEIVE", k,
                        type->name);
        suspect = type && type->path ? type->path : suspect;
        c->first_weight[k + 1] = (int32_t)(used += arguments);
    }
    if (used != weights)
        cr_dat_fail(file, "nweight",
                    "is %d, but the arguments of NET_RECEIVE add up to %lld; a MOD file, such as %s, "
                    "may not fit the data",
                    weights, (long long)used, suspect);
}

static void read_plays(cr_cell_group *group)
{
    cr_dat *file = &group->file;
    cr_model *model = group->model;
    int64_t max = cr_dat_ok(file) ? (file->end - file->at) / 8 : 0;
    int32_t count =
        cr_dat_integer(file, NULL, "VecPlay instances", 0, max < INT32_MAX ? (int32_t)max : INT32_MAX);
    model->plays = cr_dat_alloc(file, &model->arena, count, sizeof *model->plays);
    for (; model->plays && model->play_count < count && cr_dat_ok(file); model->play_count++) {
        cr_play *play = &model->plays[model->play_count];
        cr_dat_integer(file, NULL, "a play's kind", CONTINUOUS_PLAY, CONTINUOUS_PLAY);
        int32_t type = cr_dat_integer(file, NULL, "a play's type", INT32_MIN, INT32_MAX);
        play->target = cr_nrncore_ref(group, "a play's index", type, cr_dat_count(file, "a play's index"));
        play->count = cr_dat_count(file, "a play's size");
        play->values = cr_dat_array(file, &model->arena, "a play's values", play->count, sizeof(double));
        play->times = cr_dat_array(file, &model->arena, "a play's times", play->count, sizeof(double));
        play->continuous = true;
        play->pending = play->count > 0;
    }
}

static void read_cells(cr_cell_group *group, const gid_lists *gids)
{
    cr_dat *file = &group->file;
    cr_model *model = group->model;
    int32_t cells = file->is_old ? 0 : cr_dat_count(file, "n_real_cell");
    cr_dat_count(file, "ngid");
    int32_t detectors = cr_dat_integer(file, NULL, "n_real_gid", 0, gids->source_count);
    model->nodes.count = cr_dat_count(file, "nnode");
    bool has_diam = cr_dat_count(file, "ndiam");
    cr_nrncore_read_list(group, cr_dat_integer(file, NULL, "nmech", 0, group->table->count));
    cr_dat_count(file, "nidata");
    cr_dat_count(file, "nvdata");
    int32_t weights = cr_dat_count(file, "nweight");
    read_nodes(group, file->is_old ? detectors : cells, has_diam);
    for (int32_t m = 0; m < model->mechanism_count && cr_dat_ok(file); m++)
        cr_nrncore_read_instances(group, m);
    link_sources(group, gids, detectors);
    read_connections(group, gids->connection_count, weights);
    cr_nrncore_read_opaque(group);
    read_plays(group);
    cr_dat_expect_end(file);
}

static cr_transfer *read_ends(cr_cell_group *group, int32_t count, int32_t id_size)
{
    cr_dat *file = &group->file;
    if (!count)
        return NULL;
    const void *ids = cr_dat_array(file, &file->arena, "sid", count, (size_t)id_size);
    const int32_t *types = cr_dat_array(file, &file->arena, "type", count, sizeof *types);
    const int32_t *indices = cr_dat_array(file, &file->arena, "index", count, sizeof *indices);
    cr_transfer *ends = cr_dat_alloc(file, &group->model->arena, count, sizeof *ends);
    for (int32_t k = 0; ids && types && indices && ends && k < count; k++)
        ends[k] = (cr_transfer){id_size == 8 ? ((const int64_t *)ids)[k] : ((const int32_t *)ids)[k],
                                cr_nrncore_ref(group, "index", types[k], indices[k])};
    return ends;
}

static cr_status read_gaps(cr_cell_group *group, int32_t id, cr_error *err)
{
    cr_path path;
    cr_dat *file = &group->file;
    cr_model *model = group->model;
    CR_TRY(cr_path_build(&path, err, "%s/%d_gap.dat", group->table->directory, id));
    if (access(path.text, F_OK) != 0)
        return CR_OK;
    open_file(group->table, file, id, "gap", err);
    int32_t id_size = cr_dat_integer(file, NULL, "sizeof_sid_t", 4, 8) == 8 ? 8 : 4;
    model->transfer_target_count = cr_dat_count(file, "ntar");
    model->transfer_source_count = cr_dat_count(file, "nsrc");
    model->transfer_sources = read_ends(group, model->transfer_source_count, id_size);
    model->transfer_targets = read_ends(group, model->transfer_target_count, id_size);
    cr_dat_expect_end(file);
    return cr_dat_close(file);
}

static cr_status read_files(cr_cell_group *group, int32_t id, bool has_gaps, cr_arena *scratch, cr_error *err)
{
    gid_lists gids = {0};
    group->type_of = CR_NEW(scratch, int32_t, group->table->count);
    group->mechanism_of = CR_NEW(scratch, int32_t, group->table->count);
    CR_TRY(cr_arena_check(scratch, "a set", err));
    memset(group->mechanism_of, -1, (size_t)group->table->count * sizeof *group->mechanism_of);
    CR_TRY(read_gids(group->table, id, scratch, &gids, err));
    open_file(group->table, &group->file, id, "2", err);
    read_cells(group, &gids);
    CR_TRY(cr_dat_close(&group->file));
    if (has_gaps)
        CR_TRY(read_gaps(group, id, err));
    if (cr_model_validate(group->model, err) != CR_OK)
        return cr_error_prefix(err, "%s/%d_2.dat", group->table->directory, id);
    return CR_OK;
}

cr_status cr_cell_group_read(cr_nrncore_table *table, int32_t id, bool has_gaps, cr_model *model,
                             cr_error *err)
{
    CR_SCRATCH(scratch);
    return read_files(&(cr_cell_group){.table = table, .model = model}, id, has_gaps, &scratch, err);
}
