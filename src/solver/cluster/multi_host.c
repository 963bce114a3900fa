/*
 * Distributes a job's tasks over hosts. Hosts are visited best first, and fill_host() decides how many tasks
 * each takes. Identical tasks never need backtracking. For unlike tasks this is bin packing, so the number of
 * trials is limited.
 */
#include "solver/cluster/multi_host.h"

#include <stdlib.h>
#include <string.h>

#include "solver/place.h"

struct host_packing {
    struct multi_host *multi;
    int tasks;
    int *left; /* by task: the copies that have no host yet */
    int total_left;
    int hosts_left; /* exactly so many more have to be used; NONE for any number */
    int *taken;     /* by position and task */
    int *used;      /* the positions of the hosts that have taken tasks, in order */
    int used_count;
    int *capacities; /* working space of may_suffice() */
};

static int *taken_by(const struct host_packing *packing, int position)
{
    return &packing->taken[(ptrdiff_t)position * packing->tasks];
}

static int by_falling(const void *left, const void *right)
{
    return compare(*(const int *)right, *(const int *)left);
}

/*
 * Whether the hosts from `first` on could take the remaining copies, if unlike tasks did not compete for
 * room.
 */
static bool may_suffice(const struct host_packing *packing, int first)
{
    const struct multi_host *multi = packing->multi;
    const struct range *per_host = &multi->spec.per_host;
    int offered = multi->host_count - first;
    int hosts = packing->hosts_left == NONE ? offered : packing->hosts_left;

    if (hosts > offered ||
        (per_host->count && packing->total_left > hosts * MIN(range_most(per_host), MAX_TASKS)) ||
        (packing->hosts_left != NONE &&
         packing->total_left < hosts * (per_host->count ? range_least(per_host) : 1)))
        return false;
    for (int task = 0; task < packing->tasks; task++) {
        int capacity = 0;

        for (int i = 0; i < hosts && capacity < packing->left[task]; i++)
            capacity += multi_host_capacity(multi, first + i)[task];
        if (capacity >= packing->left[task])
            continue;
        for (int i = 0; i < offered; i++)
            packing->capacities[i] = multi_host_capacity(multi, first + i)[task];
        qsort(packing->capacities, (size_t)offered, sizeof *packing->capacities, by_falling);
        capacity = 0;
        for (int i = 0; i < hosts; i++)
            capacity += packing->capacities[i];
        if (capacity < packing->left[task])
            return false;
    }
    return true;
}

static bool pack_from(struct host_packing *packing, int first);

static bool spend_trial(struct multi_host *multi)
{
    multi->exhausted |= --multi->trials_left < 0;
    return multi->trials_left >= 0 && !multi->arena.failed;
}

/*
 * Keeps the copies that the host at `position` has taken, of `kinds` different tasks, and packs the rest on
 * later hosts. The capacities already prove that copies of one undivided task fit.
 */
static bool try_next_host(struct host_packing *packing, int position, int kinds)
{
    struct multi_host *multi = packing->multi;
    int hosts_left = packing->hosts_left;

    packing->hosts_left -= hosts_left != NONE;
    packing->used[packing->used_count++] = position;
    if (spend_trial(multi) && may_suffice(packing, position + 1) &&
        ((kinds == 1 && !multi->divides) ||
         multi_host_fits(multi, multi->hosts[position], taken_by(packing, position))) &&
        pack_from(packing, position + 1))
        return true;
    packing->used_count--;
    packing->hosts_left = hosts_left;
    return false;
}

/*
 * Gives a host `wanted` more copies, of the tasks from `task` on, preferring earlier tasks. Tries each such
 * mix.
 */
static bool choose_copies(struct host_packing *packing, int position, int task, int wanted, int kinds)
{
    const int *capacity = multi_host_capacity(packing->multi, position);
    int *taken = taken_by(packing, position);
    int later = 0;

    if (!wanted)
        return try_next_host(packing, position, kinds);
    for (int i = task; i < packing->tasks; i++)
        later += MIN(capacity[i], packing->left[i]);
    for (; task < packing->tasks && later >= wanted && packing->multi->trials_left >= 0; task++) {
        later -= MIN(capacity[task], packing->left[task]);
        for (int count = MIN(MIN(capacity[task], packing->left[task]), wanted);
             count >= MAX(wanted - later, 1); count--) {
            taken[task] = count;
            packing->left[task] -= count;
            packing->total_left -= count;
            if (choose_copies(packing, position, task + 1, wanted - count, kinds + 1))
                return true;
            packing->left[task] += count;
            packing->total_left += count;
            taken[task] = 0;
        }
    }
    return false;
}

