/* The agent's answers to the runtime's calls. The main loop holds the lock throughout each call. */
#include <string.h>

#include "programs/common/log.h"
#include "programs/kube/agent/agent.h"

static const struct nri_pod *find_pod(const struct nri_listing *listing, const struct nri_container *reported)
{
    for (const struct nri_pod *pod = listing->pods; pod < listing->pods + listing->pod_count; pod++)
        if (strcmp(pod->id, reported->pod_id) == 0)
            return pod;
    return NULL;
}

static berth_status check_reply(const struct nri_reply *reply, berth_error *error)
{
    return reply->arena.failed ? fail_memory(error) : BERTH_OK;
}

static berth_status synchronize(void *context, const struct nri_listing *listing, struct nri_reply *reply,
                                berth_error *error)
{
    struct agent *agent = context;
    berth_error refusal;

    sandboxes_remove(agent, NULL);
    for (int i = 0; i < listing->pod_count; i++)
        sandbox_add(agent, &listing->pods[i]);
    for (const struct nri_container *reported = listing->containers;
         reported < listing->containers + listing->container_count; reported++)
        if (!reported->stopped && find_pod(listing, reported) &&
            !container_add(agent, find_pod(listing, reported), reported, false))
            return fail_memory(error);
    TRY(agent_refresh(agent, error));
    TRY(release_ended(agent, error));
    /* Pinned containers are admitted first, so that none has to move for a container that is not pinned. */
    for (enum admit_mode mode = ADMIT_IN_PLACE; mode <= ADMIT_REPAIR; mode++)
        for (struct container *container = agent->containers; container; container = container->next)
            admit(agent, container, mode, &refusal);
    if (!agent->has_snapshot)
        return fail(error, BERTH_FAILED, "cannot read the ledger");
    gate_inform(agent);
    reconcile_by_reply(agent, NULL, reply);
    agent->synchronized = true;
    agent->counters[COUNTER_CONNECTIONS]++;
    log_line("synchronized with the runtime: %d pod%s", listing->pod_count, plural(listing->pod_count));
    return check_reply(reply, error);
}

/*
 * berth audit finds a grant's processes by the token, and expects them on their task's CPUs. So only a
 * container that stays within its task gets the token.
 */
static void add_environment(const struct grant *grant, const struct container_alloc *alloc, bool within_task,
                            struct nri_reply *reply)
{
    struct arena *arena = &reply->arena;

    if (*alloc->cpus)
        strings_add(arena, &reply->environment, arena_printf(arena, "BERTH_CPUS=%s", alloc->cpus));
    if (*alloc->nodes)
        strings_add(arena, &reply->environment, arena_printf(arena, "BERTH_MEM_NODES=%s", alloc->nodes));
    if (!within_task)
        return;
    strings_add(arena, &reply->environment, arena_printf(arena, TOKEN_VARIABLE "=%s", grant->token));
    strings_add(arena, &reply->environment, arena_printf(arena, "BERTH_RANK=%d", alloc->task));
}

static bool is_within_task(const struct grant *grant, const struct container_alloc *alloc)
{
    struct idset cpus;

    return alloc->task != NONE && idset_parse(alloc->cpus, &cpus) &&
           idset_within(&cpus, &grant->placement.tasks[alloc->task].cpus) &&
           idset_is_empty(&cpus) == idset_is_empty(&grant->placement.tasks[alloc->task].cpus);
}

/* As CRI-O names them, for a container that has asked by CRI-O's annotations. */
static void add_crio_environment(const struct container *container, const struct grant *grant,
                                 const struct container_alloc *alloc, struct nri_reply *reply)
{
    struct arena *arena = &reply->arena;
    struct idset housekeeping;
    struct idset cpus;

    if (!*alloc->cpus || !idset_parse(alloc->cpus, &cpus))
        return;
    if (container->shares_reserved) {
        strings_add(arena, &reply->environment,
                    arena_printf(arena, "OPENSHIFT_ISOLATED_CPUS=%s", alloc->cpus));
        strings_add(arena, &reply->environment,
                    arena_printf(arena, "OPENSHIFT_SHARED_CPUS=%s",
                                 idset_string(arena, &grant->placement.machine->reserved_cpus)));
    }
    if (grant->housekeeping && idset_parse(grant->housekeeping, &housekeeping)) {
        idset_intersect(&housekeeping, &cpus);
        strings_add(
            arena, &reply->environment,
            arena_printf(arena, "OPENSHIFT_HOUSEKEEPING_CPUS=%s", idset_string(arena, &housekeeping)));
    }
}

