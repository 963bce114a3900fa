#include "solver/cluster/cluster.h"

#include <stdlib.h>
#include <string.h>

#include "solver/cluster/host.h"
#include "solver/place.h"

static int compare_fullness(const struct host_usage *one, const struct host_usage *other)
{
    return compare((int64_t)idset_count(&other->held_cpus) * idset_count(&one->machine->cpus),
                   (int64_t)idset_count(&one->held_cpus) * idset_count(&other->machine->cpus));
}

static int by_preference(const void *left, const void *right, void *context)
{
    const struct host_usage *one = &((const berth_state *)context)->hosts[*(const int *)left];
    const struct host_usage *other = &((const berth_state *)context)->hosts[*(const int *)right];
    int order = compare(one->machine->weight, other->machine->weight);

    if (!order && (one->grants || other->grants))
        order = compare_fullness(one, other);
    return order ? order : compare(one->machine->index, other->machine->index);
}

int *state_order(const berth_state *state, struct arena *arena)
{
    int *order = arena_array(arena, int, state->count);
    berth_state context = *state;

    for (int i = 0; order && i < state->count; i++)
        order[i] = i;
    if (order)
        qsort_r(order, (size_t)state->count, sizeof *order, by_preference, &context);
    return order;
}

struct contest {
    struct arena arena;
    const berth_state *state;
    const berth_job *job;
    unsigned flags;
    berth_answer *best;
    bool undecided;
    int selected;                     /* hosts that the request selects */
    const struct host_usage *nearest; /* of those that refuse, the one whose reason tells most */
    berth_status nearest_status;
};

static bool has_range(const struct job_spec *job)
{
    for (int i = 0; i < job->task_count; i++)
        if (job->tasks[i].unit != COUNT_UNSTATED && !range_is_exact(&job->tasks[i].count))
            return true;
    return false;
}

/* Hosts come by weight and then by fullness, so an equal never replaces the best. */
static bool is_better(const struct placement *placement, const struct placement *best, bool ranged)
{
    int order = ranged ? score_compare(&placement->score, &best->score, STEP_COUNT + 1) : 0;
    struct score own = placement->score;

    own.step[STEP_COUNT] = best->score.step[STEP_COUNT];
    if (!order)
        order = compare(placement->machine->weight, best->machine->weight);
    return (order ? order : score_compare(&own, &best->score, STEP_SPREAD)) < 0;
}

/* A host that is only busy says more than one that is too small, and a large one more than a small one. */
static void note_refusal(struct contest *contest, const struct host_usage *host, berth_status status)
{
    int order = compare(status == BERTH_BUSY, contest->nearest_status == BERTH_BUSY);

    contest->undecided |= status == BERTH_UNDECIDED;
    if (!contest->nearest || order > 0 ||
        (!order && status == BERTH_NEVER &&
         host->machine->core_count > contest->nearest->machine->core_count)) {
        contest->nearest = host;
        contest->nearest_status = status;
    }
}

/* A host that cannot read the request lacks hardware that the request names, and is passed over. */
static berth_status try_host(struct contest *contest, const struct host_usage *host, berth_error *error)
{
    const berth_job *job = job_on_host(contest->job, host->machine);
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;

    if (!job)
        return BERTH_OK;
    TRY(place(host, job, NULL, contest->flags & ~(unsigned)BERTH_EXPLAIN, &answer, error));
    if (answer->status != BERTH_OK)
        note_refusal(contest, host, answer->status);
    else if (!contest->best || is_better(&answer->grant.placement, &contest->best->grant.placement,
                                         has_range(&contest->job->spec)))
        answer_replace(&contest->best, TAKE(answer));
    return BERTH_OK;
}

static berth_status try_each_host(struct contest *contest, berth_error *error)
{
    const berth_state *state = contest->state;
    const int *order = state_order(state, &contest->arena);
    bool *tried_idle = arena_array(&contest->arena, bool, state->count);

    if (contest->arena.failed)
        return fail_memory(error);
    for (int i = 0; i < state->count; i++) {
        const struct host_usage *host = &state->hosts[order[i]];
        bool idle = !host->grants && !drains_matter(host->drains, host->machine);

        if (contest->best && answer_machine(contest->best)->weight < host->machine->weight &&
            !has_range(&contest->job->spec))
            break;
        if (!job_suits_host(host->machine, &contest->job->spec, NULL))
            continue;
        contest->selected++;
        if (!idle || !tried_idle[host->machine->host_class])
            TRY(try_host(contest, host, error));
        tried_idle[host->machine->host_class] |= idle;
    }
    return BERTH_OK;
}

