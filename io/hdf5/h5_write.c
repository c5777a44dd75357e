/* Writing attributes and arrays. Small arrays go into their object's header, which has a checksum; the others
 * are cut into chunks that have one each. */
#include "io/hdf5/h5.h"

#include <hdf5.h>
#include <string.h>

enum { COMPACT_BYTES = 32768, CHUNK_BYTES = 1 << 18 };

static hid_t link_properties(void)
{
    hid_t properties = H5Pcreate(H5P_LINK_CREATE);
    H5Pset_create_intermediate_group(properties, 1);
    return properties;
}

void cr_h5_group(cr_h5 *h5, const char *name)
{
    if (!cr_h5_ok(h5))
        return;
    hid_t links = link_properties();
    hid_t group = cr_h5_check(h5, name, H5Gcreate2(h5->id, name, links, H5P_DEFAULT, H5P_DEFAULT));
    H5Gclose(group);
    H5Pclose(links);
}

/* Writes an attribute, and closes `type` and `space`. */
static void set_shaped_attribute(cr_h5 *h5, const char *owner, const char *name, hid_t type, hid_t space,
                                 const void *value)
{
    hid_t attribute = cr_h5_check(
        h5, owner,
        H5Acreate_by_name(h5->id, owner, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    if (attribute >= 0) {
        cr_h5_check(h5, owner, H5Awrite(attribute, type, value));
        cr_h5_check(h5, owner, H5Aclose(attribute));
    }
    H5Sclose(space);
    H5Tclose(type);
}

static void set_attribute(cr_h5 *h5, const char *owner, const char *name, hid_t type, const void *value)
{
    set_shaped_attribute(h5, owner, name, type, H5Screate(H5S_SCALAR), value);
}

void cr_h5_mark_as_sonata(cr_h5 *h5)
{
    static const uint32_t magic = 0x0A7A, version[] = {0, 1};
    if (!cr_h5_ok(h5))
        return;
    set_attribute(h5, ".", "magic", H5Tcopy(H5T_NATIVE_UINT32), &magic);
    set_shaped_attribute(h5, ".", "version", H5Tcopy(H5T_NATIVE_UINT32),
                         H5Screate_simple(1, &(hsize_t){2}, NULL), version);
}

void cr_h5_set_integer(cr_h5 *h5, const char *owner, const char *name, int64_t value)
{
    if (cr_h5_ok(h5))
        set_attribute(h5, owner, name, H5Tcopy(H5T_NATIVE_INT64), &value);
}

void cr_h5_set_real(cr_h5 *h5, const char *owner, const char *name, double value)
{
    if (cr_h5_ok(h5))
        set_attribute(h5, owner, name, H5Tcopy(H5T_NATIVE_DOUBLE), &value);
}

static hid_t string_type(size_t size)
{
    hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, size);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

void cr_h5_set_string(cr_h5 *h5, const char *owner, const char *name, const char *value)
{
    if (cr_h5_ok(h5))
        set_attribute(h5, owner, name, string_type(strlen(value) + 1), value);
}

void cr_h5_set_text(cr_h5 *h5, const char *owner, const char *name, const char *value)
{
    if (cr_h5_ok(h5))
        set_attribute(h5, owner, name, string_type(H5T_VARIABLE), &value);
}

void cr_h5_set_enum(cr_h5 *h5, const char *owner, const char *name, const char *const *labels, int count,
                    int value)
{
    if (!cr_h5_ok(h5))
        return;
    hid_t type = H5Tenum_create(H5T_NATIVE_UINT8);
    for (int k = 0; k < count; k++)
        H5Tenum_insert(type, labels[k], &(uint8_t){(uint8_t)k});
    set_attribute(h5, owner, name, type, &(uint8_t){(uint8_t)value});
}

/* Chunks of equal size, so that the last wastes little. */
static hsize_t chunk_extent(hsize_t extent, hsize_t item_bytes)
{
    hsize_t max = item_bytes < CHUNK_BYTES ? CHUNK_BYTES / item_bytes : 1;
    hsize_t pieces = (extent + max - 1) / max;
    return pieces ? (extent + pieces - 1) / pieces : 1;
}

/* Creates an array. One that `grows` starts with no rows, and its shape only guides the chunks. */
static hid_t create(cr_h5 *h5, const char *name, hid_t type, cr_h5_shape shape, bool grows)
{
    hsize_t dims[3] = {0}, max[3] = {0}, chunk[3] = {0};
    hsize_t bytes = H5Tget_size(type), chunk_bytes = bytes;
    for (int k = shape.rank - 1; k >= 0; k--) {
        dims[k] = max[k] = (hsize_t)shape.dims[k];
        chunk[k] = chunk_extent(dims[k], chunk_bytes);
        chunk_bytes *= chunk[k];
        bytes *= dims[k];
    }
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_obj_track_times(creation, false);
    if (grows) {
        dims[0] = 0;
        max[0] = H5S_UNLIMITED;
    }
    if (grows || bytes > COMPACT_BYTES) {
        H5Pset_chunk(creation, shape.rank, chunk);
        H5Pset_fletcher32(creation);
    } else if (bytes) {
        H5Pset_layout(creation, H5D_COMPACT);
    }
    hid_t links = link_properties(), space = H5Screate_simple(shape.rank, dims, max);
    /* A close that fails to write leaves HDF5 with a dangling object, so chunks must not wait for it. To
     * flush each array instead takes time for every other object of the file. */
    hid_t access = H5Pcreate(H5P_DATASET_ACCESS);
    if (!grows)
        H5Pset_chunk_cache(access, 0, 0, 1);
    hid_t id = cr_h5_check(h5, name, H5Dcreate2(h5->id, name, type, space, links, creation, access));
    H5Pclose(access);
    H5Sclose(space);
    H5Pclose(links);
    H5Pclose(creation);
    return id;
}

static void put(cr_h5 *h5, const char *name, hid_t type, cr_h5_shape shape, const void *data)
{
    hid_t id = create(h5, name, type, shape, false);
    if (id < 0)
        return;
    if (!shape.rank || shape.dims[0])
        cr_h5_check(h5, name, H5Dwrite(id, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data));
    if (cr_h5_ok(h5))
        cr_h5_check(h5, name, H5Dclose(id));
}

void cr_h5_put(cr_h5 *h5, const char *name, cr_h5_type type, cr_h5_shape shape, const void *data)
{
    if (cr_h5_ok(h5))
        put(h5, name, cr_h5_native(type), shape, data);
}

void cr_h5_put_strings(cr_h5 *h5, const char *name, const char *const *strings, int32_t count)
{
    size_t size = 1;
    for (int32_t k = 0; k < count; k++)
        size = strlen(strings[k]) < size ? size : strlen(strings[k]) + 1;
    char *padded = cr_h5_alloc(h5, &h5->arena, name, count, size);
    if (!padded)
        return;
    for (int32_t k = 0; k < count; k++)
        memcpy(padded + (size_t)k * size, strings[k], strlen(strings[k]) + 1);
    hid_t type = string_type(size);
    put(h5, name, type, (cr_h5_shape){1, {count}}, padded);
    H5Tclose(type);
}

cr_h5_stream cr_h5_stream_begin(cr_h5 *h5, const char *name, cr_h5_type type, int64_t width,
                                int64_t rows_hint)
{
    cr_h5_stream stream = {.name = name, .id = -1, .width = width, .type = type};
    if (cr_h5_ok(h5))
        stream.id =
            create(h5, name, cr_h5_native(type), (cr_h5_shape){width ? 2 : 1, {rows_hint, width}}, true);
    return stream;
}

cr_h5_stream cr_h5_stream_reopen(cr_h5 *h5, const char *name, cr_h5_type type, int64_t width, int64_t rows)
{
    hid_t id = cr_h5_ok(h5) ? cr_h5_check(h5, name, H5Dopen2(h5->id, name, H5P_DEFAULT)) : -1;
    return (cr_h5_stream){name, id, rows, width, type};
}

void cr_h5_link_to(cr_h5 *h5, const char *name, const char *existing)
{
    if (cr_h5_ok(h5))
        cr_h5_check(h5, name, H5Lcreate_hard(h5->id, existing, h5->id, name, H5P_DEFAULT, H5P_DEFAULT));
}

void cr_h5_remove(cr_h5 *h5, const char *name)
{
    if (cr_h5_ok(h5))
        cr_h5_check(h5, name, H5Ldelete(h5->id, name, H5P_DEFAULT));
}

void cr_h5_resize(cr_h5 *h5, cr_h5_stream *stream, int64_t rows)
{
    const hsize_t dims[2] = {(hsize_t)rows, (hsize_t)stream->width};
    if (cr_h5_ok(h5) && cr_h5_check(h5, stream->name, H5Dset_extent(stream->id, dims)) >= 0)
        stream->rows = rows;
}

void cr_h5_append(cr_h5 *h5, cr_h5_stream *stream, const void *data, int64_t rows)
{
    const hsize_t start[2] = {(hsize_t)stream->rows}, extent[2] = {(hsize_t)rows, (hsize_t)stream->width};
    cr_h5_resize(h5, stream, stream->rows + rows);
    if (!cr_h5_ok(h5) || !rows)
        return;
    hid_t space = H5Dget_space(stream->id), memory = H5Screate_simple(stream->width ? 2 : 1, extent, NULL);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, extent, NULL);
    cr_h5_check(h5, stream->name,
                H5Dwrite(stream->id, cr_h5_native(stream->type), memory, space, H5P_DEFAULT, data));
    H5Sclose(memory);
    H5Sclose(space);
}