static berth_status prepare_container(struct agent *agent, struct container *container,
                                      const struct nri_container *reported, struct nri_reply *reply,
                                      berth_error *error)
{
    const struct grant *grant;
    berth_error refusal;

    TRY(agent_refresh(agent, error));
    TRY(release_ended(agent, error));
    TRY(release_if_stale(agent, container, error));
    TRY(admit(agent, container, ADMIT_CREATE, error));
    /* If a resize does not fit, the container restarts with the size that it had. */
    bool keeps_size = container_alloc_find(agent, container, NULL) &&
                      follow_resize(agent, container, reported, &refusal) != BERTH_OK;
    gate_inform(agent);
    guard_memory(agent);
    const struct container_alloc *alloc = container_alloc_find(agent, container, &grant);
    if (alloc && agent->moves_pages)
        return fail(error, BERTH_BUSY, "other containers' pages are still being moved off the pod's nodes");
    if (alloc && grant->isolated)
        TRY(reconcile_tuning(agent, error));
    if (alloc) {
        add_environment(grant, alloc, is_within_task(grant, alloc) && !container->shares_reserved, reply);
        add_crio_environment(container, grant, alloc, reply);
    }
    container->quota = keeps_size ? 0 : container->quota;
    reply->adjustment = desired_state(agent, container, &reply->arena);
    if (keeps_size)
        reply->adjustment.memory_limit = granted_memory_limit(agent, container);
    container_record_state(container, &reply->adjustment);
    reconcile_by_reply(agent, container, reply);
    return check_reply(reply, error);
}

static berth_status create(void *context, const struct nri_pod *pod, const struct nri_container *reported,
                           struct nri_reply *reply, berth_error *error)
{
    struct agent *agent = context;
    berth_error why;

    sandbox_add(agent, pod);
    struct container *container = container_add(agent, pod, reported, true);
    if (!container)
        return fail_memory(error);
    berth_status status = prepare_container(agent, container, reported, reply, &why);
    if (status == BERTH_OK)
        return BERTH_OK;
    container_remove(agent, container);
    return fail(error, status, "berth: %s", why.message);
}

/*
 * The kubelet's update would bring the CPU quota back. So the agent forgets the container's state, and the
 * reply sets that state again.
 */
static berth_status update(void *context, const struct nri_pod *pod, const struct nri_container *reported,
                           struct nri_reply *reply, berth_error *error)
{
    struct agent *agent = context;
    struct container *container = container_find(agent, reported->id);
    berth_error why;

    (void)pod;
    TRY(agent_refresh(agent, error));
    if (container)
        container->is_created = true;
    if (container && follow_resize(agent, container, reported, &why) != BERTH_OK)
        return fail(error, BERTH_INVALID, "berth: %s", why.message);
    if (container) {
        container->cpus[0] = '\0';
        container->unthrottled = false;
        container->memory_limit = reported->memory_limit;
        container->cpu_shares = reported->cpu_shares;
        container->quota = reported->quota;
    }
    gate_inform(agent);
    guard_memory(agent);
    reconcile_by_reply(agent, NULL, reply);
    return check_reply(reply, error);
}

/* Nothing here may keep a container from stopping. */
static berth_status stop(void *context, const struct nri_pod *pod, const struct nri_container *reported,
                         struct nri_reply *reply, berth_error *error)
{
    struct agent *agent = context;

    (void)pod;
    container_remove(agent, container_find(agent, reported->id));
    if (agent_refresh(agent, error) == BERTH_OK && release_ended(agent, error) == BERTH_OK)
        reconcile_by_reply(agent, NULL, reply);
    return BERTH_OK;
}

/*
 * While the runtime creates a container, it drops any update for the container, and leaves it out of its
 * listing. So the agent takes the container's state from this event.
 */
static void container_started(struct agent *agent, const struct nri_pod *pod,
                              const struct nri_container *reported)
{
    struct container *container = container_find(agent, reported->id);

    if (container)
        container_record_state(
            container, &(struct nri_change){NULL, reported->cpus, reported->mems, container->unthrottled, 0});
    else if (!reported->stopped)
        container_add(agent, pod, reported, false);
}

/* Only records the event. The round that follows every call acts on it. */
static void notify(void *context, enum nri_event event, const struct nri_pod *pod,
                   const struct nri_container *reported)
{
    struct agent *agent = context;

    if (event == NRI_POD_STARTED)
        sandbox_add(agent, pod);
    else if (event == NRI_POD_STOPPED)
        sandboxes_remove(agent, pod->id);
    else if (event == NRI_CONTAINER_STARTED)
        container_started(agent, pod, reported);
    else if (event == NRI_CONTAINER_REMOVED)
        container_remove(agent, container_find(agent, reported->id));
}

/* Its index leaves room for a plugin that has to come after it, as the gate does. */
const struct nri_plugin agent_plugin = {"berth", "90", true, {synchronize, create, update, stop, notify}};
