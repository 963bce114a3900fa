#include "solver/queue/quota.h"

#include <stdio.h>

#include "solver/place.h"

struct holdings {
    int64_t cpus, memory, huge_memory;
    int *devices; /* by the site's kinds */
};

struct trial {
    struct arena arena;
    const struct caps *caps;
    const struct queue *queue;
    const berth_machine *machine;
    const berth_job *job;
    struct holdings held;
    const struct placement *replaced; /* by a resize, and so left out of `held`; else NULL */
};

static void trial_free(struct trial *trial)
{
    arena_free(&trial->arena);
}

static void add_bytes(struct holdings *holdings, bool huge, int64_t bytes)
{
    *(huge ? &holdings->huge_memory : &holdings->memory) += bytes;
}

/* What is kept idle for a grant counts too. */
static void add_placement(struct holdings *holdings, const struct placement *placement, struct arena *arena)
{
    const berth_machine *machine = placement->machine;
    const struct strings *kinds = &machine->config->kinds;
    const struct task_alloc *total = placement_total(placement, arena);

    if (!total)
        return;
    holdings->cpus += idset_count(&total->held);
    for (int node = 0; node < machine->node_count; node++) {
        const struct node *hardware = &machine->nodes[node];
        bool whole = placement->whole_host || idset_has(&total->exclusive_nodes, hardware->id);

        for (int pool = 0; pool < machine->pool_count; pool++)
            add_bytes(holdings, pool != ORDINARY,
                      whole ? hardware->capacity[pool] * machine->page_size[pool]
                            : task_alloc_bytes(total, hardware->id, machine_huge_page_size(machine, pool)));
    }
    for (int i = 0; i < (placement->whole_host ? machine->device_count : total->device_count); i++) {
        int kind = strings_find(kinds, placement->whole_host ? machine->kinds.item[machine->devices[i].kind]
                                                             : total->devices[i].kind);

        if (kind != NONE)
            holdings->devices[kind]++;
    }
}

static bool holdings_init(struct holdings *holdings, struct trial *trial)
{
    *holdings =
        (struct holdings){.devices = arena_array(&trial->arena, int, trial->machine->config->kinds.count)};
    return holdings->devices != NULL;
}

struct excess {
    const char *resource; /* NULL if there is none */
    int64_t cap, held, wanted;
    bool in_bytes;
};

/* A user who is over a cap that was lowered may still keep or shrink what a grant had `before`. */
static void note_excess(struct excess *first, struct excess next, int64_t before)
{
    if (!first->resource && next.cap != NONE && next.wanted > before && next.held + next.wanted > next.cap)
        *first = next;
}

/* With `alone`, as if the user held nothing else. */
static struct excess find_excess(struct trial *trial, const struct placement *placement, bool alone)
{
    const struct strings *kinds = &trial->machine->config->kinds;
    const struct caps *caps = trial->caps;
    struct excess excess = {0};
    struct holdings wanted;
    struct holdings nothing;
    struct holdings before;

    if (!holdings_init(&wanted, trial) || !holdings_init(&nothing, trial) || !holdings_init(&before, trial))
        return excess;
    const struct holdings *held = alone ? &nothing : &trial->held;
    add_placement(&wanted, placement, &trial->arena);
    if (trial->replaced)
        add_placement(&before, trial->replaced, &trial->arena);
    note_excess(&excess, (struct excess){"cpu", caps->cpus, held->cpus, wanted.cpus, false}, before.cpus);
    note_excess(&excess, (struct excess){"memory", caps->memory, held->memory, wanted.memory, true},
                before.memory);
    note_excess(&excess,
                (struct excess){"hugepages", caps->huge_memory, held->huge_memory, wanted.huge_memory, true},
                before.huge_memory);
    for (int kind = 0; kind < kinds->count; kind++)
        note_excess(&excess,
                    (struct excess){kinds->item[kind], caps->devices[kind], held->devices[kind],
                                    wanted.devices[kind], false},
                    before.devices[kind]);
    return excess;
}

static struct size_text amount(const struct excess *excess, int64_t value)
{
    struct size_text count;

