/*
 * The event loop of one run. Its events are a job's arrival and a job's end, in order of time. The queue is
 * scheduled as a ledger's is, but without backfill.
 */
#include <stdlib.h>

#include "report/simulate/moves.h"
#include "report/simulate/peers.h"
#include "report/simulate/simulation.h"
#include "solver/cluster/cluster.h"
#include "solver/cluster/host.h"
#include "solver/place.h"
#include "solver/queue/backfill.h"
#include "util/duration.h"

enum { PROGRESS_EVERY = 256 };

/* One distinct request of the workload, compiled when the first job of its kind arrives. */
struct job_kind {
    berth_request request;
    berth_job job;
    int cores; /* of berth's own plan, for a job that states none */
    bool known, never;
};

struct run {
    const struct simulation_results *results;
    const struct workload *workload;
    struct run_stats *stats;
    int peer; /* NONE for berth itself */
    struct arena arena;
    berth_state *state, *idle;
    struct job_kind *kinds;

    double now;
    struct running_job *running; /* a heap, by end */
    int running_count, busy_cores;
    int *queue; /* of arrivals */
    int queue_start, queue_end;
    double *waits;
    double core_seconds;
    int stranded_samples; /* arrivals that count for `stranded` */
};

/* ---- Placing ---- */

static berth_status place_by_peer(const struct run *run, const berth_state *state,
                                  const struct job_kind *kind, berth_answer **grant, berth_error *error)
{
    for (int host = 0; host < state->count && !*grant; host++)
        if (host_matches(state->hosts[host].machine, kind->job.spec.host, NULL))
            TRY(peer_place((enum peer)run->peer, &state->hosts[host], kind->job.spec.tasks, kind->cores,
                           grant, error));
    return BERTH_OK;
}

/* Leaves `grant` NULL after a refusal. */
static berth_status place_kind(const struct run *run, const struct job_kind *kind, berth_answer **grant,
                               berth_error *error)
{
    *grant = NULL;
    if (run->peer != NONE)
        return place_by_peer(run, run->state, kind, grant, error);
    TRY(berth_state_place(run->state, &kind->job, NULL, 0, grant, error));
    if ((*grant)->status != BERTH_OK) {
        berth_answer_free(*grant);
        *grant = NULL;
    }
    return BERTH_OK;
}

/* The caller frees the request's arena either way. */
static berth_status compile_kind(const struct simulation_results *results, const char *strategy, size_t index,
                                 struct job_kind *kind, berth_error *error)
{
    TRY(workload_request(json_array_get(results->workload->kinds, index), results->simulation->source.flags,
                         strategy_is_policies(strategy) ? strategy : NULL, &kind->request, error));
    TRY(job_compile(&kind->request, results->machine, &kind->request.arena, &kind->job, error));
    const char *limit = word_index(strategy, peer_names) != NONE ? peers_unsupported(&kind->job.spec) : NULL;
    return limit ? fail(error, BERTH_INVALID, "%s places %s", strategy, limit) : BERTH_OK;
}

bool strategy_is_policies(const char *strategy)
{
    return !word_is(strategy, OWN_POLICIES) && word_index(strategy, peer_names) == NONE;
}

static void job_kind_free(struct job_kind *kind)
{
    arena_free(&kind->request.arena);
}

berth_status simulation_check_one(const struct simulation_results *results, const char *strategy,
                                  berth_error *error)
{
    for (size_t i = 0; i < json_array_size(results->workload->kinds); i++) {
        CLEANUP(job_kind_free) struct job_kind kind = {0};

        TRY(compile_kind(results, strategy, i, &kind, error));
    }
    return BERTH_OK;
}

static berth_status prepare_kind(struct run *run, int index, berth_error *error)
{
    struct shortstr *reason = &run->stats->never_reason;
    struct job_kind *kind = &run->kinds[index];
    CLEANUP(berth_answer_freep) berth_answer *plan = NULL;
    CLEANUP(berth_answer_freep) berth_answer *peer_plan = NULL;

    kind->known = true;
    TRY(compile_kind(run->results, run->stats->strategy, (size_t)index, kind, error));
    TRY(berth_state_place(run->idle, &kind->job, NULL, 0, &plan, error));
    kind->never = plan->status != BERTH_OK;
    kind->cores = kind->never ? 1 : placement_cores(&plan->grant.placement, false);
    if (kind->never && run->peer == NONE && !*reason->text)
        word_escape(plan->refusal.reason, reason->text, sizeof reason->text);
    if (run->peer == NONE)
        return BERTH_OK;
    TRY(place_by_peer(run, run->idle, kind, &peer_plan, error));
    kind->never = !peer_plan;
    return BERTH_OK;
}

/* ---- Counting ---- */

/*
 * Whether some memory is local to no home node, or a home node gets none of a pool that is large enough to
 * give it some.
 */
