#include "solver/assign/realize.h"

#include <stdlib.h>

#include "solver/assign/cores.h"
#include "solver/assign/devices.h"
#include "solver/assign/memory.h"

static int by_device(const void *left, const void *right)
{
    return compare(((const struct pick *)left)->device, ((const struct pick *)right)->device);
}

static void take_devices(struct stock *stock, const struct choice *choice, const struct picks *picks,
                         struct task_alloc *part, struct arena *arena)
{
    const berth_machine *machine = stock->machine;
    int lot = 0;

    qsort(picks->item, (size_t)picks->count, sizeof *picks->item, by_device);
    part->devices = arena_array(arena, struct granted_device, picks->count);
    for (int i = 0; i < picks->count && part->devices; i++) {
        int index = picks->item[i].device;
        const struct device *device = &machine->devices[index];
        const struct locality *locality = machine_locality(machine, index);

        while (index >= stock->lots[lot].first + stock->lots[lot].count)
            lot++;
        stock->lots[lot].free--;
        stock->device_free[index] = false;
        part->devices[part->device_count++] = (struct granted_device){
            .name = device->name,
            .kind = machine->kinds.item[device->kind],
            .pci = device->pci,
            .selector = arena_string(arena, picks->item[i].req->selector),
            .nodes = &locality->nodes,
            .distance = locality_reach(locality, choice->home, choice->width, false),
            .local = locality_reach(locality, choice->home, choice->width, true) != UNREACHABLE,
            .locality_known = locality->known,
        };
    }
}

static bool realize_devices(struct stock *stock, const struct choice *choices, int count,
                            struct task_alloc **parts, struct arena *arena)
{
    struct picks *picks = arena_array(stock->arena, struct picks, count);
    struct score unused;

    for (int i = 0; i < count && picks; i++)
        picks[i] = picks_new(stock, choices[i].goal->task);
    if (stock->arena->failed)
        return false;
    if (count == 1 && !task_has_overlapping_device_reqs(choices->goal->task))
        devices_pick(stock, choices, picks);
    else if (!devices_share_out(stock, choices, count, picks, &unused))
        return false;
    for (int i = 0; i < count; i++)
        take_devices(stock, &choices[i], &picks[i], parts[i], arena);
    return true;
}

/* With no amount to go by: the home's own memory, or else all that the policy allows. */
static void bind_to_home(const berth_machine *machine, const struct choice *choice, struct task_alloc *part)
{
    const struct task *task = choice->goal->task;
    bool found = false;

    for (int pass = 0; pass < 2 && !found; pass++) {
        for (int node = 0; node < machine->node_count; node++) {
            if (machine->nodes[node].has_memory && machine->nodes[node].kind == task->mem_kind &&
                scope_admits_node(machine, &choice->scope, task->memory_policy, node) &&
                (pass || serves_home(machine, node, choice->home, choice->width))) {
                idset_add(&part->bound, machine->nodes[node].id);
                found = true;
            }
        }
    }
}

/* The kernel has one set of nodes for all pools, so if any pool is bound, all are. */
static void settle_binding(const berth_machine *machine, const struct choice *choice, struct task_alloc *part)
{
    const struct goal *goal = choice->goal;
    const struct task *task = goal->task;
    bool binds = policy_is_hard(task->memory_policy) || (machine->config->isolate_memory && goal->need_count);
    struct idset sources = {0};

    for (int i = 0; i < goal->need_count; i++)
        binds |= goal->needs[i].policy != POLICY_NONE;
    for (int i = 0; i < part->mem_count; i++)
        idset_add(&sources, part->mem[i].node_id);
    if (machine->config->isolate_memory && idset_count(&sources) > 1)
        part->exclusive_nodes = sources;
    part->mem_mode = task->mem_mode;
    if (binds)
        part->bound = sources;
    bool asked =
        policy_is_hard(task->memory_policy) || (task->mem_mode_stated && task->memory_policy != POLICY_NONE);
    if (asked && (!goal->need_count || (!goal->mem && policy_is_on_home(task->memory_policy))))
        bind_to_home(machine, choice, part);
}

/* Pages were booked whole; the grant says the very bytes that were asked for. */
static void trim_last_page(const struct goal *goal, struct task_alloc *part)
{
    if (goal->mem && part->mem_count)
        part->mem[0].amount -= divide_up(goal->mem, BASE_PAGE) * BASE_PAGE - goal->mem;
}

bool realize(struct stock *stock, const struct choice *choices, int count, struct task_alloc **parts,
             struct placement *placement)
{
    struct arena_mark mark = arena_mark(stock->arena);
    struct delivery delivery = {parts, &placement->arena};
    struct score unused;

    for (int i = 0; i < count; i++) {
        cores_take(stock, &choices[i], count == 1, parts[i]);
        memory_take_aligned(stock, &choices[i], parts[i], &placement->arena);
    }
    bool done = memory_route(stock, choices, count, &delivery, &unused) &&
                realize_devices(stock, choices, count, parts, &placement->arena) && !placement->arena.failed;
    for (int i = 0; i < count && done; i++) {
        trim_last_page(choices[i].goal, parts[i]);
        settle_binding(stock->machine, &choices[i], parts[i]);
        note_shortfalls(stock, &choices[i], parts[i], placement);
    }
    arena_rewind(stock->arena, mark);
    return done && !stock->arena->failed && !placement->arena.failed;
}

static void find_touched(const berth_machine *machine, enum exclusive level, struct task_alloc *part,
                         struct idset *cpus)
{
    struct idset sockets = {0};

    for (int i = 0; i < machine->core_count; i++)
        if (core_overlaps(&machine->cores[i], &part->cpus))
            idset_add(&sockets, machine->cores[i].socket);
    for (int i = 0; i < machine->core_count; i++) {
        const struct core *core = &machine->cores[i];

        if (level == EXCLUSIVE_HOST || (level == EXCLUSIVE_SOCKET && idset_has(&sockets, core->socket)) ||
            (level == EXCLUSIVE_NUMA && idset_has(&part->home, machine->nodes[core->node].id)))
            core_add_cpus(core, cpus);
    }
    for (int i = 0; i < machine->node_count; i++) {
        const struct node *node = &machine->nodes[i];

        if (level == EXCLUSIVE_HOST || (level == EXCLUSIVE_NUMA && idset_has(&part->home, node->id)) ||
            (level == EXCLUSIVE_SOCKET && node->socket != NONE && idset_has(&sockets, node->socket)))
            idset_add(&part->exclusive_nodes, node->id);
    }
}

void realize_exclusive(const struct job_spec *job, struct placement *placement)
{
    struct idset taken = placement->machine->reserved_cpus;
    struct task_alloc *part = placement->tasks;

    for (int i = 0; i < placement->task_count; i++)
        idset_unite(&taken, &placement->tasks[i].held);
    for (int i = 0; i < job->task_count; i++) {
        enum exclusive level = job->tasks[i].exclusive;

        placement->whole_host |= level == EXCLUSIVE_HOST;
        for (int copy = 0; copy < job->tasks[i].copies && level != EXCLUSIVE_NONE; copy++) {
            struct idset cpus = {0};

            find_touched(placement->machine, level, &part[copy], &cpus);
            idset_subtract(&cpus, &taken);
            idset_unite(&part[copy].held, &cpus);
            idset_unite(&taken, &cpus);
        }
        part += job->tasks[i].copies;
    }
}
