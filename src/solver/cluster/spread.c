/*
 * Sharing tasks out over hosts. Hosts are visited best first, and each takes as many as it should. Tasks that
 * are all alike never need a step back; for unlike ones this is bin packing, and the search is bounded.
 */
#include "solver/cluster/spread.h"

#include <stdlib.h>
#include <string.h>

#include "solver/place.h"

struct sharing {
    struct spread *spread;
    int tasks;
    int *left; /* by task */
    int total_left;
    int hosts_left; /* exactly so many more have to be used; NONE for any number */
    int *taken;     /* by position and task */
    int *used;      /* the positions that have taken some, in order */
    int used_count;
    int *scratch;
};

static int *taken_by(const struct sharing *sharing, int position)
{
    return &sharing->taken[(ptrdiff_t)position * sharing->tasks];
}

static int by_falling(const void *left, const void *right)
{
    return compare(*(const int *)right, *(const int *)left);
}

/* Whether the hosts from `first` on could take what is left, if tasks of different kinds did not get in each
 * other's way. */
static bool may_suffice(const struct sharing *sharing, int first)
{
    const struct spread *spread = sharing->spread;
    const struct range *per_host = &spread->job.per_host;
    int offered = spread->host_count - first;
    int hosts = sharing->hosts_left == NONE ? offered : sharing->hosts_left;

    if (hosts > offered ||
        (per_host->count && sharing->total_left > hosts * MIN(range_most(per_host), MAX_TASKS)) ||
        (sharing->hosts_left != NONE &&
         sharing->total_left < hosts * (per_host->count ? range_least(per_host) : 1)))
        return false;
    for (int task = 0; task < sharing->tasks; task++) {
        int room = 0;

        for (int i = 0; i < hosts && room < sharing->left[task]; i++)
            room += spread_room(spread, first + i)[task];
        if (room >= sharing->left[task])
            continue;
        for (int i = 0; i < offered; i++)
            sharing->scratch[i] = spread_room(spread, first + i)[task];
        qsort(sharing->scratch, (size_t)offered, sizeof *sharing->scratch, by_falling);
        room = 0;
        for (int i = 0; i < hosts; i++)
            room += sharing->scratch[i];
        if (room < sharing->left[task])
            return false;
    }
    return true;
}

static bool share_from(struct sharing *sharing, int first);

static bool spend_trial(struct spread *spread)
{
    spread->cut_short |= --spread->trials_left < 0;
    return spread->trials_left >= 0 && !spread->arena.failed;
}

static bool go_on(struct sharing *sharing, int position, int kinds)
{
    struct spread *spread = sharing->spread;
    int hosts_left = sharing->hosts_left;

    sharing->hosts_left -= hosts_left != NONE;
    sharing->used[sharing->used_count++] = position;
    if (spend_trial(spread) && may_suffice(sharing, position + 1) &&
        ((kinds == 1 && !spread->divides) ||
         spread_fits(spread, spread->hosts[position], taken_by(sharing, position))) &&
        share_from(sharing, position + 1))
        return true;
    sharing->used_count--;
    sharing->hosts_left = hosts_left;
    return false;
}

/* Makes up `wanted` more tasks for a host from the kinds that start at `task`, the earlier kinds first. */
static bool deal(struct sharing *sharing, int position, int task, int wanted, int kinds)
{
    const int *room = spread_room(sharing->spread, position);
    int *taken = taken_by(sharing, position);
    int later = 0;

    if (!wanted)
        return go_on(sharing, position, kinds);
    for (int i = task; i < sharing->tasks; i++)
        later += MIN(room[i], sharing->left[i]);
    for (; task < sharing->tasks && later >= wanted && sharing->spread->trials_left >= 0; task++) {
        later -= MIN(room[task], sharing->left[task]);
        for (int count = MIN(MIN(room[task], sharing->left[task]), wanted); count >= MAX(wanted - later, 1);
             count--) {
            sharing->left[task] -= taken[task] = count;
            sharing->total_left -= count;
            if (deal(sharing, position, task + 1, wanted - count, kinds + 1))
                return true;
            sharing->left[task] += count;
            sharing->total_left += count;
            taken[task] = 0;
        }
    }
    return false;
}

/* Over a given number of hosts, a host takes its even share if it can, else more, else less. Otherwise all it
 * can. */
static bool fill_host(struct sharing *sharing, int position)
{
    const struct range *per_host = &sharing->spread->job.per_host;
    int most = 0;

    for (int task = 0; task < sharing->tasks; task++)
        most += MIN(spread_room(sharing->spread, position)[task], sharing->left[task]);
    int fair = sharing->hosts_left == NONE
                   ? most
                   : MIN((int)divide_up(sharing->total_left, sharing->hosts_left), most);
    for (int turn = 0; turn < most; turn++) {
        int count = fair + turn <= most ? fair + turn : most - turn;

        if ((!per_host->count || range_has(per_host, count)) && deal(sharing, position, 0, count, 0))
            return true;
    }
    return false;
}

