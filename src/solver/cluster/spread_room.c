/* How many copies of each task each host can take. */
#include "solver/cluster/spread.h"
#include "solver/decide.h"
#include "solver/place.h"

enum { TRIAL_STEPS = SEARCH_STEPS / 50, MAX_TRIALS = 20 * 1000 };

/* A part of the one task, with its share of the memory. */
static bool divide(const struct spread *spread, int count, struct job_spec *piece)
{
    struct task *task = piece->tasks;
    int64_t whole = spread->job.total;

    task->count = range_exactly(count);
    task->mem = task->mem / whole * count + divide_up(task->mem % whole * count, whole);
    piece->total = task->copies = 1;
    return true;
}

bool spread_piece(struct spread *spread, int host, const int *counts, struct arena *arena,
                  struct job_spec *piece)
{
    const berth_job *on_host = job_on_host(spread->whole, spread->state->hosts[host].machine);
    struct task *tasks = arena_array(arena, struct task, spread->job.task_count);

    if (!tasks || !on_host)
        return false;
    const struct job_spec *own = &on_host->spec;
    *piece = (struct job_spec){.tasks = tasks,
                               .has_tasks = true,
                               .time = own->time,
                               .host = own->host,
                               .exclusive_tasks = own->exclusive_tasks};
    for (int i = 0; i < spread->job.task_count; i++) {
        if (!counts[i])
            continue;
        tasks[piece->task_count] = own->tasks[i];
        piece->total += tasks[piece->task_count++].copies = counts[i];
        if (counts[i] > 1 && own->tasks[i].cpu_list)
            return false;
    }
    return !spread->divides || divide(spread, counts[0], piece);
}

bool spread_fits(struct spread *spread, int host, const int *counts)
{
    struct search_result verdict = {.proven = true};
    struct arena arena = {0};
    struct job_spec piece;

    if (spread_piece(spread, host, counts, &arena, &piece) &&
        decide_if_fits(&spread->state->hosts[host], &piece, TRIAL_STEPS, &verdict, NULL) != BERTH_OK)
        arena.failed = true;
    spread->arena.failed |= arena.failed;
    spread->cut_short |= !verdict.found && !verdict.proven;
    arena_free(&arena);
    return verdict.found;
}

/* Fewer copies fit wherever more do, so this may bisect. For a divided count it may miss by a page's
 * rounding. */
static int most_copies(struct spread *spread, int host, int task, int *counts)
{
    const struct job_spec *job = &spread->job;
    struct idset free_cpus = spread->state->hosts[host].machine->cpus;
    struct idset blocked;
    int low = 0;

    usage_blocked_cpus(&spread->state->hosts[host], &blocked);
    idset_subtract(&free_cpus, &blocked);
    int64_t least =
        job->tasks[task].unit == COUNT_UNSTATED || spread->divides ? 1 : range_least(&job->tasks[task].count);
    int high = (int)MIN(MIN(job->tasks[task].copies, idset_count(&free_cpus) / least),
                        job->per_host.count ? range_most(&job->per_host) : MAX_COUNT);
    for (counts[task] = high; low < high; counts[task] = (low + high + 1) / 2) {
        if (spread_fits(spread, host, counts))
            low = counts[task];
        else
            high = counts[task] - 1;
    }
    counts[task] = 0;
    return low;
}

static bool selects_by_name(const struct job_spec *job)
{
    for (int i = 0; i < job->task_count; i++)
        if (job->tasks[i].host && job->tasks[i].host->names.count)
            return true;
    return job->host && job->host->names.count;
}

static void measure_hosts(struct spread *spread, const int *order, int *counts, int **idle_room)
{
    int tasks = spread->job.task_count;

    for (int i = 0; i < spread->state->count && !spread->arena.failed; i++) {
        const struct host_usage *host = &spread->state->hosts[order[i]];
        bool typical =
            !host->grants && !drains_matter(host->drains, host->machine) && !selects_by_name(&spread->job);
        const int *known = typical ? idle_room[host->machine->host_class] : NULL;
        int *room = spread_room(spread, spread->host_count);
        int any = 0;

        for (int task = 0; task < tasks; task++)
            any += room[task] = known ? known[task] : most_copies(spread, order[i], task, counts);
        if (typical && !known)
            idle_room[host->machine->host_class] =
                arena_copy(&spread->arena, room, (size_t)tasks, sizeof *room);
        if (any)
            spread->hosts[spread->host_count++] = order[i];
    }
}

berth_status spread_init(struct spread *spread, const berth_state *state, const berth_job *job,
                         berth_error *error)
{
    struct arena *arena = &spread->arena;

    *spread = (struct spread){
        .state = state, .whole = job, .job = job->spec, .trials_left = MAX_TRIALS + 4 * state->count};
    spread->job.tasks = arena_copy(arena, job->spec.tasks, (size_t)job->spec.task_count, sizeof(struct task));
    if (!spread->job.tasks)
        return fail_memory(error);
    spread->divides = job_is_divisible(&spread->job);
    if (spread->divides)
        spread->job.total = spread->job.tasks->copies = (int)range_least(&spread->job.tasks->count);
    spread->hosts = arena_array(arena, int, state->count);
    spread->room = arena_alloc(arena, (size_t)state->count * (size_t)spread->job.task_count, sizeof(int));
    const int *order = state_order(state, arena);
    int *counts = arena_array(arena, int, spread->job.task_count);
    int **idle_room = arena_array(arena, int *, state->count);
    if (!arena->failed)
        measure_hosts(spread, order, counts, idle_room);
    return arena->failed ? fail_memory(error) : BERTH_OK;
}
