#include "model/alloc/usage.h"

bool usage_init(struct host_usage *usage, const berth_machine *machine, const struct drains *drains,
                struct arena *arena)
{
    static const struct drains no_drains;

    *usage = (struct host_usage){
        .machine = machine,
        .drains = drains ? drains : &no_drains,
        .nodes = arena_array(arena, struct node_use, machine->node_count),
        .held_devices = arena_array(arena, bool, machine->device_count),
    };
    return usage->nodes && usage->held_devices;
}

bool usage_copy(struct host_usage *copy, const struct host_usage *usage, struct arena *arena)
{
    *copy = *usage;
    copy->nodes = arena_copy(arena, usage->nodes, (size_t)usage->machine->node_count, sizeof *copy->nodes);
    copy->held_devices =
        arena_copy(arena, usage->held_devices, (size_t)usage->machine->device_count, sizeof(bool));
    return copy->nodes && copy->held_devices;
}

void usage_assign(struct host_usage *usage, const struct host_usage *other)
{
    struct host_usage own = *usage;

    memcpy(own.nodes, other->nodes, (size_t)own.machine->node_count * sizeof *own.nodes);
    memcpy(own.held_devices, other->held_devices, (size_t)own.machine->device_count * sizeof(bool));
    *usage = *other;
    usage->drains = own.drains;
    usage->nodes = own.nodes;
    usage->held_devices = own.held_devices;
}

static void count_task(struct host_usage *usage, const struct task_alloc *alloc, int sign)
{
    const berth_machine *machine = usage->machine;

    (sign > 0 ? idset_unite : idset_subtract)(&usage->held_cpus, &alloc->held);
    for (int i = 0; i < alloc->mem_count; i++) {
        int node = machine_find_node(machine, alloc->mem[i].node_id);
        int pool = machine_find_pool(machine, alloc->mem[i].page_size);

        if (node != NONE && pool != NONE)
            usage->nodes[node].booked[pool] += sign * mem_alloc_pages(&alloc->mem[i]);
    }
    for (int node = 0; node < machine->node_count; node++)
        if (idset_has(&alloc->exclusive_nodes, machine->nodes[node].id))
            usage->nodes[node].exclusive_holders += sign;
    for (int i = 0; i < alloc->device_count; i++) {
        int device = granted_device_find(machine, &alloc->devices[i]);

        if (device != NONE)
            usage->held_devices[device] = sign > 0;
    }
}

static void count_placement(struct host_usage *usage, const struct placement *placement, int sign)
{
    usage->grants += sign;
    usage->host_holders += placement->whole_host ? sign : 0;
    for (int i = 0; i < placement->task_count; i++)
        count_task(usage, &placement->tasks[i], sign);
    if (placement->held_hugepages)
        count_task(usage, placement->held_hugepages, sign);
}

void usage_book(struct host_usage *usage, const struct placement *placement)
{
    count_placement(usage, placement, 1);
}

void usage_unbook(struct host_usage *usage, const struct placement *placement)
{
    count_placement(usage, placement, -1);
}

void usage_blocked_cpus(const struct host_usage *usage, struct idset *cpus)
{
    *cpus = usage->host_holders ? usage->machine->cpus : usage->held_cpus;
    idset_unite(cpus, &usage->machine->reserved_cpus);
    idset_unite(cpus, &usage->drains->cpus);
}

int usage_count_free(const struct host_usage *usage, const struct idset *cpus)
{
    struct idset free = *cpus;
    struct idset blocked;

    usage_blocked_cpus(usage, &blocked);
    idset_subtract(&free, &blocked);
    return idset_count(&free);
}

int64_t usage_free_pages(const struct host_usage *usage, int node, int pool)
{
    const struct node *hardware = &usage->machine->nodes[node];

    if (usage->host_holders || usage->nodes[node].exclusive_holders ||
        idset_has(&usage->drains->nodes, hardware->id))
        return 0;
    return MAX(hardware->capacity[pool] - usage->nodes[node].booked[pool], 0);
}

bool usage_device_is_free(const struct host_usage *usage, int device)
{
    return !usage->host_holders && !usage->held_devices[device] && !usage->machine->devices[device].has_mig &&
           strings_find(&usage->drains->devices, device_key(&usage->machine->devices[device])) == NONE;
}

static int64_t task_pages(const berth_machine *machine, const struct task_alloc *alloc, int node, int pool)
{
    return divide_up(task_alloc_bytes(alloc, machine->nodes[node].id, machine_huge_page_size(machine, pool)),
                     machine->page_size[pool]);
}

/* All that booking the placement counts in one pool. */
static int64_t placement_pages(const struct placement *placement, int node, int pool)
{
    int64_t pages = 0;

    for (int i = 0; i < placement->task_count; i++)
        pages += task_pages(placement->machine, &placement->tasks[i], node, pool);
    return placement->held_hugepages
               ? pages + task_pages(placement->machine, placement->held_hugepages, node, pool)
               : pages;
}

