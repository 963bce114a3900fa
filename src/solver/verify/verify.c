#include "solver/verify/verify.h"

#include <stdlib.h>
#include <string.h>

#include "solver/scratch.h"

/* Each check returns the rule that is broken, or NULL. */
#define REQUIRE(condition, rule)                                                                             \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            return rule;                                                                                     \
    } while (0)

/* Passes on the rule that another check found broken. */
#define CHECK(call)                                                                                          \
    do {                                                                                                     \
        const char *broken_rule = (call);                                                                    \
        if (broken_rule)                                                                                     \
            return broken_rule;                                                                              \
    } while (0)

/* One task and its allocation, with the CPUs counted by node and by socket. */
struct task_ctx {
    const berth_machine *machine;
    const struct host_usage *usage;
    const struct task *task;
    const struct task_alloc *alloc;
    int cpus, cores, partial_cores;
    const struct core *first_core;
    bool one_socket, one_l3;
    int *node_cpus, *node_cores, *socket_cpus, *socket_cores;
};

static int count_in(const struct core *core, const struct idset *cpus)
{
    int count = 0;

    for (int i = 0; i < core->cpu_count; i++)
        count += idset_has(cpus, core->cpus[i]);
    return count;
}

static bool takes_threads(const struct task *task)
{
    return task->smt == SMT_SHARE || task->unit == COUNT_LISTED;
}

static const char *count_cpus(struct task_ctx *ctx, const struct idset *blocked)
{
    const struct task *task = ctx->task;

    ctx->one_socket = ctx->one_l3 = true;
    for (int i = 0; i < ctx->machine->core_count; i++) {
        const struct core *core = &ctx->machine->cores[i];
        int granted = count_in(core, &ctx->alloc->cpus);

        if (!granted)
            continue;
        REQUIRE(task->core_kind == NONE || task->core_kind == (int)core->kind, "a core is of the wrong kind");
        REQUIRE(takes_threads(task) || !count_in(core, blocked), "a core is not wholly free");
        REQUIRE(takes_threads(task) || count_in(core, &ctx->alloc->held) == core->cpu_count,
                "a core is not wholly held");
        REQUIRE(task->smt != SMT_OFF || granted == 1, "smt is off, but siblings are granted");
        if (!ctx->first_core)
            ctx->first_core = core;
        ctx->one_socket &= core->socket == ctx->first_core->socket;
        ctx->one_l3 &= core->l3 != NONE && core->l3 == ctx->first_core->l3;
        ctx->partial_cores += granted < core->usable;
        ctx->cpus += granted;
        ctx->cores++;
        ctx->node_cpus[core->node] += granted;
        ctx->node_cores[core->node]++;
        ctx->socket_cpus[core->socket] += granted;
        ctx->socket_cores[core->socket]++;
    }
    REQUIRE(ctx->cpus && ctx->cpus == idset_count(&ctx->alloc->cpus), "a CPU does not exist");
    return NULL;
}

/*
 * Whether the amounts that are not 0 are equal. `parts` is their number and `each` their value, or 0 for any.
 */
static bool splits_evenly(const int *amounts, int length, int parts, int each)
{
    int seen = 0;

    for (int i = 0; i < length; i++) {
        if (!amounts[i])
            continue;
        if (each && amounts[i] != each)
            return false;
        each = amounts[i];
        seen++;
    }
    return !parts || seen == parts;
}

static const char *check_count(const struct task_ctx *ctx)
{
    const berth_machine *machine = ctx->machine;
    const struct task *task = ctx->task;
    bool by_cpu = takes_threads(task) || (task->unit == COUNT_CPUS && machine->uneven);

    if (task->unit == COUNT_LISTED)
        REQUIRE(idset_equal(task->cpu_list, &ctx->alloc->cpus), "the CPUs are not those listed");
    else if (task->unit != COUNT_UNSTATED)
        REQUIRE(range_has(&task->count, task->unit == COUNT_CPUS ? ctx->cpus : ctx->cores),
                "the number of CPUs is wrong");
    if (task->smt == SMT_ON && task->unit != COUNT_LISTED)
        REQUIRE(ctx->partial_cores <= (task->unit == COUNT_CPUS), "too many cores are partly used");
    if (task->sockets || task->cores_per_socket)
        REQUIRE(splits_evenly(by_cpu ? ctx->socket_cpus : ctx->socket_cores, machine->socket_count,
                              task->sockets, task->cores_per_socket),
                "the shape over sockets is wrong");
    if (task->numa_nodes)
        REQUIRE(splits_evenly(by_cpu ? ctx->node_cpus : ctx->node_cores, machine->node_count,
                              task->numa_nodes, 0),
                "the shape over nodes is wrong");
    for (int node = 0; node < machine->node_count; node++)
        REQUIRE((ctx->node_cpus[node] > 0) == idset_has(&ctx->alloc->home, machine->nodes[node].id),
                "the CPUs do not lie on the home");
    return NULL;
}