/*
 * If the number of hosts is given, tries the host's even share first, then more, and then fewer. Otherwise
 * tries the most that the host can take first.
 */
static bool fill_host(struct host_packing *packing, int position)
{
    const struct range *per_host = &packing->multi->spec.per_host;
    int most = 0;

    for (int task = 0; task < packing->tasks; task++)
        most += MIN(multi_host_capacity(packing->multi, position)[task], packing->left[task]);
    int even_share = packing->hosts_left == NONE
                         ? most
                         : MIN((int)divide_up(packing->total_left, packing->hosts_left), most);
    for (int attempt = 0; attempt < most; attempt++) {
        int count = even_share + attempt <= most ? even_share + attempt : most - attempt;

        if ((!per_host->count || range_has(per_host, count)) && choose_copies(packing, position, 0, count, 0))
            return true;
    }
    return false;
}

/* Skipping a host for the next one is pointless if the two are interchangeable. */
static bool is_like_previous_host(const struct host_packing *packing, int position)
{
    const struct multi_host *multi = packing->multi;
    const struct host_usage *hosts[] = {&multi->state->hosts[multi->hosts[position - 1]],
                                        &multi->state->hosts[multi->hosts[position]]};

    if (memcmp(multi_host_capacity(multi, position - 1), multi_host_capacity(multi, position),
               (size_t)packing->tasks * sizeof(int)) != 0)
        return false;
    for (size_t i = 0; i < LENGTH(hosts) && packing->tasks > 1; i++)
        if (hosts[i]->grants || drains_matter(hosts[i]->drains, hosts[i]->machine) ||
            hosts[i]->machine->host_class != hosts[0]->machine->host_class)
            return false;
    return true;
}

static bool pack_from(struct host_packing *packing, int first)
{
    struct multi_host *multi = packing->multi;

    if (!packing->total_left || !packing->hosts_left)
        return !packing->total_left && packing->hosts_left <= 0;
    for (int position = first; position < multi->host_count && multi->trials_left >= 0; position++) {
        if (position > first && is_like_previous_host(packing, position))
            continue;
        if (!may_suffice(packing, position))
            break;
        if (fill_host(packing, position))
            return true;
    }
    return false;
}

static bool pack(struct host_packing *packing)
{
    const struct job_spec *spec = &packing->multi->spec;

    for (int task = 0; task < packing->tasks; task++)
        packing->left[task] = spec->tasks[task].copies;
    packing->total_left = spec->total;
    packing->hosts_left = NONE;
    if (spec->any_hosts)
        return pack_from(packing, 0);
    for (int hosts = MIN(spec->total, packing->multi->host_count); hosts > 1; hosts--) {
        packing->hosts_left = hosts;
        if (range_has(&spec->hosts, hosts) && pack_from(packing, 0))
            return true;
    }
    return false;
}

/* Ranks follow the order of the tasks, and the copies of one task follow the order of the hosts. */
static void list_tasks(const struct host_packing *packing, struct placement *whole, int *next_task)
{
    for (int task = 0; task < packing->tasks; task++) {
        for (int i = 0; i < whole->host_count; i++) {
            for (int copy = 0; copy < taken_by(packing, packing->used[i])[task] &&
                               next_task[i] < whole->hosts[i].task_count;
                 copy++) {
                whole->task_hosts[whole->task_count] = whole->hosts[i].machine;
                whole->tasks[whole->task_count++] = whole->hosts[i].tasks[next_task[i]++];
            }
        }
    }
}

