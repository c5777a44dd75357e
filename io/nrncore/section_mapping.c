/* Reads the section lists of ID_3.dat, and turns them into a mechanism without code. */
#include "io/nrncore/section_mapping.h"

#include "coreengine/base/atomic_file.h"
#include "coreengine/base/containers.h"
#include "coreengine/base/text.h"
#include "coreengine/base/warning.h"
#include "coreengine/comm/collective.h"
#include "coreengine/model/cells.h"
#include "io/nrncore/dat_file.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

struct cr_section_list {
    struct cr_section_list *next;
    unsigned bit; /* of cr_section_lists, or 0 */
    int32_t count, electrodes;
    int32_t first_node; /* of its thread, which the file counts from */
    int32_t *section, *node;
    double *factors; /* [segment * electrodes + electrode] */
    int32_t offset_count,
        *offsets; /* since NEURON 9.1: the first electrode of each LFP report, and the end */
};

/* NEURON 9.0 ends the line with the number of electrodes, and 9.1 with that of the offsets, and then those.
 */
static void read_electrodes(cr_dat *file, cr_arena *arena, char *line, int32_t factors,
                            struct cr_section_list *list)
{
    enum { MAX_OFFSETS = 1 << 16 };
    list->electrodes =
        cr_dat_integer(file, &line, "a list's electrodes", 1, factors > MAX_OFFSETS ? factors : MAX_OFFSETS);
    if (!line[strspn(line, " \t\r")] ||
        !(list->offsets = cr_dat_alloc(file, arena, list->electrodes, sizeof(int32_t))))
        return;
    list->offset_count = list->electrodes;
    for (int32_t k = 0; k < list->offset_count; k++)
        list->electrodes = list->offsets[k] =
            cr_dat_integer(file, &line, "a list's LFP offsets", k ? list->offsets[k - 1] : 0, factors);
}

static struct cr_section_list *read_list(cr_dat *file, cr_arena *arena)
{
    struct cr_section_list *list = cr_dat_alloc(file, arena, 1, sizeof *list);
    char *line = cr_dat_line(file, "a section list");
    if (!list || !cr_dat_ok(file))
        return NULL;
    const char *name = cr_text_word(&line, " \t");
    for (int k = 0; name && k < CR_SECTION_LIST_COUNT; k++)
        list->bit |= strcasecmp(name, cr_section_lists[k]) == 0 ? 1U << k : 0;
    cr_dat_integer(file, &line, "a list's sections", 0, INT32_MAX);
    list->count = cr_dat_integer(file, &line, "a list's segments", 0, INT32_MAX);
    int32_t factors = *line ? cr_dat_integer(file, &line, "a list's LFP factors", 0, INT32_MAX) : 0;
    if (factors && list->count)
        read_electrodes(file, arena, line, factors, list);
    if (list->electrodes && factors != (int64_t)list->electrodes * list->count)
        cr_dat_fail(file, "a list's LFP factors", "are not one for each segment and electrode");
    if (list->count) {
        list->section = cr_dat_array(file, arena, "a list's sections", list->count, sizeof(int32_t));
        list->node = cr_dat_array(file, arena, "a list's segments", list->count, sizeof(int32_t));
    }
    if (list->electrodes)
        list->factors = cr_dat_array(file, arena, "a list's LFP factors", factors, sizeof(double));
    return cr_dat_ok(file) ? list : NULL;
}

/* Warns once of a mapping that names another cell's node. CoreNEURON runs such a model, and reports the wrong
 * nodes. */
static void note_misplaced(cr_sections *sections, int32_t node, int32_t gid)
{
    if (!sections->misplaced)
        cr_warn("the section mapping is ignored, since it gives gid %d the node %d, which is not that "
                "cell's; call nrnbbcore_register_mapping after finitialize",
                gid, node);
    sections->misplaced = true;
}

