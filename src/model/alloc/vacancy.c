#include "model/alloc/vacancy.h"

bool vacancy_init(struct vacancy *vacancy, const berth_machine *machine, const struct drains *drains,
                  struct arena *arena)
{
    static const struct drains no_drains;

    *vacancy = (struct vacancy){
        .machine = machine,
        .drains = drains ? drains : &no_drains,
        .nodes = arena_array(arena, struct node_use, machine->node_count),
        .held_devices = arena_array(arena, bool, machine->device_count),
    };
    return vacancy->nodes && vacancy->held_devices;
}

bool vacancy_copy(struct vacancy *copy, const struct vacancy *vacancy, struct arena *arena)
{
    *copy = *vacancy;
    copy->nodes =
        arena_copy(arena, vacancy->nodes, (size_t)vacancy->machine->node_count, sizeof *copy->nodes);
    copy->held_devices =
        arena_copy(arena, vacancy->held_devices, (size_t)vacancy->machine->device_count, sizeof(bool));
    return copy->nodes && copy->held_devices;
}

void vacancy_assign(struct vacancy *vacancy, const struct vacancy *other)
{
    struct vacancy own = *vacancy;

    memcpy(own.nodes, other->nodes, (size_t)own.machine->node_count * sizeof *own.nodes);
    memcpy(own.held_devices, other->held_devices, (size_t)own.machine->device_count * sizeof(bool));
    *vacancy = *other;
    vacancy->drains = own.drains;
    vacancy->nodes = own.nodes;
    vacancy->held_devices = own.held_devices;
}

static void count_part(struct vacancy *vacancy, const struct part *part, int sign)
{
    const berth_machine *machine = vacancy->machine;

    (sign > 0 ? idset_unite : idset_subtract)(&vacancy->held_cpus, &part->held);
    for (int i = 0; i < part->share_count; i++) {
        int node = machine_find_node(machine, part->shares[i].node_id);
        int pool = machine_find_pool(machine, part->shares[i].page_size);

        if (node != NONE && pool != NONE)
            vacancy->nodes[node].booked[pool] += sign * share_pages(&part->shares[i]);
    }
    for (int node = 0; node < machine->node_count; node++)
        if (idset_has(&part->sealed, machine->nodes[node].id))
            vacancy->nodes[node].seals += sign;
    for (int i = 0; i < part->device_count; i++) {
        int device = granted_device_find(machine, &part->devices[i]);

        if (device != NONE)
            vacancy->held_devices[device] = sign > 0;
    }
}

static void count_placement(struct vacancy *vacancy, const struct placement *placement, int sign)
{
    vacancy->grants += sign;
    vacancy->host_holders += placement->whole_host ? sign : 0;
    for (int i = 0; i < placement->part_count; i++)
        count_part(vacancy, &placement->parts[i], sign);
    if (placement->margin)
        count_part(vacancy, placement->margin, sign);
}

void vacancy_book(struct vacancy *vacancy, const struct placement *placement)
{
    count_placement(vacancy, placement, 1);
}

void vacancy_unbook(struct vacancy *vacancy, const struct placement *placement)
{
    count_placement(vacancy, placement, -1);
}

void vacancy_blocked_cpus(const struct vacancy *vacancy, struct idset *cpus)
{
    *cpus = vacancy->host_holders ? vacancy->machine->cpus : vacancy->held_cpus;
    idset_unite(cpus, &vacancy->machine->reserved_cpus);
    idset_unite(cpus, &vacancy->drains->cpus);
}

int64_t vacancy_free_pages(const struct vacancy *vacancy, int node, int pool)
{
    const struct node *hardware = &vacancy->machine->nodes[node];

    if (vacancy->host_holders || vacancy->nodes[node].seals ||
        idset_has(&vacancy->drains->nodes, hardware->id))
        return 0;
    return MAX(hardware->capacity[pool] - vacancy->nodes[node].booked[pool], 0);
}

bool vacancy_device_is_free(const struct vacancy *vacancy, int device)
{
    return !vacancy->host_holders && !vacancy->held_devices[device] &&
           strings_find(&vacancy->drains->devices, device_key(&vacancy->machine->devices[device])) == NONE;
}

