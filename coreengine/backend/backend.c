/* What all back ends have in common: buffers, and the grouping of tiles into launches. */
#include "coreengine/backend/backend.h"

cr_status cr_buffer_reserve(cr_backend *backend, cr_buffer *buffer, size_t bytes, size_t keep, cr_error *err)
{
    bytes = bytes ? bytes : 1;
    if (bytes <= buffer->bytes && !buffer->borrowed)
        return CR_OK;
    if (!keep)
        cr_buffer_release(backend, buffer);
    cr_buffer grown = {.bytes = bytes};
    CR_TRY(backend->allocate(backend, bytes, &grown.address, err));
    backend->bytes += bytes;
    cr_status status = keep ? backend->copy(backend, grown.address, buffer->address, keep, err) : CR_OK;
    cr_buffer_release(backend, buffer);
    *buffer = grown;
    return status;
}

cr_status cr_buffer_fill(cr_backend *backend, cr_buffer *buffer, const void *items, size_t bytes,
                         cr_error *err)
{
    CR_TRY(cr_buffer_reserve(backend, buffer, bytes, 0, err));
    return bytes ? backend->write(backend, buffer->address, items, bytes, err) : CR_OK;
}

cr_status cr_buffer_mirror(cr_backend *backend, cr_buffer *buffer, const void *items, size_t bytes,
                           cr_error *err)
{
    if (!backend->shares_memory)
        return cr_buffer_fill(backend, buffer, items, bytes, err);
    cr_buffer_release(backend, buffer);
    *buffer = (cr_buffer){(void *)items, bytes, true};
    return CR_OK;
}

cr_status cr_buffer_view(cr_backend *backend, const cr_buffer *buffer, size_t bytes, cr_arena *arena,
                         void **view, cr_error *err)
{
    *view = backend->shares_memory ? buffer->address : cr_arena_alloc(arena, bytes, 1);
    CR_TRY(cr_arena_check(arena, "a copy of the GPU's data", err));
    return backend->shares_memory || !bytes ? CR_OK
                                            : backend->read(backend, *view, buffer->address, bytes, err);
}

void cr_buffer_release(cr_backend *backend, cr_buffer *buffer)
{
    if (buffer->address && !buffer->borrowed) {
        backend->release(backend, buffer->address);
        backend->bytes -= buffer->bytes;
    }
    *buffer = (cr_buffer){0};
}

/* The lanes that a tile can keep busy. Solving for layers is most of a step, and a round of that takes at
 * most a third of a cable's nodes. */
static int32_t items_at_once(const cr_model *model, const cr_bindings *bindings, const cr_plan *plan,
                             int32_t tile)
{
    const cr_layers *layers = cr_plan_layers(plan, bindings, tile);
    int32_t most = cr_plan_tile(plan, tile)->node_count;
    if (layers && layers->solved)
        return most / 3;
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        int32_t instances = cr_plan_range(plan, tile, m)->count;
        most = instances > most ? instances : most;
    }
    return most;
}

/* Groups the tiles into launches. All blocks of a launch get the largest tile's workspace. Tiles come roughly
 * from the largest down, so they are grouped from the end, and a group is closed when the next tile would
 * cost the rest their occupancy. */
cr_tile_groups cr_group_tiles(const cr_backend *backend, const cr_model *model, const cr_bindings *bindings,
                              const cr_plan *plan, int32_t replicas)
{
    cr_tile_groups groups = {0};
    cr_tile_group *group = NULL;
    bool resident = true;
    for (int32_t index = plan->tile_count - 1; index >= 0; index--) {
        const cr_tile *tile = cr_plan_tile(plan, index);
        resident &=
            cr_workspace_size(model, tile, true) * (int64_t)sizeof(double) <= backend->shared_per_block;
        int64_t workspace = cr_workspace_size(model, tile, resident);
        bool wasteful =
            group && backend->request.lanes && groups.count < CR_MAX_GROUPS - 1 &&
            workspace * (int64_t)sizeof(double) > plan->request.wide_tile_bytes &&
            workspace > 2 * cr_workspace_size(
                                model,
                                cr_plan_tile(plan, (group->first_tile + group->tile_count / 2) / replicas),
                                resident) &&
            workspace * (int64_t)sizeof(double) * group->tile_count > backend->shared_in_all;
        if (!group || resident != group->resident || wasteful) {
            group = &groups.of[groups.count++];
            group->resident = resident;
        }
        group->first_tile = index * replicas;
        group->tile_count += replicas;
        group->workspace = workspace > group->workspace ? workspace : group->workspace;
        int32_t items = items_at_once(model, bindings, plan, index);
        group->max_items = items > group->max_items ? items : group->max_items;
    }
    return groups;
}
