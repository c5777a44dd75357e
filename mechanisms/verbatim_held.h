/* How the objects that VERBATIM code keeps by address travel in a mechanism's opaque data, when the file has
 * no bbcore_write. Datasets and checkpoints store this layout.
 *
 * For each instance, and each of nmodl_info.holders in turn, there are two ints, a cr_held_kind and a number
 * of doubles, and then those doubles: a Vector's elements, or the CR_HELD_RANDOM_DOUBLES of a generator. */
#ifndef CR_VERBATIM_HELD_H
#define CR_VERBATIM_HELD_H

typedef enum { CR_HELD_NOTHING, CR_HELD_VECTOR, CR_HELD_RANDOM123, CR_HELD_MCELLRAN4 } cr_held_kind;

/* The first four are those of a RANDOM variable. MCellRan4 has its low index for ID1, its first high index
 * for ID2, and its present one for POSITION. */
enum {
    CR_HELD_ID1,
    CR_HELD_ID2,
    CR_HELD_ID3,
    CR_HELD_POSITION,
    CR_HELD_DISTRIBUTION,
    CR_HELD_FIRST, /* the distribution's two parameters */
    CR_HELD_SECOND,
    CR_HELD_HAS_SPARE, /* normal values come in pairs */
    CR_HELD_SPARE,
    CR_HELD_RANDOM_DOUBLES
};

typedef enum {
    CR_HELD_UNIFORM,          /* the low end and the width; a bare stream has 0 and 1 */
    CR_HELD_DISCRETE_UNIFORM, /* the lowest value and the number of values */
    CR_HELD_NEGEXP,           /* the mean */
    CR_HELD_POISSON,          /* the mean */
    CR_HELD_BINOMIAL,         /* the number of trials and the chance */
    CR_HELD_NORMAL,           /* the mean and the deviation */
    CR_HELD_LOGNORMAL         /* the same, of the logarithm */
} cr_held_distribution;

#endif
