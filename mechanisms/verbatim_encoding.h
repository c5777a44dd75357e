/* The encoding of VERBATIM objects (the Vectors and random streams that VERBATIM code points to) in a
 * mechanism's opaque data, when the file has no bbcore_write. Datasets and checkpoints store this layout.
 *
 * For each instance, and each of nmodl_info.object_pointers in turn, there are two ints, a cr_object_kind and
 * a number of doubles, and then those doubles: a Vector's elements, or the CR_OBJECT_RANDOM_DOUBLES of a
 * generator, followed by the four words of its stale block if it has one (see random.h). */
#ifndef CR_VERBATIM_ENCODING_H
#define CR_VERBATIM_ENCODING_H

typedef enum { CR_OBJECT_NOTHING, CR_OBJECT_VECTOR, CR_OBJECT_RANDOM123, CR_OBJECT_MCELLRAN4 } cr_object_kind;

/* The doubles of a generator. The first four are those of a RANDOM variable. MCellRan4 has its low index for
 * ID1, its first high index for ID2, and its present one for POSITION. */
enum {
    CR_OBJECT_ID1,
    CR_OBJECT_ID2,
    CR_OBJECT_ID3,
    CR_OBJECT_POSITION,
    CR_OBJECT_DISTRIBUTION,
    CR_OBJECT_FIRST, /* the distribution's two parameters */
    CR_OBJECT_SECOND,
    CR_OBJECT_HAS_SPARE, /* normal values come in pairs */
    CR_OBJECT_SPARE,
    CR_OBJECT_RANDOM_DOUBLES
};

typedef enum {
    CR_OBJECT_UNIFORM,          /* the low end and the width; a bare stream has 0 and 1 */
    CR_OBJECT_DISCRETE_UNIFORM, /* the lowest value and the number of values */
    CR_OBJECT_NEGEXP,           /* the mean */
    CR_OBJECT_POISSON,          /* the mean */
    CR_OBJECT_BINOMIAL,         /* the number of trials and the chance */
    CR_OBJECT_NORMAL,           /* the mean and the deviation */
    CR_OBJECT_LOGNORMAL         /* the same, of the logarithm */
} cr_object_distribution;

#endif
