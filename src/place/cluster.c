#include "place/cluster.h"

#include <stdlib.h>
#include <string.h>

#include "place/host.h"
#include "place/place.h"

static int compare_fullness(const struct vacancy *one, const struct vacancy *other)
{
    return compare((int64_t)idset_count(&other->held_cpus) * idset_count(&one->machine->cpus),
                   (int64_t)idset_count(&one->held_cpus) * idset_count(&other->machine->cpus));
}

static int by_preference(const void *left, const void *right, void *context)
{
    const struct vacancy *one = &((const struct fleet *)context)->hosts[*(const int *)left];
    const struct vacancy *other = &((const struct fleet *)context)->hosts[*(const int *)right];
    int order = compare(one->machine->weight, other->machine->weight);

    if (!order && (one->grants || other->grants))
        order = compare_fullness(one, other);
    return order ? order : compare(one->machine->index, other->machine->index);
}

int *fleet_order(const struct fleet *fleet, struct arena *arena)
{
    int *order = arena_array(arena, int, fleet->count);
    struct fleet context = *fleet;

    for (int i = 0; order && i < fleet->count; i++)
        order[i] = i;
    if (order)
        qsort_r(order, (size_t)fleet->count, sizeof *order, by_preference, &context);
    return order;
}

struct contest {
    struct arena arena;
    const struct fleet *fleet;
    const berth_request *request;
    const char *name;
    struct job job; /* as some host reads it */
    berth_answer *best;
    bool undecided;
    int selected;                  /* hosts that the request selects */
    const struct vacancy *nearest; /* of those that refuse, the one whose reason tells most */
    berth_status nearest_status;
};

static bool has_range(const struct job *job)
{
    for (int i = 0; i < job->task_count; i++)
        if (job->tasks[i].unit != COUNT_UNSTATED && !range_is_exact(&job->tasks[i].count))
            return true;
    return false;
}

/* Hosts come by weight and then by fullness, so an equal never replaces the best. */
static bool is_better(const berth_answer *grant, const berth_answer *best, bool ranged)
{
    int order = ranged ? score_compare(&grant->score, &best->score, STEP_COUNT + 1) : 0;
    struct score own = grant->score;

    own.step[STEP_COUNT] = best->score.step[STEP_COUNT];
    if (!order)
        order = compare(grant->machine->weight, best->machine->weight);
    return (order ? order : score_compare(&own, &best->score, STEP_SPREAD)) < 0;
}

/* A host that is only busy says more than one that is too small, and a large one more than a small one. */
static void note_refusal(struct contest *contest, const struct vacancy *host, berth_status status)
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

/* To a host that cannot read the request, it names hardware that the host lacks. */
static berth_status try_host(struct contest *contest, const struct vacancy *host, berth_error *error)
{
    berth_answer *answer;
    berth_status status = place(host, contest->request, contest->name, 0, &answer, error);

    if (status != BERTH_OK)
        return status == BERTH_INVALID ? BERTH_OK : status;
    bool wins = answer->status == BERTH_OK &&
                (!contest->best || is_better(answer, contest->best, has_range(&contest->job)));
    if (answer->status != BERTH_OK)
        note_refusal(contest, host, answer->status);
    berth_answer_free(wins ? contest->best : answer);
    contest->best = wins ? answer : contest->best;
    return BERTH_OK;
}

static berth_status try_each_host(struct contest *contest, berth_error *error)
{
    const struct fleet *fleet = contest->fleet;
    const int *order = fleet_order(fleet, &contest->arena);
    bool *tried_idle = arena_array(&contest->arena, bool, fleet->count);

    if (contest->arena.failed)
        return fail_memory(error);
    for (int i = 0; i < fleet->count; i++) {
        const struct vacancy *host = &fleet->hosts[order[i]];
        bool idle = !host->grants && !drains_matter(host->drains, host->machine);

        if (contest->best && contest->best->machine->weight < host->machine->weight &&
            !has_range(&contest->job))
            break;
        if (!job_suits_host(host->machine, &contest->job, NULL))
            continue;
        contest->selected++;
        if (!idle || !tried_idle[host->machine->likeness])
            TRY(try_host(contest, host, error));
        tried_idle[host->machine->likeness] |= idle;
    }
    return BERTH_OK;
}

