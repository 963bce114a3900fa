/* Pages on the wrong node, nodes overdrawn, and huge pages that the ledger does not know of. */
#include <inttypes.h>

#include "host/affinity.h"
#include "ledger/audit/audit.h"

/* A task touches its stack and heap between fork and binding, and the stack survives exec. */
#define TOLERATED_BYTES MIB

struct strays {
    struct idset nodes;
    int64_t bytes, file_cache;
};

static struct strays find_strays(const berth_machine *machine, const struct page_usage *usage,
                                 const struct task_alloc *alloc)
{
    struct strays strays = {0};

    for (int node = 0; node < machine->node_count; node++) {
        int64_t before = strays.bytes;

        if (idset_is_empty(&alloc->bound) || alloc->mem_mode == MEM_PREFERRED ||
            idset_has(&alloc->bound, machine->nodes[node].id))
            continue;
        for (int pool = 0; pool < machine->pool_count; pool++)
            strays.bytes += usage->pages[node][pool] * machine->page_size[pool];
        strays.file_cache += usage->file_cache[node] * BASE_PAGE;
        if (strays.bytes > before)
            idset_add(&strays.nodes, machine->nodes[node].id);
    }
    return strays;
}

static bool measure(struct audit *audit, int64_t pid, struct page_usage *usage)
{
    if (!page_usage_init(usage, audit->machine, &audit->arena))
        return false;
    audit->arena.failed |= !page_usage_add_process(usage, audit->machine, pid);
    return !audit->arena.failed;
}

static void check_process(struct audit *audit, int grant_index, const struct process *process,
                          struct page_usage *usage)
{
    const struct grant *grant = &audit->snapshot->grants[grant_index];
    const struct task_alloc *alloc = audit_task_of(audit, grant, process);

    if (!alloc || !measure(audit, process->pid, usage))
        return;
    struct strays strays = find_strays(audit->machine, usage, alloc);
    if (strays.bytes <= TOLERATED_BYTES)
        return;
    struct finding *finding = audit_report(
        audit, "pages", grant,
        "process %" PRId64 " has %s on %s, outside the grant (and %s of file cache, which is no fault)",
        process->pid, size_rounded(strays.bytes).text, idset_named("node", &strays.nodes).text,
        size_rounded(strays.file_cache).text);
    if (!finding)
        return;
    finding->nodes = strays.nodes;
    if (!audit_repairs(audit, process->pid))
        return;
    affinity_move_pages(process->pid, audit->machine, alloc);
    finding->repaired = measure(audit, process->pid, usage) &&
                        find_strays(audit->machine, usage, alloc).bytes <= TOLERATED_BYTES;
}

static void locate(int node_id, struct finding *finding)
{
    if (finding)
        idset_add(&finding->nodes, node_id);
}

/* Pages outside the binding are strays instead, and a job that asked for no amount promised none. */
static void check_overdrafts(struct audit *audit, int grant_index)
{
    const berth_machine *machine = audit->machine;
    const struct grant *grant = &audit->snapshot->grants[grant_index];
    const struct task_alloc *total = placement_total(&grant->placement, &audit->arena);

    for (int node = 0; node < machine->node_count && total; node++) {
        int id = machine->nodes[node].id;

        for (int pool = 0; pool < machine->pool_count && !idset_has(&total->exclusive_nodes, id); pool++) {
            int64_t page_size = machine_huge_page_size(machine, pool);
            int64_t booked = task_alloc_bytes(total, id, page_size) +
                             (grant->placement.held_hugepages
                                  ? task_alloc_bytes(grant->placement.held_hugepages, id, page_size)
                                  : 0);
            int64_t used = audit->usages[grant_index].pages[node][pool] * machine->page_size[pool];
            bool may_draw = idset_is_empty(&total->bound) || total->mem_mode == MEM_PREFERRED ||
                            idset_has(&total->bound, id);

            if (may_draw && task_alloc_bytes(total, NONE, page_size) && used > booked + TOLERATED_BYTES)
                locate(id, audit_report(
                               audit, "overdraft", grant, "it uses %s of node %d's %s, and has booked %s",
                               size_rounded(used).text, id, pool == ORDINARY ? "memory" : "huge pages",
                               size_rounded(booked).text));
        }
    }
}

void audit_pages(struct audit *audit, int grant_index)
{
    const berth_machine *machine = audit->machine;
    struct page_usage *sum = &audit->usages[grant_index];

    if (!page_usage_init(sum, machine, &audit->arena))
        return;
    sum->complete = audit->members[grant_index].count > 0;
    for (int i = 0; i < audit->members[grant_index].count; i++) {
        struct page_usage own = {0};

        check_process(audit, grant_index, &audit->members[grant_index].item[i], &own);
        sum->complete &= own.complete;
        for (int node = 0; node < machine->node_count && own.pages; node++)
            for (int pool = 0; pool < machine->pool_count; pool++)
                sum->pages[node][pool] += own.pages[node][pool];
    }
    check_overdrafts(audit, grant_index);
}

/* What a grant books counts as its use, since it may have files in hugetlbfs that it has not mapped. */
static int64_t pages_accounted_for(const struct audit *audit, int node, int pool)
{
    const berth_machine *machine = audit->machine;
    int64_t pages = 0;

    for (int grant_index = 0; grant_index < audit->snapshot->count; grant_index++) {
        const struct grant *grant = &audit->snapshot->grants[grant_index];
        int64_t booked = 0;

        for (int i = 0; i < grant->placement.task_count; i++)
            booked += task_alloc_bytes(&grant->placement.tasks[i], machine->nodes[node].id,
                                       machine->page_size[pool]) /
                      machine->page_size[pool];
        int64_t used = audit->usages[grant_index].pages[node][pool];
        pages += booked || grant->placement.held_hugepages ? MAX(booked, used) : 0;
    }
    return pages;
}

void audit_huge_pages(struct audit *audit)
{
    const berth_machine *machine = audit->machine;

    for (int node = 0; node < machine->node_count; node++) {
        for (int pool = ORDINARY + 1; pool < machine->pool_count; pool++) {
            int64_t available = node_available_bytes(machine, node, pool);

            if (available == NONE)
                continue;
            int64_t free = available / machine->page_size[pool];
            int64_t unknown =
                machine->nodes[node].installed[pool] - free - pages_accounted_for(audit, node, pool);
            if (unknown > 0)
                locate(machine->nodes[node].id,
                       audit_report(audit, "hugepages", NULL,
                                    "at least %" PRId64 " of node %d's %s pages are in use without a grant",
                                    unknown, machine->nodes[node].id,
                                    size_exact(machine->page_size[pool]).text));
        }
    }
}
