/*
 * Jobs within jobs. A job that is started inside a grant is a step: it is placed within that grant, apart
 * from the other steps there, and books nothing on the host. A process can also leave its job, to start an
 * independent one.
 */
#include "host/cgroup/cgroup.h"
#include "host/track/mark.h"
#include "ledger/local/local.h"
#include "solver/place.h"
#include "util/size.h"

int64_t local_callers_mark(const berth_ledger *ledger)
{
    const struct caller *caller = &ledger->caller;
    int64_t mark = ledger->machine->origin == ORIGIN_LIVE ? mark_read(caller->pid) : NONE;
    const char *variable = caller->served ? NULL : getenv(TOKEN_VARIABLE);

    return !mark && variable ? mark_of_token(variable) : mark;
}

const struct grant *local_enclosing_grant(const berth_ledger *ledger, const berth_snapshot *snapshot)
{
    const struct caller *caller = &ledger->caller;
    int64_t mark = local_callers_mark(ledger);
    const struct grant *grant;

    for (int i = 0; mark > 0 && (grant = snapshot_at(snapshot, i)); i++)
        if (grant->token && mark_of_token(grant->token) == mark && caller_commands(caller, grant->uid) &&
            (grant_is_job(grant) || grant->kind == BERTH_GRANT_NAMED))
            return grant;
    return NULL;
}

static const struct grant *outermost(const berth_snapshot *snapshot, const struct grant *grant)
{
    for (int i = 0; i < snapshot->count; i++)
        if (snapshot_is_within(snapshot, grant, &snapshot->grants[i]))
            return &snapshot->grants[i];
    return grant;
}

/* The grant's tasks that the caller may run in, which as a rule is one. NULL if memory ran out. */
static const struct task_alloc *callers_part(const struct grant *grant, struct arena *arena)
{
    const struct placement *all = &grant->placement;
    struct placement part = {.tasks = arena_array(arena, struct task_alloc, all->task_count)};

    for (int i = 0; part.tasks && i < all->task_count; i++)
        if (idset_overlaps(&all->tasks[i].cpus, &all->machine->allowed_cpus))
            part.tasks[part.task_count++] = all->tasks[i];
    return part.tasks ? placement_total(part.task_count ? &part : all, arena) : NULL;
}

/* A job that stated no memory has no limit to share out, so its steps may ask for what the host has free. */
static void allow_free_memory(berth_mask *mask, const struct host_usage *host, const struct task_alloc *part)
{
    const berth_machine *machine = host->machine;

    for (int node = 0; node < machine->node_count; node++) {
        int id = machine->nodes[node].id;

        if (idset_has(&part->exclusive_nodes, id))
            continue;
        if (idset_is_empty(&part->bound) || idset_has(&part->bound, id))
            mask->pages[node][ORDINARY] =
                MAX(machine->nodes[node].capacity[ORDINARY] - host->nodes[node].booked[ORDINARY], 0);
    }
}

bool step_usage_init(struct host_usage *usage, const berth_snapshot *snapshot, const struct grant *parent,
                     struct arena *arena)
{
    const berth_machine *machine = snapshot->machine;
    CLEANUP(berth_mask_freep) berth_mask *mask = berth_mask_new(machine);
    const struct task_alloc *part = callers_part(parent, arena);

    if (!mask || !part || !usage_init(usage, machine, NULL, arena))
        return false;
    struct task_alloc task = *part;
    berth_mask_limit_to(mask, &(berth_answer){.grant.placement = {.tasks = &task, .task_count = 1}}, true);
    /* A CPU that the caller cannot use must not count as held, or it would spoil its core. */
    mask->cpus = machine->cpus;
    idset_subtract(&mask->cpus, &machine->allowed_cpus);
    idset_unite(&mask->cpus, &part->cpus);
    if (!task_alloc_bytes(part, NONE, 0))
        allow_free_memory(mask, snapshot->usage, part);
    usage_restrict(usage, mask);
    return true;
}

