#include "host/watch/overdraft.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "host/pages/pages.h"
#include "util/duration.h"
#include "util/file.h"

/* A smaller job endangers nobody. */
#define SMALL_JOB (16 * MIB)

/* About the rate at which a few threads can fill a node. */
#define BYTES_PER_MS (4 * MIB)

enum { FIRST_VICTIM = 1000 };

static int64_t installed(const berth_machine *machine, int node, int pool)
{
    return machine->nodes[node].installed[pool] * machine->page_size[pool];
}

/* What is left to the kernel and to programs outside berth. A node with less than this available is low. */
static int64_t margin(const berth_machine *machine, int node, int pool)
{
    return pool == ORDINARY ? installed(machine, node, pool) / 16 : 0;
}

static bool can_reach(const struct task_alloc *alloc, int node_id)
{
    return idset_is_empty(&alloc->bound) || alloc->mem_mode == MEM_PREFERRED ||
           idset_has(&alloc->bound, node_id);
}

bool grant_can_overdraw(const struct grant *grant, int node_id, int pool)
{
    const struct placement *placement = &grant->placement;
    int64_t page_size = machine_huge_page_size(placement->machine, pool);
    int64_t here = 0;
    int64_t all = 0;
    bool reaches = false;
    bool is_unlimited = false;

    for (const struct task_alloc *task = placement->tasks; task < placement->tasks + placement->task_count;
         task++) {
        reaches |= can_reach(task, node_id) && !idset_has(&task->exclusive_nodes, node_id);
        is_unlimited |= pool == ORDINARY && !task_alloc_bytes(task, NONE, 0);
        here += task_alloc_bytes(task, node_id, page_size);
        all += task_alloc_bytes(task, NONE, page_size);
    }
    /* Only a cgroup limits the number of huge pages. */
    return reaches && (is_unlimited || here < all || (pool != ORDINARY && !grant->cgroup));
}

void overdraft_init(struct overdraft *overdraft, const struct grant *grant)
{
    const berth_machine *machine = grant->placement.machine;
    bool can = false;

    *overdraft = (struct overdraft){.machine = machine};
    /* A step's pages are its job's. */
    for (int node = 0; node < machine->node_count && !grant->step_of; node++)
        for (int pool = 0; pool < machine->pool_count; pool++)
            can |= installed(machine, node, pool) && grant_can_overdraw(grant, machine->nodes[node].id, pool);
    if (can && (overdraft->total = placement_total(&grant->placement, &overdraft->arena)))
        overdraft->shares =
            arena_alloc(&overdraft->arena, (size_t)machine->node_count, sizeof *overdraft->shares);
}

bool overdraft_matters(const struct overdraft *overdraft, const struct process_tree *tree)
{
    const berth_machine *machine = overdraft->machine;
    int64_t resident = 0;

    for (int i = 0; i < tree->count; i++)
        resident += tree->item[i].usage.resident_pages * sysconf(_SC_PAGESIZE);
    /* Huge pages are no part of the resident size. */
    for (int node = 0; node < machine->node_count && resident < SMALL_JOB; node++)
        for (int pool = ORDINARY + 1; pool < machine->pool_count; pool++)
            if (installed(machine, node, pool) &&
                node_available_bytes(machine, node, pool) < installed(machine, node, pool))
                return true;
    return resident >= SMALL_JOB;
}

static struct pool_share share_of(const struct overdraft *overdraft, const struct host_usage *usage, int node,
                                  int pool)
{
    const berth_machine *machine = overdraft->machine;
    int id = machine->nodes[node].id;
    int64_t all = installed(machine, node, pool);
    int64_t booked = usage->nodes[node].exclusive_holders
                         ? all
                         : usage->nodes[node].booked[pool] * machine->page_size[pool];
    int64_t own = idset_has(&overdraft->total->exclusive_nodes, id)
                      ? all
                      : task_alloc_bytes(overdraft->total, id, machine_huge_page_size(machine, pool));
    int64_t others = booked - divide_up(own, machine->page_size[pool]) * machine->page_size[pool];

    return (struct pool_share){.own = own,
                               .others = MAX(others, 0),
                               .allowance = MAX(all - booked - margin(machine, node, pool), 0)};
}

