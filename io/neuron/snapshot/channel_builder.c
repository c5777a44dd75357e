/* The MOD text of a KSChan, block by block. The put_ functions append to it; a_, b_, x_ and y_ are its
 * LOCALs. */
#include "io/neuron/snapshot/channel_builder.h"

#include "coreengine/base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    const KSChan *channel;
    cr_arena *arena;
    cr_list text, numbers, vectors;
    bool unknown; /* a rate function is missing or of an unknown class */
} writer;

static const KSChan *channel_of(int type)
{
    const std_vector *all = nrn.kschan_channels ? *nrn.kschan_channels : NULL;
    return all && (size_t)type < NRN_COUNT(*all, void *) ? NRN_AT(*all, KSChan *, type) : NULL;
}

bool cr_is_built_channel(int type)
{
    return channel_of(type) != NULL;
}

__attribute__((format(printf, 2, 3))) static void put(writer *self, const char *format, ...)
{
    char line[1024]; /* names are at most 100 characters long */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    cr_list_append(&self->text, self->arena, line, strlen(line), 1);
}

/* Appends to the array `numbers`, and returns the index of the first value there. */
static int add_numbers(writer *self, const double *values, size_t count)
{
    int first = (int)self->numbers.count;
    cr_list_append(&self->numbers, self->arena, values, count, sizeof *values);
    return first;
}

static int add_number(writer *self, double value)
{
    return add_numbers(self, &value, 1);
}

static int add_parameters(writer *self, const KSChanFunction *function, size_t count)
{
    const IvocVect *values = function ? function->gp_ : NULL;
    self->unknown |= !values || NRN_VECTOR_SIZE(values) < count;
    CR_APPEND(&self->vectors, self->arena, const IvocVect *, values);
    return !values || self->unknown ? 0 : add_numbers(self, NRN_VECTOR_DATA(values), count);
}

/* Sets `result` by linear interpolation in the `count` numbers from index `first`. The two at index `range`
 * are the lowest voltage and 1 / spacing. */
static void put_interpolation(writer *self, const char *result, int range, int first, int count)
{
    put(self, "    x_ = (v - numbers[%d]) * numbers[%d]\n", range, range + 1);
    put(self, "    if (!(x_ > 0)) { x_ = 0 }\n    if (x_ > %d) { x_ = %d }\n", count - 1, count - 1);
    put(self, "    y_ = floor(x_)\n    x_ = x_ - y_\n    y_ = y_ + %d\n", first);
    put(self, "    %s = numbers[y_] + (numbers[y_ + 1] - numbers[y_]) * x_\n", result);
}

static void put_table_function(writer *self, const char *result, const KSChanFunction *function)
{
    size_t count = function->gp_ ? NRN_VECTOR_SIZE(function->gp_) : 0;
    int range = add_numbers(self, (double[]){function->vmin_, function->dvinv_}, 2);
    self->unknown |= count == 0;
    put_interpolation(self, result, range, add_parameters(self, function, count), (int)count);
    add_number(self, 0); /* interpolation at the last point reads one further, with weight 0 */
}

/* Borg-Graham's form gives a steady state and a time constant from the same numbers. */
static void put_borg_graham(writer *self, const char *steady, const char *tau, const KSChanFunction *function)
{
    int c = add_parameters(self, function, 5),
        e_over_k = add_number(self, .001 * 1.602176634e-19 / 1.380649e-23);
    put(self, "    x_ = numbers[%d] / (273.15 + celsius) * numbers[%d] * (v - numbers[%d])\n", e_over_k,
        c + 2, c + 1);
    put(self, "    y_ = numbers[%d] * exp(numbers[%d] * x_)\n", c, c + 3);
    put(self, "    x_ = 1 / (y_ + numbers[%d] * exp((numbers[%d] - 1) * x_))\n", c, c + 3);
    if (steady)
        put(self, "    %s = y_ * x_\n", steady);
    if (tau)
        put(self, "    %s = x_ + numbers[%d]\n", tau, c + 4);
}