static void describe_part(struct strbuf *text, const struct task_alloc *part)
{
    int64_t page_size = NONE;

    strbuf_add(text, idset_named("CPU", &part->cpus).text);
    for (int i = 0; i < part->mem_count; i++) {
        if (part->mem[i].page_size == page_size)
            continue;
        page_size = part->mem[i].page_size;
        strbuf_printf(text, ", %s of ", size_rounded(task_alloc_bytes(part, NONE, page_size)).text);
        if (page_size)
            strbuf_printf(text, "%s huge pages", size_exact(page_size).text);
        else
            strbuf_add(text, "memory");
    }
    if (part->device_count)
        strbuf_printf(text, ", %d device%s", part->device_count, plural(part->device_count));
}

berth_status step_explain(const berth_snapshot *snapshot, const struct grant *parent, const berth_job *job,
                          berth_answer *answer, berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *alone = NULL;
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(strbuf_free) struct strbuf reason = {0};
    const struct task_alloc *part = callers_part(parent, &arena);
    struct host_usage usage;

    if (!part || !step_usage_init(&usage, snapshot, parent, &arena))
        return fail_memory(error);
    TRY(place(&usage, job, NULL, 0, &alone, error));
    bool never = alone->status == BERTH_BUSY || alone->status == BERTH_NEVER;
    if (never)
        answer->status = BERTH_NEVER;
    strbuf_printf(&reason, "a step %s %s has (",
                  never ? "can take only what" : "shares with other steps what", parent->name);
    describe_part(&reason, part);
    strbuf_printf(&reason, "): %s", (never ? alone : answer)->refusal.reason);
    answer->refusal.reason = arena_take(&answer->refusal.arena, &reason);
    return answer->refusal.arena.failed ? fail_memory(error) : BERTH_OK;
}

/* A cgroup of its own would take the step out of its job's limits, so it stays in the job's. */
berth_status step_inherit(const berth_snapshot *snapshot, const struct grant *parent, unsigned flags,
                          struct grant *step, berth_error *error)
{
    const struct grant *job = outermost(snapshot, parent);
    struct arena *arena = &step->placement.arena;
    const struct task_alloc *part =
        job->launched ? placement_total(&job->placement, arena) : callers_part(job, arena);

    if ((flags & BERTH_ISOLATE && !job->isolated) || (flags & BERTH_ENFORCE_CGROUP && !job->cgroup))
        return fail(error, BERTH_INVALID, "a step has the enforcement of its job, and %s %s", job->name,
                    job->cgroup ? "is not isolated" : "has no cgroup");
    if (power_is_set(&step->power))
        return fail(error, BERTH_INVALID, "a step has the latency and the governor of its job, %s",
                    job->name);
    step->parent = arena_string(arena, parent->token);
    step->step_of = arena_string(arena, parent->name);
    step->filters_devices = job->filters_devices;
    grant_set_visible_devices(step, part);
    step->enforcement = enforcement_names[ENFORCE_AFFINITY];
    return arena->failed ? fail_memory(error) : BERTH_OK;
}

/* The keeper is where its user was on starting the job, so joining it gains the caller no new rights. */
berth_status local_leave(berth_ledger *ledger, bool *left, struct idset *cpus, berth_error *error)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;

    TRY(local_snapshot(ledger, &snapshot, error));
    const struct grant *enclosing = local_enclosing_grant(ledger, snapshot);
    *left = enclosing != NULL;
    if (!enclosing)
        return BERTH_OK;
    const struct grant *job = outermost(snapshot, enclosing);
    pid_t keeper = pidref_list_first_alive(job->keeper);
    if (!keeper)
        keeper = pidref_list_first_alive(job->joined);
    if (!keeper || !thread_affinity(keeper, cpus))
        *cpus = ledger->machine->cpus;
    if (!job->cgroup)
        return BERTH_OK;
    if (!keeper || !caller_may_touch(&ledger->caller, keeper) ||
        !caller_may_touch(&ledger->caller, ledger->caller.pid))
        return fail(error, BERTH_FAILED, "cannot leave the cgroup of %s, which has no keeper", job->name);
    return cgroup_admit(cgroup_of(keeper).text, ledger->caller.pid, error);
}
