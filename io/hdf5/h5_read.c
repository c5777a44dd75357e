/* Reading attributes and arrays from files that cannot be trusted. */
#include "io/hdf5/h5.h"

#include <hdf5.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* An open attribute or dataset. */
typedef struct {
    const char *name;
    hid_t id, type, space;
    cr_h5_shape shape;
    int64_t items;
    bool is_attribute;
} object;

static void close_object(const object *o)
{
    if (o->type >= 0)
        H5Tclose(o->type);
    if (o->space >= 0)
        H5Sclose(o->space);
    if (o->id >= 0)
        (o->is_attribute ? H5Aclose : H5Dclose)(o->id);
}

static void read_shape(cr_h5 *h5, object *o)
{
    hsize_t dims[3] = {0};
    int rank = H5Sget_simple_extent_ndims(o->space);
    if (rank < 0 || rank > 3 || H5Sget_simple_extent_type(o->space) == H5S_NULL) {
        cr_h5_fail(h5, o->name, "has no data, or more than three dimensions");
        return;
    }
    H5Sget_simple_extent_dims(o->space, dims, NULL);
    double items = 1, bound = 1;
    for (int k = 0; k < rank; k++) {
        items *= (double)dims[k];
        bound *= fmax((double)dims[k], 1);
    }
    if (bound > 1e15) {
        cr_h5_fail(h5, o->name, "has an absurd size: %.3g values", bound);
        return;
    }
    o->shape = (cr_h5_shape){rank, {(int64_t)dims[0], (int64_t)dims[1], (int64_t)dims[2]}};
    o->items = (int64_t)items;
}

/* Refuses unknown filters, and returns how many times its stored size the data can be. */
static double check_filters(cr_h5 *h5, const object *o, hid_t creation)
{
    double expansion = 1;
    for (int k = H5Pget_nfilters(creation) - 1; k >= 0; k--) {
        H5Z_filter_t filter = H5Pget_filter2(creation, (unsigned)k, NULL, NULL, NULL, 0, NULL, NULL);
        if (filter == H5Z_FILTER_DEFLATE)
            expansion = 1040; /* the most that deflate can reach */
        else if (filter != H5Z_FILTER_SHUFFLE && filter != H5Z_FILTER_FLETCHER32)
            cr_h5_fail(h5, o->name, "uses filter %d; only gzip, shuffle and Fletcher-32 are read", filter);
    }
    return expansion;
}

/* Refuses an array with chunks missing: HDF5 would give fill values for chunks that were never written. */
static void check_chunks(cr_h5 *h5, const object *o, hid_t creation)
{
    hsize_t chunk[3] = {0}, stored = 0;
    if (H5Pget_chunk(creation, 3, chunk) != o->shape.rank) {
        cr_h5_fail(h5, o->name, "is damaged: its chunks do not fit its shape");
        return;
    }
    double expected = 1;
    for (int k = 0; k < o->shape.rank; k++)
        expected *= ceil((double)o->shape.dims[k] / (double)chunk[k]);
    if (cr_h5_check(h5, o->name, H5Dget_num_chunks(o->id, o->space, &stored)) >= 0 &&
        !((double)stored >= expected))
        cr_h5_fail(h5, o->name, "claims %lld values, but they were not all written", (long long)o->items);
}

static void check_storage(cr_h5 *h5, object *o)
{
    hid_t creation = cr_h5_check(h5, o->name, H5Dget_create_plist(o->id));
    if (creation < 0)
        return;
    H5D_layout_t layout = H5Pget_layout(creation);
    if (layout == H5D_VIRTUAL || H5Pget_external_count(creation) != 0)
        cr_h5_fail(h5, o->name, "is virtual or has external storage, which is refused");
    double expansion = check_filters(h5, o, creation);
    if (cr_h5_ok(h5))
        o->space = cr_h5_check(h5, o->name, H5Dget_space(o->id));
    if (cr_h5_ok(h5))
        read_shape(h5, o);
    if (cr_h5_ok(h5) && o->items) {
        double stored = fmin((double)H5Dget_storage_size(o->id), (double)h5->bytes);
        if ((double)o->items * (double)H5Tget_size(o->type) > stored * expansion)
            cr_h5_fail(h5, o->name, "claims %lld values, but the file holds %.0f bytes of them",
                       (long long)o->items, stored);
        else if (layout == H5D_CHUNKED)
            check_chunks(h5, o, creation);
    }
    H5Pclose(creation);
}

