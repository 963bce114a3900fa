/*
 * Each model chooses a set of nodes for the cores, one for the memory and one for the devices. Each resource
 * then comes from its set first, and from the other nodes.
 */
#include "report/simulate/peers.h"

const char *const peer_names[] = {"model:first-fit",
                                  "model:kubelet-none",
                                  "model:kubelet-best-effort",
                                  "model:kubelet-restricted",
                                  "model:kubelet-single-numa-node",
                                  "model:kubelet-exclude-topology",
                                  "model:torque",
                                  NULL};

static const struct resource_span only_cores = {CORES, FIRST_POOL},
                                  only_memory = {FIRST_POOL, FIRST_DEVICE_REQ},
                                  cores_and_memory = {CORES, FIRST_DEVICE_REQ};

struct peer_attempt {
    const struct host_usage *usage;
    const struct task *task;
    struct arena arena;
    struct node_counts now, idle;
    int nodes;
    struct idset cores, memory, devices; /* nodes, by index */
    bool whole_nodes;
    bool packs; /* cores as the kubelet does, rather than in order of number */
};

const char *peers_unsupported(const struct job_spec *spec)
{
    const struct task *task = spec->tasks;

    return spec->total > 1                     ? "only jobs of one task"
           : task->exclusive != EXCLUSIVE_NONE ? "no job with exclusive"
           : spec->on                          ? "no job with on"
           : task->cpu_list                    ? "no job with cpu-list"
           : task->core_kind != NONE           ? "no job with core-kind"
           : task->mem_kind != MEMORY_DRAM     ? "no job with mem-kind"
                                               : NULL;
}

static bool choose_set(struct peer_attempt *attempt, int width, struct resource_span span)
{
    bool found = width && first_set(&attempt->now, width, span, &attempt->cores);

    attempt->memory = attempt->devices = attempt->cores;
    return found;
}

/* Devices of unknown locality give the kubelet no hint. */
static bool gives_hints(const struct peer_attempt *attempt, int resource)
{
    const berth_machine *machine = attempt->usage->machine;

    for (int i = 0; i < machine->device_count && attempt->now.need[resource]; i++)
        if (machine_locality(machine, i)->known &&
            device_req_matches(&attempt->task->device_reqs[resource - FIRST_DEVICE_REQ],
                               &machine->devices[i]))
            return true;
    return false;
}

static bool needs_memory(const struct peer_attempt *attempt)
{
    return !set_suffices(&attempt->now, &(struct idset){0}, only_memory);
}

/* The kubelet prefers a set only if it is as narrow as each resource could be on the idle host. */
static bool find_preferred(struct peer_attempt *attempt)
{
    struct idset unused;
    int width = narrowest_set(&attempt->idle, only_cores, &unused);

    for (int resource = FIRST_DEVICE_REQ; resource < attempt->now.resources; resource++)
        if (gives_hints(attempt, resource) &&
            narrowest_set(&attempt->idle, (struct resource_span){resource, resource + 1}, &unused) != width)
            return false;
    return (!needs_memory(attempt) || narrowest_set(&attempt->idle, only_memory, &unused) == width) &&
           choose_set(attempt, width, (struct resource_span){CORES, attempt->now.resources});
}

/* With no preferred set the devices' nodes remain, and the memory's set is widened until it suffices. */
static void follow_devices(struct peer_attempt *attempt)
{
    bool has_devices = false;

    for (int resource = FIRST_DEVICE_REQ; resource < attempt->now.resources; resource++)
        has_devices |= gives_hints(attempt, resource);
    narrowest_set(&attempt->now,
                  has_devices ? (struct resource_span){FIRST_DEVICE_REQ, attempt->now.resources} : only_cores,
                  &attempt->cores);
    attempt->memory = attempt->devices = attempt->cores;
}

/* A job that is larger than a node takes whole idle ones. */
static bool take_pseudo_hosts(struct peer_attempt *attempt)
{
    const struct resource_span all = {CORES, attempt->now.resources};
    struct idset unused;

    if (narrowest_set(&attempt->idle, cores_and_memory, &unused) == 1)
        return choose_set(attempt, 1, all);
    attempt->whole_nodes = true;
    for (int node = 0; node < attempt->nodes && !set_suffices(&attempt->now, &attempt->cores, all); node++)
        if (attempt->idle.free[node][CORES] &&
            attempt->now.free[node][CORES] == attempt->idle.free[node][CORES])
            idset_add(&attempt->cores, node);
    attempt->memory = attempt->devices = attempt->cores;
    return set_suffices(&attempt->now, &attempt->cores, all);
}