static bool is_kind(const KSChanFunction *function, const char *kind)
{
    return function && strcmp(cr_neuron_class_name(function->vptr), kind) == 0;
}

static void put_function(writer *self, const char *result, const KSChanFunction *function)
{
    if (is_kind(function, "KSChanFunction")) {
        put(self, "    %s = 1\n", result);
    } else if (is_kind(function, "KSChanConst")) {
        put(self, "    %s = numbers[%d]\n", result, add_parameters(self, function, 1));
    } else if (is_kind(function, "KSChanTable")) {
        put_table_function(self, result, function);
    } else if (is_kind(function, "KSChanBGinf")) {
        put_borg_graham(self, result, NULL, function);
    } else if (is_kind(function, "KSChanBGtau")) {
        put_borg_graham(self, NULL, result, function);
    } else {
        int c = add_parameters(self, function, 3);
        put(self, "    x_ = numbers[%d] * (v - numbers[%d])\n", c + 1, c + 2);
        if (is_kind(function, "KSChanExp")) {
            put(self, "    %s = numbers[%d] * exp(x_)\n", result, c);
        } else if (is_kind(function, "KSChanSigmoid")) {
            put(self, "    %s = numbers[%d] / (1 + exp(x_))\n", result, c);
        } else {
            self->unknown |= !is_kind(function, "KSChanLinoid");
            put(self, "    if (fabs(x_) > 1e-6) { %s = numbers[%d] * x_ / (1 - exp(-x_)) }\n", result, c);
            put(self, "    else { %s = numbers[%d] * (1 + x_ / 2) }\n", result, c);
        }
    }
}

static void put_power(writer *self, const char *name, int power)
{
    if (power == 4)
        put(self, "((%s * %s) * (%s * %s))", name, name, name, name);
    else if (power < 1 || power > 4)
        put(self, "pow(%s, %d)", name, power);
    for (int k = 0; power < 4 && k < power; k++)
        put(self, "%s%s%s", k ? " * " : "(", name, k + 1 == power ? ")" : "");
}

static int ion_length(const Symbol *ion)
{
    return (int)(strlen(ion->name) - strlen("_ion"));
}

/* Sets a_ and b_ to the forward and backward rates (`form` is NRN_KS_RATES), or to the steady state and the
 * time constant (NRN_KS_INF_TAU). */
static void put_transition(writer *self, const KSTransition *transition, int form)
{
    if (transition->type_ >= NRN_KS_LIGAND_OUTSIDE) {
        const Symbol *ligand = self->channel->ligands_[transition->ligand_index_];
        put(self, "    x_ = %.*s%c\n    a_ = ", ion_length(ligand), ligand->name,
            transition->type_ == NRN_KS_LIGAND_OUTSIDE ? 'o' : 'i');
        put_power(self, "x_", transition->stoichiom_);
        put(self, " * numbers[%d]\n", add_parameters(self, transition->f0, 1));
        put(self, "    b_ = numbers[%d]\n", add_parameters(self, transition->f1, 1));
        return;
    }
    if (is_kind(transition->f0, "KSChanBGinf") && is_kind(transition->f1, "KSChanBGtau")) {
        put_borg_graham(self, "a_", "b_", transition->f0);
    } else {
        put_function(self, "a_", transition->f0);
        put_function(self, "b_", transition->f1);
    }
    if (transition->type_ != form && form == NRN_KS_RATES)
        put(self, "    x_ = a_\n    a_ = x_ / b_\n    b_ = (1 - x_) / b_\n");
    else if (transition->type_ != form)
        put(self, "    b_ = 1 / (a_ + b_)\n    a_ = a_ * b_\n");
}

