#include "model/alloc/placement.h"

#include <string.h>

void placement_free(struct placement *placement)
{
    for (int i = 0; i < placement->host_count; i++)
        placement_free(&placement->hosts[i]);
    arena_free(&placement->arena);
    *placement = (struct placement){.machine = placement->machine};
}

/* The copy's memory is added item by item, so that more can be added to it later. */
static void copy_task(struct arena *arena, struct task_alloc *copy, const struct task_alloc *alloc)
{
    *copy = *alloc;
    copy->mem = NULL;
    copy->mem_count = 0;
    for (int i = 0; i < alloc->mem_count; i++)
        task_alloc_add_memory(arena, copy, alloc->mem[i]);
    copy->near = (struct strings){0};
    for (int i = 0; i < alloc->near.count; i++)
        strings_add(arena, &copy->near, alloc->near.item[i]);
    copy->devices = arena_array(arena, struct granted_device, alloc->device_count);
    for (int i = 0; copy->devices && i < alloc->device_count; i++) {
        struct granted_device *device = &copy->devices[i];

        *device = alloc->devices[i];
        device->name = arena_string(arena, device->name);
        device->kind = arena_string(arena, device->kind);
        device->pci = arena_string(arena, device->pci);
        device->selector = arena_string(arena, device->selector);
        device->nodes = arena_copy(arena, device->nodes, 1, sizeof *device->nodes);
    }
}

bool placement_append(struct placement *placement, const struct placement *more)
{
    struct arena *arena = &placement->arena;
    struct task_alloc *tasks =
        arena_array(arena, struct task_alloc, placement->task_count + more->task_count);

    if (!tasks)
        return false;
    for (int i = 0; i < placement->task_count; i++)
        tasks[i] = placement->tasks[i];
    for (int i = 0; i < more->task_count; i++)
        copy_task(arena, &tasks[placement->task_count++], &more->tasks[i]);
    placement->tasks = tasks;
    for (int i = 0; i < more->notes.count; i++)
        strings_add(arena, &placement->notes, more->notes.item[i]);
    placement->optimal &= more->optimal;
    score_add(&placement->score, &more->score, 1);
    return !arena->failed;
}

static void copy_pod(struct placement *copy, const struct placement *placement)
{
    struct arena *arena = &copy->arena;

    copy->pod = arena_string(arena, placement->pod);
    if (placement->held_hugepages && (copy->held_hugepages = arena_new(arena, struct task_alloc)))
        copy_task(arena, copy->held_hugepages, placement->held_hugepages);
    copy->containers = arena_array(arena, struct container_alloc, placement->container_count);
    for (int i = 0; copy->containers && i < placement->container_count; i++) {
        const struct container_alloc *container = &placement->containers[i];

        copy->containers[copy->container_count++] = (struct container_alloc){
            arena_string(arena, container->container), container->task, arena_string(arena, container->cpus),
            arena_string(arena, container->nodes)};
    }
}

bool placement_copy(struct placement *copy, const struct placement *placement)
{
    *copy = (struct placement){.machine = placement->machine,
                               .has_tasks = placement->has_tasks,
                               .optimal = true,
                               .whole_host = placement->whole_host};
    copy_pod(copy, placement);
    return placement_append(copy, placement);
}

struct idset placement_cpus(const struct placement *placement)
{
    struct idset cpus = {0};

    for (int i = 0; i < placement->task_count; i++)
        idset_unite(&cpus, &placement->tasks[i].cpus);
    return cpus;
}

struct idset placement_held_cpus(const struct placement *placement)
{
    struct idset held = {0};

    for (int i = 0; i < placement->task_count; i++)
        idset_unite(&held, &placement->tasks[i].held);
    return held;
}

static int compare_mem(const struct mem_alloc *left, const struct mem_alloc *right)
{
    return left->page_size != right->page_size ? compare(left->page_size, right->page_size)
                                               : compare(left->node_id, right->node_id);
}

