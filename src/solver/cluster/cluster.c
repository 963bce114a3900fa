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
};

static bool has_range(const struct job_spec *spec)
{
    for (int i = 0; i < spec->task_count; i++)
        if (task_has_range(&spec->tasks[i]))
            return true;
    return false;
}

/*
 * Compares by the count of a range, then by the host's weight, and then by steps 2 to 6. Hosts are tried in
 * order of preference, so a tie keeps the earlier one.
 */
static bool is_better(const struct placement *placement, const struct placement *best, bool ranged)
{
    int order = ranged ? score_compare(&placement->score, &best->score, STEP_COUNT + 1) : 0;
    struct score own = placement->score;

    own.step[STEP_COUNT] = best->score.step[STEP_COUNT];
    if (!order)
        order = compare(placement->machine->weight, best->machine->weight);
    return (order ? order : score_compare(&own, &best->score, STEP_DISTANCE_SUM)) < 0;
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
    else if (!selection->best || is_better(&answer->grant.placement, &selection->best->grant.placement,
                                           has_range(&selection->job->spec)))
        answer_replace(&selection->best, TAKE(answer));
    return BERTH_OK;
}

static berth_status try_each_host(struct host_selection *selection, berth_error *error)
{
    const berth_state *state = selection->state;
    const int *order = state_order(state, &selection->arena);
    bool *tried_idle = arena_array(&selection->arena, bool, state->count);

    if (selection->arena.failed)
        return fail_memory(error);
    for (int i = 0; i < state->count; i++) {
        const struct host_usage *host = &state->hosts[order[i]];
        bool idle = !host->grants && !drains_matter(host->drains, host->machine);

        if (selection->best && answer_machine(selection->best)->weight < host->machine->weight &&
            !has_range(&selection->job->spec))
            break;
        if (!job_suits_host(host->machine, &selection->job->spec, NULL))
            continue;
        selection->selected++;
        /* Idle hosts of one class give the same answer, so only the first is tried. */
        if (!idle || !tried_idle[host->machine->host_class])
            TRY(try_host(selection, host, error));
        tried_idle[host->machine->host_class] |= idle;
    }
    return BERTH_OK;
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
    TRY(job->resolution.refusal ? refuse(&selection, job->resolution.status, job->resolution.refusal, error)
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