static berth_status refuse(struct contest *contest, berth_status status, const char *reason,
                           berth_error *error)
{
    TRY(answer_refuse(contest->state->machine, status, reason, &contest->best, error));
    contest->best->refusal.resource = "host";
    return BERTH_OK;
}

static berth_status refuse_unselected(struct contest *contest, berth_error *error)
{
    const berth_machine *first = contest->state->hosts->machine;
    CLEANUP(strbuf_free) struct strbuf why = {0};

    strbuf_printf(&why, "the request selects none of the %d hosts", contest->state->count);
    if (!job_suits_host(first, &contest->job->spec, NULL))
        strbuf_add(&why, ": ");
    job_suits_host(first, &contest->job->spec, &why);
    return refuse(contest, BERTH_NEVER, why.failed ? NULL : why.data, error);
}

static berth_status refuse_one_host(struct contest *contest, berth_error *error)
{
    if (!contest->nearest)
        return refuse_unselected(contest, error);
    const berth_machine *host = contest->nearest->machine;
    TRY(place(contest->nearest, job_on_host(contest->job, host), NULL, contest->flags, &contest->best,
              error));
    if (contest->undecided)
        contest->best->status = BERTH_UNDECIDED;
    struct refusal *refusal = &contest->best->refusal;
    if (strncmp(refusal->reason, host->name, strlen(host->name)) != 0)
        refusal->reason = arena_printf(&refusal->arena, "on %s, %s", host->name, refusal->reason);
    if (refusal->reason && contest->selected > 1)
        refusal->reason =
            arena_printf(&refusal->arena, "none of %d hosts %s; %s", contest->selected,
                         contest->best->status == BERTH_NEVER ? "can hold it" : "has room", refusal->reason);
    return BERTH_OK;
}

static berth_status refuse_across(struct contest *contest, bool proven, berth_error *error)
{
    CLEANUP(berth_state_freep) berth_state *idle = berth_state_new(contest->state->machine);
    CLEANUP(berth_answer_freep) berth_answer *ever = NULL;
    bool proven_idle;

    if (!idle)
        return fail_memory(error);
    TRY(place_across(idle, contest->job, &ever, &proven_idle, error));
    bool busy = ever || contest->nearest_status == BERTH_BUSY;
    if (contest->undecided || (busy ? !proven : !proven_idle))
        return refuse(contest, BERTH_UNDECIDED,
                      "the search ran out of steps before it had shared the tasks out over the hosts", error);
    return refuse(contest, busy ? BERTH_BUSY : BERTH_NEVER,
                  explain_spread(contest->state, contest->job, !busy, &contest->arena), error);
}

static berth_status choose_hosts(struct contest *contest, berth_error *error)
{
    const struct job_spec *spec = &contest->job->spec;
    bool may_span = job_may_span_hosts(spec) && (spec->total > 1 || job_is_divisible(spec));
    bool proven = true;

    /* A range of hosts gets the most that fit. With any number, one host is best. */
    if (may_span && !spec->any_hosts)
        TRY(place_across(contest->state, contest->job, &contest->best, &proven, error));
    if (!contest->best)
        TRY(try_each_host(contest, error));
    if (may_span && spec->any_hosts && !contest->best)
        TRY(place_across(contest->state, contest->job, &contest->best, &proven, error));
    if (!contest->best)
        return may_span ? refuse_across(contest, proven, error) : refuse_one_host(contest, error);
    contest->best->grant.placement.optimal &= proven && !contest->undecided;
    return BERTH_OK;
}

static void contest_free(struct contest *contest)
{
    berth_answer_free(contest->best);
    arena_free(&contest->arena);
}

berth_status check_place_flags(unsigned flags, berth_error *error)
{
    unsigned unknown = flags & ~(unsigned)(BERTH_EXPLAIN | BERTH_ENFORCE_AFFINITY | BERTH_ENFORCE_CGROUP |
                                           BERTH_ISOLATE | BERTH_JOIN_TASKS | BERTH_KUBELET_PICKS_DEVICES);

    return unknown ? fail(error, BERTH_INVALID, "berth %s has no flags %#x", berth_version(), unknown)
                   : BERTH_OK;
}

berth_status berth_state_place(const berth_state *state, const berth_job *job, const berth_mask *within,
                               unsigned flags, berth_answer **answer, berth_error *error)
{
    CLEANUP(contest_free) struct contest contest = {.state = state, .job = job, .flags = flags};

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
    TRY(choose_hosts(&contest, error));
    return answer_hand_over(&contest.best, answer, error);
}

berth_status state_place_request(const berth_state *state, const berth_request *request, unsigned flags,
                                 berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_job_freep) berth_job *job = NULL;

    *answer = NULL;
    TRY(berth_job_compile(request, state->machine, &job, error));
    return berth_state_place(state, job, NULL, flags, answer, error);
}
