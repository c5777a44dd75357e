/* Divides the cell groups of a directory among the ranks, reads them, and merges each rank's into one model.
 */
#include "io/nrncore/nrncore.h"

#include "coreengine/base/atomic_file.h"
#include "coreengine/comm/collective.h"
#include "coreengine/model/merge.h"
#include "io/nrncore/cell_group.h"
#include "io/nrncore/section_mapping.h"

#include <math.h>
#include <sys/stat.h>

typedef struct {
    cr_nrncore_table table;
    cr_sections sections;
    bool has_gaps;
    int32_t *ids, count;
    cr_model **models;
    int32_t model_count;
} reader;

static cr_status read_list(reader *r, const char *list, cr_error *err)
{
    cr_dat file;
    cr_dat_open(&file, list ? NULL : r->table.directory, list ? list : "files.dat", err);
    int32_t max = cr_dat_ok(&file) ? (int32_t)fmin((double)(file.end - file.at), INT32_MAX) : 0;
    r->count = cr_dat_integer(&file, NULL, "the number of sets", -1, max);
    r->has_gaps = r->count < 0;
    if (r->has_gaps)
        r->count = cr_dat_integer(&file, NULL, "the number of sets", 0, max);
    r->ids = cr_dat_alloc(&file, &r->table.arena, r->count, sizeof *r->ids);
    r->models = cr_dat_alloc(&file, &r->table.arena, r->count, sizeof *r->models);
    for (int32_t k = 0; r->ids && k < r->count; k++)
        r->ids[k] = cr_dat_count(&file, "a set's id");
    return cr_dat_close(&file);
}

/* A cell group's cost is taken to be the size of its cells' file. */
static double cost_of(const reader *r, int32_t id)
{
    cr_path path;
    struct stat about;
    bool known = cr_path_format(&path, "%s/%d_2.dat", r->table.directory, id) && stat(path.text, &about) == 0;
    return known ? 1 + (double)about.st_size : 1;
}

/* Keeps the cell groups whose middles lie in this rank's interval of the total cost; one a rank if there are
 * no more groups than ranks. */
static cr_status choose_groups(reader *r, const cr_exchange *exchange, cr_error *err)
{
    int ranks = cr_rank_count(exchange), rank = cr_rank(exchange);
    size_t first = (size_t)r->count * (size_t)rank / (size_t)ranks, count = 0;
    size_t end = (size_t)r->count * (size_t)(rank + 1) / (size_t)ranks;
    double *mine = CR_NEW(&r->table.arena, double, end - first), total = 0, before = 0;
    for (size_t k = first; mine && k < end; k++)
        mine[count++] = cost_of(r, r->ids[k]);
    void *all = NULL;
    CR_TRY(cr_gather(exchange, &r->table.arena, mine, count, sizeof *mine, &all, &count, err));
    const double *costs = all;
    for (size_t k = 0; k < count; k++)
        total += costs[k];
    r->count = 0;
    for (size_t k = 0; k < count; before += costs[k++])
        if ((count <= (size_t)ranks ? (int)k : (int)((before + costs[k] / 2) / total * ranks)) == rank)
            r->ids[r->count++] = r->ids[k];
    return CR_OK;
}

static cr_status read_groups(reader *r, cr_model **out, cr_error *err)
{
    const cr_model *settings = r->table.settings;
    int64_t nodes = 0;
    for (int32_t k = 0; k < r->count && nodes < INT32_MAX; k++) {
        CR_TRY(cr_model_create(&r->models[k], err));
        cr_model *model = r->models[r->model_count++];
        CR_TRY(cr_cell_group_read(&r->table, r->ids[k], r->has_gaps, model, err));
        if ((nodes += model->nodes.count) < INT32_MAX)
            CR_TRY(cr_sections_read(&r->sections, r->table.directory, r->ids[k], model,
                                    (int32_t)(nodes - model->nodes.count), err));
    }
    int32_t count = r->model_count;
    r->model_count = 0;
    if ((count ? cr_model_merge(r->models, count, out, err) : cr_model_create(out, err)) != CR_OK)
        return cr_error_prefix(err, "%s", r->table.directory);
    (*out)->dt = settings->dt;
    (*out)->secondorder = settings->secondorder;
    (*out)->random_index = settings->random_index;
    for (const cr_global *g = settings->globals; g < settings->globals + settings->global_count; g++)
        CR_TRY(cr_model_set_global(*out, g->name, g->values, g->length, err));
    return CR_OK;
}

static cr_status read_all(reader *r, const char *list, const cr_exchange *exchange, cr_model **out,
                          cr_error *err)
{
    CR_TRY(cr_exchange_agree(exchange, read_list(r, list, err), err));
    CR_TRY(choose_groups(r, exchange, err));
    CR_TRY(cr_exchange_agree(exchange, read_groups(r, out, err), err));
    /* The map must have the same fields on all ranks, or their checkpoints could not be merged. */
    int64_t negated[] = {-r->sections.electrodes, -r->sections.offsets};
    CR_TRY(cr_allreduce_min(exchange, negated, 2, err));
    r->sections.electrodes = (int32_t)-negated[0];
    r->sections.offsets = (int32_t)-negated[1];
    return cr_exchange_agree(exchange, cr_sections_attach(&r->sections, *out, err), err);
}

cr_status cr_nrncore_read(const char *directory, const char *list, cr_words mods, cr_text_finder *loaded_text,
                          const cr_exchange *exchange, cr_model **out, cr_error *err)
{
    reader r = {0};
    *out = NULL;
    cr_status status =
        cr_exchange_agree(exchange, cr_nrncore_table_read(&r.table, directory, mods, err), err);
    r.table.mods.loaded_text = loaded_text;
    if (status == CR_OK)
        status = read_all(&r, list, exchange, out, err);
    for (int32_t k = 0; k < r.model_count; k++)
        cr_model_destroy(r.models[k]);
    cr_arena_release(&r.sections.arena);
    cr_nrncore_table_release(&r.table);
    if (status != CR_OK) {
        cr_model_destroy(*out);
        *out = NULL;
    }
    return status;
}