static berth_status place_on_hosts(const struct host_packing *packing, struct placement *whole,
                                   berth_error *error)
{
    struct multi_host *multi = packing->multi;
    int *next_task = arena_array(&multi->arena, int, packing->used_count);

    whole->hosts = arena_array(&whole->arena, struct placement, packing->used_count);
    int task_count = multi->divides ? packing->used_count : multi->spec.total;
    whole->tasks = arena_array(&whole->arena, struct task_alloc, task_count);
    whole->task_hosts = arena_array(&whole->arena, const berth_machine *, task_count);
    if (whole->arena.failed || !next_task)
        return fail_memory(error);
    whole->has_tasks = whole->optimal = true;
    for (int i = 0; i < packing->used_count; i++) {
        int host = multi->hosts[packing->used[i]];
        CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
        struct job_spec spec;

        if (!multi_host_spec(multi, host, taken_by(packing, packing->used[i]), &multi->arena, &spec))
            return fail_memory(error);
        TRY(place_spec(&multi->state->hosts[host], &spec, &answer, error));
        if (answer->status != BERTH_OK)
            return fail(error, BERTH_FAILED,
                        "a bug in berth: %s refused the tasks that fit on it; nothing was granted",
                        answer->refusal.machine->name);
        struct placement *on_host = &whole->hosts[whole->host_count++];
        *on_host = answer->grant.placement;
        answer->grant.placement = (struct placement){0};
        whole->optimal &= on_host->optimal;
        for (int note = 0; note < on_host->notes.count; note++)
            strings_add(
                &whole->arena, &whole->notes,
                arena_printf(&whole->arena, "%s, its %s", on_host->machine->name, on_host->notes.item[note]));
    }
    list_tasks(packing, whole, next_task);
    return whole->arena.failed ? fail_memory(error) : BERTH_OK;
}

static bool all_hosts_fit(const struct host_packing *packing)
{
    for (int i = 0; i < packing->used_count; i++)
        if (!multi_host_fits(packing->multi, packing->multi->hosts[packing->used[i]],
                             taken_by(packing, packing->used[i])))
            return false;
    return true;
}

/* Copies of a range get the same count on all hosts. False if these hosts have no count in common. */
static bool fix_counts(const struct host_packing *packing)
{
    struct multi_host *multi = packing->multi;

    multi->counts = arena_array(&multi->arena, int, packing->tasks);
    for (int i = 0; i < packing->tasks && multi->counts && !multi->divides; i++) {
        const struct task *task = &multi->spec.tasks[i];
        bool fits = false;

        if (!task_is_copied_range(task))
            continue;
        int64_t high = range_most(&task->count);
        for (int j = 0; j < packing->used_count; j++) {
            const berth_machine *host = multi->state->hosts[multi->hosts[packing->used[j]]].machine;
            int copies = taken_by(packing, packing->used[j])[i];

            if (copies)
                high = MIN(high,
                           (task_counts_cpus(task) ? idset_count(&host->cpus) : host->core_count) / copies);
        }
        for (int64_t step = 0; step <= high - range_least(&task->count) && !fits; step++) {
            multi->counts[i] = (int)(task->least ? range_least(&task->count) + step : high - step);
            fits = range_has(&task->count, multi->counts[i]) && all_hosts_fit(packing);
        }
        multi->exhausted |= !fits;
        if (!fits)
            return false;
    }
    return multi->counts != NULL;
}

static berth_status search(struct multi_host *multi, berth_answer **answer, berth_error *error)
{
    struct arena *arena = &multi->arena;
    int tasks = multi->spec.task_count;
    struct host_packing packing = {
        .multi = multi,
        .tasks = tasks,
        .left = arena_array(arena, int, tasks),
        .taken = arena_alloc(arena, (size_t)multi->host_count * (size_t)tasks, sizeof(int)),
        .used = arena_array(arena, int, multi->host_count),
        .capacities = arena_array(arena, int, multi->host_count),
    };
    bool found = !arena->failed && pack(&packing) && fix_counts(&packing);

    if (arena->failed || (found && !(*answer = answer_new(multi->state->machine))))
        return fail_memory(error);
    return found ? place_on_hosts(&packing, &(*answer)->grant.placement, error) : BERTH_OK;
}

berth_status place_across(const berth_state *state, const berth_job *job, berth_answer **answer, bool *proven,
                          berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *found = NULL;
    CLEANUP(multi_host_free) struct multi_host multi = {0};

    *answer = NULL;
    TRY(multi_host_init(&multi, state, job, error));
    TRY(search(&multi, &found, error));
    *proven = !multi.exhausted;
    *answer = TAKE(found);
    return BERTH_OK;
}
