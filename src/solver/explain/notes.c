/* Writes a note for each preference that a placement does not meet. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "solver/assign/assign.h"
#include "solver/assign/devices.h"

struct notes_ctx {
    const struct inventory *inventory;
    const struct choice *choice;
    const struct task_alloc *alloc;
    struct placement *placement;
};

__attribute__((format(printf, 2, 3))) static void note(const struct notes_ctx *ctx, const char *format, ...)
{
    struct placement *placement = ctx->placement;
    char sentence[768];
    int used = placement->has_tasks
                   ? snprintf(sentence, sizeof sentence, "task %td: ", ctx->alloc - placement->tasks)
                   : 0;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(sentence + used, sizeof sentence - (size_t)used, format, arguments);
    va_end(arguments);
    strings_add(&placement->arena, &placement->notes, sentence);
}

static void note_width(const struct notes_ctx *ctx)
{
    const berth_machine *machine = ctx->inventory->machine;
    const struct task *task = ctx->choice->sized->task;
    int largest = 1;

    if (ctx->choice->width <= 1 || task->cpu_policy == POLICY_SPREAD || task->numa_nodes ||
        task->sockets > 1 || task->cpu_list)
        return;
    for (int node = 0; node < machine->node_count; node++)
        largest = MAX(largest, machine->nodes[node].grantable_cpus);
    if (idset_count(&ctx->alloc->held) <= largest)
        note(ctx, "the CPUs span %s, though one node is large enough",
             idset_named("node", &ctx->alloc->home).text);
}

static void note_memory(const struct notes_ctx *ctx)
{
    const berth_machine *machine = ctx->inventory->machine;
    const struct choice *choice = ctx->choice;
    bool all_local = true;

    for (int i = 0; i < ctx->alloc->mem_count; i++) {
        const struct mem_alloc *mem = &ctx->alloc->mem[i];
        int node = machine_find_node(machine, mem->node_id);
        enum policy policy =
            mem->page_size ? choice->sized->task->huge_policy : choice->sized->task->memory_policy;

        if (policy == POLICY_NONE || serves_home(machine, node, choice->home, choice->width))
            continue;
        int distance = choice_distance(machine, choice, node);
        note(ctx, "%s of %s is remote, on node %d, distance %d",
             size_rounded(mem->amount * MAX(mem->page_size, 1)).text,
             mem->page_size ? "huge page memory" : "memory", mem->node_id, distance);
        all_local = false;
    }
    if (all_local && choice->width > 1 && !choice->aligned && sized_task_may_misalign(choice->sized))
        note(ctx, "memory is not beside each home node in proportion to its CPUs");
    for (int slot = 0; slot < choice->width && !choice->sized->mem_req_count; slot++)
        if (!machine->nodes[choice->home[slot]].has_memory &&
            choice->sized->task->memory_policy != POLICY_NONE)
            note(ctx, "node %d has no memory of its own", machine->nodes[choice->home[slot]].id);
}

static void note_surprises(const struct notes_ctx *ctx)
{
    const struct task *task = ctx->choice->sized->task;

    if (task->mem && task->mem < MIB)
        note(ctx, "mem is only %d byte%s; a size without a unit counts bytes", (int)task->mem,
             plural(task->mem));
    if (task->mem_kind == MEMORY_GPU)
        note(ctx, "the GPU memory was chosen by its distance, and need not be that of a granted GPU");
}

static void note_device(const struct notes_ctx *ctx, int index, const struct device_req *req)
{
    const berth_machine *machine = ctx->inventory->machine;
    const struct choice *choice = ctx->choice;
    const struct device *device = &machine->devices[index];
    const struct locality *locality = machine_locality(machine, index);
    const char *kind = machine->kinds.item[device->kind];

    if (!locality->known && machine->node_count > 1)
        note(ctx, "%s %s is of unknown locality, and counts as local", kind, device->name);
    else if (req->policy != POLICY_NONE &&
             locality_distance(locality, choice->home, choice->width, true) == UNREACHABLE)
        note(ctx, "%s %s is remote, distance %d", kind, device->name,
             locality_distance(locality, choice->home, choice->width, false));
}

void note_unmet_preferences(const struct inventory *inventory, const struct choice *choice,
                            const struct task_alloc *alloc, struct placement *placement)
{
    struct notes_ctx ctx = {inventory, choice, alloc, placement};
    const struct task *task = choice->sized->task;

    note_width(&ctx);
    note_memory(&ctx);
    note_surprises(&ctx);
    for (int i = 0; i < task->device_req_count; i++) {
        const struct device_req *req = &task->device_reqs[i];
        int device = NONE;

        if (req->near && near_distance(inventory, choice, req, &device) != UNREACHABLE)
            note_device(&ctx, device, req);
        for (int j = 0; j < alloc->device_count && !req->near; j++)
            if (strcmp(alloc->devices[j].selector, req->selector) == 0)
                note_device(&ctx, granted_device_find(inventory->machine, &alloc->devices[j]), req);
    }
}
