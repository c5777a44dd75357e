/* model.h5 is the index of a dataset. It is renamed into place last, and names parts that no other version of
 * the dataset uses, so a reader sees the old dataset or the new one. */
#include "io/dataset/dataset.h"

#include "coreengine/comm/collective.h"
#include "coreengine/model/merge.h"
#include "coreengine/model/mod_queries.h"
#include "coreengine/model/network.h"
#include "io/dataset/part.h"
#include "io/dataset/unknown_names.h"

#include <dirent.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { VERSION = 2 }; /* the latest; a file states the earliest that can hold it */

#define LOCK_NAME ".checkpoint.lock"
#define PART_NAME "part-%016" PRIx64 "-%d.h5"

bool cr_dataset_exists(const char *directory)
{
    cr_path path;
    cr_error ignored;
    return cr_path_build(&path, &ignored, "%s/model.h5", directory) == CR_OK && access(path.text, F_OK) == 0;
}

/* Whether the name is `prefix`, 16 hexadecimal digits other than `token`'s, and any ending. */
static bool is_of_another(const char *name, const char *prefix, uint64_t token)
{
    char own[17];
    snprintf(own, sizeof own, "%016" PRIx64, token);
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return false;
    const char *digits = name + strlen(prefix);
    return strspn(digits, "0123456789abcdef") == 16 && strncmp(digits, own, 16) != 0;
}

static void remove_stale(const char *directory, const char *prefix, uint64_t token)
{
    DIR *listing = opendir(directory);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (is_of_another(entry->d_name, prefix, token))
            unlinkat(dirfd(listing), entry->d_name, 0);
    if (listing)
        closedir(listing);
}

void cr_dataset_remove_journals(const char *directory, uint64_t token)
{
    remove_stale(directory, "frames-", token);
    remove_stale(directory, "spikes-", token);
}

cr_status cr_dataset_set_aside(const char *directory, uint64_t token, cr_path *aside, cr_error *err)
{
    static const char *const prefixes[] = {"part-", "frames-", "spikes-"};
    DIR *listing = opendir(directory);
    if (!listing)
        return cr_error_set(err, CR_ERR_IO, "cannot list %s: %m", directory);
    cr_status status = CR_OK;
    aside->text[0] = '\0';
    for (const struct dirent *entry; status == CR_OK && (entry = readdir(listing));)
        for (size_t k = 0; k < sizeof prefixes / sizeof *prefixes; k++)
            if (is_of_another(entry->d_name, prefixes[k], token))
                status = cr_file_set_aside(directory, entry->d_name, aside, err);
    closedir(listing);
    return status == CR_OK ? cr_file_set_aside(directory, "model.h5", aside, err) : status;
}

cr_status cr_dataset_lock(cr_folder_lock *lock, const char *directory, cr_error *err)
{
    return cr_folder_lock_take(lock, directory, LOCK_NAME, false, err);
}

/* For a dataset that is no checkpoint. A file that cannot be read may be one. Several jobs may write the same
 * dataset at once, so the lock is taken only where checkpoints are written. */
static cr_status make_way(const char *directory, cr_folder_lock *lock, cr_error *err)
{
    cr_path path;
    cr_dataset_facts facts = {0};
    bool keeps = cr_dataset_exists(directory) &&
                 (cr_dataset_inspect(directory, &facts, &(cr_error){0}) != CR_OK || facts.is_checkpoint);
    CR_TRY(cr_path_build(&path, err, "%s/" LOCK_NAME, directory));
    if (keeps || access(path.text, F_OK) == 0)
        CR_TRY(cr_dataset_lock(lock, directory, err));
    if (!keeps)
        return CR_OK;
    CR_TRY(cr_dataset_set_aside(directory, 0, &path, err));
    cr_warn("%s held %s, which is now in %s", directory,
            facts.is_checkpoint ? "a checkpoint" : "a model.h5 that cannot be read", path.text);
    return CR_OK;
}

