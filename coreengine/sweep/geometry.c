#include "coreengine/sweep/geometry.h"

#include <math.h>

static const double pi = 3.14159265358979323846;

typedef struct {
    double area, diameter; /* um2, um */
    double resistance[2];  /* of the half towards the parent, and of the other; megohms */
} segment;

/* A place on a section's path of points: in the piece that begins at `point`. */
typedef struct {
    int32_t point;
    double arc, diameter;
} cursor;

static segment cylinder(const cr_section *section, int32_t index)
{
    double length = section->length / section->segment_count, diameter = section->diameters[index];
    double half = 1e-2 * section->resistivity * (length / 2) / (pi * diameter * diameter / 4.);
    return (segment){pi * diameter * length, diameter, {half, half}};
}

static cursor point_at(const cr_section *section, int32_t point, bool rounds)
{
    double stretch = section->length / section->arcs[section->point_count - 1];
    double diameter = section->point_segments ? section->diameters[section->point_segments[point]]
                                              : section->point_diameters[point];
    return (cursor){point, section->arcs[point] * stretch,
                    rounds ? (float)diameter : diameter}; /* as NEURON stores a point's */
}

/* The next point, or the place at the arc `end` if that comes first. */
static cursor next_place(const cr_section *section, int32_t point, double end, bool rounds)
{
    cursor from = point_at(section, point, rounds), to = point_at(section, point + 1, rounds);
    if (to.arc <= end && to.point < section->point_count - 1)
        return to;
    double share = to.arc - from.arc < 1e-10 ? 1 : (end - from.arc) / (to.arc - from.arc);
    return (cursor){point, end, (1. - share) * from.diameter + share * to.diameter};
}

/* Sums the truncated cones between the points of a segment, and moves `at` to its end. */
static segment cones(const cr_section *section, int32_t index, cursor *at, bool rounds)
{
    double length = point_at(section, section->point_count - 1, rounds).arc / section->segment_count;
    double end = index * length;
    segment sum = {0};
    for (int half = 0; half < 2; half++) {
        end += length / 2.;
        for (bool within = true; within;) {
            cursor to = next_place(section, at->point, end, rounds);
            double height = fmax(to.arc - at->arc, 1e-15), flare = .5 * (to.diameter - at->diameter);
            double product = to.diameter * at->diameter / height;
            sum.diameter += (to.diameter + at->diameter) * (to.arc - at->arc);
            sum.area += (to.diameter + at->diameter) * sqrt(height * height + flare * flare);
            sum.resistance[half] += 1 / (product == 0 ? 1e-15 : product);
            within = to.point != at->point;
            *at = to;
        }
        sum.resistance[half] = sum.resistance[half] * section->resistivity / pi * (4. * .01);
    }
    sum.diameter *= .5 / length;
    sum.area = sum.area * .5 * pi;
    return sum;
}

/* Sets the areas and diameters, and leaves in `b` each node's conductance to its parent, in uS. */
static void measure(const cr_section *section, cr_nodes *nodes, int32_t first)
{
    cursor at = section->point_count ? point_at(section, 0, true) : (cursor){0};
    double before = 0;
    for (int32_t k = 0; k < section->segment_count; k++) {
        segment one = section->point_count ? cones(section, k, &at, true) : cylinder(section, k);
        int32_t node = first + section->nodes[k];
        nodes->area[node] = one.area;
        nodes->b[node] = 1. / (before + one.resistance[0]);
        if (nodes->diam)
            nodes->diam[node] = one.diameter;
        before = one.resistance[1];
    }
    nodes->b[first + section->nodes[section->segment_count]] = 1. / before;
}

void cr_sections_shape(const cr_section *sections, int32_t count, const cr_nodes *original, cr_nodes *nodes,
                       int32_t first)
{
    for (int32_t s = 0; s < count; s++)
        measure(&sections[s], nodes, first);

    /* A section that is not listed may hang on a segment whose area has changed. */
    for (int32_t n = 0; n < original->count; n++) {
        int32_t parent = original->parent[n];
        if (parent >= 0)
            nodes->a[first + n] = original->a[n] * (original->area[parent] / nodes->area[first + parent]);
    }

    for (const cr_section *section = sections; section < sections + count; section++)
        for (int32_t k = 0; k <= section->segment_count; k++) {
            int32_t node = first + section->nodes[k];
            double conductance = nodes->b[node];
            nodes->a[node] =
                -1e2 * (k ? 1 : section->branches) * conductance / nodes->area[nodes->parent[node]];
            nodes->b[node] = -1e2 * conductance / nodes->area[node];
        }
}

cr_status cr_section_check(const cr_section *section, bool reshaped, const cr_model *model, cr_error *err)
{
    const int32_t *nodes = section->nodes, *parent = model->nodes.parent;
    for (int32_t k = 0; k <= section->segment_count; k++)
        if (nodes[k] < 0 || parent[nodes[k]] < 0 || (k && parent[nodes[k]] != nodes[k - 1]))
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "it lies in a cell that multisplit has cut up");
    for (const cr_mechanism *m = model->mechanisms; m < model->mechanisms + model->mechanism_count; m++)
        for (int32_t i = 0; reshaped && i < m->count && cr_mechanism_find_column(m, "_diffusion", NULL) >= 0;
             i++)
            if (m->node[i] == nodes[0])
                return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                    "the LONGITUDINAL_DIFFUSION of %s depends on its shape", m->name);
    return CR_OK;
}

/* Adds each of the section's measures to a sum, times `weight` and its adjoint. The adjoint of a conductance
 * is per area, and `areas` has those of the segments. With `weight` 0 they are stored there instead. */
static double weigh(const cr_section *section, double weight, double *areas, const cr_nodes *adjoints,
                    int32_t first, bool shape)
{
    cursor at = section->point_count ? point_at(section, 0, false) : (cursor){0};
    double before = 0, sum = 0;
    for (int32_t k = 0; k < section->segment_count; k++) {
        segment one = section->point_count ? cones(section, k, &at, false) : cylinder(section, k);
        int32_t node = first + section->nodes[k];
        areas[k] = weight == 0 ? one.area : areas[k];
        sum += adjoints->b[node] * 1e2 / areas[k] / (before + one.resistance[0]);
        if (shape)
            sum +=
                adjoints->area[node] * one.area + (adjoints->diam ? adjoints->diam[node] * one.diameter : 0);
        before = one.resistance[1];
    }
    return weight * (sum + adjoints->b[first + section->nodes[section->segment_count]] / before);
}

/* The measures are smooth and cheap, so a central difference gives their derivatives to ten digits. */
double cr_section_derivative(const cr_section *section, double *dimension, double *areas,
                             const cr_nodes *adjoints, int32_t first, bool shape)
{
    double value = *dimension, step = 1e-5 * value, sum = weigh(section, 0, areas, adjoints, first, shape);
    for (int side = -1; side <= 1; side += 2) {
        *dimension = value + side * step;
        sum += weigh(section, side / (2 * step), areas, adjoints, first, shape);
    }
    *dimension = value;
    return sum;
}
