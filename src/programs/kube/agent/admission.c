/*
 * Admission: deciding whether a container needs a grant, and getting it one.
 *
 * The runtime shows the agent one container at a time, but a grant is for a whole pod. So the first container
 * of a pod has the agent place all of the Pod object, and the later ones find themselves in that grant.
 * decide() lists what happens to a container that does not.
 *
 * The invariant: a container is admitted only if a grant in the ledger lists it, or if nothing that the agent
 * can see suggests that it needs one. So while the API server is away, a container that may need a grant is
 * refused, rather than placed by a guess or started in the shared pool.
 */
#include "programs/kube/agent/choose.h"
#include "programs/kube/agent/synthetic_pod.h"
#include "util/doc/json.h"

/* What to do with a container that no grant lists. */
enum decision {
    PLACE_POD,       /* place all containers of the Pod object */
    PLACE_CONTAINER, /* place this container alone, as its synthetic pod */
    AWAIT_POD,       /* the Pod object exists, but the agent has not got it */
    USE_SHARED_POOL, /* an ephemeral container, added to a pod that has its grant */
};

static enum decision decide(const struct agent *agent, const struct container *container, bool is_cached,
                            bool has_grant)
{
    if (!has_grant && is_cached)
        return PLACE_POD;
    /* No Pod object need ever come. A static pod that began without its mirror goes on without it. */
    if (!agent->api || container->is_static)
        return PLACE_CONTAINER;
    if (!has_grant)
        return AWAIT_POD;
    return is_cached ? USE_SHARED_POOL : PLACE_CONTAINER;
}

/* NAMESPACE/POD, or NAMESPACE/POD/CONTAINER for one container. NULL on failure. */
static const char *name_grant(struct admission *admission)
{
    const struct pod *pod = admission->request.pod;
    struct arena *arena = &admission->request.arena;
    const char *name =
        arena_printf(arena, "%.63s/%.100s", pod->space ? pod->space : "", pod->name ? pod->name : "");

    if (name && !admission->whole_pod)
        name = arena_printf(arena, "%s/%.63s", name, admission->container->name);
    /* A pod that was deleted by force may linger beside its successor of the same name. */
    if (name && snapshot_find(admission->snapshot, name))
        name = arena_printf(arena, "%s#%.20s", name, pod->uid);
    return name;
}

/* Runs while the ledger is locked. A refusal becomes a failure, whose message goes to the kubelet. */
static berth_status choose_in_ledger(berth_snapshot *snapshot, void *context, berth_answer **answer,
                                     berth_error *error)
{
    struct admission *admission = context;
    bool freed_any = false;

    admission->snapshot = snapshot;
    TRY(admission->mode == ADMIT_RESIZE ? choose_resized(admission, answer, error)
                                        : choose_placement(admission, answer, error));
    if (!admission->whole_pod && *answer && (*answer)->status == BERTH_BUSY)
        TRY(replace_stopped_siblings(admission->agent, admission->container->pod_uid, snapshot, &freed_any,
                                     error));
    if (freed_any) {
        answer_replace(answer, NULL);
        TRY(choose_placement(admission, answer, error));
    }
    if (!*answer)
        return BERTH_OK;
    if ((*answer)->status != BERTH_OK && admission->mode == ADMIT_CREATE)
        TRY(check_given_devices(admission, (*answer)->refusal.reason, error));
    if ((*answer)->status != BERTH_OK)
        return fail(error, (*answer)->status, "%s", (*answer)->refusal.reason);
    const char *name = admission->mode == ADMIT_RESIZE ? snapshot->replaced->name : name_grant(admission);
    return name ? answer_set_name(*answer, name, error) : fail_memory(error);
}

/* The ledger records the trimmed pod, by which a resize is noticed later. */
static berth_status allocate(struct admission *admission, json_t *trimmed, berth_answer **answer,
                             berth_error *error)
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
                              answer, NULL, error);
    if (status == BERTH_OK)
        return agent_read_ledger(agent, error);
    /* A refusal may be due to grants that the snapshot does not have yet. */
    agent_read_ledger(agent, NULL);
    return status;
}

static berth_status add_devices(struct admission *admission, struct cached_pod *cached, berth_error *error)
{
    enum { LIST_MS = 500 };

    if (pod_asks_for_devices(admission->pod))
        kubelet_devices_list(&admission->agent->hardware.devices, LIST_MS);
    return add_known_devices(admission->agent, cached, admission->pod, &admission->request.arena, error);
}