static berth_status refuse(struct contest *contest, berth_status status, const char *reason,
                           berth_error *error)
{
    TRY(answer_refuse(contest->fleet->machine, contest->name, status, reason, &contest->best, error));
    contest->best->resource = "host";
    return BERTH_OK;
}

static berth_status refuse_one_host(struct contest *contest, unsigned flags, berth_error *error)
{
    const struct fleet *fleet = contest->fleet;

    if (!contest->nearest) {
        struct text why = {0};

        text_printf(&why, "the request selects none of the %d hosts", fleet->count);
        if (!job_suits_host(fleet->hosts->machine, &contest->job, NULL))
            text_add(&why, ": ");
        job_suits_host(fleet->hosts->machine, &contest->job, &why);
        berth_status status = refuse(contest, BERTH_NEVER, why.failed ? NULL : why.data, error);
        text_free(&why);
        return status;
    }
    TRY(place(contest->nearest, contest->request, contest->name, flags, &contest->best, error));
    berth_answer *refusal = contest->best;
    refusal->status = contest->undecided ? BERTH_UNDECIDED : refusal->status;
    const char *host = contest->nearest->machine->name;
    bool names_host = strncmp(refusal->reason, host, strlen(host)) == 0;
    if (!names_host)
        refusal->reason = arena_printf(&refusal->arena, "on %s, %s", host, refusal->reason);
    if (refusal->reason && contest->selected > 1)
        refusal->reason =
            arena_printf(&refusal->arena, "none of %d hosts %s; %s", contest->selected,
                         refusal->status == BERTH_NEVER ? "can hold it" : "has room", refusal->reason);
    return refusal->reason ? BERTH_OK : fail_memory(error);
}

static berth_status refuse_across(struct contest *contest, bool proven, berth_error *error)
{
    struct fleet idle;
    berth_answer *ever = NULL;
    bool proven_idle = true;
    berth_status status = fleet_init(&idle, contest->fleet->machine)
                              ? place_across(&idle, contest->request, NULL, &ever, &proven_idle, error)
                              : fail_memory(error);
    bool busy = ever || contest->nearest_status == BERTH_BUSY;

    berth_answer_free(ever);
    fleet_free(&idle);
    TRY(status);
    if (contest->undecided || (busy ? !proven : !proven_idle))
        return refuse(contest, BERTH_UNDECIDED,
                      "the search ran out of steps before it had shared the tasks out over the hosts", error);
    return refuse(contest, busy ? BERTH_BUSY : BERTH_NEVER,
                  explain_spread(contest->fleet, contest->request, !busy, &contest->arena), error);
}

static berth_status hold_contest(struct contest *contest, unsigned flags, berth_error *error)
{
    const struct job *job = &contest->job;
    bool proven = true;

    TRY(place_compile(contest->fleet->machine, contest->request, &contest->arena, &contest->job, error));
    bool may_spread = job_may_span_hosts(job) && (job->total > 1 || job_is_divisible(job));
    /* A range of hosts gets the most that fit. With any number, one host is best. */
    if (may_spread && !job->any_hosts)
        TRY(place_across(contest->fleet, contest->request, contest->name, &contest->best, &proven, error));
    if (!contest->best)
        TRY(try_each_host(contest, error));
    if (may_spread && job->any_hosts && !contest->best)
        TRY(place_across(contest->fleet, contest->request, contest->name, &contest->best, &proven, error));
    if (!contest->best)
        return may_spread ? refuse_across(contest, proven, error) : refuse_one_host(contest, flags, error);
    contest->best->optimal &= proven && !contest->undecided;
    return BERTH_OK;
}

berth_status place_in_fleet(const struct fleet *fleet, const berth_request *request, const char *name,
                            unsigned flags, berth_answer **answer, berth_error *error)
{
    struct contest contest = {.fleet = fleet, .request = request, .name = name};

    if (!fleet->machine->host_count)
        return place(fleet->hosts, request, name, flags, answer, error);
    berth_status status = hold_contest(&contest, flags, error);
    arena_free(&contest.arena);
    *answer = status == BERTH_OK ? contest.best : NULL;
    if (status != BERTH_OK)
        berth_answer_free(contest.best);
    return status;
}
