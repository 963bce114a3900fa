#include "solver/search/inventory.h"

#include <string.h>

#include "solver/relation.h"

/* The attributes of cores that some task's rules depend on, and which therefore tell classes apart. */
struct class_keys {
    bool socket, l3, kind, exclusive, lists;
    struct idset listed; /* by a cpu-list, or kept by a resize */
};

/* The single CPUs that are set aside for the task, or NULL. */
static const struct idset *own_threads(const struct task *task)
{
    if (task->cpu_list)
        return task->cpu_list;
    return task->smt == SMT_SHARE ? task->kept : NULL;
}

static void find_class_keys(const struct job_spec *spec, struct class_keys *keys)
{
    keys->socket = spec->spreads_tasks && spec->spread_level == DOMAIN_SOCKET;
    keys->l3 = spec->spreads_tasks && spec->spread_level == DOMAIN_L3;
    for (int i = 0; i < spec->task_count; i++) {
        const struct task *task = &spec->tasks[i];

        keys->socket |= task->sockets || task->cores_per_socket || task->exclusive == EXCLUSIVE_SOCKET ||
                        task_has_policy(task, POLICY_SINGLE_SOCKET);
        keys->l3 |= task_has_policy(task, POLICY_SINGLE_L3) || task->exclusive == EXCLUSIVE_L3;
        keys->kind |= task->core_kind != NONE;
        keys->exclusive |= task->exclusive != EXCLUSIVE_NONE;
        keys->lists |= task->cpu_list || task->kept;
        if (task->kept)
            idset_unite(&keys->listed, task->kept);
        if (task->cpu_list)
            idset_unite(&keys->listed, task->cpu_list);
    }
}

/* The class with the attributes of `key`, which is added if it is new. NONE if memory ran out. */
static int find_class(struct inventory *inventory, struct core_class key)
{
    for (int i = inventory->core_class_count - 1; i >= 0 && inventory->core_classes[i].node == key.node; i--)
        if (memcmp(&inventory->core_classes[i], &key, offsetof(struct core_class, cores)) == 0)
            return i;
    struct core_class *core_classes =
        arena_grow(inventory->arena, inventory->core_classes, inventory->core_class_count, sizeof key);
    if (!core_classes)
        return NONE;
    inventory->core_classes = core_classes;
    core_classes[inventory->core_class_count] = key;
    return inventory->core_class_count++;
}

int inventory_free_threads(const struct inventory *inventory, const struct core *core)
{
    int threads = 0;

    for (int i = 0; i < core->cpu_count; i++)
        threads += idset_has(&inventory->machine->allowed_cpus, core->cpus[i]) &&
                   !idset_has(&inventory->blocked, core->cpus[i]);
    return threads;
}

/* A CPU that a task lists is kept for that task, in a class of its own. */
static void set_listed_aside(struct inventory *inventory, const struct core *core, struct core_class key)
{
    for (int i = 0; i < core->cpu_count; i++) {
        int cpu = core->cpus[i];

        if (idset_has(&inventory->blocked, cpu) || !idset_has(&inventory->machine->allowed_cpus, cpu))
            continue;
        for (key.owner = 0; key.owner < inventory->spec->task_count; key.owner++) {
            const struct idset *list = own_threads(&inventory->spec->tasks[key.owner]);
            int core_class = list && idset_has(list, cpu) ? find_class(inventory, key) : NONE;

            if (core_class != NONE) {
                inventory->core_classes[core_class].cpus++;
                idset_add(&inventory->blocked, cpu);
            }
        }
    }
}

/* The task that keeps this whole core, or NONE. */
static int keeper_of(const struct job_spec *spec, const struct core *core)
{
    for (int i = 0; i < spec->task_count; i++)
        if (spec->tasks[i].kept && !own_threads(&spec->tasks[i]) && core_overlaps(core, spec->tasks[i].kept))
            return i;
    return NONE;
}

static bool cores_are_alike(const struct core *core, const struct core *other)
{
    return core->node == other->node && core->socket == other->socket && core->l3 == other->l3 &&
           core->kind == other->kind && core->usable == other->usable;
}

static int classify_core(struct inventory *inventory, const struct class_keys *keys, int index)
{
    const struct core *core = &inventory->machine->cores[index];

    /* Most cores are like their neighbour, and this runs for each core in each decision. */
    if (!keys->lists && index > inventory->machine->nodes[core->node].first_core &&
        cores_are_alike(core, core - 1))
        return inventory->class_of_core[index - 1];
    struct core_class key = {
        .node = core->node,
        .socket = keys->socket ? core->socket : NONE,
        .l3 = keys->l3 ? core->l3 : NONE,
        .kind = keys->kind ? (int)core->kind : NONE,
        .size = core->usable,
        .owner = NONE,
    };

    if (keys->lists && core_overlaps(core, &keys->listed)) {
        set_listed_aside(inventory, core, key);
        key.owner = keeper_of(inventory->spec, core);
    }
    return core->usable ? find_class(inventory, key) : NONE;
}

static void add_core(struct inventory *inventory, const struct class_keys *keys, int index)
{
    const struct core *core = &inventory->machine->cores[index];
    int core_class = inventory->class_of_core[index] = classify_core(inventory, keys, index);

    if (core_class != NONE) {
        bool whole = !core_overlaps(core, &inventory->blocked);

        inventory->core_classes[core_class].cores += whole;
        inventory->core_classes[core_class].cpus +=
            whole ? core->usable : inventory_free_threads(inventory, core);
    }
}

