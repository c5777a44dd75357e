/* Random123 streams, and the streams that stand in for scop_random. */
#include "io/neuron/snapshot/snapshot_impl.h"

#include "mechanisms/random.h"

#include <string.h>

void cr_snapshot_set_script_index(bool seed_imposed, uint32_t index)
{
    cr_process.seed_imposed = seed_imposed;
    cr_process.script_index = index;
}

static bool is_block_of(const nrnran123_State *live, uint32_t global_index)
{
    philox4x32_ctr_t block = cr_random_block(global_index, live->c[2], live->c[3], live->c[1], live->c[0]);
    return memcmp(block.v, live->r, sizeof live->r) == 0;
}

void cr_read_stream(const nrnran123_State *live, double *state, double *block, size_t stride)
{
    state[CR_RANDOM_ID1 * stride] = live->c[2];
    state[CR_RANDOM_ID2 * stride] = live->c[3];
    state[CR_RANDOM_ID3 * stride] = live->c[1];
    state[CR_RANDOM_POSITION * stride] = 4.0 * live->c[0] + live->which_;
    uint32_t index = nrn.nrnran123_get_globalindex();
    if (is_block_of(live, index) || (cr_process.seed_imposed && is_block_of(live, cr_process.script_index)))
        return;
    cr_random_keep_block(cr_stream_at(state, (cr_offset)stride, block, (cr_offset)stride, index), live->r);
}

void cr_write_stream(nrnran123_State *live, const double *state, const double *block, size_t stride)
{
    double position = state[CR_RANDOM_POSITION * stride];
    nrn.nrnran123_setids(live, (uint32_t)state[CR_RANDOM_ID1 * stride],
                         (uint32_t)state[CR_RANDOM_ID2 * stride], (uint32_t)state[CR_RANDOM_ID3 * stride]);
    nrn.nrnran123_setseq(live, position);
    for (size_t k = 0; cr_random_is_stale(position) && k < CR_RANDOM_BLOCK_WORDS; k++)
        live->r[k] = (uint32_t)block[k * stride];
}

/* 52 bits from the next numbers of NEURON's one scop_random generator, so that set_seed has its effect. The
 * generator's state is put back; it is advanced only after a run that has drawn. */
static double peek_scop_seed(void)
{
    uint32_t state = nrn.scoprand_value ? *nrn.scoprand_value : 0;
    double low = floor(nrn.scop_random() * UINT32_MAX), high = floor(nrn.scop_random() * 0x1p20);
    if (nrn.scoprand_value)
        *nrn.scoprand_value = state;
    return low + 0x1p32 * high;
}

/* Under use_mcell_ran4 the state is a counter, which set_seed sets. A small step would make one seed's second
 * run the next seed's first. Multiples of 2^32 over the golden ratio stay as far from each other as can be.
 */
static void advance_scop_generator(void)
{
    nrn.scop_random();
    if (nrn.scoprand_value)
        *nrn.scoprand_value += 0x9e3779b8U;
}

/* Whether the snapshot seeds the streams for scop_random. In a model that is to be run elsewhere, or copied,
 * the engine does, from _scop_seed. */
static bool seeds_scop_streams(const cr_snapshot *snapshot)
{
    return isfinite(snapshot->until);
}

cr_field cr_stream_field(const cr_snapshot *snapshot, const nmodl_variable *variable)
{
    if (variable->scope == NMODL_SCOP_STREAM && !seeds_scop_streams(snapshot))
        return (cr_field){"_scop_seed", 1};
    if (variable->scope == NMODL_SCOP_STREAM || variable->is_random || variable->is_block)
        return (cr_field){variable->name, variable->length};
    return (cr_field){0};
}

static void seed_scop_streams(const cr_snapshot *snapshot, const cr_live_mechanism *live, size_t count,
                              double *data)
{
    double seed = peek_scop_seed();
    for (size_t i = 0; i < count; i++) {
        if (!seeds_scop_streams(snapshot)) {
            data[i] = seed;
            continue;
        }
        data[CR_RANDOM_ID1 * count + i] = (double)i;
        data[CR_RANDOM_ID2 * count + i] =
            (uint32_t)*nrn.nrnmpi_myid * (uint32_t)*nrn.n_memb_func + (uint32_t)live->type->number;
        data[CR_RANDOM_ID3 * count + i] = seed;
    }
}

static nrnran123_State *stream_at(const cr_live_mechanism *live, size_t instance, int variable)
{
    return live->pdata[instance][live->type->random_dparams[variable]].m_container;
}

/* Only a NetStim of NEURON 8 can lack its stream. It then draws from the shared one, if it has noise. */
cr_status cr_read_streams(const cr_snapshot *snapshot, const cr_live_mechanism *live, cr_mechanism *mechanism,
                          cr_error *err)
{
    const nmodl_info *info = live->type->info;
    size_t count = (size_t)mechanism->count;
    for (int v = 0; v < info->variable_count; v++) {
        const nmodl_variable *variable = &info->variables[v];
        if (variable->scope == NMODL_SCOP_STREAM)
            seed_scop_streams(snapshot, live, count,
                              cr_columns_of(mechanism, cr_stream_field(snapshot, variable).name));
        if (!variable->is_random)
            continue;
        double *states = cr_columns_of(mechanism, variable->name),
               *blocks = cr_columns_of(mechanism, variable[1].name);
        for (size_t i = 0; i < count; i++)
            if (stream_at(live, i, v))
                cr_read_stream(stream_at(live, i, v), states + i, blocks + i, count);
            else if (cr_columns_of(mechanism, "noise")[i] != 0)
                return cr_error_set(
                    err, CR_ERR_UNSUPPORTED,
                    "some NetStims with noise have had noiseFromRandom123, and others have not");
    }
    return CR_OK;
}

static bool has_drawn(size_t count, const double *data)
{
    for (size_t i = 0; i < count; i++)
        if (data[CR_RANDOM_POSITION * count + i] > 0)
            return true;
    return false;
}

const char *cr_write_streams(const cr_snapshot *snapshot)
{
    const char *drew = NULL;
    for (int32_t m = 0; m < snapshot->model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &snapshot->model->mechanisms[m];
        const cr_live_mechanism *live = &snapshot->mechanisms[m];
        const nmodl_info *info = live->type->info;
        size_t count = (size_t)mechanism->count;
        for (int v = 0; info && v < info->variable_count; v++) {
            const nmodl_variable *variable = &info->variables[v];
            if (variable->scope == NMODL_SCOP_STREAM && !drew &&
                has_drawn(count, cr_columns_of(mechanism, variable->name)))
                drew = mechanism->name;
            if (!variable->is_random)
                continue;
            const double *states = cr_columns_of(mechanism, variable->name),
                         *blocks = cr_columns_of(mechanism, variable[1].name);
            for (size_t i = 0; i < count; i++)
                if (stream_at(live, i, v))
                    cr_write_stream(stream_at(live, i, v), states + i, blocks + i, count);
        }
    }
    if (drew)
        advance_scop_generator();
    return drew;
}
