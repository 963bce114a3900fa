/* Says which preferences a placement does not meet. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "solver/assign/devices.h"
#include "solver/assign/realize.h"

struct noter {
    const struct stock *stock;
    const struct choice *choice;
    const struct task_alloc *part;
    struct placement *placement;
};

__attribute__((format(printf, 2, 3))) static void note(const struct noter *noter, const char *format, ...)
{
    struct placement *placement = noter->placement;
    char sentence[768];
    int used = placement->has_tasks
                   ? snprintf(sentence, sizeof sentence, "task %td: ", noter->part - placement->tasks)
                   : 0;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(sentence + used, sizeof sentence - (size_t)used, format, arguments);
    va_end(arguments);
    strings_add(&placement->arena, &placement->notes, sentence);
}

static void note_width(const struct noter *noter)
{
    const berth_machine *machine = noter->stock->machine;
    const struct task *task = noter->choice->goal->task;
    int held = idset_count(&noter->part->held);
    int largest = 1;

    if (task->cpu_policy == POLICY_SPREAD || task->numa_nodes || task->sockets > 1 || task->cpu_list)
        return;
    for (int node = 0; node < machine->node_count; node++)
        largest = MAX(largest, machine->nodes[node].grantable_cpus);
    if (noter->choice->width > 1 && held <= largest)
        note(noter, "the CPUs span %s, though one node is large enough",
             idset_named("node", &noter->part->home).text);
}

static void note_memory(const struct noter *noter)
{
    const berth_machine *machine = noter->stock->machine;
    const struct choice *choice = noter->choice;
    bool all_local = true;

    for (int i = 0; i < noter->part->mem_count; i++) {
        const struct mem_alloc *share = &noter->part->mem[i];
        int node = machine_find_node(machine, share->node_id);
        enum policy policy =
            share->page_size ? choice->goal->task->huge_policy : choice->goal->task->memory_policy;

        if (policy == POLICY_NONE || serves_home(machine, node, choice->home, choice->width))
            continue;
        int distance = choice_distance(machine, choice, node);
        note(noter, "%s of %s is remote, on node %d, distance %d",
             size_rounded(share->amount * MAX(share->page_size, 1)).text,
             share->page_size ? "huge page memory" : "memory", share->node_id, distance);
        all_local = false;
    }
    if (all_local && choice->width > 1 && !choice->aligned && goal_may_misalign(choice->goal))
        note(noter, "memory is not beside each home node in proportion to its CPUs");
    for (int slot = 0; slot < choice->width && !choice->goal->need_count; slot++)
        if (!machine->nodes[choice->home[slot]].has_memory &&
            choice->goal->task->memory_policy != POLICY_NONE)
            note(noter, "node %d has no memory of its own", machine->nodes[choice->home[slot]].id);
}

static void note_surprises(const struct noter *noter)
{
    const struct task *task = noter->choice->goal->task;

    if (task->mem && task->mem < MIB)
        note(noter, "mem is only %d byte%s; a size without a unit counts bytes", (int)task->mem,
             plural(task->mem));
    if (task->mem_kind == MEMORY_GPU)
        note(noter, "the GPU memory was chosen by its distance, and need not be that of a granted GPU");
}

static void note_device(const struct noter *noter, int index, const struct device_req *req)
{
    const berth_machine *machine = noter->stock->machine;
    const struct choice *choice = noter->choice;
    const struct device *device = &machine->devices[index];
    const struct locality *locality = machine_locality(machine, index);
    const char *kind = machine->kinds.item[device->kind];

    if (!locality->known && machine->node_count > 1)
        note(noter, "%s %s is of unknown locality, and counts as local", kind, device->name);
    else if (req->policy != POLICY_NONE &&
             locality_reach(locality, choice->home, choice->width, true) == UNREACHABLE)
        note(noter, "%s %s is remote, distance %d", kind, device->name,
             locality_reach(locality, choice->home, choice->width, false));
}

void note_shortfalls(const struct stock *stock, const struct choice *choice, const struct task_alloc *part,
                     struct placement *placement)
{
    struct noter noter = {stock, choice, part, placement};
    const struct task *task = choice->goal->task;

    note_width(&noter);
    note_memory(&noter);
    note_surprises(&noter);
    for (int i = 0; i < task->device_req_count; i++) {
        const struct device_req *req = &task->device_reqs[i];
        int device = NONE;

        if (req->near && near_distance(stock, choice, req, &device) != UNREACHABLE)
            note_device(&noter, device, req);
        for (int j = 0; j < part->device_count && !req->near; j++)
            if (strcmp(part->devices[j].selector, req->selector) == 0)
                note_device(&noter, granted_device_find(stock->machine, &part->devices[j]), req);
    }
}
