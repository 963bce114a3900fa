#include "solver/assign/assign.h"

#include <stdlib.h>

#include "solver/assign/cores.h"
#include "solver/assign/devices.h"
#include "solver/assign/memory.h"
#include "solver/assign/rails.h"
#include "solver/relation.h"

static int by_device(const void *left, const void *right)
{
    return compare(((const struct pick *)left)->device, ((const struct pick *)right)->device);
}

static void take_devices(struct inventory *inventory, const struct choice *choice, const struct picks *picks,
                         struct task_alloc *alloc, struct arena *arena)
{
    const berth_machine *machine = inventory->machine;
    int device_class = 0;

    qsort(picks->item, (size_t)picks->count, sizeof *picks->item, by_device);
    alloc->devices = arena_array(arena, struct granted_device, picks->count);
    for (int i = 0; i < picks->count && alloc->devices; i++) {
        int index = picks->item[i].device;
        const struct device *device = &machine->devices[index];
        const struct locality *locality = machine_locality(machine, index);

        while (index >=
               inventory->device_classes[device_class].first + inventory->device_classes[device_class].count)
            device_class++;
        inventory->device_classes[device_class].free--;
        inventory->device_free[index] = false;
        alloc->devices[alloc->device_count++] = (struct granted_device){
            .name = device->name,
            .kind = machine->kinds.item[device->kind],
            .pci = device->pci,
            .selector = arena_string(arena, picks->item[i].req->selector),
            .nodes = &locality->nodes,
            .distance = locality_distance(locality, choice->home, choice->width, false),
            .local = locality_distance(locality, choice->home, choice->width, true) != UNREACHABLE,
            .locality_known = locality->known,
        };
    }
}

static bool assign_devices(struct inventory *inventory, const struct choice *choices, int count,
                           struct task_alloc **allocs, struct arena *arena)
{
    struct picks *picks = arena_array(inventory->arena, struct picks, count);
    struct score unused;

    for (int i = 0; i < count && picks; i++)
        picks[i] = picks_new(inventory, choices[i].sized->task);
    if (inventory->arena->failed)
        return false;
    if (count == 1 && !task_has_overlapping_device_reqs(choices->sized->task))
        devices_pick(inventory, choices, picks);
    else if (!devices_distribute(inventory, choices, count, picks, &unused))
        return false;
    rails_deal(inventory, choices, count, picks);
    for (int i = 0; i < count; i++)
        take_devices(inventory, &choices[i], &picks[i], allocs[i], arena);
    return true;
}

/*
 * Binds a task that asks for no amount of memory: to the home's own memory, or else to all that the policy
 * allows.
 */
static void bind_to_home(const berth_machine *machine, const struct choice *choice, struct task_alloc *alloc)
{
    const struct task *task = choice->sized->task;
    bool found = false;

    for (int pass = 0; pass < 2 && !found; pass++) {
        for (int node = 0; node < machine->node_count; node++) {
            if (machine->nodes[node].has_memory && machine->nodes[node].kind == task->mem_kind &&
                scope_admits_node(machine, &choice->scope, task->memory_policy, node) &&
                (pass || serves_home(machine, node, choice->home, choice->width))) {
                idset_add(&alloc->bound, machine->nodes[node].id);
                found = true;
            }
        }
    }
}

static void record_near(const struct inventory *inventory, const struct choice *choice,
                        struct task_alloc *alloc, struct arena *arena)
{
    const struct task *task = choice->sized->task;

    for (const struct device_req *req = task->device_reqs; req < task->device_reqs + task->device_req_count;
         req++) {
        int device = NONE;

        if (req->near && near_distance(inventory, choice, req, &device) != UNREACHABLE)
            strings_intern(arena, &alloc->near, device_key(&inventory->machine->devices[device]));
    }
}

