/* What the agent answers the runtime. The lock is held throughout. */
#include <string.h>

#include "programs/common/log.h"
#include "programs/kube/agent/agent.h"

static const struct nri_pod *pod_of(const struct nri_census *census, const struct nri_container *container)
{
    for (const struct nri_pod *pod = census->pods; pod < census->pods + census->pod_count; pod++)
        if (strcmp(pod->id, container->pod_id) == 0)
            return pod;
    return NULL;
}

static berth_status check_reply(const struct nri_reply *reply, berth_error *error)
{
    return reply->arena.failed ? fail_memory(error) : BERTH_OK;
}

static berth_status synchronize(void *context, const struct nri_census *census, struct nri_reply *reply,
                                berth_error *error)
{
    struct agent *agent = context;
    berth_error refusal;

    residents_drop(agent, NULL);
    for (int i = 0; i < census->pod_count; i++)
        sandbox_add(agent, &census->pods[i]);
    for (const struct nri_container *container = census->containers;
         container < census->containers + census->container_count; container++)
        if (!container->stopped && pod_of(census, container) &&
            !resident_add(agent, pod_of(census, container), container))
            return fail_memory(error);
    TRY(agent_look(agent, error));
    TRY(release_ended(agent, error));
    /* Those that are pinned come first, so that none has to move for one that is not. */
    for (enum occasion occasion = WHERE_IT_RUNS; occasion <= FOR_REPAIR; occasion++)
        for (struct resident *resident = agent->residents; resident; resident = resident->next)
            admit(agent, resident, occasion, &refusal);
    if (!agent->has_snapshot)
        return fail(error, BERTH_FAILED, "cannot read the ledger");
    settle_by_reply(agent, NULL, reply);
    agent->synchronized = true;
    agent->tallies[TALLY_CONNECTIONS]++;
    log_line("synchronized with the runtime: %d pod%s", census->pod_count, plural(census->pod_count));
    return check_reply(reply, error);
}

/* The token is how berth audit knows a pod's processes, so only those that are held to their whole task get
 * it. */
static void add_environment(const struct grant *grant, const struct container_alloc *seat, bool stays,
                            struct nri_reply *reply)
{
    struct arena *arena = &reply->arena;

    if (*seat->cpus)
        strings_add(arena, &reply->environment, arena_printf(arena, "BERTH_CPUS=%s", seat->cpus));
    if (*seat->nodes)
        strings_add(arena, &reply->environment, arena_printf(arena, "BERTH_MEM_NODES=%s", seat->nodes));
    if (!stays)
        return;
    strings_add(arena, &reply->environment, arena_printf(arena, TOKEN_VARIABLE "=%s", grant->token));
    strings_add(arena, &reply->environment, arena_printf(arena, "BERTH_RANK=%d", seat->task));
}

static bool keeps_to_task(const struct grant *grant, const struct container_alloc *seat)
{
    struct idset cpus;

    return seat->task != NONE && idset_parse(seat->cpus, &cpus) &&
           idset_within(&cpus, &grant->placement.tasks[seat->task].cpus) &&
           idset_is_empty(&cpus) == idset_is_empty(&grant->placement.tasks[seat->task].cpus);
}

static berth_status prepare_container(struct agent *agent, struct resident *resident,
                                      const struct nri_container *container, struct nri_reply *reply,
                                      berth_error *error)
{
    const struct grant *grant;

    TRY(agent_look(agent, error));
    TRY(release_ended(agent, error));
    TRY(retire_if_unsuited(agent, resident, error));
    TRY(admit(agent, resident, FOR_CREATION, error));
    TRY(check_not_resized(agent, resident, container, error));
    const struct container_alloc *seat = container_alloc_find(agent, resident, &grant);
    if (seat && grant->isolated)
        TRY(settle_interrupts(agent, error));
    if (seat)
        add_environment(grant, seat, keeps_to_task(grant, seat), reply);
    reply->own = settle_wanted(agent, resident, &reply->arena);
    settle_note(resident, &reply->own);
    settle_by_reply(agent, resident, reply);
    return check_reply(reply, error);
}

static berth_status create(void *context, const struct nri_pod *pod, const struct nri_container *container,
                           struct nri_reply *reply, berth_error *error)
{
    struct agent *agent = context;
    berth_error why;

    sandbox_add(agent, pod);
    struct resident *resident = resident_add(agent, pod, container);
    if (!resident)
        return fail_memory(error);
    berth_status status = prepare_container(agent, resident, container, reply, &why);
    if (status == BERTH_OK)
        return BERTH_OK;
    resident_drop(agent, resident);
    return fail(error, status, "berth: %s", why.message);
}

/* The kubelet's update would bring the quota back, so the container gets its place anew. */
static berth_status update(void *context, const struct nri_pod *pod, const struct nri_container *container,
                           struct nri_reply *reply, berth_error *error)
{
    struct agent *agent = context;
    struct resident *resident = resident_find(agent, container->id);
    berth_error why;

    (void)pod;
    TRY(agent_look(agent, error));
    if (resident && check_not_resized(agent, resident, container, &why) != BERTH_OK)
        return fail(error, BERTH_INVALID, "berth: %s", why.message);
    if (resident) {
        resident->cpus[0] = '\0';
        resident->unthrottled = false;
    }
    settle_by_reply(agent, NULL, reply);
    return check_reply(reply, error);
}

/* Nothing here may keep a container from stopping. */
static berth_status stop(void *context, const struct nri_pod *pod, const struct nri_container *container,
                         struct nri_reply *reply, berth_error *error)
{
    struct agent *agent = context;

    (void)pod;
    resident_drop(agent, resident_find(agent, container->id));
    if (agent_look(agent, error) == BERTH_OK && release_ended(agent, error) == BERTH_OK)
        settle_by_reply(agent, NULL, reply);
    return BERTH_OK;
}

/* A runtime drops the updates of a container that it is still creating, and its census leaves that one out.
 */
static void hear_of_start(struct agent *agent, const struct nri_pod *pod,
                          const struct nri_container *container)
{
    struct resident *resident = resident_find(agent, container->id);

    if (resident)
        settle_note(resident,
                    &(struct nri_change){NULL, container->cpus, container->mems, resident->unthrottled});
    else if (!container->stopped)
        resident_add(agent, pod, container);
}

/* Whatever follows from it is done in the round that ends every call. */
static void hear(void *context, enum nri_news news, const struct nri_pod *pod,
                 const struct nri_container *container)
{
    struct agent *agent = context;

    if (news == NRI_POD_STARTED)
        sandbox_add(agent, pod);
    else if (news == NRI_POD_STOPPED)
        residents_drop(agent, pod->id);
    else if (news == NRI_CONTAINER_STARTED)
        hear_of_start(agent, pod, container);
    else if (news == NRI_CONTAINER_REMOVED)
        resident_drop(agent, resident_find(agent, container->id));
}

const struct nri_hooks agent_hooks = {synchronize, create, update, stop, hear};
