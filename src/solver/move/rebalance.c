/*
 * To make room, some movers are evicted, the waiter is placed, and the evicted are placed again. Sets of
 * movers are tried by rising size for as long as there are few such sets, so the first that works is the
 * smallest. After that come the movers of each node and then all of them, less those that turn out not to
 * matter.
 */
#include "solver/move/rebalance.h"

#include "solver/move/resize.h"
#include "solver/place.h"

enum {
    MAX_SETS = 2000, /* of one size */
    QUALITY_STEPS = STEP_DEVICES + 1,
};

/* One try at making room. */
struct attempt {
    struct arena arena;
    struct host_usage usage;
    berth_answer *waiter;
    berth_answer **targets; /* by mover; NULL for one that stays */
    int count, moves;
    int64_t bytes;
};

struct search {
    struct rebalance *plan;
    const struct job_spec *waiter;
    int *candidates; /* the movers that may go, in the order of by_size() */
    int candidate_count;
    int steps_kept;      /* the steps of the order in which no mover may get worse */
    bool *evicted;       /* by candidate */
    struct attempt best; /* its `waiter` is NULL until one has worked */
    berth_error *error;
};

static void attempt_free(struct attempt *attempt)
{
    for (int i = 0; attempt->targets && i < attempt->count; i++)
        berth_answer_free(attempt->targets[i]);
    berth_answer_free(attempt->waiter);
    arena_free(&attempt->arena);
    *attempt = (struct attempt){0};
}

static void search_free(struct search *search)
{
    attempt_free(&search->best);
}

void rebalance_free(struct rebalance *plan)
{
    for (int i = 0; i < plan->count; i++)
        berth_answer_free(plan->movers[i].target);
    arena_free(&plan->arena);
}

bool rebalance_reserve(struct rebalance *plan, const struct placement *place)
{
    const struct placement **grown =
        arena_grow(&plan->arena, plan->reserved, plan->reserved_count, sizeof(const struct placement *));

    if (!grown)
        return false;
    plan->reserved = grown;
    grown[plan->reserved_count++] = place;
    return true;
}

/* A ledger stores no score, so the job is placed again within what it has. If that fails, it stays. */
static berth_status find_score(struct mover *mover, berth_error *error)
{
    const struct placement *placement = mover->resident.placement;
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
    CLEANUP(arena_free) struct arena arena = {0};
    struct host_usage empty;
    struct host_usage within;

    if (mover->is_scored)
        return BERTH_OK;
    if (!usage_init(&empty, placement->machine, NULL, &arena) ||
        !usage_within(&empty, placement, true, &within, &arena))
        return fail_memory(error);
    TRY(place_if_fits(&within, &mover->resident.spec, &answer, error));
    mover->is_scored = true;
    mover->is_stuck = !answer;
    if (answer)
        mover->score = answer->grant.placement.score;
    return BERTH_OK;
}

static bool may_move(const struct rebalance *plan, const struct mover *mover)
{
    return !mover->target && !mover->is_stuck && !(mover->resident.is_related && plan->has_moved_related);
}

/* ---- Making room ---- */

static void hold_devices(struct host_usage *usage, const struct placement *placement, bool held)
{
    for (const struct task_alloc *task = placement->tasks; task < placement->tasks + placement->task_count;
         task++)
        for (int i = 0; i < task->device_count; i++)
            if (granted_device_find(usage->machine, &task->devices[i]) != NONE)
                usage->held_devices[granted_device_find(usage->machine, &task->devices[i])] = held;
}

static struct mover *candidate(const struct search *search, int index)
{
    return &search->plan->movers[search->candidates[index]];
}

/* A running job cannot change its devices, so those stay held. */
static bool evict(const struct search *search, struct attempt *attempt)
{
    attempt->count = search->plan->count;
    attempt->targets = arena_array(&attempt->arena, berth_answer *, attempt->count);
    if (!attempt->targets || !usage_copy(&attempt->usage, &search->plan->usage, &attempt->arena))
        return false;
    for (int i = 0; i < search->candidate_count; i++) {
        if (!search->evicted[i])
            continue;
        usage_unbook(&attempt->usage, candidate(search, i)->resident.placement);
        hold_devices(&attempt->usage, candidate(search, i)->resident.placement, true);
    }
    return true;
}

