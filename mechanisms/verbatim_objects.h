/* NEURON's Vector, Random and Random123 stream, for VERBATIM code. A call on the wrong kind of object, or on
 * none, fails the run. */
#ifndef CR_VERBATIM_OBJECTS_H
#define CR_VERBATIM_OBJECTS_H

#include "mechanisms/random.h"
#include "mechanisms/verbatim.h"
#include "mechanisms/verbatim_encoding.h"

typedef struct {
    int32_t kind; /* a cr_object_kind */
    int32_t count, room;
    double *values;
} cr_object;

CR_FUNCTION cr_object *cr_object_create(cr_instance *self, int kind, int count)
{
    if (count < 0) {
        cr_fail(self, CR_FAULT_INDEX);
        return NULL;
    }
    cr_object *object = (cr_object *)cr_allocate(self, sizeof(cr_object) + (uint64_t)count * sizeof(double));
    if (object) {
        object->kind = kind;
        object->count = object->room = count;
        object->values = (double *)(object + 1);
    }
    return object;
}

CR_FUNCTION cr_object *cr_object_of(cr_instance *self, const void *address, int kind)
{
    cr_object *object = (cr_object *)address;
    if (object && object->kind == kind)
        return object;
    cr_fail(self, CR_FAULT_UNSET_POINTER);
    return NULL;
}

CR_FUNCTION void *cr_object_read(cr_instance *self, const double *doubles, const int *ints, int *double_at,
                                 int *int_at)
{
    int kind = ints[*int_at], count = ints[*int_at + 1];
    cr_object *object = kind == CR_OBJECT_NOTHING ? NULL : cr_object_create(self, kind, count);
    for (int k = 0; object && k < count; k++)
        object->values[k] = doubles[*double_at + k];
    *int_at += 2;
    *double_at += count;
    return object;
}

CR_FUNCTION void cr_object_write(const void *address, double *doubles, int *ints, int *double_at, int *int_at)
{
    const cr_object *object = (const cr_object *)address;
    int count = object ? object->count : 0;
    if (ints) {
        ints[*int_at] = object ? object->kind : (int)CR_OBJECT_NOTHING;
        ints[*int_at + 1] = count;
        for (int k = 0; k < count; k++)
            doubles[*double_at + k] = object->values[k];
    }
    *int_at += 2;
    *double_at += count;
}

/* Vectors. */

CR_FUNCTION void *cr_c_vector_new1(cr_instance *self, int count)
{
    return cr_object_create(self, CR_OBJECT_VECTOR, count);
}

CR_FUNCTION int cr_c_vector_capacity(cr_instance *self, const void *address)
{
    const cr_object *vector = cr_object_of(self, address, CR_OBJECT_VECTOR);
    return vector ? vector->count : 0;
}

CR_FUNCTION double *cr_c_vector_vec(cr_instance *self, const void *address)
{
    const cr_object *vector = cr_object_of(self, address, CR_OBJECT_VECTOR);
    return vector ? vector->values : &self->area; /* the run has failed; let a first element be read */
}

/* Resizes a Vector, and returns whether it could. New elements are 0. */
CR_FUNCTION bool cr_object_resize(cr_instance *self, const void *address, int count)
{
    cr_object *vector = cr_object_of(self, address, CR_OBJECT_VECTOR);
    if (vector && (count < 0 || count >= 1 << 29))
        cr_fail(self, CR_FAULT_INDEX);
    if (!vector || count < 0 || count >= 1 << 29)
        return false;
    if (count > vector->room) {
        double *values = (double *)cr_allocate(self, 2 * (uint64_t)count * sizeof(double));
        if (!values)
            return false;
        for (int k = 0; k < vector->count; k++)
            values[k] = vector->values[k];
        vector->values = values;
        vector->room = 2 * count;
    }
    for (int k = vector->count; k < count; k++)
        vector->values[k] = 0.0;
    vector->count = count;
    return true;
}

/* Yields true on failure, so that the caller returns before it uses elements that it did not get. */
#define cr_c_vector_resize(self, address, count) (!cr_object_resize(self, address, count))

CR_FUNCTION void cr_c_vector_append(cr_instance *self, const void *address, double value)
{
    int count = cr_c_vector_capacity(self, address);
    if (cr_object_resize(self, address, count + 1))
        ((const cr_object *)address)->values[count] = value;
}

/* Random123 streams. After a failure they yield 1/2, which ends any loop that rejects draws. */

CR_FUNCTION cr_stream cr_stream_of(const cr_object *object, uint32_t global_index)
{
    return cr_stream_at(object->values, 1, object->values + CR_OBJECT_RANDOM_DOUBLES, 1, global_index);
}