typedef struct {
    const cr_model *model;
    const cr_dataset_extras *extras;
    const char *directory;
    const cr_exchange *exchange;
    uint64_t token;
    const double *costs; /* of each rank's part; NULL if the index holds the model */
    int64_t version;
    cr_folder_lock lock;
    cr_arena arena;
} writer;

static void write_part_list(cr_h5 *index, const writer *w)
{
    int count = cr_rank_count(w->exchange);
    const char **names = cr_h5_alloc(index, &index->arena, "parts", count, sizeof *names);
    for (int r = 0; names && r < count; r++)
        names[r] = cr_h5_name(index, PART_NAME, w->token, r);
    if (names)
        cr_h5_put_strings(index, "parts", names, count);
    cr_h5_put(index, "part_cost", CR_H5_F64, (cr_h5_shape){1, {count}}, w->costs);
}

static cr_status write_index(const writer *w, cr_error *err)
{
    const cr_model *model = w->model;
    cr_path path;
    cr_h5 index;
    CR_TRY(cr_path_build(&path, err, "%s/model.h5", w->directory));
    cr_h5_create(&index, path.text, err);
    cr_h5_set_string(&index, ".", "format", "corerun");
    cr_h5_set_integer(&index, ".", "version", w->version);
    cr_h5_set_integer(&index, ".", "initialised", w->extras->initialised);
    const double *v_init = w->extras->v_init;
    if (!w->extras->initialised && !(v_init && isnan(*v_init)))
        cr_h5_set_real(&index, ".", "v_init", v_init ? *v_init : CR_DEFAULT_V_INIT);
    cr_h5_set_real(&index, ".", "t", model->t);
    cr_h5_set_real(&index, ".", "dt", model->dt);
    cr_h5_set_integer(&index, ".", "step", model->step);
    cr_h5_set_integer(&index, ".", "secondorder", model->secondorder);
    cr_h5_set_integer(&index, ".", "random_index", model->random_index);
    cr_h5_set_integer(&index, ".", "bin_queue", model->bin_queue);
    if (w->costs)
        write_part_list(&index, w);
    else
        cr_part_write(&index, model);
    if (w->extras->write_results)
        w->extras->write_results(&index, w->extras->context);
    CR_TRY(cr_h5_close(&index));
    remove_stale(w->directory, "part-", w->token);
    remove_stale(w->directory, "model.h5.", w->token);
    if (w->lock.holder)
        cr_dataset_remove_journals(w->directory, 0);
    return CR_OK;
}

static cr_status write_parts(writer *w, cr_error *err)
{
    void *all = NULL;
    size_t count = 0;
    CR_TRY(cr_gather(w->exchange, &w->arena, &w->token, 1, sizeof w->token, &all, &count, err));
    w->token = *(const uint64_t *)all;
    cr_path path;
    cr_status status =
        cr_path_build(&path, err, "%s/" PART_NAME, w->directory, w->token, cr_rank(w->exchange));
    double cost = 0;
    if (status == CR_OK) {
        cr_h5 part;
        cr_h5_create(&part, path.text, err);
        cost = cr_part_write(&part, w->model);
        status = cr_h5_close(&part);
    }
    status = cr_exchange_agree(w->exchange, status, err);
    if (status == CR_OK)
        status = cr_gather(w->exchange, &w->arena, &cost, 1, sizeof cost, &all, &count, err);
    w->costs = all;
    if (status != CR_OK)
        unlink(path.text);
    return status;
}

/* The index has one clock and one set of settings for all parts. */
static cr_status check_ranks_agree(writer *w, cr_error *err)
{
    static const char *const names[] = {"t", "dt", "secondorder", "Random123's global index",
                                        "the bin queue"};
    const cr_model *m = w->model;
    const double mine[] = {m->t, m->dt, m->secondorder, m->random_index, m->bin_queue};
    size_t width = sizeof mine / sizeof *mine, count = 0;
    void *all = NULL;
    CR_TRY(cr_gather(w->exchange, &w->arena, mine, width, sizeof *mine, &all, &count, err));
    for (size_t k = width; k < count; k++)
        if (((const double *)all)[k] != ((const double *)all)[k % width])
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "ranks 0 and %zu differ in %s", k / width,
                                names[k % width]);
    return CR_OK;
}