/* Sets `fits` unless no place as good as its own is left. */
static berth_status place_again(const struct search *search, struct attempt *attempt, int index, bool *fits)
{
    struct mover *mover = candidate(search, index);
    const struct placement *old = mover->resident.placement;
    berth_answer **target = &attempt->targets[search->candidates[index]];

    hold_devices(&attempt->usage, old, false);
    TRY(find_score(mover, search->error));
    TRY(place_if_fits(&attempt->usage, &mover->resident.spec, target, search->error));
    *fits = *target && !mover->is_stuck &&
            score_compare(&(*target)->grant.placement.score, &mover->score, search->steps_kept) <= 0;
    if (!*fits)
        return BERTH_OK;
    usage_book(&attempt->usage, &(*target)->grant.placement);
    if (placement_equal(old, &(*target)->grant.placement)) {
        answer_replace(target, NULL);
        return BERTH_OK;
    }
    attempt->moves++;
    attempt->bytes += bytes_moved(old, &(*target)->grant.placement);
    return BERTH_OK;
}

/* Those with devices go first and then the largest, since the others find a place more easily. */
static berth_status settle_evicted(const struct search *search, struct attempt *attempt, bool may_stay,
                                   bool *fits)
{
    bool *stays = arena_array(&attempt->arena, bool, search->candidate_count);
    int related = 0;

    if (!stays)
        return fail_memory(search->error);
    for (int i = 0; i < search->candidate_count && may_stay; i++) {
        const struct placement *old = candidate(search, i)->resident.placement;

        if (!search->evicted[i])
            continue;
        hold_devices(&attempt->usage, old, false);
        stays[i] = usage_has_room(&attempt->usage, old);
        if (stays[i])
            usage_book(&attempt->usage, old);
        hold_devices(&attempt->usage, old, true);
    }
    for (int i = search->candidate_count - 1; i >= 0 && *fits; i--) {
        if (!search->evicted[i] || stays[i])
            continue;
        TRY(place_again(search, attempt, i, fits));
        related += attempt->targets[search->candidates[i]] && candidate(search, i)->resident.is_related;
    }
    *fits &= related <= 1;
    return BERTH_OK;
}

static bool is_cheaper(const struct attempt *attempt, const struct attempt *best)
{
    if (!best->waiter)
        return true;
    return attempt->moves != best->moves ? attempt->moves < best->moves : attempt->bytes < best->bytes;
}

/* Tries the set that is marked as evicted, and keeps the result if it is the best so far. */
static berth_status try_set(struct search *search, bool may_stay, bool *fits)
{
    CLEANUP(attempt_free) struct attempt attempt = {0};

    if (!evict(search, &attempt))
        return fail_memory(search->error);
    TRY(place_if_fits(&attempt.usage, search->waiter, &attempt.waiter, search->error));
    *fits = attempt.waiter != NULL;
    if (!*fits)
        return BERTH_OK;
    usage_book(&attempt.usage, &attempt.waiter->grant.placement);
    TRY(settle_evicted(search, &attempt, may_stay, fits));
    if (*fits && is_cheaper(&attempt, &search->best)) {
        attempt_free(&search->best);
        search->best = attempt;
        attempt = (struct attempt){0};
    }
    return BERTH_OK;
}

/* Tries each way to evict `left` more of the candidates from `first` on, until one works. */
static berth_status try_sets(struct search *search, int first, int left)
{
    bool fits;

    if (!left)
        return try_set(search, false, &fits);
    for (int i = first; i + left <= search->candidate_count && !search->best.waiter; i++) {
        search->evicted[i] = true;
        TRY(try_sets(search, i + 1, left - 1));
        search->evicted[i] = false;
    }
    return BERTH_OK;
}

/* Tries the marked set, and if that works, lets each member stay that can. */
static berth_status try_and_prune(struct search *search, bool may_stay)
{
    bool fits;

    TRY(try_set(search, may_stay, &fits));
    for (int i = search->candidate_count - 1; fits && i >= 0; i--) {
        bool fits_without = false;

        if (!search->evicted[i])
            continue;
        search->evicted[i] = false;
        TRY(try_set(search, may_stay, &fits_without));
        search->evicted[i] = !fits_without;
    }
    return BERTH_OK;
}

/* Marks the candidates with CPUs on the node, or all if that is NONE. */
static void mark_node(struct search *search, int node_id)
{
    for (int i = 0; i < search->candidate_count; i++) {
        const struct placement *placement = candidate(search, i)->resident.placement;

        search->evicted[i] = node_id == NONE;
        for (int task = 0; task < placement->task_count && !search->evicted[i]; task++)
            search->evicted[i] = idset_has(&placement->tasks[task].home, node_id);
    }
}

