/* A libFuzzer target for the readers of datasets, of nrncore_write directories and of the text files of a
 * run; docs/development.md says how to run it. An input is a list of changes to the files in the working
 * directory. It must give a model or a message, and a model must survive being cut into blocks and read back,
 * and being run. */
#include "io/dataset/dataset.h"
#include "io/output/pattern.h"
#include "io/report/columns.h"
#include "io/simulation/open_model.h"

#include <dirent.h>
#include <hdf5.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
const char *__lsan_default_suppressions(void);

/* HDF5 leaks when it gives up on damaged metadata. */
const char *__lsan_default_suppressions(void)
{
    return "leak:libhdf5";
}

typedef struct {
    uint8_t file, kind;
    uint16_t object;
    uint32_t at;
    int32_t value;
} change;

static void require(bool condition, const cr_error *err)
{
    if (condition)
        return;
    fprintf(stderr, "%s\n", err->message);
    abort();
}

static void change_bytes(cr_blob *file, change c)
{
    size_t at = c.at % (file->size + 1), left = file->size - at;
    if (c.kind % 8 == 7)
        file->size = at;
    else
        memcpy(file->bytes + at, &c.value, c.kind % 8 < 4 && left >= 4 ? 4 : left > 0);
}

/* HDF5's checksums would stop a changed byte, so values and shapes are changed through HDF5. */
static void change_array(hid_t file, const char *name, change c)
{
    hid_t array = H5Dopen2(file, name, H5P_DEFAULT), space = H5Dget_space(array);
    hssize_t count = H5Sget_simple_extent_npoints(space);
    double *values = calloc((size_t)count + 1, sizeof *values);
    if (count > 0 && H5Dread(array, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0) {
        values[c.at % count] = c.value;
        H5Dwrite(array, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values);
    }
    free(values);
    H5Sclose(space);
    H5Dclose(array);
}

static void change_object(hid_t file, const char *name, const char *other, change c)
{
    const hsize_t dims[3] = {c.at & 63, c.at >> 8 & 7, c.at >> 16 & 7};
    hid_t made = -1, space = H5Screate_simple((int)(c.at >> 24 & 3), dims, NULL);
    if (c.kind % 8 >= 5)
        H5Ldelete(file, name, H5P_DEFAULT);
    if (c.kind % 8 == 5)
        H5Ocopy(file, other, file, name, H5P_DEFAULT, H5P_DEFAULT);
    if (c.kind % 8 == 6 &&
        (made = H5Dcreate2(file, name, H5T_NATIVE_INT32, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)) >= 0)
        H5Dclose(made);
    hid_t group = c.kind % 8 == 4 ? H5Oopen(file, name, H5P_DEFAULT) : -1;
    if (group >= 0 && (made = H5Aopen(group, "count", H5P_DEFAULT)) >= 0)
        H5Awrite(made, H5T_NATIVE_INT32, &c.value);
    if (c.kind % 8 < 4 || c.kind % 8 == 6)
        change_array(file, name, c);
    H5Sclose(space);
}

static void change_hdf5(const char *path, change c)
{
    cr_error err;
    cr_h5 h5;
    char names[2][1024] = {"", ""};
    cr_h5_open(&h5, path, &err);
    for (int k = 0; k < 2 && h5.link_count; k++)
        snprintf(names[k], sizeof names[k], "%s", h5.links[(k ? c.at : c.object) % h5.link_count].name);
    cr_h5_close(&h5);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fclose_degree(access, H5F_CLOSE_STRONG);
    hid_t file = H5Fopen(path, H5F_ACC_RDWR, access);
    change_object(file, names[0], names[1], c);
    H5Fclose(file);
    H5Pclose(access);
}

static int is_file(const struct dirent *entry)
{
    return entry->d_type == DT_REG;
}

static void copy_file(const char *name, const char *folder, const change *changes, size_t count, int number,
                      int files)
{
    cr_blob file = {0};
    cr_path path;
    bool is_hdf5 = strstr(name, ".h5");
    if (!cr_file_read(name, &file) || !cr_path_format(&path, "%s/%s", folder, name))
        abort();
    for (size_t k = 0; k < count; k++)
        if (changes[k].file % files == number && (!is_hdf5 || changes[k].kind >= 240))
            change_bytes(&file, changes[k]);
    unlink(path.text);
    cr_file_create(folder, name, file.bytes, file.size);
    free(file.bytes);
    for (size_t k = 0; k < count; k++)
        if (changes[k].file % files == number && is_hdf5 && changes[k].kind < 240)
            change_hdf5(path.text, changes[k]);
}

static void read_text_files(cr_settings *flags, cr_model *model)
{
    cr_error err;
    cr_spike_list spikes;
    cr_output_spec outputs;
    if (cr_pattern_read(&flags->arena, "changed/pattern", &spikes, &err) == CR_OK)
        cr_pattern_add(model, spikes, true, NULL, &err);
    cr_settings_parse_text(flags, "--report v --report m_hh,all --report lfp,weights=changed/weights", &err);
    flags->outputs.report_conf = access("report.conf", F_OK) == 0 ? "changed/report.conf" : NULL;
    if (cr_output_spec_read(&flags->arena, &flags->outputs, &outputs, &err) != CR_OK)
        return;
    for (int r = 0; r < outputs.report_count; r++)
        cr_report_columns(model, &outputs.reports[r], &(cr_trace){0}, &(cr_label *){NULL}, &err);
}

static void take_steps(cr_model *model)
{
    cr_error err;
    cr_engine *engine = NULL;
    if (cr_engine_create(&(cr_engine_options){0}, &engine, &err) == CR_OK &&
        cr_engine_load(engine, model, &err) == CR_OK && cr_engine_advance(engine, 200, NULL, &err) == CR_OK)
        cr_engine_collect(engine, model, &err);
    cr_engine_destroy(engine);
}

static void read_changed_files(bool write_back)
{
    cr_settings flags;
    cr_error err = {0};
    cr_dataset_facts facts;
    cr_model *model = NULL, *again = NULL;
    cr_settings_init(&flags);
    cr_settings_parse_text(&flags, cr_dataset_exists(".") ? "" : "--mod mod", &err);
    if (cr_model_open("changed", &flags, NULL, &model, &facts, &err) == CR_OK) {
        read_text_files(&flags, model);
        require(cr_model_validate(model, &err) == CR_OK, &err);
        if (write_back && cr_dataset_write(model, "copy", NULL, &err) == CR_OK)
            require(cr_dataset_read("copy", NULL, &again, &err) == CR_OK, &err);
        take_steps(model);
    } else {
        require(!model && err.message[0], &err);
    }
    cr_model_destroy(model);
    cr_model_destroy(again);
    cr_settings_release(&flags);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    change changes[4];
    size_t count = size / sizeof(change) < 4 ? size / sizeof(change) : 4;
    if (!count)
        return 0;
    memcpy(changes, data, count * sizeof(change));
    struct dirent **entries = NULL;
    int files = scandir(".", &entries, is_file, alphasort);
    mkdir("changed", 0700);
    for (int k = 0; k < files; k++) {
        copy_file(entries[k]->d_name, "changed", changes, count, k, files);
        free(entries[k]);
    }
    free(entries);
    read_changed_files(changes[0].value % 4 == 0);
    return 0;
}