static bool serves_home(const struct task_ctx *ctx, int source)
{
    for (int node = 0; node < ctx->machine->node_count; node++)
        if (ctx->node_cpus[node] && machine_serves(ctx->machine, source, node))
            return true;
    return false;
}

static bool serves_group(const berth_machine *machine, int source, const struct idset *group)
{
    for (int node = 0; node < machine->node_count; node++)
        if (idset_has(group, machine->nodes[node].id) &&
            (node == source || machine_serves(machine, source, node)))
            return true;
    return false;
}

/* Whether a hard policy lets the task use something that sits on `node`. */
static bool within_policy(const struct task_ctx *ctx, enum policy policy, int node, const struct idset *group)
{
    if (policy == POLICY_SINGLE_SOCKET)
        return machine_in_socket(ctx->machine, node, ctx->first_core->socket);
    if (policy == POLICY_SINGLE_L3)
        return machine_in_l3(ctx->machine, node, ctx->first_core->l3);
    return policy != POLICY_SINGLE_GROUP || serves_group(ctx->machine, node, group);
}

static const char *check_aligned(const struct task_ctx *ctx, int64_t page_size, int64_t pages)
{
    const berth_machine *machine = ctx->machine;
    bool by_cpu = takes_threads(ctx->task) || machine->uneven;
    int total = by_cpu ? ctx->cpus : ctx->cores;

    for (int node = 0; node < machine->node_count; node++) {
        int weight = by_cpu ? ctx->node_cpus[node] : ctx->node_cores[node];
        int64_t local_pages = 0;

        for (int i = 0; i < ctx->alloc->mem_count && weight; i++) {
            const struct mem_alloc *mem = &ctx->alloc->mem[i];

            if (mem->page_size == page_size &&
                machine_serves(machine, machine_find_node(machine, mem->node_id), node))
                local_pages += mem_alloc_pages(mem);
        }
        REQUIRE(local_pages >= pages * weight / total, "a home node lacks its share of memory");
        REQUIRE(ctx->task->mem_kind != MEMORY_DRAM || local_pages <= divide_up(pages * weight, total),
                "a home node gives more than its share of memory");
    }
    return NULL;
}

static const char *check_pool(const struct task_ctx *ctx, int64_t page_size, enum policy policy,
                              const struct idset *group)
{
    const berth_machine *machine = ctx->machine;
    int64_t pages = 0;

    for (int i = 0; i < ctx->alloc->mem_count; i++) {
        const struct mem_alloc *mem = &ctx->alloc->mem[i];
        int node = machine_find_node(machine, mem->node_id);

        if (mem->page_size != page_size)
            continue;
        pages += mem_alloc_pages(mem);
        REQUIRE(machine->nodes[node].kind == ctx->task->mem_kind, "memory is of the wrong kind");
        REQUIRE(within_policy(ctx, policy, node, group), "memory lies outside its policy's bounds");
        REQUIRE(!policy_is_on_home(policy) || serves_home(ctx, node), "memory lies off the home");
        REQUIRE(policy == POLICY_NONE || idset_has(&ctx->alloc->bound, mem->node_id), "memory is not bound");
    }
    return policy_is_on_home(policy) ? check_aligned(ctx, page_size, pages) : NULL;
}