/* Sets a_ and b_ from NEURON's tables of the steady state and of 1 - exp(-dt / tau). */
static void put_table(writer *self, const KSTransition *transition)
{
    int count = transition->size1_ + 1;
    int range = add_numbers(self, (double[]){self->channel->vmin_, self->channel->dvinv_}, 2);
    for (int k = 0; k < 2; k++) {
        put_interpolation(self, k ? "b_" : "a_", range,
                          add_numbers(self, k ? transition->tautab_ : transition->inftab_, (size_t)count),
                          count);
        add_number(self, 0);
    }
}

static void put_gates(writer *self)
{
    const KSChan *channel = self->channel;
    put(self, "PROCEDURE gates_() {\n    LOCAL a_, b_, x_, y_\n");
    for (int k = 0; k < channel->nhhstate_; k++) {
        if (channel->usetable_) {
            put_table(self, &channel->trans_[k]);
        } else {
            put_transition(self, &channel->trans_[k], NRN_KS_INF_TAU);
            put(self, "    b_ = 1 - exp(-dt / b_)\n");
        }
        put(self, "    " CR_BUILT_STATE " = " CR_BUILT_STATE " + (a_ - " CR_BUILT_STATE ") * b_\n", k, k, k);
    }
    put(self, "}\n");
}

static void put_scheme(writer *self)
{
    const KSChan *channel = self->channel;
    put(self, "KINETIC scheme_ {\n    LOCAL a_, b_, x_, y_\n");
    for (int k = channel->ivkstrans_; k < channel->ntrans_; k++) {
        const KSTransition *transition = &channel->trans_[k];
        put_transition(self, transition, NRN_KS_RATES);
        put(self, "    ~ " CR_BUILT_STATE " <-> " CR_BUILT_STATE " (a_, b_)\n", transition->src_,
            transition->target_);
    }
    put(self, "}\n");
}

static bool has_scheme(const KSChan *channel)
{
    return channel->ivkstrans_ < channel->ntrans_;
}

static void put_initial(writer *self)
{
    const KSChan *channel = self->channel;
    put(self, "INITIAL {\n    LOCAL a_, b_, x_, y_\n");
    for (int k = 0; k < channel->ngate_; k++)
        put(self, "    " CR_BUILT_STATE " = 1\n", channel->gc_[k].sindex_);
    for (int k = 0; k < channel->nhhstate_; k++) {
        put_transition(self, &channel->trans_[k], NRN_KS_INF_TAU);
        put(self, "    " CR_BUILT_STATE " = a_\n", k);
    }
    put(self, "%s}\n", has_scheme(channel) ? "    SOLVE scheme_ STEADYSTATE sparse\n" : "");
}

static void put_conductance(writer *self)
{
    const KSChan *channel = self->channel;
    put(self, "    g = 1\n");
    for (const KSGateComplex *gate = channel->gc_; gate && gate < channel->gc_ + channel->ngate_; gate++) {
        put(self, "    x_ = 0");
        for (int k = gate->sindex_; k < gate->sindex_ + gate->nstate_; k++)
            put(self, " + " CR_BUILT_STATE " * numbers[%d]", k, add_number(self, channel->state_[k].f_));
        put(self, "\n    g = g * ");
        put_power(self, "x_", gate->power_);
        put(self, "\n");
    }
    put(self, "    g = gmax * g\n");
}

static void put_breakpoint(writer *self)
{
    const KSChan *channel = self->channel;
    put(self, "BREAKPOINT {\n    LOCAL x_\n%s%s", channel->nhhstate_ ? "    SOLVE gates_\n" : "",
        has_scheme(channel) ? "    SOLVE scheme_ METHOD sparse\n" : "");
    put_conductance(self);
    if (!channel->ion_sym_) {
        put(self, "    CONDUCTANCE g\n    i = g * (v - e)\n}\n");
        return;
    }
    int length = ion_length(channel->ion_sym_);
    const char *ion = channel->ion_sym_->name;
    if (channel->cond_model_ == NRN_KS_GHK)
        put(self, "    i = g * nrn_ghk(v, %.*si, %.*so, numbers[%d])%s\n", length, ion, length, ion,
            add_number(self, nrn.nrn_ion_charge(channel->ion_sym_)), channel->is_point_ ? " * 1e6" : "");
    else
        put(self, "    CONDUCTANCE g USEION %.*s\n    i = g * (v - e%.*s)\n", length, ion, length, ion);
    put(self, "    i%.*s = i\n}\n", length, ion);
}