static object open_dataset(cr_h5 *h5, const char *name)
{
    object o = {.name = name, .id = -1, .type = -1, .space = -1};
    if (!cr_h5_has(h5, name))
        cr_h5_fail(h5, name, "is missing");
    if (cr_h5_ok(h5))
        o.id = cr_h5_check(h5, name, H5Dopen2(h5->id, name, H5P_DEFAULT));
    if (cr_h5_ok(h5))
        o.type = cr_h5_check(h5, name, H5Dget_type(o.id));
    if (cr_h5_ok(h5))
        check_storage(h5, &o);
    return o;
}

bool cr_h5_has_attribute(cr_h5 *h5, const char *owner, const char *name)
{
    return cr_h5_ok(h5) && cr_h5_check(h5, owner, H5Aexists_by_name(h5->id, owner, name, H5P_DEFAULT)) > 0;
}

static object open_attribute(cr_h5 *h5, const char *owner, const char *name)
{
    object o = {.id = -1, .type = -1, .space = -1, .is_attribute = true};
    o.name = strcmp(owner, ".") == 0 ? cr_h5_name(h5, "attribute %s", name)
                                     : cr_h5_name(h5, "attribute %s of %s", name, owner);
    if (!cr_h5_has_attribute(h5, owner, name))
        cr_h5_fail(h5, o.name, "is missing");
    if (cr_h5_ok(h5))
        o.id = cr_h5_check(h5, o.name, H5Aopen_by_name(h5->id, owner, name, H5P_DEFAULT, H5P_DEFAULT));
    if (cr_h5_ok(h5))
        o.type = cr_h5_check(h5, o.name, H5Aget_type(o.id));
    if (cr_h5_ok(h5))
        o.space = cr_h5_check(h5, o.name, H5Aget_space(o.id));
    if (cr_h5_ok(h5))
        read_shape(h5, &o);
    if (o.items != 1)
        cr_h5_fail(h5, o.name, "must be a single value");
    return o;
}

/* Only the standard types: HDF5's general conversions trust the bit positions that a file gives. */
static bool is_number(hid_t type, bool real)
{
    const hid_t standard[] = {H5T_IEEE_F64LE, H5T_IEEE_F32LE, H5T_IEEE_F64BE, H5T_IEEE_F32BE, H5T_STD_I32LE,
                              H5T_STD_I64LE,  H5T_STD_U8LE,   H5T_STD_I8LE,   H5T_STD_U32LE,  H5T_STD_U64LE,
                              H5T_STD_I16LE,  H5T_STD_U16LE,  H5T_STD_I32BE,  H5T_STD_I64BE,  H5T_STD_U8BE,
                              H5T_STD_I8BE,   H5T_STD_U32BE,  H5T_STD_U64BE,  H5T_STD_I16BE,  H5T_STD_U16BE};
    bool is_enum = H5Tget_class(type) == H5T_ENUM; /* h5py's booleans */
    hid_t base = is_enum ? H5Tget_super(type) : type;
    bool found = false;
    for (size_t k = real && !is_enum ? 0 : 4; !found && k < sizeof standard / sizeof *standard; k++)
        found = H5Tequal(base, standard[k]) > 0 && H5Tget_size(base) == H5Tget_size(type);
    if (is_enum)
        H5Tclose(base);
    return found;
}

