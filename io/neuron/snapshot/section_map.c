/* The mapping's C++ containers are not read in memory. NEURON writes its file, and the reader of
 * nrncore_write directories reads that. */
#include "io/neuron/snapshot/section_map.h"

#include "coreengine/base/files.h"
#include "coreengine/base/warning.h"
#include "coreengine/model/cells.h"
#include "io/neuron/abi/storage.h"
#include "io/nrncore/section_mapping.h"

#include <sys/stat.h>

/* Reads a thread's sections, against a model of that thread alone: the file counts nodes from its first. */
static cr_status read_thread(cr_sections *sections, const cr_model *model, const NrnThread *thread,
                             const char *directory, int32_t id, cr_error *err)
{
    int32_t first = (int32_t)cr_first_node(thread), count = thread->end;
    cr_model thread_model = {.nodes = {.count = count, .parent = CR_NEW(&sections->arena, int32_t, count)},
                             .sources = CR_NEW(&sections->arena, cr_source, model->source_count)};
    CR_TRY(cr_arena_check(&sections->arena, "the sections", err));
    for (int32_t n = 0; n < count; n++)
        thread_model.nodes.parent[n] = n < thread->ncell ? -1 : model->nodes.parent[first + n] - first;
    for (const cr_source *source = model->sources; source < model->sources + model->source_count; source++) {
        int32_t node = cr_source_node(model, source) - first;
        if (node >= 0 && node < count)
            thread_model.sources[thread_model.source_count++] =
                (cr_source){.gid = source->gid, .ref = {.owner = CR_REF_VOLTAGE, .index = node}};
    }
    return cr_sections_read(sections, directory, id, &thread_model, first, err);
}

static cr_status attach_file(cr_model *model, const char *directory, int32_t id, cr_error *err)
{
    cr_sections sections = {0};
    cr_status status = CR_OK;
    for (int k = 0; k < *nrn.nrn_nthread && status == CR_OK; k++)
        status = read_thread(&sections, model, cr_neuron_thread(k), directory, id, err);
    if (status == CR_OK)
        status = cr_sections_attach(&sections, model, err);
    cr_arena_release(&sections.arena);
    return status;
}

/* The gid that names this rank's file, or -1. Runs on other numbers of ranks may have left files under its
 * other gids, so the newest counts. */
static int32_t newest_file(const cr_model *model, const char *directory)
{
    int32_t id = -1;
    double newest = 0;
    for (const cr_source *source = model->sources; source < model->sources + model->source_count; source++) {
        cr_path path;
        struct stat info;
        if (source->kind == CR_SOURCE_EXTERNAL || source->gid < 0 ||
            !cr_path_format(&path, "%s/%d_3.dat", directory, source->gid) || stat(path.text, &info) != 0)
            continue;
        double written = (double)info.st_mtim.tv_sec + 1e-9 * (double)info.st_mtim.tv_nsec;
        if (id < 0 || written > newest) {
            id = source->gid;
            newest = written;
        }
    }
    return id;
}

cr_status cr_section_map_attach(cr_model *model, const char *written_to, cr_error *err)
{
    if (*nrn.nrn_multisplit_setup_) {
        cr_warn("the pieces of multisplit are joined and numbered anew. So reports have no section mapping, "
                "number the compartments in another order, and may take another section for the soma");
        return CR_OK;
    }
    if (written_to)
        return attach_file(model, written_to, newest_file(model, written_to), err);
    void *mapinfo = cr_neuron_symbol("mapinfo");
    if (!nrn.nrn_write_mapping_info || !mapinfo)
        return cr_neuron_mismatch(err, "nrnbbcore_register_mapping");
    const char *parent = cr_environment("TMPDIR") ? cr_environment("TMPDIR") : "/tmp";
    cr_path folder;
    if (!cr_folder_create_unique(parent, &folder))
        return cr_error_set(err, CR_ERR_IO, "cannot make a folder in %s: %m", parent);
    nrn.nrn_write_mapping_info(folder.text, 0, mapinfo);
    cr_status status = attach_file(model, folder.text, 0, err);
    cr_folder_remove(folder.text);
    return status;
}
