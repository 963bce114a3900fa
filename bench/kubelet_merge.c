#include "kubelet_merge.h"

struct hint {
    unsigned nodes;
    bool preferred;
};

struct merge {
    struct hint hints[RESOURCES][1 << MAX_MERGED_NODES];
    int counts[RESOURCES];
    int resources;
    struct hint chosen[RESOURCES];
    struct hint best;
    int needed_width; /* by the resource that needs most nodes now */
};

/* The Memory Manager gives each kind of page the same hints: the sets that have enough of them all. */
static bool suffices(const struct node_counts *counts, int resource, unsigned nodes)
{
    bool is_memory = resource >= FIRST_POOL && resource < FIRST_DEVICE_REQ;

    for (int each = is_memory ? FIRST_POOL : resource; each < (is_memory ? FIRST_DEVICE_REQ : resource + 1);
         each++) {
        int64_t sum = 0;

        for (int node = 0; node < counts->machine->node_count; node++)
            sum += nodes >> node & 1 ? counts->free[node][each] : 0;
        if (sum < counts->need[each])
            return false;
    }
    return true;
}

static int least_width(const struct node_counts *counts, int resource)
{
    int least = counts->machine->node_count;

    for (unsigned nodes = 1; nodes < 1U << counts->machine->node_count; nodes++)
        if (suffices(counts, resource, nodes))
            least = MIN(least, __builtin_popcount(nodes));
    return least;
}

static void list_hints(struct merge *merge, const struct node_counts *now, const struct node_counts *idle,
                       int resource)
{
    int narrowest = least_width(idle, resource);
    int width = least_width(now, resource);
    int *count = &merge->counts[merge->resources];

    *count = 0;
    for (unsigned nodes = 1; nodes < 1U << now->machine->node_count; nodes++)
        if (suffices(now, resource, nodes))
            merge->hints[merge->resources][(*count)++] =
                (struct hint){nodes, __builtin_popcount(nodes) == narrowest};
    merge->needed_width = MAX(merge->needed_width, width);
    merge->resources++;
}

/* Lower is better. A hint that is not preferred is best at the needed width, then below it, then above. */
static int misfit(const struct merge *merge, struct hint hint)
{
    int width = __builtin_popcount(hint.nodes);

    return hint.preferred || width > merge->needed_width ? width : merge->needed_width - width;
}

static void judge(struct merge *merge)
{
    struct hint merged = merge->chosen[0];

    for (int i = 1; i < merge->resources; i++) {
        merged.preferred &= merge->chosen[i].preferred && merge->chosen[i].nodes == merge->chosen[0].nodes;
        merged.nodes &= merge->chosen[i].nodes;
    }
    if (!merged.nodes || merged.preferred < merge->best.preferred)
        return;
    int order = compare(misfit(merge, merged), misfit(merge, merge->best));
    if (!merge->best.nodes || merged.preferred > merge->best.preferred || order < 0 ||
        (order == 0 && merged.nodes < merge->best.nodes))
        merge->best = merged;
}

static void combine(struct merge *merge, int resource)
{
    if (resource == merge->resources) {
        judge(merge);
        return;
    }
    for (int i = 0; i < merge->counts[resource]; i++) {
        merge->chosen[resource] = merge->hints[resource][i];
        combine(merge, resource + 1);
    }
}

unsigned kubelet_merge(const struct node_counts *now, const struct node_counts *idle)
{
    static struct merge merge;

    merge.resources = merge.needed_width = 0;
    merge.best = (struct hint){0};
    for (int resource = 0; resource < now->resources; resource++)
        if (now->need[resource])
            list_hints(&merge, now, idle, resource);
    combine(&merge, 0);
    return merge.best.nodes;
}
