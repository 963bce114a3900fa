/* Pods in the ledger. */
#include <string.h>

#include "programs/kube/agent/choose.h"
#include "util/doc/json.h"

static berth_status read_ledger(struct agent *agent, berth_error *error)
{
    berth_snapshot *snapshot;
    berth_status status = berth_ledger_snapshot(agent->ledger, &snapshot, error);

    agent->has_snapshot = status == BERTH_OK;
    if (agent->has_snapshot) {
        berth_snapshot_free(agent->snapshot);
        agent->snapshot = snapshot;
    } else {
        /* They may be of a machine that is about to be freed. */
        snapshot_forget_grants(agent->snapshot);
    }
    return status;
}

berth_status agent_refresh(struct agent *agent, berth_error *error)
{
    CLEANUP(berth_machine_freep) berth_machine *earlier = NULL;

    /* The last machine that could be loaded is better than none. */
    if (hardware_refresh(&agent->hardware, agent->options, &earlier, error) != BERTH_OK)
        agent_log_once(agent, error->message);
    agent->ledger->machine = agent->hardware.machine;
    return read_ledger(agent, error);
}

/* Whether the pod has any grant goes to `placed`. */
static const struct container_alloc *find_alloc(const struct agent *agent, const struct container *container,
                                                const struct grant **grant, bool *placed)
{
    for (int i = 0; i < agent->snapshot->count; i++) {
        *grant = &agent->snapshot->grants[i];
        if ((*grant)->kind != BERTH_GRANT_POD || strcmp((*grant)->placement.pod, container->pod_uid) != 0)
            continue;
        *placed = true;
        for (const struct container_alloc *alloc = (*grant)->placement.containers;
             alloc < (*grant)->placement.containers + (*grant)->placement.container_count; alloc++)
            if (strcmp(alloc->container, container->name) == 0)
                return alloc;
    }
    return NULL;
}

const struct container_alloc *
container_alloc_find(const struct agent *agent, const struct container *container, const struct grant **grant)
{
    const struct grant *unwanted;
    bool placed;

    return find_alloc(agent, container, grant ? grant : &unwanted, &placed);
}

/* A pod that is deleted by force may linger beside its successor of the same name. */
static const char *name_grant(struct admission *admission)
{
    const struct pod *pod = admission->request.pod;
    struct arena *arena = &admission->request.arena;
    const char *name =
        arena_printf(arena, "%.63s/%.100s%s%.63s", pod->space ? pod->space : "", pod->name ? pod->name : "",
                     admission->cached ? "" : "/", admission->cached ? "" : admission->container->name);

    return name && snapshot_find(admission->snapshot, name) ? arena_printf(arena, "%s#%.20s", name, pod->uid)
                                                            : name;
}

static berth_status choose(struct admission *admission, berth_answer **answer, berth_error *error)
{
    const char *name = name_grant(admission);

    if (!name)
        return fail_memory(error);
    answer_replace(answer, NULL);
    TRY(choose_placement(admission, answer, error));
    return *answer ? answer_set_name(*answer, name, error) : BERTH_OK;
}

static bool is_in_use(const struct agent *agent, const struct placement *placement)
{
    for (const struct container *container = agent->containers; container; container = container->next)
        for (int i = 0; i < placement->container_count && strcmp(container->pod_uid, placement->pod) == 0;
             i++)
            if (strcmp(placement->containers[i].container, container->name) == 0)
                return true;
    return false;
}

/*
 * Without the Pod, an init container that is done looks like one that will restart. Its grant goes only if a
 * later container needs the room; if that is refused all the same, the ledger keeps it.
 */
static berth_status replace_siblings(struct admission *admission, bool *any, berth_error *error)
{
    berth_snapshot *snapshot = admission->snapshot;

    for (int i = snapshot->count - 1; i >= 0; i--) {
        const struct grant *grant = &snapshot->grants[i];

        if (grant->kind != BERTH_GRANT_POD ||
            strcmp(grant->placement.pod, admission->container->pod_uid) != 0 ||
            is_in_use(admission->agent, &grant->placement))
            continue;
        TRY(berth_snapshot_replace(snapshot, (size_t)i, error));
        *any = true;
    }
    return BERTH_OK;
}

static berth_status choose_in_ledger(berth_snapshot *snapshot, void *context, berth_answer **answer,
                                     berth_error *error)
{
    struct admission *admission = context;
    bool replaced = false;

    admission->snapshot = snapshot;
    TRY(choose(admission, answer, error));
    if (!admission->cached && *answer && (*answer)->status == BERTH_BUSY)
        TRY(replace_siblings(admission, &replaced, error));
    if (replaced)
        TRY(choose(admission, answer, error));
    if (*answer && (*answer)->status != BERTH_OK)
        return fail(error, (*answer)->status, "%s", (*answer)->refusal.reason);
    return BERTH_OK;
}

