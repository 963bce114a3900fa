/*
 * A new grant's memory may still be in use by jobs that have overdrawn the node. Their keepers move it within
 * seconds (host/watch/overdraft.h), and a job that started sooner could be killed for lack of it.
 */
#include <stdio.h>

#include "host/pages/pages.h"
#include "host/watch/overdraft.h"
#include "ledger/ledger.h"
#include "programs/berth/supervise/supervise.h"
#include "util/duration.h"

static bool has_overdrawer(struct invocation *invocation, const struct grant *own, int node_id, int pool)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;

    if (berth_ledger_snapshot(invocation->ledger, &snapshot, NULL) != BERTH_OK)
        return false;
    for (const struct grant *grant = snapshot->grants; grant < snapshot->grants + snapshot->count; grant++)
        if ((grant->foreign || strcmp(grant->name, own->name) != 0) &&
            (grant->previous || grant_can_overdraw(grant, node_id, pool)))
            return true;
    return false;
}

/* Gives up when no room has been made for as long as a keeper may take to begin. */
static void await_pool(struct invocation *invocation, const struct grant *grant, const struct mem_alloc *mem)
{
    enum { PAUSE_MS = 50, PATIENCE_MS = MAX_BOOKINGS_AGE_MS + 2 * WATCH_INTERVAL_MS };
    const berth_machine *machine = grant->placement.machine;
    int node = machine_find_node(machine, mem->node_id);
    int pool = machine_find_pool(machine, mem->page_size);
    int64_t wanted = mem->amount * MAX(mem->page_size, 1);
    int64_t best = node == NONE || pool == NONE ? NONE : node_available_bytes(machine, node, pool);

    if (best == NONE || best >= wanted || !has_overdrawer(invocation, grant, mem->node_id, pool))
        return;
    if (!invocation->quiet)
        fprintf(stderr, "berth: note: node %d has %s free, so %s waits for other jobs to move their pages\n",
                mem->node_id, size_rounded(best).text, grant->name);
    for (int64_t end = milliseconds_steady() + PATIENCE_MS; milliseconds_steady() < end;) {
        milliseconds_sleep(PAUSE_MS);
        int64_t available = node_available_bytes(machine, node, pool);
        if (available >= wanted)
            return;
        if (available > best + MIB) {
            best = available;
            end = milliseconds_steady() + PATIENCE_MS;
        }
    }
}

void await_room(struct invocation *invocation, const berth_answer *grant)
{
    const struct placement *placement = &grant->grant.placement;
    CLEANUP(arena_free) struct arena arena = {0};

    if (grant->status != BERTH_OK || grant->joined || grant->grant.step_of || grant->grant.joined ||
        placement->machine->origin != ORIGIN_LIVE)
        return;
    const struct task_alloc *total = placement_total(placement, &arena);
    /* With one node, ordinary pages have nowhere to go. */
    for (int i = 0; total && i < total->mem_count; i++)
        if (total->mem[i].page_size || placement->machine->node_count > 1)
            await_pool(invocation, &grant->grant, &total->mem[i]);
}