    snprintf(count.text, sizeof count.text, "%d", (int)value);
    return excess->in_bytes ? size_rounded(value) : count;
}

static berth_status refuse(struct trial *trial, berth_status verdict, const struct excess *excess,
                           berth_answer **answer, berth_error *error)
{
    const char *beside = excess->held ? arena_printf(&trial->arena, " beside the %s that you hold",
                                                     amount(excess, excess->held).text)
                                      : "";
    const char *reason =
        beside ? arena_printf(&trial->arena, "your cap on %s is %s, and this takes %s%s", excess->resource,
                              amount(excess, excess->cap).text, amount(excess, excess->wanted).text, beside)
               : NULL;

    answer_replace(answer, NULL);
    TRY(answer_refuse(trial->machine, verdict, reason, answer, error));
    (*answer)->refusal.resource = arena_string(&(*answer)->refusal.arena, excess->resource);
    return BERTH_OK;
}

static bool is_within_quota(struct trial *trial, const berth_answer *answer)
{
    return answer->status == BERTH_OK && !find_excess(trial, &answer->grant.placement, false).resource;
}

/* Drops the counts above `most`, which is at least the range's least. */
static void narrow(struct range *range, int64_t most)
{
    while (range->span[range->count - 1].low > most)
        range->count--;
    range->span[range->count - 1].high = MIN(range_most(range), most);
}

/* A range gets the most that fits under the caps too. Leaves `answer` as it is if no count does. */
static berth_status fit_range(struct trial *trial, berth_answer **answer, berth_error *error)
{
    const struct task *task = trial->job->spec.tasks;
    berth_job *narrowed = job_variant(trial->job, &trial->arena);

    if (!narrowed)
        return fail_memory(error);
    if (trial->job->spec.task_count > 1 || (task->unit != COUNT_CORES && task->unit != COUNT_CPUS))
        return BERTH_OK;
    int64_t most = MIN(idset_count(&(*answer)->grant.placement.tasks->cpus), range_most(&task->count) - 1);
    if (trial->caps->cpus != NONE)
        most = MIN(most, (trial->caps->cpus - trial->held.cpus) / task->copies);
    for (; most >= range_least(&task->count); most--) {
        CLEANUP(berth_answer_freep) berth_answer *smaller = NULL;

        narrow(&narrowed->spec.tasks->count, most);
        TRY(queue_place(trial->queue, narrowed, 0, &smaller, error));
        if (is_within_quota(trial, smaller)) {
            answer_replace(answer, TAKE(smaller));
            break;
        }
    }
    return BERTH_OK;
}

/* The least that the job can take: on the idle machine, at the low end of its ranges. */
static berth_status place_least(struct trial *trial, berth_answer **least, berth_error *error)
{
    const berth_job *job = job_at_least(trial->job, &trial->arena);
    struct host_usage idle;

    if (!job || !usage_init(&idle, trial->machine, NULL, &trial->arena))
        return fail_memory(error);
    return queue_search(trial->queue, &idle, job, 0, least, error);
}

/* No excess for a refusal. */
static struct excess excess_of(struct trial *trial, const berth_answer *answer, bool alone)
{
    return answer->status == BERTH_OK ? find_excess(trial, &answer->grant.placement, alone)
                                      : (struct excess){0};
}

static berth_status apply_caps(struct trial *trial, berth_answer **answer, bool *capped, berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *least = NULL;

    if (excess_of(trial, *answer, false).resource)
        TRY(fit_range(trial, answer, error));
    /* That keeps a refusal from being searched again for suggestions. */
    *capped = (*answer)->status == BERTH_NEVER;
    if (*capped || is_within_quota(trial, *answer))
        return BERTH_OK;
    TRY(place_least(trial, &least, error));
    struct excess ever = excess_of(trial, least, true);
    struct excess soon = excess_of(trial, least, false);
    struct excess now = excess_of(trial, *answer, false);
    *capped = ever.resource || soon.resource || now.resource;
    if (ever.resource)
        return refuse(trial, BERTH_NEVER, &ever, answer, error);
    return *capped ? refuse(trial, BERTH_BUSY, soon.resource ? &soon : &now, answer, error) : BERTH_OK;
}