static berth_status grant_pod(struct admission *admission, json_t *trimmed, berth_error *error)
{
    struct agent *agent = admission->agent;
    CLEANUP(strbuf_free) struct strbuf record = {0};

    strbuf_add_json(&record, json_incref(trimmed));
    if (record.failed)
        return fail_memory(error);
    berth_status status =
        berth_ledger_allocate(agent->ledger,
                              &BERTH_ALLOCATION(.kind = BERTH_GRANT_POD, .record = record.data,
                                                .choose = choose_in_ledger, .context = admission),
                              &admission->answer, NULL, error);
    berth_status looked = read_ledger(agent, status == BERTH_OK ? error : NULL);
    return status == BERTH_OK ? looked : status;
}

static berth_status consider(struct admission *admission, struct container *container, bool placed,
                             berth_error *error)
{
    struct agent *agent = admission->agent;
    json_t *trimmed = admission->cached ? admission->cached->trimmed : container->synthetic_pod;
    bool unknown = !admission->cached && !placed && agent->api && !container->is_static;
    struct pod *pod;

    container->awaits_pod = unknown;
    TRY(pod_object_request(trimmed, &admission->request, &pod, error));
    if (!pod_needs_grant(pod) && !(unknown && container_may_take_huge_pages(container))) {
        /* The runtime need not know of huge pages, so only the Pod can rule them out. */
        container->needs_no_grant = !unknown;
        container->awaits_pod = false;
        return BERTH_OK;
    }
    if (unknown)
        return fail(error, BERTH_FAILED, "cannot get the pod from the API server");
    checkpoint_apply_to_pod(&agent->hardware.checkpoint, pod, &admission->request.arena);
    return grant_pod(admission, trimmed, error);
}

berth_status admit(struct agent *agent, struct container *container, enum admit_mode mode, berth_error *error)
{
    const struct grant *grant;
    bool placed = false;

    if (container->needs_no_grant || find_alloc(agent, container, &grant, &placed))
        return BERTH_OK;
    struct cached_pod *cached = pod_cache_find(agent, container, mode == ADMIT_CREATE && !placed);
    /* A container that its pod's grant lacks is ephemeral, or the pod is being placed piece by piece. */
    struct admission admission = {
        .agent = agent, .container = container, .mode = mode, .cached = placed ? NULL : cached};
    if (placed && cached && !container->is_static) {
        container->needs_no_grant = true;
        return BERTH_OK;
    }
    berth_status status = consider(&admission, container, placed, error);
    if (status == BERTH_OK && admission.answer) {
        agent->counters[COUNTER_PLACED]++;
        agent->counters[COUNTER_OFF_PLAN] += admission.off_plan;
        announce_grant(agent, cached, &admission.answer->grant);
    } else if (status != BERTH_OK && mode != ADMIT_IN_PLACE) {
        agent->counters[COUNTER_REFUSED] += mode == ADMIT_CREATE;
        announce_refusal(agent, cached, container, error->message);
    }
    berth_answer_free(admission.answer);
    berth_job_free(admission.job);
    arena_free(&admission.request.arena);
    return status;
}

static bool has_ended(const struct agent *agent, const char *uid)
{
    const struct cached_pod *cached = map_find(&agent->pod_cache, uid);
    for (const struct container *container = agent->containers; container; container = container->next)
        if (strcmp(container->pod_uid, uid) == 0)
            return false;
    /* A mirror may outlast its static pod for good, if that pod was the API server. */
    if (cached && strcmp(cached->api_uid, uid) == 0)
        return cached->terminating;
    /* Where the API server cannot tell, a pod lasts as long as its sandbox. */
    return !sandbox_exists(agent, uid, agent->listed);
}

berth_status release_ended(struct agent *agent, berth_error *error)
{
    berth_status status = BERTH_OK;
    bool released = false;

    for (int i = 0; i < agent->snapshot->count && status == BERTH_OK; i++) {
        const struct grant *grant = &agent->snapshot->grants[i];

        if (grant->kind != BERTH_GRANT_POD || !has_ended(agent, grant->placement.pod))
            continue;
        status = ledger_release_grant(agent->ledger, grant, error);
        released = true;
    }
    return released && status == BERTH_OK ? read_ledger(agent, error) : status;
}
