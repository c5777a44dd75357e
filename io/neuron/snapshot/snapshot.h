/* The live model: read from NEURON's memory into a cr_model, and written back after a run.
 *
 * Reading changes nothing that a script can see, so a refusal or a failed run leaves NEURON as it was. NEURON
 * must not run, and the script must not change anything, between reading and writing. Call cr_neuron_bind
 * first. */
#pragma once

#include "coreengine/base/digest.h"
#include "coreengine/engine.h"

typedef struct cr_snapshot cr_snapshot;

/* What stays in NEURON's queue because only NEURON can deliver it. Times are INFINITY if there is nothing. */
typedef struct {
    double within_step; /* the first event that acts in the middle of a step, such as a played statement */
    const char *what;   /* that event, in words */
    double after_step;  /* the first cvode.event callback, which runs once its step is over */
    void *exchange; /* the first thread's NetParEvent, if NEURON exchanges spikes between threads or ranks */
} cr_left_events;

/* Refuses a model that uses a part of NEURON that the engine lacks, such as CVode. Every read begins with
 * this. */
cr_status cr_check_features(cr_error *err);

/* What NEURON does within each step, for which the engine must pause. The second refuses a model with either.
 */
typedef struct {
    bool plays_random, calls_back; /* Random.play, and CVode.extra_scatter_gather */
} cr_step_hooks;

cr_step_hooks cr_neuron_step_hooks(void);
cr_status cr_refuse_pauses(cr_error *err);

static inline bool cr_hooks_pause(cr_step_hooks hooks)
{
    return hooks.plays_random || hooks.calls_back;
}

/* Reads the model for a run that ends by `until`, or refuses it, naming what is in the way. With `until`
 * INFINITY the model is to be run elsewhere: it has no records, and cannot be written back. */
cr_status cr_snapshot_read(double until, cr_snapshot **out, cr_error *err);

/* Like cr_snapshot_read, to go on after a callback within a psolve. NEURON's loop over a fixed number of
 * steps does not look again at dt, nor at the DEPENDs of a thread-safe file's TABLEs. */
cr_status cr_snapshot_resume(double until, cr_snapshot **out, cr_error *err);

/* Accepts NULL. If the snapshot was not written, removes the samples that it added to NEURON's Vectors. */
void cr_snapshot_destroy(cr_snapshot *snapshot);

cr_model *cr_snapshot_model(const cr_snapshot *snapshot); /* borrowed */
cr_left_events cr_snapshot_left_events(const cr_snapshot *snapshot);

/* Whether the next step would refill a TABLE in a way that only NEURON can: see table_refills.c. Adds the
 * present values of its DEPENDs to the digest. */
bool cr_snapshot_has_stale_table(const cr_snapshot *snapshot, cr_digest *depends);

/* Whether a source's spikes run a NetCon.record callback, which only NEURON can do. */
bool cr_snapshot_calls_back(const cr_snapshot *snapshot, int32_t source);

/* The model's copy of one of NEURON's doubles; the owner is CR_REF_NONE if it has none. */
cr_ref cr_snapshot_find(cr_snapshot *snapshot, const double *address);

/* The mechanism (owner) and instance (index) of a point process's hoc Object; CR_REF_NONE if it has none. */
cr_ref cr_snapshot_find_point(const cr_snapshot *snapshot, const void *object);

/* These take the spikes and samples that the engine's observer is given. Discard them before repeating an
 * advance. */
cr_status cr_snapshot_add_spikes(cr_snapshot *snapshot, const cr_spike *spikes, size_t count, cr_error *err);
void cr_snapshot_add_samples(cr_snapshot *snapshot, const double *values, size_t rows);
void cr_snapshot_discard_results(cr_snapshot *snapshot);

/* Writes the collected model, the spikes and the samples to NEURON. A failure leaves NEURON unchanged. */
cr_status cr_snapshot_write(cr_snapshot *snapshot, cr_error *err);

/* A snapshot can be held: the engine keeps the model while the script runs, and is written back later. The
 * caller must then watch what the script does, and write before anything that the functions below do not
 * cover. */

const char *cr_snapshot_why_not_held(const cr_snapshot *snapshot); /* NULL if it can be */
bool cr_snapshot_has_objects(const cr_snapshot *snapshot);         /* whether VERBATIM code holds any */
void cr_snapshot_set_holder(void (*release)(void));                /* which every later read calls first */

/* Whether reads may accept Random.play and CVode.extra_scatter_gather, for a driver that serves them. */
void cr_snapshot_allow_pauses(bool allowed);

/* How the coming steps are taken. NEURON brings hoc's t and the TABLEs of thread-safe files up to date before
 * each single step, but only once for a whole psolve. */
typedef struct {
    bool single_steps, exact;
} cr_stepping;

void cr_snapshot_set_stepping(cr_stepping stepping);

/* Gives NEURON the time and the spikes, and takes the model's events out of its queue. From then on only
 * writing leaves NEURON whole. */
void cr_snapshot_stop(cr_snapshot *snapshot, double t);

/* The samples at given times that have been taken by `t` and not appended yet: *first, and their number. */
int32_t cr_snapshot_new_samples(const cr_snapshot *snapshot, int32_t sampler, double t, int32_t *first);
void cr_snapshot_append_samples(cr_snapshot *snapshot, int32_t sampler, const double *values, int32_t count);

/* Whether the model still holds NEURON's settings, and its Vectors as far as a run up to `until` reads them.
 */
bool cr_snapshot_can_go_on(cr_snapshot *snapshot, double until);

/* After a stop: finds the next callback, and where the records stand. `scheduled` says that the script may
 * have added a callback. */
void cr_snapshot_go_on(cr_snapshot *snapshot, bool scheduled);

/* Whether the model has a copy of one of NEURON's doubles, or rests on it, and if so its ref. That is
 * CR_REF_NONE for a GLOBAL, the geometry, a delay or a threshold. */
bool cr_snapshot_depends_on(cr_snapshot *snapshot, const double *address, cr_ref *ref);
const char *cr_snapshot_global_at(const cr_snapshot *snapshot, const double *address); /* its name, or NULL */
double *cr_snapshot_scalar_address(const cr_snapshot *snapshot, int32_t scalar);
int cr_snapshot_type_of(const cr_snapshot *snapshot, int32_t mechanism); /* NEURON's number for it */
int32_t cr_snapshot_mechanism_of(const cr_snapshot *snapshot, int type); /* -1 without instances */

/* Look for, and remove, the NetParEvent in NEURON's queue, which triggers its periodic exchange of spikes. */
bool cr_neuron_exchange_is_scheduled(void);
void cr_neuron_cancel_exchange(void);

/* Queues it again, one interval after NEURON's time. Unlike nrn_spike_exchange_init this is not collective.
 */
void cr_neuron_resume_exchange(void *event);

/* Collective. Sends the spikes for other ranks that NEURON's own steps have left waiting. */
void cr_neuron_flush_exchange(void);

/* Says whether --seed has replaced the script's global index of Random123, `index`. The flag acts at once, as
 * it does on a dataset: blocks that were made with the script's index are not used up first. */
void cr_snapshot_set_script_index(bool seed_imposed, uint32_t index);