/* The lowest-numbered nodes that the job's own hard rules allow. */
static bool fit_first(struct peer_attempt *attempt)
{
    const struct task *task = attempt->task;
    struct resource_span span = cores_and_memory;
    struct idset unused;

    for (int i = 0; i < task->device_req_count; i++)
        if (policy_is_hard(task->device_reqs[i].policy))
            span.end = attempt->now.resources;
    int width = task_has_policy(task, POLICY_SINGLE_NODE) ? 1
                : policy_is_hard(task->cpu_policy)        ? narrowest_set(&attempt->idle, span, &unused)
                                                          : narrowest_set(&attempt->now, span, &unused);
    return choose_set(attempt, width, span);
}

static bool choose(struct peer_attempt *attempt, enum peer peer)
{
    for (int resource = 0; resource < attempt->now.resources; resource++)
        if (attempt->now.total[resource] < attempt->now.need[resource])
            return false;
    switch (peer) {
    case PEER_FIRST_FIT:
        return fit_first(attempt);
    case PEER_KUBELET_NONE:
        narrowest_set(&attempt->now, only_memory, &attempt->memory);
        return true;
    case PEER_KUBELET_BEST_EFFORT:
        if (!find_preferred(attempt))
            follow_devices(attempt);
        return true;
    case PEER_KUBELET_RESTRICTED:
        return find_preferred(attempt);
    case PEER_KUBELET_SINGLE_NODE:
        return choose_set(attempt, 1, (struct resource_span){CORES, attempt->now.resources});
    case PEER_KUBELET_EXCLUDE_TOPOLOGY:
        if (!choose_set(attempt, 1, cores_and_memory))
            return false;
        attempt->devices = (struct idset){0};
        return true;
    default:
        return take_pseudo_hosts(attempt);
    }
}

/* ---- The grant ---- */

/* Lower is sooner. The kubelet takes the idle nodes that the job can fill, and then the fullest. */
static int64_t rank_of(const struct peer_attempt *attempt, int node, int64_t left)
{
    int64_t free = attempt->now.free[node][CORES];
    bool fills = free == attempt->idle.free[node][CORES] && free <= left;

    return (idset_has(&attempt->cores, node) ? 0 : 2 * MAX_IDS) + (attempt->packs && !fills ? free : 0);
}

/* Some node has a core, since choose() has checked the total. */
static int next_node(const struct peer_attempt *attempt, const int64_t *taken, int64_t left)
{
    int best = NONE;

    for (int node = 0; node < attempt->nodes; node++)
        if (attempt->now.free[node][CORES] && !taken[node] &&
            (best == NONE || rank_of(attempt, node, left) < rank_of(attempt, best, left)))
            best = node;
    return best;
}

static void count_cores_by_node(const struct peer_attempt *attempt, int64_t *taken)
{
    for (int64_t left = attempt->now.need[CORES]; left > 0;) {
        int node = next_node(attempt, taken, left);

        taken[node] = MIN(left, attempt->now.free[node][CORES]);
        left -= taken[node];
    }
}

static void take_cores(const struct peer_attempt *attempt, const int64_t *cores_by_node,
                       struct task_alloc *alloc)
{
    const berth_machine *machine = attempt->usage->machine;
    int taken[MAX_NODES] = {0};
    struct idset blocked;

    usage_blocked_cpus(attempt->usage, &blocked);
    for (const struct core *core = machine->cores; core < machine->cores + machine->core_count; core++) {
        if (!core->usable || core_overlaps(core, &blocked))
            continue;
        if (taken[core->node]++ < cores_by_node[core->node]) {
            core_add_cpus(core, &alloc->cpus);
            core_add_cpus(core, &alloc->held);
            idset_add(&alloc->home, machine->nodes[core->node].id);
        } else if (attempt->whole_nodes && idset_has(&attempt->cores, core->node)) {
            core_add_cpus(core, &alloc->held);
        }
    }
}

