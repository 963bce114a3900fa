#include "solver/cluster/cluster.h"

#include <string.h>

#include "solver/cluster/host.h"
#include "solver/place.h"
#include "solver/search/multi_task.h"

static bool append_host(void *context, int host)
{
    int **next = context;

    *(*next)++ = host;
    return true;
}

int *state_order(const berth_state *state, struct arena *arena)
{
    int *order = arena_array(arena, int, state->count);
    int *next = order;

    if (order && state->machine->host_count)
        host_index_walk(&state->order, (struct host_room){0}, append_host, &next);
    return order;
}

/* The state of choosing hosts for one job. */
struct host_selection {
    struct arena arena;
    const berth_state *state;
    const berth_job *job;
    unsigned flags;
    berth_answer *best;
    bool undecided;
    int selected;                           /* hosts that the request selects */
    const struct host_usage *refusing_host; /* the host whose refusal is reported */
    berth_status refusing_status;

    /* During a walk over the hosts. */
    bool *tried_idle;    /* by class of host */
    berth_answer *ideal; /* the best that any idle host would give, once that is needed */
    bool only_refusals;  /* whether it is known that no host takes the job */
    berth_status status;
    berth_error *error;
};

static bool has_range(const struct job_spec *spec)
{
    for (int i = 0; i < spec->task_count; i++)
        if (task_has_range(&spec->tasks[i]))
            return true;
    return false;
}

/* Compares by the count of a range, then by `by_weight`, and then by steps 2 to 6. */
static int compare_placements(const struct host_selection *selection, const berth_answer *one,
                              const berth_answer *other, int by_weight)
{
    const struct score *theirs = &other->grant.placement.score;
    struct score own = one->grant.placement.score;
    int order = has_range(&selection->job->spec) ? score_compare(&own, theirs, STEP_COUNT + 1) : 0;

    own.step[STEP_COUNT] = theirs->step[STEP_COUNT];
    if (!order)
        order = by_weight;
    return order ? order : score_compare(&own, theirs, STEP_DISTANCE_SUM);
}

/* Hosts are tried in order of preference, so a tie keeps the earlier one. */
static bool beats_best(const struct host_selection *selection, const berth_answer *answer,
                       const berth_machine *host)
{
    return !selection->best ||
           compare_placements(selection, answer, selection->best,
                              compare(host->weight, answer_machine(selection->best)->weight)) < 0;
}

/*
 * Keeps the most telling refusal: a busy host's over that of one that is too small, and then a larger host's.
 */
static void note_refusal(struct host_selection *selection, const struct host_usage *host, berth_status status)
{
    int order = compare(status == BERTH_BUSY, selection->refusing_status == BERTH_BUSY);

    selection->undecided |= status == BERTH_UNDECIDED;
    if (!selection->refusing_host || order > 0 ||
        (!order && status == BERTH_NEVER &&
         host->machine->core_count > selection->refusing_host->machine->core_count)) {
        selection->refusing_host = host;
        selection->refusing_status = status;
    }
}

/* A host that lacks hardware which the request names has no compiled job, and is skipped. */
static berth_status try_host(struct host_selection *selection, const struct host_usage *host,
                             berth_error *error)
{
    const berth_job *job = job_on_host(selection->job, host->machine);
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;

    if (!job)
        return BERTH_OK;
    TRY(place(host, job, NULL, selection->flags & ~(unsigned)BERTH_EXPLAIN, &answer, error));
    if (answer->status != BERTH_OK)
        note_refusal(selection, host, answer->status);
    else if (beats_best(selection, answer, host->machine))
        answer_replace(&selection->best, TAKE(answer));
    return BERTH_OK;
}

/* What the job takes at least, on whichever model. */
static struct host_room least_room(const berth_job *job)
{
    struct host_room least = {INT64_MAX, INT64_MAX, INT64_MAX, INT64_MAX};

    for (int model = 0; model < job->machine->model_count; model++) {
        const berth_job *own = job->by_model[model];
        struct host_room room = {0};

        /* A pod's containers need not all be granted. */
        for (int i = 0; own && !own->request->ops && i < own->spec.task_count; i++) {
            const struct task *task = &own->spec.tasks[i];
            int64_t copies = task->copies;

            room.cpus += copies * task_least_count(task) * least_cpus_per_count(own->machine, task);
            room.memory += copies * MIN(task->mem, INT64_MAX / 2 / MAX_TASKS);
            for (int j = 0; j < task->huge_count; j++)
                room.huge_memory += copies * MIN(task->huge[j].count * task->huge[j].page_size,
                                                 INT64_MAX / MAX_POOLS / MAX_TASKS);
            for (int j = 0; j < task->device_req_count; j++)
                if (task->device_reqs[j].kind == KIND_GPU && !task->device_reqs[j].near)
                    room.gpus += copies * task->device_reqs[j].count;
        }
        if (own)
            least = (struct host_room){MIN(least.cpus, room.cpus), MIN(least.memory, room.memory),
                                       MIN(least.huge_memory, room.huge_memory), MIN(least.gpus, room.gpus)};
    }
    return least;
}