static const char *check_memory(const struct task_ctx *ctx, const struct idset *group)
{
    const struct task *task = ctx->task;
    const struct task_alloc *alloc = ctx->alloc;
    const char *broken = check_pool(ctx, 0, task->memory_policy, group);
    int64_t surplus = 0;

    REQUIRE(task_alloc_bytes(alloc, NONE, 0) == task->mem ||
                (task->unit == COUNT_UNSTATED && !task->mem_stated),
            "the amount of memory is wrong");
    for (int i = 0; i < alloc->mem_count; i++)
        surplus += alloc->mem[i].page_size * alloc->mem[i].amount;
    for (int i = 0; i < task->huge_count && !broken; i++) {
        int64_t bytes = task->huge[i].page_size * task->huge[i].count;

        REQUIRE(task_alloc_bytes(alloc, NONE, task->huge[i].page_size) == bytes,
                "the number of huge pages is wrong");
        surplus -= bytes;
        broken = check_pool(ctx, task->huge[i].page_size, task->huge_policy, group);
    }
    REQUIRE(broken || !surplus, "huge pages were not asked for");
    REQUIRE(!policy_is_hard(task->memory_policy) || !idset_is_empty(&alloc->bound), "memory is not bound");
    for (int node = 0; node < ctx->machine->node_count && task->mem_kind == MEMORY_DRAM; node++)
        REQUIRE(!policy_is_on_home(task->memory_policy) || !ctx->node_cpus[node] ||
                    ctx->machine->nodes[node].has_memory,
                "a home node has no memory");
    return broken;
}

static bool device_obeys(const struct task_ctx *ctx, int device, enum policy policy,
                         const struct idset *group)
{
    const struct locality *locality = machine_locality(ctx->machine, device);

    for (int node = 0; node < ctx->machine->node_count; node++)
        if (locality->local[node] && within_policy(ctx, policy, node, group) &&
            (!policy_is_on_home(policy) || ctx->node_cpus[node]))
            return true;
    return false;
}

static const char *check_near(const struct task_ctx *ctx, const struct device_req *req,
                              const struct idset *group)
{
    for (int device = 0; device < ctx->machine->device_count; device++)
        if (device_req_matches(req, &ctx->machine->devices[device]) &&
            device_obeys(ctx, device, req->policy, group))
            return NULL;
    return "the job is not near its device";
}

static const char *check_devices(const struct task_ctx *ctx, const struct idset *group)
{
    const struct task_alloc *alloc = ctx->alloc;
    int fabric = NONE;
    int wanted = 0;

    for (int i = 0; i < ctx->task->device_req_count; i++) {
        const struct device_req *req = &ctx->task->device_reqs[i];
        int given = 0;

        if (req->near)
            CHECK(check_near(ctx, req, group));
        for (int j = 0; j < alloc->device_count && !req->near; j++) {
            if (strcmp(alloc->devices[j].selector, req->selector) != 0)
                continue;
            int index = granted_device_find(ctx->machine, &alloc->devices[j]);
            const struct device *device = &ctx->machine->devices[index];
            /* A resize that adds devices asks twice by one selector: for those that it has, and for others.
             */
            if (req->pinned && (strings_find(req->pinned, device_key(device)) != NONE) == req->avoids_pinned)
                continue;
            REQUIRE(device->memory >= req->least_memory, "a GPU has too little memory");
            REQUIRE(device_req_matches(req, device), "a device does not match its selector");
            REQUIRE(device_obeys(ctx, index, req->policy, group),
                    "a device lies outside its policy's bounds");
            if (req->policy == POLICY_SINGLE_SWITCH) {
                REQUIRE(fabric == NONE || fabric == device->fabric, "devices are under several switches");
                fabric = device->fabric;
            }
            given++;
        }
        REQUIRE(req->near || given == req->count, "the number of devices is wrong");
        wanted += given;
    }
    return wanted == alloc->device_count ? NULL : "a device was not asked for";
}

static const char *check_resources(const struct task_ctx *ctx, const struct idset *group)
{
    CHECK(check_memory(ctx, group));
    return check_devices(ctx, group);
}