void overdraft_set_bookings(struct overdraft *overdraft, const struct host_usage *usage,
                            const struct grant *grants, int count)
{
    const berth_machine *machine = overdraft->machine;

    /* The hardware may have changed since the job started. */
    if (usage->machine->node_count != machine->node_count ||
        usage->machine->pool_count != machine->pool_count)
        return;
    overdraft->knows_bookings = true;
    for (int node = 0; node < machine->node_count; node++) {
        for (int pool = 0; pool < machine->pool_count; pool++) {
            struct pool_share *share = &overdraft->shares[node][pool];
            struct pool_share now = share_of(overdraft, usage, node, pool);
            int rivals = 0;

            for (int i = 0; i < count && now.others; i++)
                rivals += grant_can_overdraw(&grants[i], machine->nodes[node].id, pool);
            now.allowance /= MAX(rivals, 1);
            overdraft->must_measure |= now.others != share->others || now.allowance != share->allowance;
            *share = (struct pool_share){now.own, now.others, now.allowance, share->available, share->used};
        }
    }
}

int64_t overdraft_glance(const struct overdraft *overdraft, bool *pressing)
{
    const berth_machine *machine = overdraft->machine;
    int64_t least = INT64_MAX;

    *pressing = false;
    for (int node = 0; node < machine->node_count; node++) {
        const struct pool_share *share = &overdraft->shares[node][ORDINARY];
        int id = machine->nodes[node].id;
        bool matters = overdraft->knows_bookings ? share->others && can_reach(overdraft->total, id)
                                                 : idset_has(&overdraft->total->home, id);
        int64_t available = matters && installed(machine, node, ORDINARY)
                                ? node_available_bytes(machine, node, ORDINARY)
                                : NONE;
        int64_t low = margin(machine, node, ORDINARY);

        if (available == NONE)
            continue;
        least = MIN(least, available - low);
        *pressing |= available < 4 * low && (!share->available || available < share->available - low / 8);
    }
    return MAX(least, 0) / BYTES_PER_MS;
}

/* Raising the score takes no privilege, and neither does going back. */
static void set_first_victim(struct overdraft *overdraft, const struct process_tree *tree, bool is_first)
{
    char text[64];

    if (!is_first && !overdraft->is_first_victim)
        return;
    if (!overdraft->is_first_victim && file_read_line(text, sizeof text, "/proc/self/oom_score_adj"))
        overdraft->usual_score = (int)strtol(text, NULL, 10);
    overdraft->is_first_victim = is_first;
    for (int i = 0; i < tree->count; i++) {
        snprintf(text, sizeof text, "/proc/%" PRId64 "/oom_score_adj", tree->item[i].id.pid);
        CLEANUP(closep) int file = open(text, O_WRONLY | O_CLOEXEC);
        if (file >= 0)
            dprintf(file, "%d", is_first ? FIRST_VICTIM : overdraft->usual_score);
    }
}

/* The others may have used their bookings already, but the job cannot see that. */
static int64_t possible_shortage(const struct overdraft *overdraft, int node, int pool)
{
    const struct pool_share *share = &overdraft->shares[node][pool];

    if (!share->others || share->available == NONE)
        return 0;
    return MAX(share->others + margin(overdraft->machine, node, pool) - share->available, 0);
}

/* How many bytes should leave the node. */
static int64_t excess(const struct overdraft *overdraft, int node, int pool)
{
    const struct pool_share *share = &overdraft->shares[node][pool];
    int64_t low = margin(overdraft->machine, node, pool);
    int64_t surplus = share->used - share->own;
    int64_t bytes = surplus - share->allowance;

    /* Programs outside berth may have taken more than the margin, and with it some of the allowance. */
    if (share->available < 2 * low && surplus > low / 2)
        bytes = MAX(bytes, 2 * low - share->available);
    bytes = MIN(bytes, MIN(surplus, possible_shortage(overdraft, node, pool)));
    return bytes > (pool == ORDINARY ? MIB : 0) ? bytes : 0;
}

/* What the job may bring to the node: within its own booking, or `with_allowance` beyond that. */
static int64_t room_on(const struct overdraft *overdraft, int node, int pool, bool with_allowance)
{
    const struct node *hardware = &overdraft->machine->nodes[node];
    const struct pool_share *share = &overdraft->shares[node][pool];
    int64_t low = margin(overdraft->machine, node, pool);

    if (!can_reach(overdraft->total, hardware->id) || (hardware->kind != MEMORY_DRAM && !share->own))
        return 0;
    if (with_allowance)
        return MIN(share->own + share->allowance - share->used, share->available - 2 * low);
    return MIN(share->own - share->used, share->available - low / 4);
}

