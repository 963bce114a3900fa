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

static const struct resource_span only_cores = {CORES, FIRST_POOL}, only_memory = {FIRST_POOL, FIRST_WANT},
                                  cores_and_memory = {CORES, FIRST_WANT};

struct trial {
    const struct host_usage *usage;
    const struct task *task;
    struct arena arena;
    struct node_counts now, idle;
    int nodes;
    struct idset cores, memory, devices; /* nodes, by index */
    bool whole_nodes;
    bool packs; /* cores as the kubelet does, rather than in order of number */
};

const char *beyond_peers(const struct job_spec *job)
{
    const struct task *task = job->tasks;

    return job->total > 1                      ? "only jobs of one task"
           : task->exclusive != EXCLUSIVE_NONE ? "no job with exclusive"
           : task->cpu_list                    ? "no job with cpu-list"
           : task->core_kind != NONE           ? "no job with core-kind"
           : task->mem_kind != MEMORY_DRAM     ? "no job with mem-kind"
                                               : NULL;
}

static bool settle_on(struct trial *trial, int width, struct resource_span span)
{
    bool found = width && first_set(&trial->now, width, span, &trial->cores);

    trial->memory = trial->devices = trial->cores;
    return found;
}

/* Devices of unknown locality give the kubelet no hint. */
static bool gives_hints(const struct trial *trial, int resource)
{
    const berth_machine *machine = trial->usage->machine;

    for (int i = 0; i < machine->device_count && trial->now.need[resource]; i++)
        if (machine_locality(machine, i)->known &&
            device_req_matches(&trial->task->device_reqs[resource - FIRST_WANT], &machine->devices[i]))
            return true;
    return false;
}

static bool wants_memory(const struct trial *trial)
{
    return !set_suffices(&trial->now, &(struct idset){0}, only_memory);
}

/* The kubelet prefers a set only if it is as narrow as each resource could be on the idle host. */
static bool find_preferred(struct trial *trial)
{
    struct idset unused;
    int width = narrowest_set(&trial->idle, only_cores, &unused);

    for (int resource = FIRST_WANT; resource < trial->now.resources; resource++)
        if (gives_hints(trial, resource) &&
            narrowest_set(&trial->idle, (struct resource_span){resource, resource + 1}, &unused) != width)
            return false;
    return (!wants_memory(trial) || narrowest_set(&trial->idle, only_memory, &unused) == width) &&
           settle_on(trial, width, (struct resource_span){CORES, trial->now.resources});
}

/* With no preferred set the devices' nodes remain, and the memory's set is widened until it suffices. */
static void follow_devices(struct trial *trial)
{
    bool has_devices = false;

    for (int resource = FIRST_WANT; resource < trial->now.resources; resource++)
        has_devices |= gives_hints(trial, resource);
    narrowest_set(&trial->now,
                  has_devices ? (struct resource_span){FIRST_WANT, trial->now.resources} : only_cores,
                  &trial->cores);
    trial->memory = trial->devices = trial->cores;
}

/* A job that is larger than a node takes whole idle ones. */
static bool take_pseudo_hosts(struct trial *trial)
{
    const struct resource_span all = {CORES, trial->now.resources};
    struct idset unused;

    if (narrowest_set(&trial->idle, cores_and_memory, &unused) == 1)
        return settle_on(trial, 1, all);
    trial->whole_nodes = true;
    for (int node = 0; node < trial->nodes && !set_suffices(&trial->now, &trial->cores, all); node++)
        if (trial->idle.free[node][CORES] && trial->now.free[node][CORES] == trial->idle.free[node][CORES])
            idset_add(&trial->cores, node);
    trial->memory = trial->devices = trial->cores;
    return set_suffices(&trial->now, &trial->cores, all);
}

/* The lowest-numbered nodes that the job's own hard rules allow. */
static bool fit_first(struct trial *trial)
{
    const struct task *task = trial->task;
    struct resource_span span = cores_and_memory;
    struct idset unused;

    for (int i = 0; i < task->device_req_count; i++)
        span.end = policy_is_hard(task->device_reqs[i].policy) ? trial->now.resources : span.end;
    int width = task_has_policy(task, POLICY_SINGLE_NODE) ? 1
                : policy_is_hard(task->cpu_policy)        ? narrowest_set(&trial->idle, span, &unused)
                                                          : narrowest_set(&trial->now, span, &unused);
    return settle_on(trial, width, span);
}

static bool choose(struct trial *trial, enum peer peer)
{
    for (int resource = 0; resource < trial->now.resources; resource++)
        if (trial->now.total[resource] < trial->now.need[resource])
            return false;
    switch (peer) {
    case PEER_FIRST_FIT:
        return fit_first(trial);
    case PEER_KUBELET_NONE:
        narrowest_set(&trial->now, only_memory, &trial->memory);
        return true;
    case PEER_KUBELET_BEST_EFFORT:
        if (!find_preferred(trial))
            follow_devices(trial);
        return true;
    case PEER_KUBELET_RESTRICTED:
        return find_preferred(trial);
    case PEER_KUBELET_SINGLE_NODE:
        return settle_on(trial, 1, (struct resource_span){CORES, trial->now.resources});
    case PEER_KUBELET_EXCLUDE_TOPOLOGY:
        if (!settle_on(trial, 1, cores_and_memory))
            return false;
        trial->devices = (struct idset){0};
        return true;
    default:
        return take_pseudo_hosts(trial);
    }
}

/* ---- The grant ---- */

/* Lower is sooner. The kubelet takes the idle nodes that the job can fill, and then the fullest. */
static int64_t rank_of(const struct trial *trial, int node, int64_t left)
{
    int64_t free = trial->now.free[node][CORES];
    bool fills = free == trial->idle.free[node][CORES] && free <= left;

    return (idset_has(&trial->cores, node) ? 0 : 2 * MAX_IDS) + (trial->packs && !fills ? free : 0);
}