static berth_status count_holdings(struct trial *trial, uid_t uid, berth_error *error)
{
    const struct queue *queue = trial->queue;

    if (!holdings_init(&trial->held, trial))
        return fail_memory(error);
    for (int i = 0; i < queue->grant_count; i++)
        if (queue->grants[i].uid == uid && &queue->grants[i].placement != trial->replaced)
            add_placement(&trial->held, &queue->grants[i].placement, &trial->arena);
    return BERTH_OK;
}

bool quota_limits_anything(struct quota quota, const berth_config *config)
{
    const struct caps *caps = quota.caps;

    if (!caps)
        return false;
    for (int kind = 0; kind < config->kinds.count; kind++)
        if (caps->devices[kind] != NONE)
            return true;
    return caps->cpus != NONE || caps->memory != NONE || caps->huge_memory != NONE;
}

static berth_status check_states_memory(const struct caps *caps, const struct job_spec *spec,
                                        berth_error *error)
{
    for (int i = 0; i < spec->task_count && caps->memory != NONE; i++)
        if (!spec->tasks[i].mem)
            return fail(error, BERTH_INVALID,
                        "your memory is capped at %s here, so a request has to state --mem",
                        size_rounded(caps->memory).text);
    return BERTH_OK;
}

berth_status quota_check_answer(struct quota quota, const struct queue *queue, const struct grant *grant,
                                const struct job_spec *spec, berth_answer **answer, berth_error *error)
{
    CLEANUP(trial_free)
    struct trial trial = {.caps = quota.caps,
                          .queue = queue,
                          .machine = queue->usage->machine,
                          .replaced = grant ? &grant->placement : NULL};

    if (!quota_limits_anything(quota, trial.machine->config))
        return BERTH_OK;
    TRY(check_states_memory(quota.caps, spec, error));
    TRY(count_holdings(&trial, quota.uid, error));
    struct excess ever = excess_of(&trial, *answer, true);
    struct excess now = excess_of(&trial, *answer, false);
    if (trial.arena.failed)
        return fail_memory(error);
    if (ever.resource)
        return refuse(&trial, BERTH_NEVER, &ever, answer, error);
    return now.resource ? refuse(&trial, BERTH_BUSY, &now, answer, error) : BERTH_OK;
}

berth_status quota_place(struct quota quota, const struct queue *queue, const berth_job *job, unsigned flags,
                         berth_answer **answer, bool *capped, berth_error *error)
{
    CLEANUP(trial_free)
    struct trial trial = {.caps = quota.caps, .queue = queue, .machine = queue->usage->machine, .job = job};
    CLEANUP(berth_answer_freep) berth_answer *found = NULL;

    *capped = false;
    *answer = NULL;
    if (!quota_limits_anything(quota, trial.machine->config))
        return queue_place(queue, job, flags, answer, error);
    TRY(check_states_memory(quota.caps, &job->spec, error));
    TRY(count_holdings(&trial, quota.uid, error));
    /* The suggestions would know nothing of the caps. */
    TRY(queue_place(queue, job, flags & ~(unsigned)BERTH_EXPLAIN, &found, error));
    TRY(apply_caps(&trial, &found, capped, error));
    return trial.arena.failed ? fail_memory(error) : answer_hand_over(&found, answer, error);
}

berth_status quota_check_waiters(struct quota quota, const struct queue *queue, berth_answer **answer,
                                 bool *may_wait, berth_error *error)
{
    berth_error reason;
    int waiters = 0;

    for (int i = 0; i < queue->ahead_count; i++)
        waiters += queue->ahead[i].uid == quota.uid;
    *may_wait = !quota.caps || waiters < quota.caps->waiters;
    if (*may_wait)
        return BERTH_OK;
    answer_replace(answer, NULL);
    error_write(&reason, "this would have to wait, and you have %d request%s waiting, which is your cap",
                waiters, plural(waiters));
    return answer_refuse(queue->usage->machine, BERTH_BUSY, reason.message, answer, error);
}