/* As first touch would: beside the cores where the set allows, then elsewhere in it, then anywhere. */
static void take_pages(const struct peer_attempt *attempt, int pool, const int64_t *cores,
                       struct arena *arena, struct task_alloc *alloc)
{
    const berth_machine *machine = attempt->usage->machine;
    int64_t need = attempt->now.need[FIRST_POOL + pool];
    int64_t left = need;

    for (int round = 0; round < 3; round++) {
        for (int node = 0; node < attempt->nodes && left; node++) {
            int64_t *free = &attempt->now.free[node][FIRST_POOL + pool];
            int64_t most = round ? left : MIN(left, divide_up(need * cores[node], attempt->now.need[CORES]));
            int64_t pages = round == 2 || idset_has(&attempt->memory, node) ? MIN(*free, most) : 0;

            if (pages)
                task_alloc_add_memory(arena, alloc,
                                      (struct mem_alloc){machine->nodes[node].id,
                                                         machine_huge_page_size(machine, pool),
                                                         pool == ORDINARY ? pages * BASE_PAGE : pages});
            *free -= pages;
            left -= pages;
        }
    }
}

static void take_devices(struct peer_attempt *attempt, struct arena *arena, struct task_alloc *alloc)
{
    const berth_machine *machine = attempt->usage->machine;
    bool *taken = arena_array(&attempt->arena, bool, machine->device_count);

    alloc->devices = arena_array(arena, struct granted_device, machine->device_count);
    for (int req = 0; taken && alloc->devices && req < attempt->task->device_req_count; req++) {
        int64_t left = attempt->now.need[FIRST_DEVICE_REQ + req];

        /* Two passes over the devices: first those on the chosen nodes, and then any. */
        for (int turn = 0; turn < 2 * machine->device_count && left; turn++) {
            int i = turn % machine->device_count;
            const struct device *device = &machine->devices[i];

            if (taken[i] || !device_req_matches(&attempt->task->device_reqs[req], device) ||
                !usage_device_is_free(attempt->usage, i) ||
                (turn == i && !device_is_on(machine, i, &attempt->devices)))
                continue;
            taken[i] = true;
            left--;
            alloc->devices[alloc->device_count++] = (struct granted_device){
                .name = device->name,
                .pci = device->pci,
                .local = !machine_locality(machine, i)->known ||
                         idset_overlaps(&machine_locality(machine, i)->nodes, &alloc->home)};
        }
    }
}

static berth_answer *make_grant(struct peer_attempt *attempt)
{
    const berth_machine *machine = attempt->usage->machine;
    int64_t *cores = arena_array(&attempt->arena, int64_t, attempt->nodes);
    berth_answer *answer = cores ? answer_new(machine) : NULL;
    struct placement *placement = answer ? &answer->grant.placement : NULL;

    if (placement && (placement->tasks = arena_new(&placement->arena, struct task_alloc))) {
        placement->task_count = 1;
        count_cores_by_node(attempt, cores);
        take_cores(attempt, cores, placement->tasks);
        for (int pool = 0; pool < machine->pool_count; pool++)
            take_pages(attempt, pool, cores, &placement->arena, placement->tasks);
        take_devices(attempt, &placement->arena, placement->tasks);
    }
    attempt->arena.failed |= !placement || placement->arena.failed;
    return answer;
}

static void attempt_free(struct peer_attempt *attempt)
{
    arena_free(&attempt->arena);
}

berth_status peer_place(enum peer peer, const struct host_usage *usage, const struct task *task, int cores,
                        berth_answer **grant, berth_error *error)
{
    CLEANUP(attempt_free)
    struct peer_attempt attempt = {.usage = usage,
                                   .task = task,
                                   .nodes = usage->machine->node_count,
                                   .packs = peer != PEER_FIRST_FIT && peer != PEER_TORQUE};
    CLEANUP(berth_answer_freep) berth_answer *made = NULL;
    struct host_usage idle;

    *grant = NULL;
    if (usage_init(&idle, usage->machine, NULL, &attempt.arena) &&
        count_by_node(&idle, task, cores, &attempt.arena, &attempt.idle) &&
        count_by_node(usage, task, cores, &attempt.arena, &attempt.now) && choose(&attempt, peer))
        made = make_grant(&attempt);
    if (attempt.arena.failed)
        return fail_memory(error);
    *grant = TAKE(made);
    return BERTH_OK;
}