CR_FUNCTION void *cr_object_stream(cr_instance *self, uint32_t id1, uint32_t id2, uint32_t id3)
{
    cr_object *stream = cr_object_create(self, CR_OBJECT_RANDOM123, CR_OBJECT_RANDOM_DOUBLES);
    if (stream) {
        stream->values[CR_OBJECT_ID1] = id1;
        stream->values[CR_OBJECT_ID2] = id2;
        stream->values[CR_OBJECT_ID3] = id3;
        stream->values[CR_OBJECT_SECOND] = 1.0;
    }
    return stream;
}

#define cr_c_nrnran123_newstream(self, ...) cr_object_stream(self, CR_C_THREE(__VA_ARGS__, 0, 0, 0))

CR_FUNCTION void cr_object_ids(cr_instance *self, const void *address, uint32_t *id1, uint32_t *id2,
                               uint32_t *id3)
{
    const cr_object *stream = cr_object_of(self, address, CR_OBJECT_RANDOM123);
    *id1 = stream ? (uint32_t)stream->values[CR_OBJECT_ID1] : 0;
    *id2 = stream ? (uint32_t)stream->values[CR_OBJECT_ID2] : 0;
    if (id3)
        *id3 = stream ? (uint32_t)stream->values[CR_OBJECT_ID3] : 0;
}

#define cr_c_nrnran123_getids(self, address, ...)                                                            \
    cr_object_ids(self, address, CR_C_THREE(__VA_ARGS__, NULL, NULL))

CR_FUNCTION int cr_c_nrnran123_getseq(cr_instance *self, const void *address, uint32_t *seq, char *which)
{
    const cr_object *stream = cr_object_of(self, address, CR_OBJECT_RANDOM123);
    uint64_t position = stream ? (uint64_t)stream->values[CR_OBJECT_POSITION] : 0;
    *seq = (uint32_t)(position >> 2);
    *which = (char)(position & 3);
    return 1;
}

CR_FUNCTION int cr_object_seek(cr_instance *self, const void *address, double position)
{
    cr_object *stream = cr_object_of(self, address, CR_OBJECT_RANDOM123);
    if (stream)
        cr_random_setseq(cr_stream_of(stream, 0), position);
    return 1;
}

CR_FUNCTION int cr_object_seek_word(cr_instance *self, const void *address, uint32_t seq, char which)
{
    return cr_object_seek(self, address, 4.0 * seq + ((unsigned char)which < 4 ? which : 0));
}

#define cr_c_nrnran123_setseq(self, ...)                                                                     \
    CR_C_FOURTH(__VA_ARGS__, cr_object_seek_word, cr_object_seek, 0)(self, __VA_ARGS__)

CR_FUNCTION uint32_t cr_c_nrnran123_ipick(cr_instance *self, const void *address)
{
    cr_object *stream = cr_object_of(self, address, CR_OBJECT_RANDOM123);
    return stream ? cr_random_word(cr_stream_of(stream, self->random_index)) : 1U << 31;
}

CR_FUNCTION double cr_c_nrnran123_dblpick(cr_instance *self, const void *address)
{
    return cr_random_fraction(cr_c_nrnran123_ipick(self, address));
}

CR_FUNCTION double cr_object_uniform(cr_instance *self, const void *address, double low, double high)
{
    return low + cr_c_nrnran123_dblpick(self, address) * (high - low);
}

CR_FUNCTION double cr_object_negexp(cr_instance *self, const void *address, double mean)
{
    return -log(cr_c_nrnran123_dblpick(self, address)) * mean;
}

CR_FUNCTION double cr_object_normal(cr_instance *self, const void *address, double mean, double deviation)
{
    cr_object *stream = cr_object_of(self, address, CR_OBJECT_RANDOM123);
    return stream ? cr_random_normal(cr_stream_of(stream, self->random_index), mean, deviation) : 0.5;
}

#define cr_c_nrnran123_uniform(self, ...) cr_object_uniform(self, CR_C_THREE(__VA_ARGS__, 0.0, 1.0, 0))
#define cr_c_nrnran123_negexp(self, ...) cr_object_negexp(self, CR_C_TWO(__VA_ARGS__, 1.0, 0))
#define cr_c_nrnran123_normal(self, ...) cr_object_normal(self, CR_C_THREE(__VA_ARGS__, 0.0, 1.0, 0))

/* hoc's Random: one of two generators, with a distribution. */