/* `cached` is where Events go. It may be NULL unless the decision is PLACE_POD. */
static berth_status place_if_needed(struct agent *agent, struct container *container,
                                    struct cached_pod *cached, enum decision decision, enum admit_mode mode,
                                    berth_error *error)
{
    bool whole_pod = decision == PLACE_POD;
    json_t *trimmed = whole_pod ? cached->trimmed : container->synthetic_pod;
    CLEANUP(admission_free)
    struct admission admission = {.agent = agent,
                                  .container = container,
                                  .mode = mode,
                                  .whole_pod = whole_pod,
                                  .plan = whole_pod ? cached->plan : "",
                                  .created = whole_pod ? cached->created : ""};
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;

    container->awaits_pod = false;
    TRY(pod_object_request(trimmed, &admission.request, &admission.pod, error));
    container->needs_no_grant = !pod_needs_grant(admission.pod);
    if (container->needs_no_grant)
        return BERTH_OK;
    TRY(add_devices(&admission, whole_pod ? cached : NULL, error));
    TRY(allocate(&admission, trimmed, &answer, error));
    if (answer) {
        agent->counters[COUNTER_PLACED]++;
        agent->counters[COUNTER_OFF_PLAN] += admission.off_plan;
        announce_grant(agent, cached, &answer->grant);
    }
    return BERTH_OK;
}

berth_status readmit(struct agent *agent, const struct container *container, json_t *trimmed,
                     berth_error *error)
{
    struct cached_pod *cached = pod_cache_find(agent, container, false);
    CLEANUP(admission_free)
    struct admission admission = {.agent = agent,
                                  .container = container,
                                  .mode = ADMIT_RESIZE,
                                  .whole_pod = true,
                                  .plan = "",
                                  .created = ""};
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
    const struct grant *grant;

    TRY(pod_object_request(trimmed, &admission.request, &admission.pod, error));
    if (!pod_needs_grant(admission.pod) && container_alloc_find(agent, container, &grant)) {
        TRY(ledger_release_grant(agent->ledger, grant, error));
        return agent_read_ledger(agent, error);
    }
    TRY(add_devices(&admission, cached, error));
    TRY(allocate(&admission, trimmed, &answer, error));
    announce_grant(agent, cached, &answer->grant);
    return BERTH_OK;
}

/*
 * Lets the container run in the shared pool if the runtime and the cgroups show no need of a grant. Only the
 * Pod object can settle that, so `needs_no_grant` stays false, and each round admits the container again.
 */
static berth_status await_pod(struct container *container, berth_error *error)
{
    CLEANUP(request_clear) berth_request request = {0};
    struct pod *pod;

    container->awaits_pod = true;
    TRY(pod_object_request(container->synthetic_pod, &request, &pod, error));
    if ((pod_needs_grant(pod) && !container->is_clusters_own) ||
        cgroup_may_take_huge_pages(container->cgroup))
        return fail(error, BERTH_FAILED, "cannot get the pod from the API server");
    container->awaits_pod = false;
    return BERTH_OK;
}

berth_status admit(struct agent *agent, struct container *container, enum admit_mode mode, berth_error *error)
{
    if (container->needs_no_grant || container_alloc_find(agent, container, NULL))
        return BERTH_OK;
    bool has_grant = pod_has_grant(agent->snapshot, container->pod_uid);
    struct cached_pod *cached = pod_cache_find(agent, container, mode == ADMIT_CREATE && !has_grant);
    enum decision decision = decide(agent, container, cached != NULL, has_grant);
    berth_status status = BERTH_OK;

    switch (decision) {
    case PLACE_POD:
    case PLACE_CONTAINER:
        status = place_if_needed(agent, container, cached, decision, mode, error);
        break;
    case AWAIT_POD:
        status = await_pod(container, error);
        break;
    case USE_SHARED_POOL:
        container->needs_no_grant = true;
        container->awaits_pod = false;
        break;
    }
    /* ADMIT_REPAIR follows ADMIT_IN_PLACE, and may still succeed. */
    if (status != BERTH_OK && mode != ADMIT_IN_PLACE) {
        agent->counters[COUNTER_REFUSED] += mode == ADMIT_CREATE;
        announce_refusal(agent, cached, container, error->message);
    }
    /* Such a container runs in the shared pool, and each round tries again. */
    bool may_start = cached && cached->ran_without_grant;
    return mode == ADMIT_CREATE && may_start ? BERTH_OK : status;
}