static const char *check_levels(const struct task_ctx *ctx)
{
    const struct node_groups *groups = &ctx->machine->groups;
    const struct task *task = ctx->task;
    const char *broken = "the home lies in no one group";

    REQUIRE(!task_has_policy(task, POLICY_SINGLE_NODE) || idset_count(&ctx->alloc->home) == 1,
            "the home is not one node");
    REQUIRE(!task_has_policy(task, POLICY_SINGLE_SOCKET) || ctx->one_socket,
            "the CPUs are not in one socket");
    REQUIRE(!task_has_policy(task, POLICY_SINGLE_L3) || ctx->one_l3, "the CPUs are not under one L3");
    if (!task_has_policy(task, POLICY_SINGLE_GROUP))
        return check_resources(ctx, NULL);
    for (int i = 0; i < groups->count && broken; i++)
        if (idset_within(&ctx->alloc->home, &groups->item[i].nodes))
            broken = check_resources(ctx, &groups->item[i].nodes);
    return broken;
}

static int by_falling_value(const void *left, const void *right)
{
    return compare(*(const int64_t *)right, *(const int64_t *)left);
}

/* How many of the task's cores, or CPUs, a node of the empty machine could hold. */
static int64_t capacity_when_empty(const struct task_ctx *ctx, int node, int units)
{
    const berth_machine *machine = ctx->machine;
    const struct node *hardware = &machine->nodes[node];
    const struct task *task = ctx->task;
    int64_t room = 0;

    for (int i = 0; i < hardware->core_count; i++) {
        const struct core *core = &machine->cores[hardware->first_core + i];
        bool whole = core->usable && !count_in(core, &machine->reserved_cpus);

        for (int j = 0; j < core->cpu_count && takes_threads(task); j++)
            room += idset_has(&machine->allowed_cpus, core->cpus[j]) &&
                    !idset_has(&machine->reserved_cpus, core->cpus[j]);
        room += whole && !takes_threads(task);
    }
    for (int pool = 0; pool < machine->pool_count; pool++) {
        int64_t bytes = task_alloc_bytes(ctx->alloc, NONE, machine_huge_page_size(machine, pool));

        if (bytes && policy_is_on_home(pool == ORDINARY ? task->memory_policy : task->huge_policy))
            room = MIN(room, hardware->capacity[pool] * units / divide_up(bytes, machine->page_size[pool]));
    }
    return policy_is_on_home(task->memory_policy) && !hardware->has_memory ? 0 : room;
}

/*
 * Checks cpu=restricted: one node fewer must be too few on the empty machine. With a shape, restricted
 * devices or special hardware that would take a search, so those cases are not checked.
 */
static const char *check_width(const struct task_ctx *ctx, int64_t *capacities)
{
    const struct task *task = ctx->task;
    int units = takes_threads(task) ? ctx->cpus : ctx->cores;
    int64_t held = 0;

    for (int i = 0; i < task->device_req_count; i++)
        if (task->device_reqs[i].policy == POLICY_RESTRICTED)
            return NULL;
    if (task->sockets || task->cores_per_socket || task->numa_nodes || task->cpu_list ||
        task->core_kind != NONE || task->mem_kind != MEMORY_DRAM || ctx->machine->uneven)
        return NULL;
    for (int node = 0; node < ctx->machine->node_count; node++)
        capacities[node] = capacity_when_empty(ctx, node, units);
    qsort(capacities, (size_t)ctx->machine->node_count, sizeof *capacities, by_falling_value);
    for (int fewer = idset_count(&ctx->alloc->home) - 1; fewer > 0; fewer--)
        held += capacities[fewer - 1];
    return held < units ? NULL : "the home is wider than it has to be";
}

/* Whether some of the CPUs are in the L3, node or socket of this core. */
static bool has_cpus_beside(const berth_machine *machine, const struct idset *cpus, const struct core *core,
                            enum domain_level level)
{
    for (const struct core *other = machine->cores; other < machine->cores + machine->core_count; other++) {
        bool beside = level == DOMAIN_L3     ? core->l3 != NONE && other->l3 == core->l3
                      : level == DOMAIN_NUMA ? other->node == core->node
                                             : other->socket == core->socket;

        if (beside && count_in(other, cpus))
            return true;
    }
    return false;
}

