#include "model/alloc/mask.h"

#include "model/alloc/answer.h"

berth_mask *berth_mask_new(const berth_machine *host)
{
    size_t pools = (size_t)host->node_count * MAX_POOLS * sizeof(int64_t);
    /* The arrays follow the struct, in one block. */
    berth_mask *mask = malloc(sizeof *mask + pools + (size_t)host->device_count * sizeof(bool));

    if (!mask)
        return NULL;
    *mask = (berth_mask){host, host->cpus, (bool *)(mask + 1) + pools, (void *)(mask + 1)};
    for (int device = 0; device < host->device_count; device++)
        mask->devices[device] = true;
    for (int node = 0; node < host->node_count; node++)
        memcpy(mask->pages[node], host->nodes[node].capacity, sizeof *mask->pages);
    return mask;
}

void berth_mask_free(berth_mask *mask)
{
    free(mask);
}

void berth_mask_limit_cpus(berth_mask *mask, const int *cpus, size_t count)
{
    struct idset allowed = idset_from_array(cpus, count);

    idset_intersect(&mask->cpus, &allowed);
}

void berth_mask_limit_memory(berth_mask *mask, int node_id, uint64_t page_size, uint64_t bytes)
{
    int node = machine_find_node(mask->machine, node_id);
    int pool = machine_find_pool(mask->machine, (int64_t)page_size);

    if (node == NONE || pool == NONE)
        return;
    uint64_t pages = bytes / (uint64_t)mask->machine->page_size[pool];
    mask->pages[node][pool] = (int64_t)MIN(pages, (uint64_t)mask->pages[node][pool]);
}

void berth_mask_exclude_device(berth_mask *mask, size_t device)
{
    if (device < (size_t)mask->machine->device_count)
        mask->devices[device] = false;
}

/* What the placement needs free in one pool in order to be found again. */
static int64_t pages_needed(const struct placement *placement, int node_id, int64_t page_size, bool is_wide)
{
    int64_t pages = 0;

    /* Each task's ordinary memory is rounded up to a page on its own. */
    for (int i = 0; i < placement->task_count; i++)
        pages += divide_up(task_alloc_bytes(&placement->tasks[i], node_id, page_size),
                           page_size ? page_size : BASE_PAGE);
    /* Aligned memory has to be free rounded up, though it may be booked rounded down. */
    return pages && is_wide ? pages + placement->task_count : pages;
}

static void limit_memory(berth_mask *mask, const struct placement *placement)
{
    const berth_machine *machine = mask->machine;
    struct idset home = {0};
    struct idset exclusive = {0};

    for (int i = 0; i < placement->task_count; i++) {
        idset_unite(&home, &placement->tasks[i].home);
        idset_unite(&exclusive, &placement->tasks[i].exclusive_nodes);
    }
    bool is_wide = idset_count(&home) > 1;
    for (int node = 0; node < machine->node_count; node++) {
        int id = machine->nodes[node].id;

        for (int pool = 0; pool < machine->pool_count && !idset_has(&exclusive, id); pool++)
            mask->pages[node][pool] =
                MIN(mask->pages[node][pool],
                    pages_needed(placement, id, machine_huge_page_size(machine, pool), is_wide));
    }
}

static bool has_device(const struct placement *placement, const struct device *device)
{
    for (const struct task_alloc *alloc = placement->tasks; alloc < placement->tasks + placement->task_count;
         alloc++)
        for (const struct granted_device *one = alloc->devices; one < alloc->devices + alloc->device_count;
             one++)
            if (word_is(one->pci ? one->pci : one->name, device_key(device)))
                return true;
    return false;
}

void berth_mask_limit_to(berth_mask *mask, const berth_answer *answer, bool with_devices)
{
    const struct placement *placement = &answer->grant.placement;
    struct idset held = placement_held_cpus(placement);

    idset_intersect(&mask->cpus, &held);
    limit_memory(mask, placement);
    for (int device = 0; device < mask->machine->device_count && with_devices; device++)
        mask->devices[device] &= has_device(placement, &mask->machine->devices[device]);
}

void usage_restrict(struct host_usage *usage, const berth_mask *mask)
{
    const berth_machine *machine = usage->machine;
    struct idset outside = machine->cpus;

    usage->restricted = true;
    idset_subtract(&outside, &mask->cpus);
    idset_unite(&usage->held_cpus, &outside);
    /* For a job that wants the host to itself, the CPUs outside are another's grant, unless no job gets them.
     */
    usage->grants += !idset_within(&outside, &machine->reserved_cpus);
    for (int device = 0; device < machine->device_count; device++)
        usage->held_devices[device] |= !mask->devices[device];
    for (int node = 0; node < machine->node_count; node++) {
        for (int pool = 0; pool < machine->pool_count; pool++) {
            int64_t *booked = &usage->nodes[node].booked[pool];

            *booked = MAX(*booked, machine->nodes[node].capacity[pool] - mask->pages[node][pool]);
        }
    }
}