static void check_number(cr_h5 *h5, const object *o, cr_h5_type type)
{
    bool real = type == CR_H5_F32 || type == CR_H5_F64;
    if (cr_h5_ok(h5) && !is_number(o->type, real))
        cr_h5_fail(h5, o->name, "has the wrong type: it must hold %s", real ? "numbers" : "integers");
}

static const char *read_attribute(cr_h5 *h5, const char *owner, const char *name, cr_h5_type type, void *out)
{
    object o = open_attribute(h5, owner, name);
    check_number(h5, &o, type);
    if (cr_h5_ok(h5))
        cr_h5_check(h5, o.name, H5Aread(o.id, cr_h5_native(type), out));
    close_object(&o);
    return o.name;
}

int64_t cr_h5_integer(cr_h5 *h5, const char *owner, const char *name, int64_t min, int64_t max)
{
    int64_t value = min;
    const char *label = read_attribute(h5, owner, name, CR_H5_I64, &value);
    if (value < min || value > max)
        cr_h5_fail(h5, label, "is %lld, but must be from %lld to %lld", (long long)value, (long long)min,
                   (long long)max);
    return cr_h5_ok(h5) ? value : min;
}

double cr_h5_real(cr_h5 *h5, const char *owner, const char *name)
{
    double value = 0;
    const char *label = read_attribute(h5, owner, name, CR_H5_F64, &value);
    if (!isfinite(value))
        cr_h5_fail(h5, label, "is %g", value);
    return cr_h5_ok(h5) ? value : 0;
}

static const char *copy_string(cr_h5 *h5, cr_arena *arena, const char *name, const char *text, size_t max)
{
    size_t length = text ? strnlen(text, max) : 0;
    char *copy = cr_h5_alloc(h5, arena, name, (int64_t)length + 1, 1);
    return copy && length ? memcpy(copy, text, length) : "";
}

static const char **read_strings(cr_h5 *h5, cr_arena *arena, const object *o)
{
    if (cr_h5_ok(h5) && H5Tget_class(o->type) != H5T_STRING && o->items)
        cr_h5_fail(h5, o->name, "has the wrong type: it must hold strings");
    if (!cr_h5_ok(h5))
        return NULL;
    bool variable = o->items && H5Tis_variable_str(o->type) > 0;
    size_t size = variable ? sizeof(char *) : H5Tget_size(o->type);
    if (o->is_attribute && size > (size_t)h5->bytes)
        cr_h5_fail(h5, o->name, "is longer than the file");
    const char **strings = cr_h5_alloc(h5, arena, o->name, o->items, sizeof *strings);
    char *raw = cr_h5_alloc(h5, &h5->arena, o->name, o->items, size);
    if (raw && o->items)
        cr_h5_check(h5, o->name,
                    o->is_attribute ? H5Aread(o->id, o->type, raw)
                                    : H5Dread(o->id, o->type, H5S_ALL, H5S_ALL, H5P_DEFAULT, raw));
    if (!cr_h5_ok(h5) || !raw || !strings)
        return NULL;
    for (int64_t k = 0; k < o->items; k++) {
        char *text = variable ? ((char **)(void *)raw)[k] : raw + (size_t)k * size;
        strings[k] = copy_string(h5, arena, o->name, text, variable ? (size_t)h5->bytes : size);
        if (variable)
            H5free_memory(text);
    }
    return strings;
}

const char *cr_h5_string(cr_h5 *h5, cr_arena *arena, const char *owner, const char *name)
{
    object o = open_attribute(h5, owner, name);
    const char **strings = read_strings(h5, arena, &o);
    close_object(&o);
    return strings ? strings[0] : "";
}

static int32_t vector_length(cr_h5 *h5, const object *o)
{
    if (o->shape.rank > 1 || o->items > INT32_MAX)
        cr_h5_fail(h5, o->name, "has the wrong shape: it must be a scalar or a vector");
    return cr_h5_ok(h5) ? (int32_t)o->items : 0;
}