static cr_status choose_version(writer *w, cr_error *err)
{
    int64_t needed = cr_part_version(w->model);
    int64_t negated = -(needed > w->extras->version ? needed : w->extras->version);
    CR_TRY(cr_allreduce_min(w->exchange, &negated, 1, err));
    w->version = -negated;
    return CR_OK;
}

cr_status cr_dataset_write_with(const cr_model *model, const cr_dataset_extras *extras, const char *directory,
                                const cr_exchange *exchange, cr_error *err)
{
    cr_model listed = *model; /* a file has tables of connections, or templates and rules, but not both */
    listed.arena = (cr_arena){0};
    writer w = {&listed, extras, directory, exchange, .token = cr_unique_number()};
    cr_status status = cr_projections_store(&listed, true, err);
    if (status == CR_OK)
        status = cr_model_validate(&listed, err);
    if (status == CR_OK)
        status = cr_make_directory(directory, err);
    if (status == CR_OK && !extras->is_checkpoint && cr_rank(exchange) == 0)
        status = make_way(directory, &w.lock, err);
    status = cr_exchange_agree(exchange, status, err);
    if (status == CR_OK)
        status = check_ranks_agree(&w, err);
    if (status == CR_OK)
        status = choose_version(&w, err);
    if (status == CR_OK && cr_rank_count(exchange) > 1)
        status = write_parts(&w, err);
    if (status == CR_OK)
        status = cr_exchange_agree(exchange, cr_rank(exchange) == 0 ? write_index(&w, err) : CR_OK, err);
    cr_folder_lock_release(&w.lock);
    cr_arena_release(&w.arena);
    cr_arena_release(&listed.arena);
    return status;
}

cr_status cr_dataset_write(const cr_model *model, const char *directory, const cr_exchange *exchange,
                           cr_error *err)
{
    return cr_dataset_write_with(model, &(cr_dataset_extras){.initialised = true}, directory, exchange, err);
}

cr_status cr_dataset_open(cr_h5 *index, const char *directory, cr_error *err)
{
    cr_path path;
    *index = (cr_h5){.id = -1, .err = err, .status = cr_path_build(&path, err, "%s/model.h5", directory)};
    if (!cr_h5_ok(index) || cr_h5_open(index, path.text, err) != CR_OK)
        return index->status;
    if (strcmp(cr_h5_string(index, &index->arena, ".", "format"), "corerun") != 0)
        cr_h5_fail(index, "attribute format", "is not \"corerun\"");
    int64_t version = cr_h5_integer(index, ".", "version", 1, INT64_MAX);
    if (version > VERSION) {
        cr_h5_fail(index, "attribute version",
                   "is %lld, but this corerun reads format version %d; upgrade it", (long long)version,
                   VERSION);
        index->status = err->status = CR_ERR_UNSUPPORTED;
    }
    return index->status;
}

cr_status cr_dataset_inspect(const char *directory, cr_dataset_facts *facts, cr_error *err)
{
    cr_h5 index;
    cr_dataset_open(&index, directory, err);
    *facts = (cr_dataset_facts){.initialised = cr_h5_integer(&index, ".", "initialised", 0, 1),
                                .is_checkpoint = cr_h5_has(&index, "results"),
                                .part_count = 1,
                                .v_init = NAN};
    if (cr_h5_has_attribute(&index, ".", "v_init"))
        facts->v_init = cr_h5_real(&index, ".", "v_init");
    if (cr_h5_has(&index, "parts"))
        cr_h5_get_strings(&index, &index.arena, "parts", &facts->part_count);
    if (!facts->part_count)
        cr_h5_fail(&index, "parts", "is empty");
    return cr_h5_close(&index);
}

