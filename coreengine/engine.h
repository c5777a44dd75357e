/* The engine: takes a model, advances it, and writes the new state back.
 *
 *     create -> load -> advance ... -> collect -> (load again, or advance on)
 *
 * With an exchange, load, advance and initialise are collective and fail on all ranks together. */
#pragma once

#include "coreengine/model/replicas.h"
#include "coreengine/options.h"

#include <stdio.h>

typedef struct {
    double time;
    int32_t gid;    /* -1 if the source has none */
    int32_t source; /* index into the model's sources, after those of earlier replicas */
    /* Recorded sources fired in the order of this, then of time and source. It rises over an engine's life.
     */
    int64_t turn;
} cr_spike;

/* Receives a run's results, on the caller's thread, between batches of steps. Any member may be NULL. A
 * failure ends the run. */
typedef struct {
    void *context;
    /* This rank's spikes, in order of time, gid and source, within and across the calls of one advance. */
    cr_status (*spikes)(void *context, const cr_spike *spikes, size_t count, cr_error *err);
    /* The next rows of a trace: values[row * width + column], taken at times[row]. A row has the
     * columns of each replica in turn. */
    cr_status (*samples)(void *context, int32_t trace, const double *times, const double *values, size_t rows,
                         cr_error *err);
    /* Called several times a second. True ends the advance early, on all ranks at the same step. */
    bool (*progress)(void *context, double t);
} cr_observer;

typedef struct {
    double t;
    int64_t steps;  /* taken by the last advance: fewer than asked if it was halted or interrupted */
    int64_t spikes; /* reported since the last load */
    int64_t events; /* routed since the last load */
    int64_t cells, segments, tiles;
    int64_t gids;   /* of this rank's sources; `cells` counts stimulators too */
    int32_t window; /* steps between two routings */
    int32_t kernels;
    int32_t compilations; /* by the last load; 0 if the cache had everything */
    bool plan_reused;     /* by the last load */
    size_t host_bytes, device_bytes;
    /* Of the last load, and of the advances and collects since. */
    double plan_seconds, compile_seconds, upload_seconds, run_seconds, exchange_seconds, collect_seconds;
} cr_engine_stats;

typedef struct cr_engine cr_engine;

/* Fails, saying what is missing, if the device cannot be had. */
cr_status cr_engine_create(const cr_engine_options *options, cr_engine **out, cr_error *err);

/* Finds what would make that fail, as far as can be without starting CUDA. */
cr_status cr_engine_check_device(const cr_engine_options *options, cr_error *err);
void cr_engine_destroy(cr_engine *engine); /* accepts NULL */

/* Frees the model's state, and keeps the plan and the kernels for the next load. Accepts NULL. */
void cr_engine_unload(cr_engine *engine);

/* Validates, plans, compiles and uploads. Whatever cannot be run is refused here. `model` is not changed, and
 * is borrowed until the next load. If its structure equals that of the last one, which may have been
 * destroyed, the plan and the device's buffers are used again. */
cr_status cr_engine_load(cr_engine *engine, const cr_model *model, cr_error *err);

/* What a driver will do with a model. */
typedef struct {
    const cr_ref *driven; /* variables that are open to cr_engine_poke in all their instances */
    int32_t driven_count;
    bool pauses;   /* it calls cr_engine_advance_into */
    bool is_brief; /* it takes so few steps that new kernels would not pay for their compilation */
} cr_intent;

cr_status cr_engine_load_for(cr_engine *engine, const cr_model *model, cr_intent intent, cr_error *err);

/* Takes `steps` steps, of which the first may have been begun. `observer` may be NULL. After a failure only
 * load and destroy may be called. */
cr_status cr_engine_advance(cr_engine *engine, int64_t steps, const cr_observer *observer, cr_error *err);

/* Points within a step: after its events have been delivered, and after its voltages and plays. */
typedef enum { CR_BETWEEN_STEPS, CR_BEFORE_CURRENTS, CR_BEFORE_STATES } cr_pause;

/* Begins a step, or goes on within one, and pauses. It does not if a detector halts the run. A model that is
 * collected at a pause has the time at which the step began. */
cr_status cr_engine_advance_into(cr_engine *engine, cr_pause pause, const cr_observer *observer,
                                 cr_error *err);
cr_pause cr_engine_pause(const cr_engine *engine);

/* Where the device keeps a value of the loaded model. */
typedef struct {
    int64_t offset;
    bool exists;      /* if not, the run does not change the value */
    bool is_writable; /* a new value there takes effect */
} cr_place;

