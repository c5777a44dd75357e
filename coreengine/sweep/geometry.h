/* From a section's length, diameters and resistivity to its nodes' areas and axial coupling, as in NEURON. */
#pragma once

#include "coreengine/model/model.h"

/* Segments and points are in order from the end that is connected to the parent. Lengths are in um. */
typedef struct {
    int32_t segment_count, point_count; /* the latter is 0 for a stack of cylinders */
    const int32_t *nodes;               /* of each segment, and of the far end */
    double *diameters;                  /* per segment */
    const double *arcs;                 /* per point, from 0; they are stretched to `length` */
    const double *point_diameters;
    /* NULL, or per point the segment whose diameter it takes, as it does once a script has assigned to diam
     */
    const int32_t *point_segments;
    double length;
    double resistivity; /* Ra, ohm cm */
    double branches;    /* rallbranch */
} cr_section;

/* Refuses sections whose nodes are not joined in that order, or on whose shape more than the cable depends.
 */
cr_status cr_section_check(const cr_section *section, bool reshaped, const cr_model *model, cr_error *err);

/* `nodes` holds a copy of `original` from `first` on. Gives that copy the sections' geometry. */
void cr_sections_shape(const cr_section *sections, int32_t count, const cr_nodes *original, cr_nodes *nodes,
                       int32_t first);

/* The derivative of a loss by `dimension`, which is a number of the section, given those by what the nodes
 * from `first` on hold: see cr_adjoint_map. Areas and diameters count if `shape`. `areas` is room for the
 * segments'. */
double cr_section_derivative(const cr_section *section, double *dimension, double *areas,
                             const cr_nodes *adjoints, int32_t first, bool shape);