static bool has_remote_memory(const berth_machine *machine, const struct task_alloc *alloc)
{
    for (const struct mem_alloc *mem = alloc->mem; mem < alloc->mem + alloc->mem_count; mem++) {
        int source = machine_find_node(machine, mem->node_id);
        bool local = false;

        idset_foreach (id, &alloc->home) {
            local |= machine_serves(machine, source, machine_find_node(machine, id));
            if (machine->nodes[source].kind == MEMORY_DRAM && !task_alloc_bytes(alloc, id, mem->page_size) &&
                (!mem->page_size ||
                 task_alloc_bytes(alloc, NONE, mem->page_size) / mem->page_size >= idset_count(&alloc->cpus)))
                return true;
        }
        if (!local)
            return true;
    }
    return false;
}

static void count_placement(struct run_stats *stats, const struct placement *placement)
{
    bool remote_memory = false;
    bool remote_device = false;
    int devices = 0;

    for (int i = 0; i < placement->task_count; i++) {
        remote_memory |= has_remote_memory(placement_host(placement, i), &placement->tasks[i]);
        devices += placement->tasks[i].device_count;
        for (int j = 0; j < placement->tasks[i].device_count; j++)
            remote_device |= !placement->tasks[i].devices[j].local;
    }
    stats->placed++;
    stats->remote_memory += remote_memory;
    stats->with_devices += devices > 0;
    stats->remote_devices += remote_device;
}

/*
 * Returns whether some host has enough free in total for the arriving job. Also counts the stranded cores:
 * the free ones on a node that could hold the job when idle, but cannot now.
 */
static bool measure_fragmentation(struct run *run, const struct job_kind *kind)
{
    struct arena_mark mark = arena_mark(&run->arena);
    bool enough = false;
    bool fits_a_node = false;
    int64_t stranded = 0;

    for (int host = 0; host < run->state->count && kind->job.spec.total == 1; host++) {
        struct node_counts now;
        struct node_counts idle;
        bool has_all = host_matches(run->state->hosts[host].machine, kind->job.spec.host, NULL);

        if (!has_all ||
            !count_by_node(&run->state->hosts[host], kind->job.spec.tasks, kind->cores, &run->arena, &now) ||
            !count_by_node(&run->idle->hosts[host], kind->job.spec.tasks, kind->cores, &run->arena, &idle))
            continue;
        for (int resource = 0; resource < now.resources; resource++)
            has_all &= now.total[resource] >= now.need[resource];
        enough |= has_all;
        for (int node = 0; node < now.machine->node_count; node++) {
            fits_a_node |= node_suffices(&idle, node, FIRST_DEVICE_REQ);
            if (node_suffices(&idle, node, FIRST_DEVICE_REQ) && !node_suffices(&now, node, FIRST_DEVICE_REQ))
                stranded += now.free[node][CORES];
        }
        arena_rewind(&run->arena, mark);
    }
    run->stranded_samples += fits_a_node;
    run->stats->stranded += (double)stranded;
    return enough;
}

/* Adds the time until `until` to each sample that it overlaps. */
static void advance_clock(struct run *run, double until)
{
    double span = run->results->span;
    double interval = span / SAMPLES;

    for (int i = span > 0 ? (int)MIN(run->now / interval, SAMPLES) : SAMPLES;
         i < SAMPLES && i * interval < until; i++) {
        double share = MAX(MIN(until, (i + 1) * interval) - MAX(run->now, i * interval), 0) / interval;

        run->stats->busy[i] += share * run->busy_cores / run->results->cores;
        run->stats->waiting[i] += share * (run->queue_end - run->queue_start);
    }
    run->core_seconds += (until - run->now) * run->busy_cores;
    run->now = until;
}

/* ---- Events ---- */

static void push_running(struct run *run, struct running_job job)
{
    int at = run->running_count++;

    for (; at && run->running[(at - 1) / 2].end > job.end; at = (at - 1) / 2)
        run->running[at] = run->running[(at - 1) / 2];
    run->running[at] = job;
}

static struct running_job pop_running(struct run *run)
{
    struct running_job first = run->running[0];
    struct running_job last = run->running[--run->running_count];
    int at = 0;

    for (int child; (child = 2 * at + 1) < run->running_count; at = child) {
        child += child + 1 < run->running_count && run->running[child + 1].end < run->running[child].end;
        if (run->running[child].end >= last.end)
            break;
        run->running[at] = run->running[child];
    }
    run->running[at] = last;
    return first;
}

static struct running_jobs running_jobs(const struct run *run)
{
    return (struct running_jobs){run->state, run->running, run->running_count, run->stats};
}

static berth_status try_to_start(struct run *run, const struct job_arrival *arrival, bool *started,
                                 berth_error *error)
{
    const struct job_kind *kind = &run->kinds[arrival->kind];
    double length = kind->job.spec.time == FOREVER ? arrival->length
                                                   : MIN(arrival->length, (double)kind->job.spec.time / 1000);
    berth_answer *grant;

    TRY(place_kind(run, kind, &grant, error));
    if (!grant && run->stats->has_movable)
        TRY(moves_make_room(running_jobs(run), &kind->job, &grant, error));
    *started = grant != NULL;
    if (!grant)
        return BERTH_OK;
    struct running_job job = {run->now + length, grant, placement_cores(&grant->grant.placement, false),
                              &kind->job};
    run->stats->has_movable |= kind->job.spec.movable && run->peer == NONE;
    run->waits[run->stats->placed] = run->now - arrival->time;
    count_placement(run->stats, &grant->grant.placement);
    state_book(run->state, &grant->grant.placement);
    run->busy_cores += job.cores;
    push_running(run, job);
    return BERTH_OK;
}