/* NEURON writes the cells of all a rank's threads into the file of the first. */
static void read_cells(cr_dat *file, cr_sections *sections, const cr_model *model, int32_t first_node)
{
    cr_cells cells = cr_cells_find(&file->arena, model);
    cr_map cell_of = {0};
    for (int32_t s = 0; cells.cell && s < model->source_count; s++) {
        int32_t node = cr_source_node(model, &model->sources[s]);
        if (node >= 0 && model->sources[s].gid >= 0)
            cr_map_add(&cell_of, &file->arena, model->sources[s].gid, cells.cell[node]);
    }
    file->status = cr_arena_check(&file->arena, file->path, file->err);
    for (int32_t left = cr_dat_count(file, "the number of cells"); left > 0 && cr_dat_ok(file); left--) {
        char *line = cr_dat_line(file, "a cell");
        int32_t gid = cr_dat_integer(file, &line, "a cell's gid", 0, INT32_MAX),
                cell = cr_map_get(&cell_of, gid);
        cr_dat_integer(file, &line, "a cell's sections", 0, INT32_MAX);
        cr_dat_integer(file, &line, "a cell's segments", 0, INT32_MAX);
        for (int32_t lists = cr_dat_integer(file, &line, "a cell's lists", 0, INT32_MAX); lists > 0;
             lists--) {
            struct cr_section_list *list = read_list(file, &sections->arena);
            if (!list)
                return;
            if (cell < 0 || !cells.cell)
                continue;
            for (int32_t k = 0; k < list->count; k++)
                if (list->node[k] < 0 || list->node[k] >= model->nodes.count ||
                    cells.cell[list->node[k]] != cell)
                    note_misplaced(sections, list->node[k], gid);
                else
                    list->node[k] += first_node;
            list->first_node = first_node;
            list->next = sections->lists;
            sections->lists = list;
            sections->electrodes =
                list->electrodes > sections->electrodes ? list->electrodes : sections->electrodes;
            sections->offsets =
                list->offset_count > sections->offsets ? list->offset_count : sections->offsets;
        }
    }
}

cr_status cr_sections_read(cr_sections *sections, const char *directory, int32_t id, const cr_model *model,
                           int32_t first_node, cr_error *err)
{
    cr_path path;
    cr_dat file;
    CR_TRY(cr_path_build(&path, err, "%s/%d_3.dat", directory, id));
    if (access(path.text, F_OK) != 0)
        return CR_OK;
    if (cr_dat_open(&file, NULL, path.text, err) == CR_OK)
        read_cells(&file, sections, model, first_node);
    return cr_dat_close(&file);
}

/* Fills the map's columns. instance[node] is the node's instance of the map, plus one. */
static void fill(const cr_sections *sections, const int32_t *instance, const cr_mechanism *map)
{
    size_t count = (size_t)map->count;
    for (const struct cr_section_list *list = sections->lists; list; list = list->next)
        for (size_t k = 0; k < (size_t)list->count; k++) {
            size_t at = (size_t)instance[list->node[k]] - 1, electrodes = (size_t)list->electrodes;
            map->node[at] = list->node[k];
            map->data[at] = list->section[k];
            map->data[count + at] = (unsigned)map->data[count + at] | list->bit;
            map->data[2 * count + at] = list->node[k] - list->first_node;
            for (size_t e = 0; e < electrodes; e++)
                map->data[(3 + e) * count + at] = list->factors[k * electrodes + e];
            for (int32_t e = 0; list->offset_count && e < sections->offsets; e++)
                map->data[(size_t)(3 + sections->electrodes + e) * count + at] =
                    list->offsets[e < list->offset_count ? e : list->offset_count - 1];
        }
}

static cr_status attach(const cr_sections *sections, cr_model *model, cr_arena *scratch, cr_error *err)
{
    cr_arena *arena = &model->arena;
    const cr_field fields[] = {{"section", 1},
                               {"lists", 1},
                               {"segment", 1},
                               {"lfp", sections->electrodes},
                               {"lfp_offsets", sections->offsets}};
    cr_mechanism map = {CR_SECTION_MAP, "NEURON { SUFFIX " CR_SECTION_MAP " }\n", .kind = CR_DENSITY,
                        .field_count = !sections->electrodes ? 3
                                       : sections->offsets   ? 5
                                                             : 4,
                        .column_count = 3 + sections->electrodes + sections->offsets};
    int32_t *instance = CR_NEW(scratch, int32_t, model->nodes.count);
    CR_TRY(cr_arena_check(scratch, "the sections", err));
    for (const struct cr_section_list *list = sections->lists; list; list = list->next)
        for (int32_t k = 0; k < list->count; k++)
            instance[list->node[k]] = 1;
    for (int32_t n = 0; n < model->nodes.count; n++)
        instance[n] = instance[n] ? ++map.count : 0;
    map.fields = cr_arena_copy(arena, fields, 5, sizeof *fields);
    map.node = CR_NEW(arena, int32_t, map.count);
    map.data = CR_NEW(arena, double, (size_t)map.count *(size_t)map.column_count);
    cr_mechanism *all = CR_NEW(arena, cr_mechanism, model->mechanism_count + 1);
    CR_TRY(cr_arena_check(arena, "the sections", err));
    fill(sections, instance, &map);
    for (int32_t m = 0; m < model->mechanism_count; m++)
        all[m] = model->mechanisms[m];
    all[model->mechanism_count++] = map;
    model->mechanisms = all;
    return CR_OK;
}

cr_status cr_sections_attach(const cr_sections *sections, cr_model *model, cr_error *err)
{
    CR_SCRATCH(scratch);
    return sections->lists && !sections->misplaced ? attach(sections, model, &scratch, err) : CR_OK;
}