static void move_excess(struct overdraft *overdraft, const struct process_tree *tree, int node, int pool)
{
    const berth_machine *machine = overdraft->machine;
    struct pool_share *source = &overdraft->shares[node][pool];

    for (int step = 0; step < 2 * machine->node_count; step++) {
        int target = machine_neighbours(machine, node)[step % machine->node_count];
        struct pool_share *share = &overdraft->shares[target][pool];

        for (int i = 0; i < tree->count && target != node; i++) {
            int64_t bytes = MIN(excess(overdraft, node, pool),
                                room_on(overdraft, target, pool, step >= machine->node_count));
            int64_t moved =
                bytes >= machine->page_size[pool]
                    ? pages_move(machine, tree->item[i].id.pid, (struct page_move){pool, node, target, bytes})
                    : 0;

            source->used -= moved;
            source->available += moved;
            share->used += moved;
            share->available -= moved;
        }
    }
    /* The kernel kills nobody for huge pages. The job that lacks them just gets SIGBUS. */
    overdraft->starves_others |=
        pool != ORDINARY && excess(overdraft, node, pool) &&
        source->used > installed(machine, node, pool) - source->others &&
        task_alloc_bytes(overdraft->total, NONE, machine->page_size[pool]) < source->used;
}

static bool measure(struct overdraft *overdraft, const struct process_tree *tree)
{
    const berth_machine *machine = overdraft->machine;
    CLEANUP(arena_free) struct arena arena = {0};
    int64_t start = milliseconds_steady();
    struct page_usage usage;

    if (!page_usage_init(&usage, machine, &arena))
        return false;
    for (int i = 0; i < tree->count; i++)
        page_usage_add_process(&usage, machine, tree->item[i].id.pid);
    for (int node = 0; node < machine->node_count; node++)
        for (int pool = 0; pool < machine->pool_count; pool++)
            overdraft->shares[node][pool].used = usage.pages[node][pool] * machine->page_size[pool];
    overdraft->measured_at = milliseconds_steady();
    overdraft->measuring_took = overdraft->measured_at - start;
    overdraft->must_measure = false;
    return true;
}

/* Measuring walks the page tables, so it is done only after a change, and takes a bounded share of the time.
 */
static bool is_worth_measuring(struct overdraft *overdraft, const struct process_tree *tree, bool pressing)
{
    enum { USUAL_PAUSE = 500, URGENT_PAUSE = 2 };
    bool is_urgent = pressing || overdraft->must_measure;
    int64_t pause = overdraft->measuring_took * (is_urgent ? URGENT_PAUSE : USUAL_PAUSE);
    int64_t activity = 0;

    for (int i = 0; i < tree->count; i++)
        activity += tree->item[i].usage.faults + tree->item[i].usage.resident_pages;
    if ((!is_urgent && !overdraft->is_first_victim && activity == overdraft->activity) ||
        milliseconds_steady() < overdraft->measured_at + pause)
        return false;
    overdraft->activity = activity;
    return true;
}

/* Reads what is available where that may matter, or `everywhere`. Returns whether any node may be short. */
static bool read_nodes(struct overdraft *overdraft, bool everywhere)
{
    const berth_machine *machine = overdraft->machine;
    bool may_be_short = false;

    for (int node = 0; node < machine->node_count; node++) {
        int id = machine->nodes[node].id;

        for (int pool = 0; pool < machine->pool_count && can_reach(overdraft->total, id); pool++) {
            struct pool_share *share = &overdraft->shares[node][pool];

            if (everywhere || share->others || (pool == ORDINARY && idset_has(&overdraft->total->home, id)))
                share->available = node_available_bytes(machine, node, pool);
            may_be_short |= possible_shortage(overdraft, node, pool) > 0;
        }
    }
    return may_be_short;
}

static bool has_ordinary_excess(const struct overdraft *overdraft)
{
    for (int node = 0; node < overdraft->machine->node_count; node++)
        if (excess(overdraft, node, ORDINARY))
            return true;
    return false;
}

void overdraft_check(struct overdraft *overdraft, const struct process_tree *tree, bool pressing)
{
    const berth_machine *machine = overdraft->machine;

    if (!read_nodes(overdraft, false)) {
        set_first_victim(overdraft, tree, false);
        return;
    }
    if (!is_worth_measuring(overdraft, tree, pressing) || !measure(overdraft, tree))
        return;
    read_nodes(overdraft, true);
    /* First, in case the node fills up during the move. */
    set_first_victim(overdraft, tree, has_ordinary_excess(overdraft));
    for (int node = 0; node < machine->node_count; node++)
        for (int pool = 0; pool < machine->pool_count; pool++)
            if (excess(overdraft, node, pool))
                move_excess(overdraft, tree, node, pool);
    set_first_victim(overdraft, tree, has_ordinary_excess(overdraft));
}