bool placement_equal(const struct placement *one, const struct placement *other)
{
    bool equal = one->task_count == other->task_count;

    for (int i = 0; equal && i < one->task_count; i++) {
        const struct task_alloc *left = &one->tasks[i];
        const struct task_alloc *right = &other->tasks[i];

        equal = idset_equal(&left->cpus, &right->cpus) && idset_equal(&left->held, &right->held) &&
                idset_equal(&left->bound, &right->bound) && left->mem_count == right->mem_count;
        for (int j = 0; equal && j < left->mem_count; j++)
            equal =
                !compare_mem(&left->mem[j], &right->mem[j]) && left->mem[j].amount == right->mem[j].amount;
    }
    return equal;
}

void task_alloc_add_memory(struct arena *arena, struct task_alloc *alloc, struct mem_alloc mem)
{
    int at = alloc->mem_count;

    if (!mem.amount)
        return;
    while (at && compare_mem(&alloc->mem[at - 1], &mem) > 0)
        at--;
    if (at && compare_mem(&alloc->mem[at - 1], &mem) == 0) {
        alloc->mem[at - 1].amount += mem.amount;
        return;
    }
    struct mem_alloc *list = arena_grow(arena, alloc->mem, alloc->mem_count, sizeof mem);
    if (!list)
        return;
    memmove(&list[at + 1], &list[at], (size_t)(alloc->mem_count++ - at) * sizeof mem);
    list[at] = mem;
    alloc->mem = list;
}

int64_t mem_alloc_pages(const struct mem_alloc *mem)
{
    return mem->page_size ? mem->amount : divide_up(mem->amount, BASE_PAGE);
}

int64_t task_alloc_bytes(const struct task_alloc *alloc, int node_id, int64_t page_size)
{
    int64_t amount = 0;

    for (int i = 0; i < alloc->mem_count; i++)
        if (alloc->mem[i].page_size == page_size && (node_id == NONE || alloc->mem[i].node_id == node_id))
            amount += alloc->mem[i].amount;
    return amount * MAX(page_size, 1);
}

static void add_task(struct arena *arena, struct task_alloc *total, const struct task_alloc *alloc)
{
    idset_unite(&total->cpus, &alloc->cpus);
    idset_unite(&total->held, &alloc->held);
    idset_unite(&total->home, &alloc->home);
    idset_unite(&total->bound, &alloc->bound);
    idset_unite(&total->exclusive_nodes, &alloc->exclusive_nodes);
    for (int i = 0; i < alloc->mem_count; i++)
        task_alloc_add_memory(arena, total, alloc->mem[i]);
    for (int i = 0; i < alloc->device_count; i++)
        total->devices[total->device_count++] = alloc->devices[i];
    for (int i = 0; i < alloc->near.count; i++)
        strings_intern(arena, &total->near, alloc->near.item[i]);
}

const struct task_alloc *placement_total(const struct placement *placement, struct arena *arena)
{
    int devices = 0;

    if (placement->task_count == 1)
        return placement->tasks;
    for (int i = 0; i < placement->task_count; i++)
        devices += placement->tasks[i].device_count;
    struct task_alloc *total = arena_new(arena, struct task_alloc);
    if (!total || !(total->devices = arena_array(arena, struct granted_device, devices)))
        return NULL;
    total->mem_mode = placement->tasks[0].mem_mode;
    for (int i = 0; i < placement->task_count; i++)
        add_task(arena, total, &placement->tasks[i]);
    return arena->failed ? NULL : total;
}

int granted_device_find(const berth_machine *machine, const struct granted_device *device)
{
    return machine_find_device(machine, device->pci ? device->pci : device->name);
}

bool device_req_matches(const struct device_req *req, const struct device *device)
{
    if (device->memory < req->least_memory ||
        (req->pinned && (strings_find(req->pinned, device_key(device)) != NONE) == req->avoids_pinned))
        return false;
    if (req->kind == NONE)
        return device_is_called(device, req->name);
    return device_is_selected(device, req->kind, req->name);
}