static bool has_memory_for(const struct host_usage *usage, const struct placement *placement, int node)
{
    const struct node *hardware = &usage->machine->nodes[node];

    for (int i = 0; i < placement->task_count; i++)
        if (idset_has(&placement->tasks[i].exclusive_nodes, hardware->id) && usage_memory_in_use(usage, node))
            return false;
    for (int pool = 0; pool < usage->machine->pool_count; pool++) {
        int64_t pages = placement_pages(placement, node, pool);

        if (pages && (usage->nodes[node].exclusive_holders ||
                      usage->nodes[node].booked[pool] + pages > hardware->capacity[pool]))
            return false;
    }
    return true;
}

bool usage_includes(const struct host_usage *usage, const struct placement *placement)
{
    struct idset held = placement_held_cpus(placement);

    for (int node = 0; node < usage->machine->node_count; node++)
        for (int pool = 0; pool < usage->machine->pool_count; pool++)
            if (usage->nodes[node].booked[pool] < placement_pages(placement, node, pool))
                return false;
    return usage->grants > 0 && idset_within(&held, &usage->held_cpus);
}

bool usage_has_room(const struct host_usage *usage, const struct placement *placement)
{
    const berth_machine *machine = usage->machine;

    if (usage->host_holders || (placement->whole_host && usage->grants))
        return false;
    for (const struct task_alloc *alloc = placement->tasks; alloc < placement->tasks + placement->task_count;
         alloc++) {
        if (idset_overlaps(&alloc->held, &usage->held_cpus))
            return false;
        for (int i = 0; i < alloc->device_count; i++) {
            int device = granted_device_find(machine, &alloc->devices[i]);

            if (device == NONE || usage->held_devices[device])
                return false;
        }
    }
    for (int node = 0; node < machine->node_count; node++)
        if (!has_memory_for(usage, placement, node))
            return false;
    return true;
}

bool usage_memory_in_use(const struct host_usage *usage, int node)
{
    for (int pool = 0; pool < usage->machine->pool_count; pool++)
        if (usage->nodes[node].booked[pool])
            return true;
    return usage->nodes[node].exclusive_holders > 0;
}

/* NULL if the node still has that memory. */
static const char *memory_problem(const struct host_usage *usage, const struct mem_alloc *mem,
                                  struct arena *arena)
{
    const berth_machine *machine = usage->machine;
    int node = machine_find_node(machine, mem->node_id);
    int pool = machine_find_pool(machine, mem->page_size);

    if (node == NONE)
        return arena_printf(arena, "node %d, which gave memory, has gone", mem->node_id);
    if (pool == NONE)
        return arena_printf(arena, "the %s pages of node %d have gone", size_exact(mem->page_size).text,
                            mem->node_id);
    const struct node *hardware = &machine->nodes[node];
    /* A node outside the caller's cpuset has no capacity for this caller, but is none the worse. */
    int64_t present = hardware->has_memory ? hardware->capacity[pool] : hardware->installed[pool];
    int64_t missing = (usage->nodes[node].booked[pool] - present) * machine->page_size[pool];
    if (missing <= 0)
        return NULL;
    return arena_printf(arena, "node %d now has %s less %s than is granted on it", mem->node_id,
                        size_rounded(missing).text, pool == ORDINARY ? "memory" : "in huge pages");
}

static void add_problem(struct arena *arena, struct strings *problems, const char *problem)
{
    if (problem)
        strings_intern(arena, problems, problem);
}

void usage_find_problems(const struct host_usage *usage, const struct placement *placement,
                         struct arena *arena, struct strings *problems)
{
    const berth_machine *machine = usage->machine;
    const struct task_alloc *total = placement_total(placement, arena);

    if (!total)
        return;
    struct idset gone = total->cpus;
    idset_subtract(&gone, &machine->cpus);
    if (!idset_is_empty(&gone))
        add_problem(arena, problems,
                    arena_printf(arena, "%s %s offline or gone", idset_named("CPU", &gone).text,
                                 idset_count(&gone) == 1 ? "is" : "are"));
    struct idset moved = total->cpus;
    idset_subtract(&moved, &gone);
    for (const struct node *node = machine->nodes; node < machine->nodes + machine->node_count; node++)
        for (int i = node->first_core;
             i < node->first_core + node->core_count && idset_has(&total->home, node->id); i++)
            for (int j = 0; j < machine->cores[i].cpu_count; j++)
                idset_remove(&moved, machine->cores[i].cpus[j]);
    if (!idset_is_empty(&moved))
        add_problem(arena, problems,
                    arena_printf(arena, "%s moved to another node", idset_named("CPU", &moved).text));
    for (int i = 0; i < total->mem_count; i++)
        add_problem(arena, problems, memory_problem(usage, &total->mem[i], arena));
    for (int i = 0; i < total->device_count; i++)
        if (granted_device_find(machine, &total->devices[i]) == NONE)
            add_problem(
                arena, problems,
                arena_printf(arena, "%s %s has gone", total->devices[i].kind, total->devices[i].name));
}