/* Whether as much is free as this placement takes, wherever that is. */
static bool totals_suffice(const struct host_usage *usage, const struct placement *placement)
{
    const berth_machine *machine = usage->machine;
    const struct idset held = placement_held_cpus(placement);
    struct idset free = machine->allowed_cpus;
    struct idset blocked;

    usage_blocked_cpus(usage, &blocked);
    idset_subtract(&free, &blocked);
    for (int pool = 0; pool < machine->pool_count; pool++) {
        int64_t bytes = 0;

        for (int node = 0; node < machine->node_count; node++)
            bytes += usage_free_pages(usage, node, pool) * machine->page_size[pool];
        for (int i = 0; i < placement->task_count; i++)
            bytes -= task_alloc_bytes(&placement->tasks[i], NONE, machine_huge_page_size(machine, pool));
        if (bytes < 0)
            return false;
    }
    return idset_count(&held) <= idset_count(&free);
}

/* Whether nothing but the places of the candidates is in the waiter's way. */
static berth_status is_fragmented(struct search *search, bool *fragmented)
{
    CLEANUP(attempt_free) struct attempt attempt = {0};

    mark_node(search, NONE);
    if (!evict(search, &attempt))
        return fail_memory(search->error);
    memset(search->evicted, false, (size_t)search->candidate_count);
    TRY(place_if_fits(&attempt.usage, search->waiter, &attempt.waiter, search->error));
    *fragmented = attempt.waiter && totals_suffice(&search->plan->usage, &attempt.waiter->grant.placement);
    return BERTH_OK;
}

/* Evicts all. The waiter's best place may be one that a mover needs, so each node is tried for it as well. */
static berth_status repack(struct search *search)
{
    const berth_machine *machine = search->plan->usage.machine;
    const struct job_spec *waiter = search->waiter;
    berth_status status = BERTH_OK;

    for (int node = NONE;
         node < (waiter->on ? 0 : machine->node_count) && status == BERTH_OK && !search->best.waiter;
         node++) {
        struct region region = {.level = DOMAIN_NUMA};
        struct job_spec confined = *waiter;

        if (node != NONE) {
            idset_add(&region.ids, machine->nodes[node].id);
            confined.on = &region;
        }
        search->waiter = &confined;
        for (int pass = 0; pass < 2 && status == BERTH_OK && !search->best.waiter; pass++) {
            mark_node(search, NONE);
            status = try_and_prune(search, pass == 0);
        }
        search->waiter = waiter;
    }
    return status;
}

static berth_status find_moves(struct search *search)
{
    const berth_machine *machine = search->plan->usage.machine;
    int64_t sets = 1;
    bool fragmented = false;

    TRY(is_fragmented(search, &fragmented));
    if (!fragmented)
        return BERTH_OK;
    for (int size = 1; size <= search->candidate_count && !search->best.waiter; size++) {
        sets = sets * (search->candidate_count - size + 1) / size;
        if (sets > MAX_SETS && size > 1)
            break;
        TRY(try_sets(search, 0, size));
    }
    if (search->best.waiter)
        return BERTH_OK;
    for (int node = 0; node < machine->node_count; node++) {
        mark_node(search, machine->nodes[node].id);
        TRY(try_and_prune(search, true));
    }
    return search->best.waiter ? BERTH_OK : repack(search);
}

static int64_t size_of(const struct placement *placement, bool in_bytes)
{
    int64_t size = 0;

    for (const struct task_alloc *task = placement->tasks; task < placement->tasks + placement->task_count;
         task++) {
        size += in_bytes ? 0 : idset_count(&task->held);
        for (int i = 0; in_bytes && i < task->mem_count; i++)
            size += task->mem[i].amount * MAX(task->mem[i].page_size, 1);
    }
    return size;
}

static int by_size(const void *one, const void *other, void *context)
{
    const struct mover *movers = context;
    const struct placement *left = movers[*(const int *)one].resident.placement;
    const struct placement *right = movers[*(const int *)other].resident.placement;
    int order = compare(left->tasks->device_count > 0, right->tasks->device_count > 0);

    if (!order)
        order = compare(size_of(left, false), size_of(right, false));
    if (!order)
        order = compare(size_of(left, true), size_of(right, true));
    return order ? order : compare(*(const int *)one, *(const int *)other);
}

static bool is_anchor_of(const struct job_spec *spec, const struct placement *placement)
{
    for (int i = 0; i < spec->relation_count; i++)
        if (spec->relations[i].anchor == placement)
            return true;
    return false;
}