static berth_status find_ideal(struct host_selection *selection, berth_error *error)
{
    const berth_job *job = selection->job;

    for (int model = 0; model < job->machine->model_count; model++) {
        CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
        struct host_usage idle;

        if (!job->by_model[model])
            continue;
        if (!usage_init(&idle, job->machine->models[model], NULL, &selection->arena))
            return fail_memory(error);
        berth_job *anywhere = job_variant(job->by_model[model], &selection->arena);
        if (!anywhere)
            return fail_memory(error);
        anywhere->spec.host = NULL;
        for (int i = 0; i < anywhere->spec.task_count; i++)
            anywhere->spec.tasks[i].host = NULL;
        TRY(place_spec(&idle, &anywhere->spec, &answer, error));
        if (answer->status == BERTH_OK &&
            (!selection->ideal || compare_placements(selection, answer, selection->ideal, 0) < 0))
            answer_replace(&selection->ideal, TAKE(answer));
    }
    return BERTH_OK;
}

/* Whether this host or a later one could beat the best so far. No host does better than it would if idle. */
static berth_status could_be_better(struct host_selection *selection, const berth_machine *host, bool *could,
                                    berth_error *error)
{
    const berth_job *job = selection->job;

    *could = answer_machine(selection->best)->weight == host->weight || has_range(&job->spec);
    if (!*could || job->request->ops)
        return BERTH_OK;
    if (!selection->ideal)
        TRY(find_ideal(selection, error));
    *could = !selection->ideal || beats_best(selection, selection->ideal, host);
    return BERTH_OK;
}

static bool visit_host(void *context, int index)
{
    struct host_selection *selection = context;
    const struct host_usage *host = &selection->state->hosts[index];
    bool idle = !host->grants && !drains_matter(host->drains, host->machine);
    bool goes_on = true;

    if (selection->best)
        selection->status = could_be_better(selection, host->machine, &goes_on, selection->error);
    if (!goes_on || selection->status != BERTH_OK)
        return false;
    if (!job_suits_host(host->machine, &selection->job->spec, NULL))
        return true;
    selection->selected++;
    /* Idle hosts of one class give the same answer, so only the first is tried. */
    if (!(idle && selection->tried_idle[host->machine->host_class]) &&
        !(selection->only_refusals && selection->refusing_status == BERTH_BUSY))
        selection->status = try_host(selection, host, selection->error);
    selection->tried_idle[host->machine->host_class] |= idle;
    return selection->status == BERTH_OK;
}

static berth_status walk_hosts(struct host_selection *selection, struct host_room wanted, berth_error *error)
{
    selection->selected = 0;
    selection->refusing_host = NULL;
    selection->refusing_status = BERTH_OK;
    selection->error = error;
    if (!(selection->tried_idle = arena_array(&selection->arena, bool, selection->state->count)))
        return fail_memory(error);
    host_index_walk(&selection->state->order, wanted, visit_host, selection);
    return selection->status;
}

/* The hosts that lack room are looked at only if no other takes the job, for the most telling refusal. */
static berth_status try_each_host(struct host_selection *selection, berth_error *error)
{
    TRY(walk_hosts(selection, least_room(selection->job), error));
    selection->only_refusals = !selection->best;
    return selection->best ? BERTH_OK : walk_hosts(selection, (struct host_room){0}, error);
}

static berth_status refuse(struct host_selection *selection, berth_status status, const char *reason,
                           berth_error *error)
{
    TRY(answer_refuse(selection->state->machine, status, reason, &selection->best, error));
    selection->best->refusal.resource = "host";
    return BERTH_OK;
}

static berth_status refuse_unselected(struct host_selection *selection, berth_error *error)
{
    const berth_machine *first = selection->state->hosts->machine;
    CLEANUP(strbuf_free) struct strbuf why = {0};

    strbuf_printf(&why, "the request selects none of the %d hosts", selection->state->count);
    if (!job_suits_host(first, &selection->job->spec, NULL))
        strbuf_add(&why, ": ");
    job_suits_host(first, &selection->job->spec, &why);
    return refuse(selection, BERTH_NEVER, why.failed ? NULL : why.data, error);
}