/* To pass a host over for one that is just like it leads nowhere new. */
static bool is_twin_of_last(const struct sharing *sharing, int position)
{
    const struct spread *spread = sharing->spread;
    const struct host_usage *hosts[] = {&spread->state->hosts[spread->hosts[position - 1]],
                                        &spread->state->hosts[spread->hosts[position]]};

    if (memcmp(spread_room(spread, position - 1), spread_room(spread, position),
               (size_t)sharing->tasks * sizeof(int)) != 0)
        return false;
    for (size_t i = 0; i < LENGTH(hosts) && sharing->tasks > 1; i++)
        if (hosts[i]->grants || drains_matter(hosts[i]->drains, hosts[i]->machine) ||
            hosts[i]->machine->host_class != hosts[0]->machine->host_class)
            return false;
    return true;
}

static bool share_from(struct sharing *sharing, int first)
{
    struct spread *spread = sharing->spread;

    if (!sharing->total_left || !sharing->hosts_left)
        return !sharing->total_left && sharing->hosts_left <= 0;
    for (int position = first; position < spread->host_count && spread->trials_left >= 0; position++) {
        if (position > first && is_twin_of_last(sharing, position))
            continue;
        if (!may_suffice(sharing, position))
            break;
        if (fill_host(sharing, position))
            return true;
    }
    return false;
}

static bool share(struct sharing *sharing)
{
    const struct job_spec *job = &sharing->spread->job;

    for (int task = 0; task < sharing->tasks; task++)
        sharing->left[task] = job->tasks[task].copies;
    sharing->total_left = job->total;
    sharing->hosts_left = NONE;
    if (job->any_hosts)
        return share_from(sharing, 0);
    for (int hosts = MIN(job->total, sharing->spread->host_count); hosts > 1; hosts--) {
        sharing->hosts_left = hosts;
        if (range_has(&job->hosts, hosts) && share_from(sharing, 0))
            return true;
    }
    return false;
}

/* Ranks follow the order of the tasks, and within one kind the order of the hosts. */
static void list_parts(const struct sharing *sharing, struct placement *whole, int *next_part)
{
    for (int task = 0; task < sharing->tasks; task++) {
        for (int i = 0; i < whole->host_count; i++) {
            for (int copy = 0; copy < taken_by(sharing, sharing->used[i])[task] &&
                               next_part[i] < whole->hosts[i].task_count;
                 copy++) {
                whole->task_hosts[whole->task_count] = whole->hosts[i].machine;
                whole->tasks[whole->task_count++] = whole->hosts[i].tasks[next_part[i]++];
            }
        }
    }
}

static berth_status place_pieces(const struct sharing *sharing, struct placement *whole, berth_error *error)
{
    struct spread *spread = sharing->spread;
    int *next_part = arena_array(&spread->arena, int, sharing->used_count);

    whole->hosts = arena_array(&whole->arena, struct placement, sharing->used_count);
    int parts = spread->divides ? sharing->used_count : spread->job.total;
    whole->tasks = arena_array(&whole->arena, struct task_alloc, parts);
    whole->task_hosts = arena_array(&whole->arena, const berth_machine *, parts);
    if (whole->arena.failed || !next_part)
        return fail_memory(error);
    whole->has_tasks = whole->optimal = true;
    for (int i = 0; i < sharing->used_count; i++) {
        int host = spread->hosts[sharing->used[i]];
        CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
        struct job_spec job;

        if (!spread_piece(spread, host, taken_by(sharing, sharing->used[i]), &spread->arena, &job))
            return fail_memory(error);
        TRY(place_spec(&spread->state->hosts[host], &job, &answer, error));
        if (answer->status != BERTH_OK)
            return fail(error, BERTH_FAILED,
                        "a bug in berth: %s refused the tasks that fit on it; nothing was granted",
                        answer->refusal.machine->name);
        struct placement *piece = &whole->hosts[whole->host_count++];
        *piece = answer->grant.placement;
        answer->grant.placement = (struct placement){0};
        whole->optimal &= piece->optimal;
        for (int note = 0; note < piece->notes.count; note++)
            strings_add(
                &whole->arena, &whole->notes,
                arena_printf(&whole->arena, "%s, its %s", piece->machine->name, piece->notes.item[note]));
    }
    list_parts(sharing, whole, next_part);
    return whole->arena.failed ? fail_memory(error) : BERTH_OK;
}

static berth_status search(struct spread *spread, berth_answer **answer, berth_error *error)
{
    struct arena *arena = &spread->arena;
    int tasks = spread->job.task_count;
    struct sharing sharing = {
        .spread = spread,
        .tasks = tasks,
        .left = arena_array(arena, int, tasks),
        .taken = arena_alloc(arena, (size_t)spread->host_count * (size_t)tasks, sizeof(int)),
        .used = arena_array(arena, int, spread->host_count),
        .scratch = arena_array(arena, int, spread->host_count),
    };
    bool found = !arena->failed && share(&sharing);

    if (arena->failed || (found && !(*answer = answer_new(spread->state->machine))))
        return fail_memory(error);
    return found ? place_pieces(&sharing, &(*answer)->grant.placement, error) : BERTH_OK;
}

berth_status place_across(const berth_state *state, const berth_job *job, berth_answer **answer, bool *proven,
                          berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *found = NULL;
    CLEANUP(spread_free) struct spread spread = {0};

    *answer = NULL;
    TRY(spread_init(&spread, state, job, error));
    TRY(search(&spread, &found, error));
    *proven = !spread.cut_short;
    *answer = TAKE(found);
    return BERTH_OK;
}