static bool list_candidates(struct search *search)
{
    struct rebalance *plan = search->plan;

    search->candidates = arena_array(&plan->arena, int, plan->count);
    search->evicted = arena_array(&plan->arena, bool, plan->count);
    if (plan->arena.failed)
        return false;
    for (int i = 0; i < plan->count; i++)
        if (may_move(plan, &plan->movers[i]) &&
            !is_anchor_of(search->waiter, plan->movers[i].resident.placement))
            search->candidates[search->candidate_count++] = i;
    qsort_r(search->candidates, (size_t)search->candidate_count, sizeof(int), by_size, plan->movers);
    return true;
}

berth_status rebalance_make_room(struct rebalance *plan, const char *name, const struct job_spec *waiter,
                                 berth_answer **placed, berth_error *error)
{
    CLEANUP(search_free) struct search search = {.plan = plan, .waiter = waiter, .error = error};
    bool fits;

    *placed = NULL;
    for (int i = 0; i < waiter->relation_count; i++)
        if (!waiter->relations[i].anchor &&
            (!waiter->relations[i].apart || waiter->relations[i].state == ANCHOR_WAITS))
            return BERTH_OK;
    if (!list_candidates(&search))
        return fail_memory(error);
    TRY(try_set(&search, false, &fits));
    for (search.steps_kept = QUALITY_STEPS; search.steps_kept >= STEP_DEVICES && !search.best.waiter;
         search.steps_kept--)
        TRY(search.candidate_count ? find_moves(&search) : BERTH_OK);
    if (!search.best.waiter)
        return BERTH_OK;
    usage_assign(&plan->usage, &search.best.usage);
    for (int i = 0; i < plan->count; i++) {
        if (!search.best.targets[i])
            continue;
        plan->movers[i].target = TAKE(search.best.targets[i]);
        plan->movers[i].makes_room = name;
        plan->has_moved_related |= plan->movers[i].resident.is_related;
    }
    *placed = TAKE(search.best.waiter);
    return BERTH_OK;
}

/* ---- Moving to a better place ---- */

static berth_status improve(struct rebalance *plan, struct mover *mover, berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
    CLEANUP(arena_free) struct arena arena = {0};
    struct host_usage others;
    struct host_usage usage;

    if (!usage_copy(&others, &plan->usage, &arena))
        return fail_memory(error);
    usage_unbook(&others, mover->resident.placement);
    for (int i = 0; i < plan->reserved_count; i++)
        usage_book(&others, plan->reserved[i]);
    if (!resident_usage(&mover->resident, &others, &usage, &arena))
        return fail_memory(error);
    TRY(find_score(mover, error));
    TRY(place_if_fits(&usage, &mover->resident.spec, &answer, error));
    if (!answer || mover->is_stuck ||
        score_compare(&answer->grant.placement.score, &mover->score, QUALITY_STEPS) >= 0)
        return BERTH_OK;
    usage_unbook(&plan->usage, mover->resident.placement);
    usage_book(&plan->usage, &answer->grant.placement);
    mover->target = TAKE(answer);
    plan->has_moved_related |= mover->resident.is_related;
    return BERTH_OK;
}

berth_status rebalance_improve(struct rebalance *plan, berth_error *error)
{
    /* The place that one job leaves may be better for an earlier one. */
    for (bool moved = true; moved;) {
        moved = false;
        for (struct mover *mover = plan->movers; mover < plan->movers + plan->count; mover++) {
            if (!may_move(plan, mover))
                continue;
            TRY(improve(plan, mover, error));
            moved |= mover->target != NULL;
        }
    }
    return BERTH_OK;
}

berth_status rebalance_check(struct rebalance *plan, bool *holds, berth_error *error)
{
    const struct mover *end = plan->movers + plan->count;

    *holds = true;
    for (const struct mover *mover = plan->movers; mover < end; mover++)
        if (mover->target)
            usage_unbook(&plan->usage, mover->resident.placement);
    for (const struct mover *mover = plan->movers; mover < end && *holds; mover++) {
        if (!mover->target)
            continue;
        const struct placement *target = &mover->target->grant.placement;
        TRY(resident_may_take(&mover->resident, &plan->usage, target, holds, error));
        /* A resident counts its old memory as free, though another mover may have been given it. */
        *holds &= usage_has_room(&plan->usage, target);
        usage_book(&plan->usage, target);
    }
    return BERTH_OK;
}
