/* Finds the grant that holds each CPU and each device. */
#include "report/report.h"

static void mark_task(const berth_machine *machine, const struct task_alloc *alloc, int holder,
                      struct holders *holders)
{
    idset_foreach (cpu, &alloc->held)
        holders->of_cpu[cpu] = holder;
    for (int i = 0; i < alloc->device_count; i++) {
        int device = granted_device_find(machine, &alloc->devices[i]);

        if (device != NONE)
            holders->of_device[device] = holder;
    }
}

bool holders_find(const berth_snapshot *snapshot, struct arena *arena, struct holders *holders)
{
    const berth_machine *machine = snapshot->usage->machine;
    int host_holder = NONE;

    holders->of_cpu = arena_array(arena, int, MAX_IDS);
    holders->of_device = arena_array(arena, int, machine->device_count);
    if (!holders->of_cpu || !holders->of_device)
        return false;
    for (int i = 0; i < snapshot->count; i++)
        if (snapshot->grants[i].placement.whole_host)
            host_holder = i;
    for (int cpu = 0; cpu < MAX_IDS; cpu++)
        holders->of_cpu[cpu] = NONE;
    for (int device = 0; device < machine->device_count; device++)
        holders->of_device[device] = host_holder;
    for (int i = 0; i < snapshot->count; i++)
        for (int j = 0; j < snapshot->grants[i].placement.task_count; j++)
            mark_task(machine, &snapshot->grants[i].placement.tasks[j], i, holders);
    return true;
}