static int64_t optional_integer(cr_h5 *index, const char *name, int64_t max)
{
    return cr_h5_has_attribute(index, ".", name) ? cr_h5_integer(index, ".", name, 0, max) : 0;
}

/* A model that has only the time and the settings. */
static cr_model read_settings(cr_h5 *index)
{
    cr_model settings = {.dt = cr_h5_real(index, ".", "dt")};
    if (settings.dt <= 0)
        cr_h5_fail(index, "attribute dt", "is %g, but must be positive", settings.dt);
    settings.t = cr_h5_has_attribute(index, ".", "t") ? cr_h5_real(index, ".", "t") : 0;
    settings.step = optional_integer(index, "step", INT64_MAX / 4);
    settings.secondorder = (int32_t)optional_integer(index, "secondorder", 2);
    settings.random_index = (uint32_t)optional_integer(index, "random_index", UINT32_MAX);
    settings.bin_queue = optional_integer(index, "bin_queue", 1);
    return settings;
}

/* One rank's reading. The blocks of all parts lie end to end along a line of cost, which is divided evenly
 * among the ranks; a block goes to the rank in whose interval its middle lies. */
typedef struct {
    cr_model settings;
    bool initialised;
    int rank, ranks;
    double total;
    cr_model **models;
    int32_t model_count;
    bool begins_a_part; /* so this rank gives the warnings about that part */
} reader;

static int owner_at(const reader *r, double cost)
{
    return r->total > 0 ? (int)fmin(cost / r->total * r->ranks, r->ranks - 1) : 0;
}

/* Reads this rank's blocks of a part, if it has any, as one more model. The part covers `cost` from `start`
 * on. */
static void read_own_blocks(reader *r, cr_h5 *part, double start, double cost)
{
    int32_t count = 0, first = 0, end = 0;
    const double *costs = cr_part_costs(part, &count);
    double sum = 0, before = 0;
    for (int32_t b = 0; b < count; b++)
        sum += costs[b];
    for (int32_t b = 0; b < count; before += costs[b++]) {
        int owner = owner_at(r, start + (sum > 0 ? cost * fmin((before + costs[b] / 2) / sum, 1) : 0));
        first += owner < r->rank;
        end += owner <= r->rank;
    }
    if (first == end || !cr_h5_ok(part))
        return;
    cr_model *model = NULL;
    if ((part->status = cr_model_create(&model, part->err)) != CR_OK)
        return;
    *model = r->settings;
    r->models[r->model_count++] = model;
    r->begins_a_part |= first == 0;
    cr_part_read(part, count, first, end, model);
    if (!cr_h5_ok(part))
        return;
    for (int32_t m = 0; !r->initialised && m < model->mechanism_count && cr_h5_ok(part); m++)
        part->status = cr_mechanism_complete(&model->arena, &model->mechanisms[m], part->err);
    if (cr_h5_ok(part))
        part->status = cr_model_validate(model, part->err);
    if (!cr_h5_ok(part))
        cr_error_prefix(part->err, "%s", part->file.path.text);
}