static berth_status start_queued(void *context, int position, bool *started, berth_error *error)
{
    struct run *run = context;

    return try_to_start(run, &run->workload->arrivals[run->queue[run->queue_start + position]], started,
                        error);
}

/* Without backfill, the jobs that a pass starts are the first of the queue. */
static berth_status schedule(struct run *run, berth_error *error)
{
    const struct schedule_hooks hooks = {.start = start_queued, .context = run};
    int started;

    TRY(queue_schedule(run->queue_end - run->queue_start, &hooks, &started, error));
    run->queue_start += started;
    return BERTH_OK;
}

static berth_status end_first(struct run *run, berth_error *error)
{
    advance_clock(run, run->running->end);
    struct running_job job = pop_running(run);
    state_unbook(run->state, &job.grant->grant.placement);
    const berth_machine *host = placement_host(&job.grant->grant.placement, 0);
    berth_answer_free(job.grant);
    run->busy_cores -= job.cores;
    TRY(schedule(run, error));
    return run->stats->has_movable ? moves_improve(running_jobs(run), host, error) : BERTH_OK;
}

static berth_status arrive(struct run *run, int index, berth_error *error)
{
    const struct job_arrival *arrival = &run->workload->arrivals[index];
    const struct job_kind *kind = &run->kinds[arrival->kind];
    bool is_first = run->queue_start == run->queue_end;

    advance_clock(run, arrival->time);
    if (!kind->known)
        TRY(prepare_kind(run, arrival->kind, error));
    if (kind->never) {
        run->stats->never++;
        return BERTH_OK;
    }
    bool enough = measure_fragmentation(run, kind);
    run->queue[run->queue_end++] = index;
    /* Behind a job that waits, a pass would start nothing. */
    if (is_first)
        TRY(schedule(run, error));
    bool waits = run->queue_start < run->queue_end;
    run->stats->fragmented += is_first && waits && enough;
    if (waits && !run->results->queues) {
        run->queue_end--;
        run->stats->refused++;
    }
    return run->arena.failed ? fail_memory(error) : BERTH_OK;
}

static int by_value(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static void finish_stats(const struct run *run)
{
    struct run_stats *stats = run->stats;

    qsort(run->waits, (size_t)stats->placed, sizeof *run->waits, by_value);
    for (int i = 0; i < stats->placed; i++)
        stats->mean_wait += run->waits[i] / stats->placed;
    stats->p95_wait = stats->placed ? run->waits[divide_up(stats->placed * INT64_C(95), 100) - 1] : 0;
    for (int i = 0; i < SAMPLES; i++)
        stats->utilisation += stats->busy[i] / SAMPLES;
    if (run->results->span <= 0 && run->now > 0)
        stats->utilisation = run->core_seconds / run->now / run->results->cores;
    stats->stranded /= MAX(run->stranded_samples, 1);
}

static berth_status run_events(struct run *run, berth_error *error)
{
    const berth_simulation *simulation = run->results->simulation;
    const struct workload *workload = run->workload;

    for (int next = 0, events = 0; next < workload->count || run->running_count; events++) {
        if (run->running_count &&
            (next == workload->count || run->running->end <= workload->arrivals[next].time))
            TRY(end_first(run, error));
        else
            TRY(arrive(run, next++, error));
        if (simulation->on_progress && events % PROGRESS_EVERY == 0)
            simulation->on_progress(run->stats->strategy,
                                    (size_t)(next - (run->queue_end - run->queue_start)),
                                    (size_t)workload->count, simulation->context);
    }
    finish_stats(run);
    return BERTH_OK;
}

static void run_free(struct run *run)
{
    for (int i = 0; i < run->running_count; i++)
        berth_answer_free(run->running[i].grant);
    for (size_t i = 0; run->kinds && i < json_array_size(run->workload->kinds); i++)
        job_kind_free(&run->kinds[i]);
    berth_state_free(run->state);
    berth_state_free(run->idle);
    arena_free(&run->arena);
}

berth_status simulation_run_one(const struct simulation_results *results, struct run_stats *stats,
                                berth_error *error)
{
    const struct workload *workload = results->workload;
    size_t kinds = json_array_size(workload->kinds);
    CLEANUP(run_free)
    struct run run = {.results = results,
                      .workload = workload,
                      .stats = stats,
                      .peer = word_index(stats->strategy, peer_names)};

    run.kinds = arena_array(&run.arena, struct job_kind, kinds);
    run.running = arena_array(&run.arena, struct running_job, workload->count);
    run.queue = arena_array(&run.arena, int, workload->count);
    run.waits = arena_array(&run.arena, double, workload->count);
    bool ready = !run.arena.failed && (run.state = berth_state_new(results->machine)) &&
                 (run.idle = berth_state_new(results->machine));
    return ready ? run_events(&run, error) : fail_memory(error);
}
