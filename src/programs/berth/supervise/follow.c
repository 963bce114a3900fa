/* How a keeper follows a resize or a move of its grant. */
#include "host/affinity.h"
#include "host/move/move.h"
#include "ledger/ledger.h"
#include "programs/berth/supervise/supervise.h"
#include "util/duration.h"

static bool has_outdated_policy(const struct grant *grant, const struct placement *to)
{
    for (int task = 0; task < to->task_count; task++)
        if (affinity_needs_policy(grant, &grant->placement.tasks[task]) &&
            !idset_equal(&grant->placement.tasks[task].bound, &to->tasks[task].bound))
            return true;
    return false;
}

/* The mover has done this, unless a task bound itself to the old CPUs only afterwards. */
static void move_late_threads(const struct checks *checks, const struct placement *to)
{
    CLEANUP(thread_moves_free) struct thread_moves moves = {.from = &checks->grant->placement, .to = to};
    CLEANUP(process_tree_free) struct process_tree tree = {0};

    process_tree_read(&tree, checks->roots);
    for (int i = 0; i < tree.count; i++)
        if (tree.item[i].task != NONE || to->task_count == 1)
            thread_moves_add(&moves, tree.item[i].id.pid, tree.item[i].task);
    thread_moves_apply(&moves, NULL);
}

bool follow_grant(struct checks *checks)
{
    CLEANUP(berth_answer_freep) berth_answer *found = NULL;
    struct grant *grant = checks->grant;

    /* berthd tells no token, so the moment of the grant stands in for it. */
    if (grant->step_of || berth_ledger_find(checks->ledger, grant->name, &found, NULL) != BERTH_OK ||
        found->grant.created != grant->created ||
        found->grant.placement.task_count != grant->placement.task_count)
        return false;
    const struct placement *to = &found->grant.placement;
    grant->expires = found->grant.expires;
    if (placement_equal(&grant->placement, to))
        return false;
    checks->settles_pages |= has_outdated_policy(grant, to);
    /* While the mover is at work, the cpuset may still be the old one. */
    if (!grant->cgroup || !found->grant.previous)
        move_late_threads(checks, to);
    grant_set_placement(grant, to);
    checks_restart(checks);
    return true;
}

void follow_alert(struct checks *checks)
{
    enum { ALERT_MS = 30 * 1000 };

    checks->next_reload = 0;
    checks->alert_until = MAX(checks->alert_until, milliseconds_steady() + ALERT_MS);
}

void follow_run(struct checks *checks)
{
    if (milliseconds_steady() < checks->next_reload)
        return;
    follow_grant(checks);
    int64_t now = milliseconds_steady();
    checks->next_reload = now < checks->alert_until ? now + MAX_BOOKINGS_AGE_MS : FOREVER;
}

/* This walks the page tables, so it is done only after faults, and takes a bounded share of the time. */
void follow_pages(struct checks *checks, const struct process_tree *tree)
{
    enum { PAUSE_FACTOR = 50 };
    CLEANUP(arena_free) struct arena arena = {0};
    struct process *processes = arena_array(&arena, struct process, tree->count);
    int64_t start = milliseconds_steady();
    int64_t faults = 0;

    for (int i = 0; processes && i < tree->count; i++) {
        processes[i] = tree->item[i].id;
        faults += tree->item[i].usage.faults;
    }
    if (!processes || faults == checks->faults || start < checks->next_settling)
        return;
    pages_settle(&checks->grant->placement, processes, tree->count);
    checks->faults = faults;
    checks->next_settling = start + (milliseconds_steady() - start) * PAUSE_FACTOR;
}