static void build_core_classes(struct inventory *inventory, const struct class_keys *keys)
{
    const berth_machine *machine = inventory->machine;

    usage_blocked_cpus(inventory->usage, &inventory->blocked);
    if (spec_is_confined(inventory->spec)) {
        const struct idset allowed = spec_allowed_cpus(machine, inventory->spec);
        struct idset barred = machine->cpus;

        idset_subtract(&barred, &allowed);
        idset_unite(&inventory->blocked, &barred);
    }
    for (int node = 0; node < machine->node_count; node++) {
        for (int i = 0; i < machine->nodes[node].core_count; i++)
            add_core(inventory, keys, machine->nodes[node].first_core + i);
        inventory->first_class[node + 1] = inventory->core_class_count;
        for (int pool = 0; pool < machine->pool_count; pool++)
            inventory->pages[node][pool] = usage_free_pages(inventory->usage, node, pool);
    }
}

static void find_idle(struct inventory *inventory)
{
    const berth_machine *machine = inventory->machine;

    inventory->idle_nodes = arena_array(inventory->arena, bool, machine->node_count);
    inventory->idle_sockets = arena_array(inventory->arena, bool, machine->socket_count);
    inventory->idle_l3s = arena_array(inventory->arena, bool, machine->l3_count);
    if (inventory->arena->failed)
        return;
    memset(inventory->idle_l3s, true, (size_t)machine->l3_count);
    memset(inventory->idle_sockets, true, (size_t)machine->socket_count);
    for (int node = 0; node < machine->node_count; node++) {
        inventory->idle_nodes[node] = !usage_memory_in_use(inventory->usage, node);
        if (machine->nodes[node].socket != NONE)
            inventory->idle_sockets[machine->nodes[node].socket] &= inventory->idle_nodes[node];
    }
    for (int i = 0; i < machine->core_count; i++) {
        const struct core *core = &machine->cores[i];

        if (!core_overlaps(core, &inventory->usage->held_cpus))
            continue;
        inventory->idle_nodes[core->node] = inventory->idle_sockets[core->socket] = false;
        if (core->l3 != NONE)
            inventory->idle_l3s[core->l3] = false;
    }
}

/*
 * Whether some request of the job matches the device. `alike` tells whether it belongs in the class of
 * `previous`.
 */
static bool is_requested(const struct job_spec *spec, const struct device *device,
                         const struct device *previous, bool *alike)
{
    bool requested = false;

    *alike = previous && previous->locality == device->locality && previous->fabric == device->fabric;
    for (int i = 0; i < spec->task_count; i++) {
        for (int j = 0; j < spec->tasks[i].device_req_count; j++) {
            bool matches = device_req_matches(&spec->tasks[i].device_reqs[j], device);

            requested |= matches;
            *alike = *alike && matches == device_req_matches(&spec->tasks[i].device_reqs[j], previous);
        }
    }
    return requested;
}

static void build_device_classes(struct inventory *inventory)
{
    const berth_machine *machine = inventory->machine;

    for (int i = 0; i < machine->device_count; i++) {
        bool alike;

        inventory->device_free[i] = usage_device_is_free(inventory->usage, i);
        if (!is_requested(inventory->spec, &machine->devices[i], i ? &machine->devices[i - 1] : NULL, &alike))
            continue;
        if (!alike) {
            struct device_class *device_classes =
                arena_grow(inventory->arena, inventory->device_classes, inventory->device_class_count,
                           sizeof *device_classes);

            if (!device_classes)
                return;
            inventory->device_classes = device_classes;
            device_classes[inventory->device_class_count++] = (struct device_class){.first = i};
        }
        inventory->device_classes[inventory->device_class_count - 1].count++;
        inventory->device_classes[inventory->device_class_count - 1].free += inventory->device_free[i];
    }
}

bool inventory_init(struct inventory *inventory, const struct host_usage *usage, const struct job_spec *spec,
                    struct arena *arena, struct budget *budget)
{
    const berth_machine *machine = usage->machine;
    struct class_keys keys = {0};

    *inventory = (struct inventory){
        .machine = machine,
        .usage = usage,
        .spec = spec,
        .arena = arena,
        .budget = budget,
        .first_class = arena_array(arena, int, machine->node_count + 1),
        .class_of_core = arena_array(arena, int, machine->core_count),
        .pages = arena_alloc(arena, (size_t)machine->node_count, sizeof *inventory->pages),
        .device_free = arena_array(arena, bool, machine->device_count),
    };
    if (arena->failed)
        return false;
    find_class_keys(spec, &keys);
    build_core_classes(inventory, &keys);
    build_device_classes(inventory);
    if (keys.exclusive)
        find_idle(inventory);
    return !arena->failed;
}

int inventory_free_cores(const struct inventory *inventory)
{
    int cores = 0;

    for (int i = 0; i < inventory->core_class_count; i++)
        cores += inventory->core_classes[i].cores;
    return cores;
}

int inventory_free_cpus(const struct inventory *inventory)
{
    int cpus = 0;

    for (int i = 0; i < inventory->core_class_count; i++)
        cpus += inventory->core_classes[i].cpus;
    return cpus;
}
