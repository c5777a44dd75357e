/* Lays out a point process for the CPU's vector loops; cr_site_group in kernel/layout.h has the picture. */
#include "coreengine/plan/builder.h"

#include <string.h>

/* A node with more instances has several sites, which bounds the padding. */
enum { MAX_SITE_SIZE = 8 };

static int32_t node_of(const cr_builder *b, int32_t m, int32_t instance)
{
    return b->plan->node_slot[b->model->mechanisms[m].node[instance]];
}

/* Sorts the tile's instances by node into b->keys, and leaves in b->counts where each node's end. */
static void sort_by_node(cr_builder *b, int32_t m)
{
    const int32_t *instances = cr_bucket(b->plan->placements[m].by_tile, b->index);
    for (int32_t k = 0; k < b->ranges[m].count; k++)
        b->counts[node_of(b, m, instances[k])]++;
    for (int32_t node = 0, first = 0; node < b->tile.node_count; node++) {
        int32_t count = b->counts[node];
        b->counts[node] = first;
        first += count;
    }
    for (int32_t k = 0; k < b->ranges[m].count; k++)
        b->keys[b->counts[node_of(b, m, instances[k])]++] = instances[k];
}

/* Goes through the sites by node, and gives each the next number for its size. If `sites` is not NULL, it
 * gets each one's node and its first instance in b->keys. */
static void number_sites(const cr_builder *b, int32_t next[MAX_SITE_SIZE + 1], cr_site *sites)
{
    for (int32_t node = 0, first = 0; node < b->tile.node_count; node++) {
        while (first < b->counts[node]) {
            int32_t size = b->counts[node] - first < MAX_SITE_SIZE ? b->counts[node] - first : MAX_SITE_SIZE;
            if (sites)
                sites[next[size]] = (cr_site){first, node};
            next[size]++;
            first += size;
        }
    }
}

/* Returns the number of instances with their padding. */
static int64_t fill_groups(cr_builder *b, int32_t m, const cr_site *sites, cr_site_group *groups)
{
    int32_t site_count = b->ranges[m].site_count;
    int64_t first = 0;
    for (int32_t site = 0; site < site_count && first <= INT32_MAX / 2; site += CR_VECTOR) {
        cr_site_group *group = &groups[site / CR_VECTOR];
        *group = (cr_site_group){.first = (int32_t)first, .consecutive = true};
        for (int32_t lane = 0; lane < CR_VECTOR; lane++) {
            bool is_padding = site + lane >= site_count; /* which reads ions too, so it takes a site's node */
            cr_site own = sites[is_padding ? site : site + lane];
            int32_t left = is_padding ? 0 : b->counts[own.node] - own.first;
            group->nodes[lane] = own.node;
            group->sizes[lane] = left < MAX_SITE_SIZE ? left : MAX_SITE_SIZE;
            group->consecutive &= own.node == group->nodes[0] + lane;
            for (int32_t k = 0; k < group->sizes[lane]; k++)
                b->plan->placements[m].slot[b->keys[own.first + k]] = group->first + k * CR_VECTOR + lane;
        }
        first += (int64_t)CR_VECTOR * group->sizes[0];
    }
    return first;
}

void cr_build_site_groups(cr_builder *b, int32_t m)
{
    cr_range *range = &b->ranges[m];
    int32_t next[MAX_SITE_SIZE + 1] = {0};
    sort_by_node(b, m);
    number_sites(b, next, NULL);
    for (int32_t size = MAX_SITE_SIZE; size > 0; size--) {
        int32_t count = next[size];
        next[size] = range->site_count;
        range->site_count += count;
    }
    range->run_count = (range->site_count + CR_VECTOR - 1) / CR_VECTOR;
    cr_builder_table(b, &range->sites, (size_t)range->site_count, sizeof(cr_site));
    cr_site_group *groups = cr_builder_table(b, &range->runs, (size_t)range->run_count, sizeof *groups);
    if (groups) {
        cr_site *sites = cr_builder_table_at(b, range->sites);
        number_sites(b, next, sites);
        int64_t stride = fill_groups(b, m, sites, groups);
        b->failed |= stride > INT32_MAX / 2;
        range->stride = b->failed ? 0 : (int32_t)stride;
    }
    memset(b->counts, 0, (size_t)b->tile.node_count * sizeof *b->counts);
    int32_t *nodes = cr_builder_table(b, &range->nodes, (size_t)range->stride, sizeof *nodes);
    groups = cr_builder_table_at(b, range->runs);
    for (int32_t g = 0; nodes && g < range->run_count; g++)
        for (int32_t k = 0; k < groups[g].sizes[0]; k++)
            memcpy(&nodes[groups[g].first + k * CR_VECTOR], groups[g].nodes, sizeof groups[g].nodes);
    range->site_scale = cr_builder_replica_shared(b, range->site_count);
}
