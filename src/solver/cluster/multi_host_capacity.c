/* Measures how many copies of each task each host can take. */
#include "solver/cluster/multi_host.h"
#include "solver/decide.h"
#include "solver/place.h"

enum { HOST_STEPS = SEARCH_STEPS / 50, MAX_TRIALS = 20 * 1000 };

/* Cuts the job's one task down to `count`, with a proportional share of its memory. */
static void divide(const struct multi_host *multi, int count, struct job_spec *host_spec)
{
    struct task *task = host_spec->tasks;
    int64_t whole = multi->spec.total;

    task->count = range_exactly(count);
    task->mem = task->mem / whole * count + divide_up(task->mem % whole * count, whole);
    host_spec->total = task->copies = 1;
}

bool multi_host_spec(struct multi_host *multi, int host, const int *counts, struct arena *arena,
                     struct job_spec *host_spec)
{
    const berth_job *on_host = job_on_host(multi->job, multi->state->hosts[host].machine);
    struct task *tasks = arena_array(arena, struct task, multi->spec.task_count);

    if (!tasks || !on_host)
        return false;
    const struct job_spec *own = &on_host->spec;
    *host_spec = (struct job_spec){.tasks = tasks,
                                   .has_tasks = true,
                                   .time = own->time,
                                   .host = own->host,
                                   .on = own->on,
                                   .exclusive_tasks = own->exclusive_tasks,
                                   .spreads_tasks = own->spreads_tasks,
                                   .spread_level = own->spread_level};
    for (int i = 0; i < multi->spec.task_count; i++) {
        if (!counts[i])
            continue;
        tasks[host_spec->task_count] = own->tasks[i];
        if (multi->counts && multi->counts[i])
            tasks[host_spec->task_count].count = range_exactly(multi->counts[i]);
        tasks[host_spec->task_count++].copies = counts[i];
        host_spec->total += counts[i];
        if (counts[i] > 1 && own->tasks[i].cpu_list)
            return false;
    }
    if (multi->divides)
        divide(multi, counts[0], host_spec);
    return true;
}

bool multi_host_fits(struct multi_host *multi, int host, const int *counts)
{
    struct search_result result = {.proven = true};
    CLEANUP(arena_free) struct arena arena = {0};
    struct job_spec host_spec;

    if (multi_host_spec(multi, host, counts, &arena, &host_spec) &&
        decide_if_fits(&multi->state->hosts[host], &host_spec, HOST_STEPS, &result, NULL) != BERTH_OK)
        arena.failed = true;
    multi->arena.failed |= arena.failed;
    multi->exhausted |= !result.found && !result.proven;
    return result.found;
}

/*
 * Bisects, since fewer copies fit wherever more do. For a divided count, rounding to pages can break that
 * rule, and the result may then be too low.
 */
static int max_copies(struct multi_host *multi, int host, int task, int *counts)
{
    const struct job_spec *spec = &multi->spec;
    const struct host_usage *usage = &multi->state->hosts[host];
    int free_cpus = usage_count_free(usage, &usage->machine->cpus);
    int64_t least = multi->divides ? 1 : task_least_count(&spec->tasks[task]);
    int low = 0;
    int high = (int)MIN(MIN(spec->tasks[task].copies, free_cpus / least),
                        spec->per_host.count ? range_most(&spec->per_host) : MAX_COUNT);
    for (counts[task] = high; low < high; counts[task] = (low + high + 1) / 2) {
        if (multi_host_fits(multi, host, counts))
            low = counts[task];
        else
            high = counts[task] - 1;
    }
    counts[task] = 0;
    return low;
}

static bool selects_by_name(const struct job_spec *spec)
{
    for (int i = 0; i < spec->task_count; i++)
        if (spec->tasks[i].host && spec->tasks[i].host->names.count)
            return true;
    return spec->host && spec->host->names.count;
}

/* Idle hosts of one class have the same capacity, which is measured once and kept in `idle_capacity`. */
static void measure_hosts(struct multi_host *multi, const int *order, int *counts, int **idle_capacity)
{
    int tasks = multi->spec.task_count;

    for (int i = 0; i < multi->state->count && !multi->arena.failed; i++) {
        const struct host_usage *host = &multi->state->hosts[order[i]];
        bool reusable =
            !host->grants && !drains_matter(host->drains, host->machine) && !selects_by_name(&multi->spec);
        const int *known = reusable ? idle_capacity[host->machine->host_class] : NULL;
        int *capacity = multi_host_capacity(multi, multi->host_count);
        int any = 0;

        for (int task = 0; task < tasks; task++) {
            capacity[task] = known ? known[task] : max_copies(multi, order[i], task, counts);
            any += capacity[task];
        }
        if (reusable && !known)
            idle_capacity[host->machine->host_class] =
                arena_copy(&multi->arena, capacity, (size_t)tasks, sizeof *capacity);
        if (any)
            multi->hosts[multi->host_count++] = order[i];
    }
}

berth_status multi_host_init(struct multi_host *multi, const berth_state *state, const berth_job *job,
                             berth_error *error)
{
    struct arena *arena = &multi->arena;

    *multi = (struct multi_host){
        .state = state, .job = job, .spec = job->spec, .trials_left = MAX_TRIALS + 4 * state->count};
    multi->spec.tasks = arena_copy(arena, job->spec.tasks, (size_t)job->spec.task_count, sizeof(struct task));
    if (!multi->spec.tasks)
        return fail_memory(error);
    multi->divides = job_is_divisible(&multi->spec);
    if (multi->divides)
        multi->spec.total = multi->spec.tasks->copies = (int)range_least(&multi->spec.tasks->count);
    multi->hosts = arena_array(arena, int, state->count);
    multi->capacity = arena_alloc(arena, (size_t)state->count * (size_t)multi->spec.task_count, sizeof(int));
    const int *order = state_order(state, arena);
    int *counts = arena_array(arena, int, multi->spec.task_count);
    int **idle_capacity = arena_array(arena, int *, state->count);
    if (!arena->failed)
        measure_hosts(multi, order, counts, idle_capacity);
    return arena->failed ? fail_memory(error) : BERTH_OK;
}