static bool has_pages(const struct vacancy *vacancy, const struct placement *placement, int node, int pool)
{
    const berth_machine *machine = vacancy->machine;
    int64_t pages = 0;

    for (int i = 0; i < placement->part_count; i++)
        pages += divide_up(
            part_bytes(&placement->parts[i], machine->nodes[node].id, machine_huge_page_size(machine, pool)),
            machine->page_size[pool]);
    return !pages || (!vacancy->nodes[node].seals &&
                      vacancy->nodes[node].booked[pool] + pages <= machine->nodes[node].capacity[pool]);
}

bool vacancy_has_room(const struct vacancy *vacancy, const struct placement *placement)
{
    const berth_machine *machine = vacancy->machine;

    if (vacancy->host_holders || (placement->whole_host && vacancy->grants))
        return false;
    for (const struct part *part = placement->parts; part < placement->parts + placement->part_count;
         part++) {
        if (idset_overlaps(&part->held, &vacancy->held_cpus))
            return false;
        for (int i = 0; i < part->device_count; i++) {
            int device = granted_device_find(machine, &part->devices[i]);

            if (device == NONE || vacancy->held_devices[device])
                return false;
        }
    }
    for (int node = 0; node < machine->node_count; node++)
        for (int pool = 0; pool < machine->pool_count; pool++)
            if (!has_pages(vacancy, placement, node, pool))
                return false;
    return true;
}

bool vacancy_memory_in_use(const struct vacancy *vacancy, int node)
{
    for (int pool = 0; pool < vacancy->machine->pool_count; pool++)
        if (vacancy->nodes[node].booked[pool])
            return true;
    return vacancy->nodes[node].seals > 0;
}

/* NULL if the share still holds. */
static const char *share_problem(const struct vacancy *vacancy, const struct share *share,
                                 struct arena *arena)
{
    const berth_machine *machine = vacancy->machine;
    int node = machine_find_node(machine, share->node_id);
    int pool = machine_find_pool(machine, share->page_size);

    if (node == NONE)
        return arena_printf(arena, "node %d, which gave memory, has gone", share->node_id);
    if (pool == NONE)
        return arena_printf(arena, "the %s pages of node %d have gone", size_exact(share->page_size).text,
                            share->node_id);
    const struct node *hardware = &machine->nodes[node];
    /* A node outside the caller's cpuset has no capacity for this caller, but is none the worse. */
    int64_t present = hardware->has_memory ? hardware->capacity[pool] : hardware->installed[pool];
    int64_t missing = (vacancy->nodes[node].booked[pool] - present) * machine->page_size[pool];
    if (missing <= 0)
        return NULL;
    return arena_printf(arena, "node %d now has %s less %s than is granted on it", share->node_id,
                        size_rounded(missing).text, pool == ORDINARY ? "memory" : "in huge pages");
}

static void add_problem(struct arena *arena, struct strings *problems, const char *problem)
{
    if (problem)
        strings_intern(arena, problems, problem);
}

void vacancy_find_problems(const struct vacancy *vacancy, const struct placement *placement,
                           struct arena *arena, struct strings *problems)
{
    const berth_machine *machine = vacancy->machine;
    const struct part *total = placement_total(placement, arena);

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
    for (int i = 0; i < machine->core_count; i++)
        for (int j = 0; j < machine->cores[i].cpu_count; j++)
            if (idset_has(&total->home, machine->nodes[machine->cores[i].node].id))
                idset_remove(&moved, machine->cores[i].cpus[j]);
    if (!idset_is_empty(&moved))
        add_problem(arena, problems,
                    arena_printf(arena, "%s moved to another node", idset_named("CPU", &moved).text));
    for (int i = 0; i < total->share_count; i++)
        add_problem(arena, problems, share_problem(vacancy, &total->shares[i], arena));
    for (int i = 0; i < total->device_count; i++)
        if (granted_device_find(machine, &total->devices[i]) == NONE)
            add_problem(
                arena, problems,
                arena_printf(arena, "%s %s has gone", total->devices[i].kind, total->devices[i].name));
}