static void read_parts(reader *r, cr_h5 *index, const char *directory)
{
    int32_t count = 0, cost_count = 0;
    const char **names = cr_h5_get_strings(index, &index->arena, "parts", &count);
    const double *costs = cr_h5_get_all(index, &index->arena, "part_cost", CR_H5_F64, &cost_count);
    if (count != cost_count || !count)
        cr_h5_fail(index, "part_cost", "has %d entries for %d parts", cost_count, count);
    for (int32_t p = 0; p < count && cr_h5_ok(index); p++) {
        if (!*names[p] || strchr(names[p], '/'))
            cr_h5_fail(index, "parts", "row %d must name a file in the dataset's own directory", p);
        if (!(costs[p] >= 0 && costs[p] <= 1e100))
            cr_h5_fail(index, "part_cost", "row %d is %g", p, costs[p]);
        r->total += costs[p];
    }
    cr_h5_refuse_unknown(index);
    r->models = cr_h5_alloc(index, &index->arena, "parts", (int64_t)count + 1, sizeof *r->models);
    double start = 0;
    for (int32_t p = 0; r->models && p < count && cr_h5_ok(index); start += costs[p++]) {
        cr_path path;
        cr_h5 part;
        if (owner_at(r, start) > r->rank || owner_at(r, start + costs[p]) < r->rank)
            continue;
        if ((index->status = cr_path_build(&path, index->err, "%s/%s", directory, names[p])) != CR_OK)
            return;
        if (cr_h5_open(&part, path.text, index->err) == CR_OK)
            read_own_blocks(r, &part, start, costs[p]);
        index->status = cr_h5_close(&part);
    }
}

static cr_status merge_models(reader *r, const char *directory, cr_model **out, cr_error *err)
{
    int32_t count = r->model_count;
    r->model_count = 0;
    if (count)
        return cr_model_merge(r->models, count, out, err) == CR_OK ? CR_OK
                                                                   : cr_error_prefix(err, "%s", directory);
    CR_TRY(cr_model_create(out, err));
    **out = r->settings;
    return CR_OK;
}

/* Every rank reads all the templates, and makes its own cells from them. */
static void read_network(reader *r, cr_h5 *index, const cr_network *network)
{
    reader whole = {r->settings, .ranks = 1, .total = 1, .models = r->models};
    if (r->initialised)
        cr_h5_fail(index, "attribute initialised", "must be 0 in a dataset with populations");
    read_own_blocks(&whole, index, 0, 1);
    cr_model *templates = r->models[0];
    r->begins_a_part = r->rank == 0;
    if (cr_h5_ok(index)) {
        index->status = cr_network_expand(network, templates, r->rank, r->ranks, r->models, index->err);
        if (cr_h5_ok(index))
            r->model_count = 1;
        else
            cr_error_prefix(index->err, "%s", index->file.path.text);
    }
    cr_model_destroy(templates);
}

cr_status cr_dataset_read(const char *directory, const cr_exchange *exchange, cr_model **out, cr_error *err)
{
    *out = NULL;
    cr_h5 index;
    cr_model *only = NULL;
    size_t ignored = 0;
    cr_dataset_open(&index, directory, err);
    reader r = {read_settings(&index), .rank = cr_rank(exchange), .ranks = cr_rank_count(exchange)};
    r.initialised = cr_h5_integer(&index, ".", "initialised", 0, 1);
    cr_h5_contents(&index, "notes", &ignored);
    cr_h5_contents(&index, "results", &ignored);
    if (cr_h5_has(&index, "parts")) {
        read_parts(&r, &index, directory);
    } else {
        r.models = &only;
        r.total = 1;
        cr_network network = cr_network_read(&index);
        if (network.population_count)
            read_network(&r, &index, &network);
        else
            read_own_blocks(&r, &index, 0, 1);
    }
    if (cr_h5_ok(&index))
        index.status = merge_models(&r, directory, out, err);
    if (cr_h5_ok(&index) && r.begins_a_part)
        cr_dataset_warn_of_unknown_names(*out, directory);
    for (int32_t k = 0; *out && !r.initialised && k < (*out)->event_count; k++)
        if ((*out)->events[k].kind != CR_EVENT_SPIKE)
            cr_h5_fail(&index, "attribute initialised",
                       "is 0, so there can be no events, and all parts that "
                       "listen to a gid must have the same inputs for it");
    for (int32_t k = 0; k < r.model_count; k++)
        cr_model_destroy(r.models[k]);
    cr_status status = cr_exchange_agree(exchange, cr_h5_close(&index), err);
    if (status != CR_OK) {
        cr_model_destroy(*out);
        *out = NULL;
    }
    return status;
}