/* The conducted ion for k = -1, and otherwise ligand k. NULL for a ligand that is also the conducted ion. */
static const Symbol *ion_at(const KSChan *channel, int k)
{
    return k < 0                                       ? channel->ion_sym_
           : channel->ligands_[k] == channel->ion_sym_ ? NULL
                                                       : channel->ligands_[k];
}

static void put_declarations(writer *self, const char *name)
{
    const KSChan *channel = self->channel;
    put(self, "NEURON {\n    %s %s\n    THREADSAFE\n", channel->is_point_ ? "POINT_PROCESS" : "SUFFIX", name);
    put(self, "    RANGE gmax, g, i%s\n", channel->ion_sym_ ? "" : ", e\n    NONSPECIFIC_CURRENT i");
    for (int k = -1; k < channel->nligand_; k++) {
        const Symbol *ion = ion_at(channel, k);
        if (!ion)
            continue;
        int n = ion_length(ion);
        put(self, "    USEION %.*s READ %.*si, %.*so", n, ion->name, n, ion->name, n, ion->name);
        if (k < 0)
            put(self, ", e%.*s WRITE i%.*s", n, ion->name, n, ion->name);
        put(self, "\n");
    }
    put(self, "}\nPARAMETER { gmax %s}\nASSIGNED { v dt celsius g i }\nSTATE {",
        channel->ion_sym_ ? "" : "e ");
    for (int k = 0; k < channel->nstate_; k++)
        put(self, " " CR_BUILT_STATE, k);
    put(self, " }\n");
}

static bool is_plain_name(const char *name)
{
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) || name[length] == '_')
        length++;
    return !name[length] && length <= 100 && isalpha((unsigned char)name[0]);
}

static cr_status check(const KSChan *channel, int type, const char *name, cr_error *err)
{
    if (channel->mechtype_ != type || channel->nstate_ != channel->nhhstate_ + channel->nksstate_)
        return cr_neuron_mismatch(err, "the channel builder's channels");
    bool plain = is_plain_name(name) && (!channel->ion_sym_ || is_plain_name(channel->ion_sym_->name));
    for (int k = 0; k < channel->nligand_; k++)
        plain = plain && is_plain_name(channel->ligands_[k]->name);
    if (!plain)
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "the built channel %s or one of its ions has a name that NMODL does not allow",
                            name);
    if (channel->is_single_)
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "the built channel %s allows single channels, which corerun cannot run", name);
    return CR_OK;
}

cr_status cr_built_channel_describe(int type, cr_arena *arena, cr_built_channel *out, cr_error *err)
{
    const KSChan *channel = channel_of(type);
    const char *name = cr_neuron_type_at(type)->sym->name;
    CR_TRY(check(channel, type, name, err));
    writer self = {.channel = channel, .arena = arena};
    add_number(&self, 0); /* an array cannot be empty */
    put_declarations(&self, name);
    put_initial(&self);
    put_breakpoint(&self);
    put_gates(&self);
    if (has_scheme(channel))
        put_scheme(&self);
    put(&self, "PARAMETER { numbers[%zu] }\n", self.numbers.count);
    CR_APPEND(&self.text, arena, char, 0);
    if (self.unknown)
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "a transition of the built channel %s lacks a rate, or has an unknown kind",
                            name);
    *out = (cr_built_channel){.text = self.text.items,
                              .numbers = {cr_text_format(arena, "numbers_%s", name),
                                          (int32_t)self.numbers.count, self.numbers.items},
                              .vectors = self.vectors,
                              .first_state = NRN_KS_FIRST_STATE(channel),
                              .state_count = channel->nstate_};
    return cr_arena_check(arena, "a built channel", err);
}