/* The kernel has one set of nodes for all pools, so if any pool is bound, all are. */
static void set_binding(const berth_machine *machine, const struct choice *choice, struct task_alloc *alloc)
{
    const struct sized_task *sized = choice->sized;
    const struct task *task = sized->task;
    bool binds =
        policy_is_hard(task->memory_policy) || (machine->config->isolate_memory && sized->mem_req_count);
    struct idset sources = {0};

    for (int i = 0; i < sized->mem_req_count; i++)
        binds |= sized->mem_reqs[i].policy != POLICY_NONE;
    for (int i = 0; i < alloc->mem_count; i++)
        idset_add(&sources, alloc->mem[i].node_id);
    if (machine->config->isolate_memory && idset_count(&sources) > 1)
        alloc->exclusive_nodes = sources;
    alloc->mem_mode = task->mem_mode;
    alloc->ranks = task->ranks;
    if (binds)
        alloc->bound = sources;
    bool asked =
        policy_is_hard(task->memory_policy) || (task->mem_mode_stated && task->memory_policy != POLICY_NONE);
    if (asked && (!sized->mem_req_count || (!sized->mem && policy_is_on_home(task->memory_policy))))
        bind_to_home(machine, choice, alloc);
}

/* Pages were booked whole, but the grant states the exact bytes that were asked for. */
static void trim_last_page(const struct sized_task *sized, struct task_alloc *alloc)
{
    if (sized->mem && alloc->mem_count)
        alloc->mem[0].amount -= divide_up(sized->mem, BASE_PAGE) * BASE_PAGE - sized->mem;
}

bool assign(struct inventory *inventory, const struct choice *choices, int count, struct task_alloc **allocs,
            struct placement *placement)
{
    SCRATCH_SCOPE(inventory->arena);
    struct memory_output output = {allocs, &placement->arena};
    struct score unused;

    for (int i = 0; i < count; i++) {
        cores_take(inventory, &choices[i], count == 1, allocs[i]);
        memory_take_aligned(inventory, &choices[i], allocs[i], &placement->arena);
    }
    if (!memory_route(inventory, choices, count, &output, &unused) ||
        !assign_devices(inventory, choices, count, allocs, &placement->arena) || placement->arena.failed)
        return false;
    for (int i = 0; i < count; i++) {
        trim_last_page(choices[i].sized, allocs[i]);
        set_binding(inventory->machine, &choices[i], allocs[i]);
        record_near(inventory, &choices[i], allocs[i], &placement->arena);
        note_unmet_preferences(inventory, &choices[i], allocs[i], placement);
    }
    return !inventory->arena->failed && !placement->arena.failed;
}

/*
 * Adds the CPUs of the L3s, nodes, sockets or host that the task uses to `cpus`, and marks their nodes
 * exclusive.
 */
static void find_touched(const berth_machine *machine, enum exclusive level, struct task_alloc *alloc,
                         struct idset *cpus)
{
    const struct idset sockets = domains_of(machine, DOMAIN_SOCKET, &alloc->cpus);
    const struct idset l3s = domains_of(machine, DOMAIN_L3, &alloc->cpus);

    for (int i = 0; i < machine->core_count; i++) {
        const struct core *core = &machine->cores[i];

        if (level == EXCLUSIVE_HOST || (level == EXCLUSIVE_SOCKET && idset_has(&sockets, core->socket)) ||
            (level == EXCLUSIVE_L3 && core->l3 != NONE && idset_has(&l3s, core->l3)) ||
            (level == EXCLUSIVE_NUMA && idset_has(&alloc->home, machine->nodes[core->node].id)))
            core_add_cpus(core, cpus);
    }
    for (int i = 0; i < machine->node_count; i++) {
        const struct node *node = &machine->nodes[i];

        if (level == EXCLUSIVE_HOST || (level == EXCLUSIVE_NUMA && idset_has(&alloc->home, node->id)) ||
            (level == EXCLUSIVE_SOCKET && node->socket != NONE && idset_has(&sockets, node->socket)))
            idset_add(&alloc->exclusive_nodes, node->id);
    }
}

void assign_exclusive(const struct job_spec *spec, struct placement *placement)
{
    struct idset taken = placement->machine->reserved_cpus;
    struct task_alloc *alloc = placement->tasks;

    for (int i = 0; i < placement->task_count; i++)
        idset_unite(&taken, &placement->tasks[i].held);
    for (int i = 0; i < spec->task_count; i++) {
        enum exclusive level = spec->tasks[i].exclusive;

        placement->whole_host |= level == EXCLUSIVE_HOST;
        for (int copy = 0; copy < spec->tasks[i].copies && level != EXCLUSIVE_NONE; copy++) {
            struct idset cpus = {0};

            find_touched(placement->machine, level, &alloc[copy], &cpus);
            idset_subtract(&cpus, &taken);
            idset_unite(&alloc[copy].held, &cpus);
            idset_unite(&taken, &cpus);
        }
        alloc += spec->tasks[i].copies;
    }
}