CR_FUNCTION double cr_generator_fraction(const cr_object *generator, uint32_t global_index)
{
    double *state = generator->values;
    if (generator->kind == CR_OBJECT_RANDOM123)
        return cr_random_dpick(cr_stream_of(generator, global_index));
    uint32_t high = (uint32_t)state[CR_OBJECT_POSITION];
    double fraction = cr_c_nrnRan4dbl(&high, (uint32_t)state[CR_OBJECT_ID1]);
    state[CR_OBJECT_POSITION] = high;
    return fraction;
}

/* Marsaglia's polar method; unlike a bare stream, a Random keeps the second value for the next draw. */
CR_FUNCTION double cr_generator_normal(const cr_object *generator, uint32_t global_index)
{
    double *state = generator->values;
    if (state[CR_OBJECT_HAS_SPARE] != 0.0) {
        state[CR_OBJECT_HAS_SPARE] = 0.0;
        return state[CR_OBJECT_SPARE];
    }
    double x, y, square;
    do {
        x = 2.0 * cr_generator_fraction(generator, global_index) - 1.0;
        y = 2.0 * cr_generator_fraction(generator, global_index) - 1.0;
        square = x * x + y * y;
    } while (square > 1.0);
    double scale = sqrt(-2.0 * log(square) / square);
    state[CR_OBJECT_HAS_SPARE] = 1.0;
    state[CR_OBJECT_SPARE] = y * scale;
    return x * scale;
}

CR_OUTLINED double cr_generator_pick(const cr_object *generator, uint32_t global_index)
{
    double first = generator->values[CR_OBJECT_FIRST], second = generator->values[CR_OBJECT_SECOND],
           count = 0.0;
    switch ((int)generator->values[CR_OBJECT_DISTRIBUTION]) {
    case CR_OBJECT_DISCRETE_UNIFORM:
        return first + floor(second * cr_generator_fraction(generator, global_index));
    case CR_OBJECT_NEGEXP:
        return -first * log(cr_generator_fraction(generator, global_index));
    case CR_OBJECT_POISSON:
        for (double product = 1.0, min = exp(-first); product >= min && product > 0.0; count += 1.0)
            product *= cr_generator_fraction(generator, global_index);
        return count - 1.0;
    case CR_OBJECT_BINOMIAL:
        for (int trial = 0; trial < (int)first; trial++)
            count += cr_generator_fraction(generator, global_index) < second;
        return count;
    case CR_OBJECT_NORMAL:
        return cr_generator_normal(generator, global_index) * second + first;
    case CR_OBJECT_LOGNORMAL:
        return pow(2.7182818284590452354, cr_generator_normal(generator, global_index) * second + first);
    default:
        return first + second * cr_generator_fraction(generator, global_index);
    }
}

CR_FUNCTION bool cr_object_is(const void *address, int kind)
{
    return address && ((const cr_object *)address)->kind == kind;
}

CR_FUNCTION double cr_c_nrn_random_pick(cr_instance *self, const void *address)
{
    if (!address ||
        !(cr_object_is(address, CR_OBJECT_MCELLRAN4) || cr_object_of(self, address, CR_OBJECT_RANDOM123)))
        return 0.5; /* also NEURON's answer when there is no Random */
    return cr_generator_pick((const cr_object *)address, self->random_index);
}

CR_FUNCTION void cr_c_nrn_set_random_sequence(cr_instance *self, const void *address, int64_t position)
{
    cr_object *generator = cr_object_of(self, address, CR_OBJECT_MCELLRAN4);
    if (generator)
        generator->values[CR_OBJECT_POSITION] = (uint32_t)position;
}

CR_FUNCTION int64_t cr_c_nrn_get_random_sequence(cr_instance *self, const void *address)
{
    const cr_object *generator = cr_object_of(self, address, CR_OBJECT_MCELLRAN4);
    return generator ? (int64_t)generator->values[CR_OBJECT_POSITION] : 0;
}

CR_FUNCTION void cr_c_nrn_random_reset(cr_instance *self, const void *address)
{
    if (cr_object_is(address, CR_OBJECT_MCELLRAN4))
        cr_c_nrn_set_random_sequence(self, address,
                                     (int64_t)((const cr_object *)address)->values[CR_OBJECT_ID2]);
    else if (address)
        cr_object_seek(self, address, 0.0);
}

CR_FUNCTION int cr_c_nrn_random_isran123(cr_instance *self, const void *address, uint32_t *id1, uint32_t *id2,
                                         uint32_t *id3)
{
    if (cr_object_is(address, CR_OBJECT_MCELLRAN4))
        return 0;
    cr_object_ids(self, address, id1, id2, id3);
    return 1;
}

#endif