static berth_status refuse_one_host(struct host_selection *selection, berth_error *error)
{
    if (!selection->refusing_host)
        return refuse_unselected(selection, error);
    const berth_machine *host = selection->refusing_host->machine;
    TRY(place(selection->refusing_host, job_on_host(selection->job, host), NULL, selection->flags,
              &selection->best, error));
    if (selection->undecided)
        selection->best->status = BERTH_UNDECIDED;
    struct refusal *refusal = &selection->best->refusal;
    if (strncmp(refusal->reason, host->name, strlen(host->name)) != 0)
        refusal->reason = arena_printf(&refusal->arena, "on %s, %s", host->name, refusal->reason);
    if (refusal->reason && selection->selected > 1)
        refusal->reason = arena_printf(&refusal->arena, "none of %d hosts %s; %s", selection->selected,
                                       selection->best->status == BERTH_NEVER ? "can hold it" : "has room",
                                       refusal->reason);
    return BERTH_OK;
}

static berth_status refuse_across(struct host_selection *selection, bool proven, berth_error *error)
{
    CLEANUP(berth_state_freep) berth_state *idle = state_in_service(selection->state->machine);
    CLEANUP(berth_answer_freep) berth_answer *ever = NULL;
    bool proven_idle;

    if (!idle)
        return fail_memory(error);
    TRY(place_across(idle, selection->job, &ever, &proven_idle, error));
    bool busy = ever || selection->refusing_status == BERTH_BUSY;
    if (selection->undecided || (busy ? !proven : !proven_idle))
        return refuse(selection, BERTH_UNDECIDED,
                      "the search ran out of steps before it had shared the tasks out over the hosts", error);
    return refuse(selection, busy ? BERTH_BUSY : BERTH_NEVER,
                  explain_multi_host(selection->state, selection->job, !busy, &selection->arena), error);
}

static berth_status choose_hosts(struct host_selection *selection, berth_error *error)
{
    const struct job_spec *spec = &selection->job->spec;
    bool may_span = job_may_span_hosts(spec) && (spec->total > 1 || job_is_divisible(spec));
    bool proven = true;

    /* A range of hosts gets the most hosts that fit. With any number of hosts, a single host is best. */
    if (may_span && !spec->any_hosts)
        TRY(place_across(selection->state, selection->job, &selection->best, &proven, error));
    if (!selection->best)
        TRY(try_each_host(selection, error));
    if (may_span && spec->any_hosts && !selection->best)
        TRY(place_across(selection->state, selection->job, &selection->best, &proven, error));
    if (!selection->best)
        return may_span ? refuse_across(selection, proven, error) : refuse_one_host(selection, error);
    selection->best->grant.placement.optimal &= proven && !selection->undecided;
    return BERTH_OK;
}

static void selection_free(struct host_selection *selection)
{
    berth_answer_free(selection->best);
    berth_answer_free(selection->ideal);
    arena_free(&selection->arena);
}

berth_status check_place_flags(unsigned flags, berth_error *error)
{
    unsigned unknown = flags & ~(unsigned)(BERTH_EXPLAIN | BERTH_ENFORCE_AFFINITY | BERTH_ENFORCE_CGROUP |
                                           BERTH_ISOLATE | BERTH_JOIN_TASKS | BERTH_KUBELET_PICKS_DEVICES |
                                           BERTH_LAUNCHED | BERTH_WAS_QUEUED);

    return unknown ? fail(error, BERTH_INVALID, "berth %s has no flags %#x", berth_version(), unknown)
                   : BERTH_OK;
}

berth_status berth_state_place(const berth_state *state, const berth_job *job, const berth_mask *within,
                               unsigned flags, berth_answer **answer, berth_error *error)
{
    CLEANUP(selection_free) struct host_selection selection = {.state = state, .job = job, .flags = flags};

    *answer = NULL;
    TRY(check_place_flags(flags, error));
    if (job->machine != state->machine || (within && within->machine != state->machine))
        return fail(error, BERTH_INVALID, "the job or its mask is for another machine than %s",
                    state->machine->name);
    if (!state->machine->host_count)
        return place(state->hosts, job, within, flags, answer, error);
    if (within)
        return fail(error, BERTH_INVALID, "%s is a cluster, and a mask is for one host",
                    state->machine->name);
    TRY(job->request->refusal ? refuse(&selection, job->request->refusal_status, job->request->refusal, error)
                              : choose_hosts(&selection, error));
    return answer_hand_over(&selection.best, answer, error);
}

berth_status state_place_request(const berth_state *state, const berth_request *request, unsigned flags,
                                 berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_job_freep) berth_job *job = NULL;

    *answer = NULL;
    TRY(berth_job_compile(request, state->machine, &job, error));
    return berth_state_place(state, job, NULL, flags, answer, error);
}