cr_place cr_engine_locate(const cr_engine *engine, cr_ref ref);
bool cr_engine_can_drive(const cr_engine *engine,
                         cr_ref ref); /* it is not writable, but would be if driven */
int64_t cr_engine_locate_sample(const cr_engine *engine, int32_t sampler, int32_t sample);
bool cr_engine_writes_global(const cr_engine *engine, const char *name);

/* Read and write the values at such offsets, after an advance. */
cr_status cr_engine_peek(cr_engine *engine, const int64_t *offsets, size_t count, double *out, cr_error *err);
cr_status cr_engine_poke(cr_engine *engine, const int64_t *offsets, size_t count, const double *values,
                         cr_error *err);

/* Writes the present state into the loaded model: t, step, voltages, fields, written globals, scalars,
 * weights, detector flags, events, cursors, samples and opaque data. The engine can go on afterwards. */
cr_status cr_engine_collect(cr_engine *engine, cr_model *model, cr_error *err);

/* Does to `model` what finitialize(v) does, or finitialize() if `v` is NaN; spikes at time 0 go to the
 * observer. Load the model afterwards. */
cr_status cr_engine_initialise(cr_engine *engine, cr_model *model, double v, const cr_observer *observer,
                               cr_error *err);

/* cr_engine_load and cr_engine_initialise for replicas, which cannot have an exchange. `replicas` is borrowed
 * during the call. The result of the initialisation stays in the engine, to be read with a cr_collector. */
cr_status cr_engine_load_replicas(cr_engine *engine, const cr_model *model, const cr_replicas *replicas,
                                  cr_error *err);
cr_status cr_engine_initialise_replicas(cr_engine *engine, cr_model *model, const cr_replicas *replicas,
                                        double v, const cr_observer *observer, cr_error *err);

/* Tells of each isolated replica that a fault has ended, at `time` (ms). Its later results mean nothing. */
typedef cr_status cr_fault_visitor(void *context, int32_t replica, double time, const char *message,
                                   cr_error *err);
cr_status cr_engine_list_faults(const cr_engine *engine, cr_fault_visitor *visit, void *context,
                                cr_error *err);

/* An observer may call this to spare a replica the rest of the advance. */
cr_status cr_engine_retire_replica(cr_engine *engine, int32_t replica, cr_error *err);

/* Returns how many of the `count` copies of a model should make up one replica. A replica has whole tiles, so
 * a small model needs several copies to fill them. */
int32_t cr_engine_copies_per_replica(const cr_engine *engine, const cr_model *model, int32_t count);

/* Collects one replica at a time. The engine must be left alone while it is open. */
typedef struct cr_collector cr_collector;

cr_status cr_collector_open(cr_engine *engine, cr_collector **out, cr_error *err);
void cr_collector_close(cr_collector *collector); /* accepts NULL */

/* Writes only what a run can change, so `model` must hold that replica's parameters. */
cr_status cr_collector_take(cr_collector *collector, int32_t replica, cr_model *model, cr_error *err);

cr_engine_stats cr_engine_statistics(const cr_engine *engine);

/* Prints the loaded plan: tiles, window, memory, and each kernel's mechanisms and use of the device. */
void cr_engine_describe(const cr_engine *engine, FILE *out);

/* The number of steps that psolve takes from t to tstop. */
int64_t cr_steps_until(double t, double tstop, double dt);

/* The time after `steps` steps from t (ms). NEURON adds half a step twice in each, and so do the kernels;
 * t + steps * dt would round differently. */
static inline double cr_time_after(double t, double dt, int64_t steps)
{
    for (int64_t k = 0; k < 2 * steps; k++)
        t += .5 * dt;
    return t;
}

/* Warns that a mechanism's draws from scop_random will agree with NEURON's only statistically. */
void cr_warn_of_shared_stream(const char *mechanism);

/* Translates the MOD text and compiles all its code for `device`, which need not be present. */
cr_status cr_mechanism_check(const char *mod_text, const char *mod_path, cr_device device, cr_error *err);

/* A mechanism's loops in a step on the CPU. */
typedef struct {
    int count, scalar_count;
    char text[2048]; /* a line for each that is not all vector code, with the reason */
} cr_loop_report;

/* Assumes that every RANGE variable differs between instances, and that nothing else points to one. */
cr_status cr_mechanism_loops(const char *mod_text, const char *mod_path, cr_loop_report *out, cr_error *err);