const char **cr_h5_get_strings(cr_h5 *h5, cr_arena *arena, const char *name, int32_t *count)
{
    object o = open_dataset(h5, name);
    int32_t length = vector_length(h5, &o);
    const char **strings = read_strings(h5, arena, &o);
    close_object(&o);
    *count = strings ? length : 0;
    return strings;
}

cr_h5_shape cr_h5_measure(cr_h5 *h5, const char *name)
{
    object o = open_dataset(h5, name);
    close_object(&o);
    return cr_h5_ok(h5) ? o.shape : (cr_h5_shape){0};
}

/* Notes an overflow in a conversion: HDF5 would clip a value that does not fit. */
static H5T_conv_ret_t note_overflow(H5T_conv_except_t kind, hid_t from, hid_t to, void *source, void *target,
                                    void *overflowed)
{
    (void)from, (void)to, (void)source, (void)target;
    if (kind == H5T_CONV_EXCEPT_RANGE_HI || kind == H5T_CONV_EXCEPT_RANGE_LOW)
        *(bool *)overflowed = true;
    return H5T_CONV_UNHANDLED;
}

static void read_rows(cr_h5 *h5, const object *o, cr_h5_type type, int64_t first, int64_t count, void *out)
{
    const cr_h5_shape *shape = &o->shape;
    check_number(h5, o, type);
    if (shape->rank && first + count > shape->dims[0])
        cr_h5_fail(h5, o->name, "has %lld rows, too few", (long long)shape->dims[0]);
    if (!cr_h5_ok(h5) || !count || !o->items)
        return;
    const hsize_t start[3] = {(hsize_t)first};
    const hsize_t extent[3] = {(hsize_t)count, (hsize_t)shape->dims[1], (hsize_t)shape->dims[2]};
    if (shape->rank)
        cr_h5_check(h5, o->name, H5Sselect_hyperslab(o->space, H5S_SELECT_SET, start, NULL, extent, NULL));
    hid_t memory = H5Screate_simple(shape->rank, extent, NULL), transfer = H5Pcreate(H5P_DATASET_XFER);
    bool overflowed = false;
    H5Pset_type_conv_cb(transfer, note_overflow, &overflowed);
    if (cr_h5_ok(h5))
        cr_h5_check(h5, o->name, H5Dread(o->id, cr_h5_native(type), memory, o->space, transfer, out));
    H5Pclose(transfer);
    H5Sclose(memory);
    if (overflowed)
        cr_h5_fail(h5, o->name, "has a value that is out of range");
    size_t size = cr_h5_size(type);
    for (int64_t k = 1; !shape->rank && k < count; k *= 2)
        memcpy((char *)out + (size_t)k * size, out, (size_t)(count - k < k ? count - k : k) * size);
    for (int64_t k = 0; type == CR_H5_BOOL && k < count; k++)
        if (((uint8_t *)out)[k] > 1) {
            ((uint8_t *)out)[k] = 0;
            cr_h5_fail(h5, o->name, "row %lld is neither 0 nor 1", (long long)first + k);
        }
}

void cr_h5_get(cr_h5 *h5, const char *name, cr_h5_type type, int64_t first, int64_t count, void *out)
{
    object o = open_dataset(h5, name);
    read_rows(h5, &o, type, first, count, out);
    close_object(&o);
}

void *cr_h5_get_all(cr_h5 *h5, cr_arena *arena, const char *name, cr_h5_type type, int32_t *count)
{
    object o = open_dataset(h5, name);
    int32_t length = vector_length(h5, &o);
    void *items = cr_h5_alloc(h5, arena, name, length, cr_h5_size(type));
    if (items && length)
        read_rows(h5, &o, type, 0, length, items);
    close_object(&o);
    *count = cr_h5_ok(h5) ? length : 0;
    return cr_h5_ok(h5) ? items : NULL;
}