/* Some node has a core, since choose() has checked the total. */
static int next_node(const struct trial *trial, const int64_t *taken, int64_t left)
{
    int best = NONE;

    for (int node = 0; node < trial->nodes; node++)
        if (trial->now.free[node][CORES] && !taken[node] &&
            (best == NONE || rank_of(trial, node, left) < rank_of(trial, best, left)))
            best = node;
    return best;
}

static void share_out_cores(const struct trial *trial, int64_t *taken)
{
    for (int64_t left = trial->now.need[CORES]; left > 0;) {
        int node = next_node(trial, taken, left);

        taken[node] = MIN(left, trial->now.free[node][CORES]);
        left -= taken[node];
    }
}

static void take_cores(const struct trial *trial, const int64_t *shares, struct task_alloc *part)
{
    const berth_machine *machine = trial->usage->machine;
    int taken[MAX_NODES] = {0};
    struct idset blocked;

    usage_blocked_cpus(trial->usage, &blocked);
    for (const struct core *core = machine->cores; core < machine->cores + machine->core_count; core++) {
        if (!core->usable || core_overlaps(core, &blocked))
            continue;
        if (taken[core->node]++ < shares[core->node]) {
            core_add_cpus(core, &part->cpus);
            core_add_cpus(core, &part->held);
            idset_add(&part->home, machine->nodes[core->node].id);
        } else if (trial->whole_nodes && idset_has(&trial->cores, core->node)) {
            core_add_cpus(core, &part->held);
        }
    }
}

/* As first touch would: beside the cores where the set allows, then elsewhere in it, then anywhere. */
static void take_pages(const struct trial *trial, int pool, const int64_t *cores, struct arena *arena,
                       struct task_alloc *part)
{
    const berth_machine *machine = trial->usage->machine;
    int64_t need = trial->now.need[FIRST_POOL + pool];
    int64_t left = need;

    for (int round = 0; round < 3; round++) {
        for (int node = 0; node < trial->nodes && left; node++) {
            int64_t *free = &trial->now.free[node][FIRST_POOL + pool];
            int64_t most = round ? left : MIN(left, divide_up(need * cores[node], trial->now.need[CORES]));
            int64_t pages = round == 2 || idset_has(&trial->memory, node) ? MIN(*free, most) : 0;

            if (pages)
                task_alloc_add_memory(arena, part,
                                      (struct mem_alloc){machine->nodes[node].id,
                                                         machine_huge_page_size(machine, pool),
                                                         pool == ORDINARY ? pages * BASE_PAGE : pages});
            *free -= pages;
            left -= pages;
        }
    }
}

static void take_devices(struct trial *trial, struct arena *arena, struct task_alloc *part)
{
    const berth_machine *machine = trial->usage->machine;
    bool *taken = arena_array(&trial->arena, bool, machine->device_count);

    part->devices = arena_array(arena, struct granted_device, machine->device_count);
    for (int req = 0; taken && part->devices && req < trial->task->device_req_count; req++) {
        int64_t left = trial->now.need[FIRST_WANT + req];

        for (int turn = 0; turn < 2 * machine->device_count && left; turn++) {
            int i = turn % machine->device_count;
            const struct device *device = &machine->devices[i];

            if (taken[i] || !device_req_matches(&trial->task->device_reqs[req], device) ||
                !usage_device_is_free(trial->usage, i) ||
                (turn == i && !device_is_on(machine, i, &trial->devices)))
                continue;
            taken[i] = true;
            left--;
            part->devices[part->device_count++] = (struct granted_device){
                .name = device->name,
                .pci = device->pci,
                .local = !machine_locality(machine, i)->known ||
                         idset_overlaps(&machine_locality(machine, i)->nodes, &part->home)};
        }
    }
}

static berth_answer *make_grant(struct trial *trial)
{
    const berth_machine *machine = trial->usage->machine;
    int64_t *cores = arena_array(&trial->arena, int64_t, trial->nodes);
    berth_answer *answer = cores ? answer_new(machine) : NULL;
    struct placement *placement = answer ? &answer->grant.placement : NULL;

    if (placement && (placement->tasks = arena_new(&placement->arena, struct task_alloc))) {
        placement->task_count = 1;
        share_out_cores(trial, cores);
        take_cores(trial, cores, placement->tasks);
        for (int pool = 0; pool < machine->pool_count; pool++)
            take_pages(trial, pool, cores, &placement->arena, placement->tasks);
        take_devices(trial, &placement->arena, placement->tasks);
    }
    trial->arena.failed |= !placement || placement->arena.failed;
    return answer;
}

berth_status peer_place(enum peer peer, const struct host_usage *usage, const struct task *task, int cores,
                        berth_answer **grant, berth_error *error)
{
    struct trial trial = {.usage = usage,
                          .task = task,
                          .nodes = usage->machine->node_count,
                          .packs = peer != PEER_FIRST_FIT && peer != PEER_TORQUE};
    struct host_usage idle;

    *grant = NULL;
    if (usage_init(&idle, usage->machine, NULL, &trial.arena) &&
        count_by_node(&idle, task, cores, &trial.arena, &trial.idle) &&
        count_by_node(usage, task, cores, &trial.arena, &trial.now) && choose(&trial, peer))
        *grant = make_grant(&trial);
    bool failed = trial.arena.failed;
    arena_free(&trial.arena);
    if (!failed)
        return BERTH_OK;
    berth_answer_free(*grant);
    *grant = NULL;
    return fail_memory(error);
}