static const char *check_relation(const berth_machine *machine, const struct relation *relation,
                                  const struct idset *cpus)
{
    const struct placement *anchor = relation->anchor;
    struct idset theirs = {0};

    for (int i = 0; i < anchor->task_count; i++)
        if (strcmp(placement_host(anchor, i)->name, machine->name) == 0)
            idset_unite(&theirs, &anchor->tasks[i].cpus);
    for (const struct core *core = machine->cores; core < machine->cores + machine->core_count; core++)
        REQUIRE(!count_in(core, cpus) ||
                    has_cpus_beside(machine, &theirs, core, relation->level) != relation->apart,
                "a CPU is not with, or not apart from, the grant that was named");
    return NULL;
}

static const char *check_relations(const berth_machine *machine, const struct job_spec *spec,
                                   const struct idset *cpus)
{
    for (int i = 0; spec->on && i < machine->core_count; i++) {
        const struct core *core = &machine->cores[i];
        int id = spec->on->level == DOMAIN_NUMA ? machine->nodes[core->node].id
                                                : machine->socket_ids[core->socket];

        REQUIRE(!count_in(core, cpus) || (id < MAX_IDS && idset_has(&spec->on->ids, id)),
                "a CPU is not on the node or socket that was named");
    }
    for (int i = 0; i < spec->relation_count; i++)
        if (spec->relations[i].anchor)
            CHECK(check_relation(machine, &spec->relations[i], cpus));
    return NULL;
}

static const char *check_exclusive(const struct task_ctx *ctx, const struct placement *placement,
                                   const struct task_alloc *total)
{
    const berth_machine *machine = ctx->machine;
    enum exclusive level = ctx->task->exclusive;

    REQUIRE(level != EXCLUSIVE_HOST || (placement->whole_host && !ctx->usage->grants), "the host is shared");
    for (int i = 0; i < machine->core_count; i++) {
        const struct core *core = &machine->cores[i];

        if ((level == EXCLUSIVE_NUMA && !ctx->node_cpus[core->node]) ||
            (level == EXCLUSIVE_SOCKET && !ctx->socket_cpus[core->socket]) ||
            (level == EXCLUSIVE_L3 && !has_cpus_beside(machine, &ctx->alloc->cpus, core, DOMAIN_L3)))
            continue;
        for (int j = 0; j < core->cpu_count; j++)
            REQUIRE(idset_has(&total->held, core->cpus[j]) ||
                        idset_has(&machine->reserved_cpus, core->cpus[j]),
                    "an exclusive part of the machine is not wholly held");
        if (level != EXCLUSIVE_L3 && (level != EXCLUSIVE_SOCKET || machine->nodes[core->node].socket != NONE))
            REQUIRE(idset_has(&total->exclusive_nodes, machine->nodes[core->node].id),
                    "exclusive memory is not held");
    }
    return NULL;
}

static const char *check_isolation(const struct task_alloc *alloc)
{
    struct idset nodes = {0};

    for (int i = 0; i < alloc->mem_count; i++)
        idset_add(&nodes, alloc->mem[i].node_id);
    REQUIRE(idset_count(&nodes) < 2 || idset_within(&nodes, &alloc->exclusive_nodes),
            "memory spans nodes that it shares");
    return idset_within(&nodes, &alloc->bound) ? NULL : "isolated memory is not bound";
}

static const char *check_task(struct task_ctx *ctx, const struct placement *placement,
                              const struct task_alloc *total, const struct idset *blocked,
                              struct arena *arena)
{
    const berth_machine *machine = ctx->machine;
    int64_t *capacities = arena_array(arena, int64_t, machine->node_count);

    ctx->node_cpus = arena_array(arena, int, machine->node_count);
    ctx->node_cores = arena_array(arena, int, machine->node_count);
    ctx->socket_cpus = arena_array(arena, int, machine->socket_count);
    ctx->socket_cores = arena_array(arena, int, machine->socket_count);
    REQUIRE(!arena->failed, "out of memory");
    CHECK(count_cpus(ctx, blocked));
    CHECK(check_count(ctx));
    REQUIRE(!ctx->task->kept || idset_within(ctx->task->kept, &ctx->alloc->held), "a CPU was not kept");
    CHECK(check_levels(ctx));
    if (ctx->task->cpu_policy == POLICY_RESTRICTED)
        CHECK(check_width(ctx, capacities));
    if (ctx->task->exclusive != EXCLUSIVE_NONE)
        CHECK(check_exclusive(ctx, placement, total));
    return machine->config->isolate_memory ? check_isolation(ctx->alloc) : NULL;
}

