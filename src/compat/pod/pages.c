/*
 * Guards the huge pages of other pods.
 *
 * The kernel lets a container take all its huge pages from any one of its nodes. So on each node a pod holds
 * as many pages as its containers could take at one time, or else all that the node has.
 */
#include "compat/pod/place.h"

/* Whatever its policy, a task with huge pages is confined to the nodes where they are booked. */
static void bind_huge_pages(struct task_alloc *alloc)
{
    if (!alloc->mem_count || !alloc->mem[alloc->mem_count - 1].page_size)
        return;
    alloc->mem_mode = alloc->mem_mode == MEM_PREFERRED ? MEM_BIND : alloc->mem_mode;
    for (int i = 0; i < alloc->mem_count; i++)
        idset_add(&alloc->bound, alloc->mem[i].node_id);
}

static int64_t task_reach(const struct task_alloc *alloc, int id, int64_t page_size)
{
    return idset_has(&alloc->bound, id) ? task_alloc_bytes(alloc, NONE, page_size) / page_size : 0;
}

/* An init container that borrows from several tasks has all their nodes, and runs beside earlier sidecars. */
static int64_t init_reach(const struct pod_layout *layout, const struct placement *placement, int init,
                          int id, int64_t page_size)
{
    const struct pod *pod = layout->pod;
    int64_t pages = 0;
    bool reaches = false;

    for (int i = 0; i < pod->container_count; i++) {
        const struct task_alloc *alloc = &placement->tasks[layout->task_of[i]];

        reaches |= pod_init_borrows(layout, init, i) && idset_has(&alloc->bound, id);
        if (i < init && pod->containers[i].role == ROLE_SIDECAR)
            pages += task_reach(alloc, id, page_size);
    }
    for (int i = POD_OTHERS; i < pod->resource_count; i++)
        if (pod->resources[i].page_size == page_size)
            pages += pod->containers[init].needs.of[i];
    return reaches ? pages : 0;
}

static int64_t pod_reach(const struct pod_layout *layout, const struct placement *placement, int id,
                         int64_t page_size)
{
    int64_t pages = 0;

    for (int i = 0; i < placement->task_count; i++)
        pages += task_reach(&placement->tasks[i], id, page_size);
    for (int i = 0; i < layout->pod->container_count; i++)
        if (layout->spans_tasks[i])
            pages = MAX(pages, init_reach(layout, placement, i, id, page_size));
    return pages;
}

void pod_guard_pages(const struct pod_layout *layout, const struct host_usage *usage,
                     struct placement *placement, struct idset *unsafe)
{
    const berth_machine *machine = placement->machine;

    for (int i = 0; i < placement->task_count; i++)
        bind_huge_pages(&placement->tasks[i]);
    for (int pool = ORDINARY + 1; pool < machine->pool_count; pool++) {
        for (int node = 0; node < machine->node_count; node++) {
            struct mem_alloc extra = {machine->nodes[node].id, machine->page_size[pool], 0};
            int64_t reach = pod_reach(layout, placement, extra.node_id, extra.page_size);
            int64_t others = usage->nodes[node].booked[pool];
            int64_t spare = MAX(machine->nodes[node].capacity[pool] - others, 0);

            if (others && reach > spare)
                idset_add(unsafe, node);
            extra.amount = MIN(reach, spare);
            for (int i = 0; i < placement->task_count; i++)
                extra.amount -=
                    task_alloc_bytes(&placement->tasks[i], extra.node_id, extra.page_size) / extra.page_size;
            if (extra.amount > 0 &&
                (placement->held_hugepages ||
                 (placement->held_hugepages = arena_new(&placement->arena, struct task_alloc))))
                task_alloc_add_memory(&placement->arena, placement->held_hugepages, extra);
        }
    }
}
