/* What a task needs and what each node has free, as plain numbers, and which nodes are enough. */
#include "report/simulate/peers.h"

/* Several resources at once make the search for a set a knapsack problem. */
enum { MAX_SET_STEPS = 100 * 1000 };

static void count_needs(const struct task *task, int cores, struct node_counts *counts)
{
    const berth_machine *machine = counts->machine;

    counts->need[CORES] = task->unit == COUNT_UNSTATED ? cores
                          : task_counts_cpus(task) ? divide_up(range_least(&task->count), machine->threads)
                                                   : range_least(&task->count);
    counts->need[FIRST_POOL] = divide_up(task->mem, BASE_PAGE);
    for (int i = 0; i < task->huge_count; i++) {
        int pool = machine_find_pool(machine, task->huge[i].page_size);

        /* A size that the host lacks can never be had. */
        counts->need[pool == NONE ? CORES : FIRST_POOL + pool] +=
            pool == NONE ? MAX_IDS : task->huge[i].count;
    }
    for (int i = 0; i < task->device_req_count; i++)
        counts->need[FIRST_DEVICE_REQ + i] = task->device_reqs[i].near ? 0 : task->device_reqs[i].count;
}

static void count_devices(const struct host_usage *usage, const struct task *task, struct node_counts *counts)
{
    const berth_machine *machine = usage->machine;

    for (int req = 0; req < task->device_req_count; req++) {
        for (int i = 0; i < machine->device_count; i++) {
            if (!device_req_matches(&task->device_reqs[req], &machine->devices[i]) ||
                !usage_device_is_free(usage, i))
                continue;
            counts->total[FIRST_DEVICE_REQ + req]++;
            for (int node = 0; node < machine->node_count; node++)
                counts->free[node][FIRST_DEVICE_REQ + req] += machine_locality(machine, i)->local[node];
        }
    }
}

static bool core_suits(const struct task *task, const struct core *core)
{
    return core->usable && (task->core_kind == NONE || task->core_kind == (int)core->kind) &&
           (!task->cpu_list || core_overlaps(core, task->cpu_list));
}

bool count_by_node(const struct host_usage *usage, const struct task *task, int cores, struct arena *arena,
                   struct node_counts *counts)
{
    const berth_machine *machine = usage->machine;
    struct idset blocked;

    *counts = (struct node_counts){.machine = machine,
                                   .usage = usage,
                                   .task = task,
                                   .resources = FIRST_DEVICE_REQ + task->device_req_count};
    if (!(counts->free = arena_alloc(arena, (size_t)machine->node_count, sizeof *counts->free)))
        return false;
    count_needs(task, cores, counts);
    usage_blocked_cpus(usage, &blocked);
    for (const struct core *core = machine->cores; core < machine->cores + machine->core_count; core++)
        counts->free[core->node][CORES] += core_suits(task, core) && !core_overlaps(core, &blocked);
    for (int node = 0; node < machine->node_count; node++) {
        for (int pool = 0; pool < machine->pool_count && machine->nodes[node].kind == task->mem_kind; pool++)
            counts->free[node][FIRST_POOL + pool] = usage_free_pages(usage, node, pool);
        for (int resource = 0; resource < FIRST_DEVICE_REQ; resource++)
            counts->total[resource] += counts->free[node][resource];
    }
    count_devices(usage, task, counts);
    return true;
}

bool node_suffices(const struct node_counts *counts, int node, int resources)
{
    for (int resource = 0; resource < resources; resource++)
        if (counts->free[node][resource] < counts->need[resource])
            return false;
    return true;
}

bool device_is_on(const berth_machine *machine, int device, const struct idset *nodes)
{
    idset_foreach (node, nodes)
        if (machine_locality(machine, device)->local[node])
            return true;
    return false;
}

/* Not a sum over the nodes, since a device can be local to several. */
static int devices_on(const struct node_counts *counts, const struct device_req *req,
                      const struct idset *nodes)
{
    int count = 0;

    for (int i = 0; i < counts->machine->device_count; i++)
        count += device_is_on(counts->machine, i, nodes) &&
                 device_req_matches(req, &counts->machine->devices[i]) &&
                 usage_device_is_free(counts->usage, i);
    return count;
}

static int64_t sum_over(const struct node_counts *counts, const struct idset *nodes, int resource)
{
    int64_t sum = 0;

    idset_foreach (node, nodes)
        sum += counts->free[node][resource];
    return sum;
}

bool set_suffices(const struct node_counts *counts, const struct idset *nodes, struct resource_span span)
{
    for (int resource = span.first; resource < span.end; resource++) {
        int64_t need = counts->need[resource];

        if (need &&
            (resource < FIRST_DEVICE_REQ
                 ? sum_over(counts, nodes, resource)
                 : devices_on(counts, &counts->task->device_reqs[resource - FIRST_DEVICE_REQ], nodes)) < need)
            return false;
    }
    return true;
}

/* The most that `width` of the nodes before `end` can give. */
static int64_t most_from(const struct node_counts *counts, int resource, int width, int end)
{
    int64_t sum = 0;

    for (int64_t ceiling = INT64_MAX; width > 0 && ceiling > 0;) {
        int64_t largest = 0;
        int equals = 0;

        for (int node = 0; node < end; node++) {
            int64_t free = counts->free[node][resource];

            if (free >= ceiling || free < largest)
                continue;
            equals = free > largest ? 1 : equals + 1;
            largest = free;
        }
        sum += largest * MIN(equals, width);
        width -= equals;
        ceiling = largest;
    }
    return sum;
}

struct set_search {
    const struct node_counts *counts;
    struct resource_span span;
    struct idset *nodes;
    int steps;
};

/* Adds `width` more of the nodes before `end`, or none. */
static bool complete_set(struct set_search *search, int width, int end)
{
    const struct node_counts *counts = search->counts;

    for (int resource = search->span.first; resource < search->span.end; resource++)
        if (counts->need[resource] &&
            sum_over(counts, search->nodes, resource) + most_from(counts, resource, width, end) <
                counts->need[resource])
            return false;
    if (!width)
        return set_suffices(counts, search->nodes, search->span);
    for (int highest = width - 1; highest < end && search->steps++ < MAX_SET_STEPS; highest++) {
        idset_add(search->nodes, highest);
        if (complete_set(search, width - 1, highest))
            return true;
        idset_remove(search->nodes, highest);
    }
    return false;
}

bool first_set(const struct node_counts *counts, int width, struct resource_span span, struct idset *nodes)
{
    *nodes = (struct idset){0};
    return complete_set(&(struct set_search){counts, span, nodes, 0}, width, counts->machine->node_count);
}

int narrowest_set(const struct node_counts *counts, struct resource_span span, struct idset *nodes)
{
    for (int width = 1; width <= counts->machine->node_count; width++)
        if (first_set(counts, width, span, nodes))
            return width;
    return 0;
}