static const char *check_memory_is_free(const struct placement *placement, const struct host_usage *usage,
                                        struct node_use *taken)
{
    const berth_machine *machine = usage->machine;

    for (int i = 0; i < placement->task_count; i++) {
        const struct task_alloc *alloc = &placement->tasks[i];

        for (int j = 0; j < alloc->mem_count; j++) {
            int node = machine_find_node(machine, alloc->mem[j].node_id);
            int pool = machine_find_pool(machine, alloc->mem[j].page_size);

            REQUIRE(node != NONE && pool != NONE, "memory does not exist");
            taken[node].booked[pool] += mem_alloc_pages(&alloc->mem[j]);
            REQUIRE(taken[node].booked[pool] <= usage_free_pages(usage, node, pool), "memory is not free");
        }
        for (int node = 0; node < machine->node_count; node++)
            REQUIRE(!idset_has(&alloc->exclusive_nodes, machine->nodes[node].id) ||
                        !usage_memory_in_use(usage, node),
                    "a held node gives memory to another job");
    }
    return NULL;
}

static const char *check_is_free(const struct placement *placement, const struct task_alloc *total,
                                 const struct host_usage *usage, const struct idset *blocked,
                                 struct arena *arena)
{
    bool *devices = arena_array(arena, bool, usage->machine->device_count);
    struct node_use *nodes = arena_array(arena, struct node_use, usage->machine->node_count);
    struct idset held = usage->held_cpus;

    REQUIRE(devices && nodes, "out of memory");
    REQUIRE(idset_within(&total->cpus, &usage->machine->allowed_cpus),
            "a CPU is outside the caller's cpuset");
    REQUIRE(!idset_overlaps(&total->cpus, blocked), "a CPU is held, reserved or drained");
    for (int i = 0; i < placement->task_count; i++) {
        REQUIRE(idset_within(&placement->tasks[i].cpus, &placement->tasks[i].held),
                "a granted CPU is not held");
        REQUIRE(!idset_overlaps(&placement->tasks[i].held, &held), "a CPU is held twice");
        idset_unite(&held, &placement->tasks[i].held);
    }
    for (int i = 0; i < total->device_count; i++) {
        int device = granted_device_find(usage->machine, &total->devices[i]);

        REQUIRE(device != NONE && usage_device_is_free(usage, device) && !devices[device],
                "a device is not free");
        devices[device] = true;
    }
    return check_memory_is_free(placement, usage, nodes);
}

static const char *check_placement(const struct placement *placement, const struct job_spec *spec,
                                   const struct host_usage *usage, struct arena *arena)
{
    const struct task_alloc *alloc = placement->tasks;
    struct idset blocked;

    REQUIRE(placement->task_count == spec->total, "the number of tasks is wrong");
    const struct task_alloc *total = placement_total(placement, arena);
    REQUIRE(total, "out of memory");
    usage_blocked_cpus(usage, &blocked);
    CHECK(check_is_free(placement, total, usage, &blocked, arena));
    CHECK(check_relations(usage->machine, spec, &total->cpus));
    for (int i = 0; i < spec->task_count; i++) {
        for (int copy = 0, first_count = 0; copy < spec->tasks[i].copies; copy++) {
            struct task_ctx ctx = {
                .machine = usage->machine, .usage = usage, .task = &spec->tasks[i], .alloc = alloc++};
            SCRATCH_SCOPE(arena);

            CHECK(check_task(&ctx, placement, total, &blocked, arena));
            int count = ctx.task->unit == COUNT_CORES ? ctx.cores : ctx.cpus;
            REQUIRE(!copy || !task_has_range(ctx.task) || count == first_count,
                    "the copies of a range differ");
            first_count = count;
        }
    }
    return NULL;
}

berth_status placement_verify(const struct placement *placement, const struct job_spec *spec,
                              const struct host_usage *usage, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *broken = check_placement(placement, spec, usage, &arena);

    if (arena.failed)
        return fail_memory(error);
    if (broken)
        return fail(error, BERTH_FAILED,
                    "a bug in berth: its placement failed verification (%s); nothing was granted", broken);
    return BERTH_OK;
}
