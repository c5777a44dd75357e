/* What to report, as --report and --report-conf say it. */
#pragma once

#include "coreengine/model/cells.h"
#include "io/settings/settings.h"

/* In the order of report.conf's types in spec.c. The kinds from CR_REPORT_SUM on add values up. */
typedef enum {
    CR_REPORT_VALUES,   /* a column per compartment, or per point process */
    CR_REPORT_SYNAPSES, /* the same, but only those selected_for_report, and numbered by synapseID */
    CR_REPORT_SUM,      /* several currents added up per compartment, or for the soma per cell */
    CR_REPORT_LFP       /* a column per cell and electrode */
} cr_report_kind;

typedef struct {
    int32_t first, last;
} cr_gid_range;

/* A member of a compartment set. `segment` is the number that the section mapping was given for it. */
typedef struct {
    int32_t gid, section, segment;
    int32_t position; /* in the set's list */
} cr_set_member;

typedef struct {
    const char *name, *units;
    cr_report_kind kind;
    cr_words variables;
    unsigned lists;         /* bits of cr_section_lists; 0 for all */
    bool placed;            /* `lists` was given; otherwise point processes are reported everywhere */
    bool centres;           /* only the middle of each section */
    bool by_area;           /* a sum scales by area / 100 */
    double dt, start, stop; /* ms; NaN for every step, the run's start and its end */
    const char *weights;    /* of an LFP; NULL for the model's own */
    int lfp_number;         /* among the LFP reports of its report.conf */
    cr_gid_range *gids;     /* sorted and apart; NULL for all cells */
    size_t range_count;
    cr_set_member *members; /* of a compartment set, by gid and position; otherwise NULL */
    size_t member_count;
    bool from_conf; /* as in CoreNEURON, dt is rounded down to whole steps, and there may be no columns */
} cr_report_spec;

/* A SONATA population: the gids from `offset` up to the next population's, numbered from 0. */
typedef struct {
    const char *name;
    int64_t offset;
} cr_sonata_population;

typedef struct {
    cr_report_spec *reports;
    int report_count;
    const cr_sonata_population *populations; /* in order of offset */
    int population_count;
    const char *spike_name; /* "out" */
} cr_output_spec;

cr_status cr_output_spec_read(cr_arena *arena, const cr_output_settings *settings, cr_output_spec *spec,
                              cr_error *err);

bool cr_report_wants(const cr_report_spec *report, int32_t gid);
