#include "programs/kube/agent/choose.h"

#include <string.h>

#include "programs/kube/plan.h"

/* Pods that were created in the same second are ordered by UID. */
static bool is_younger(const struct cached_pod *other, const struct admission *admission)
{
    int order = strcmp(other->created, admission->created);

    return order ? order > 0 : strcmp(other->uid, admission->pod->uid) > 0;
}

void admission_free(struct admission *admission)
{
    berth_job_free(admission->job);
    request_clear(&admission->request);
}

static bool is_steered(const berth_machine *machine, int device)
{
    for (int i = 0; device != NONE && i < machine->resource_count; i++)
        if (machine->resources[i].is_steered && resource_has(machine, &machine->resources[i], device))
            return true;
    return false;
}

/*
 * Of other pools, drained devices count as usable: the kubelet knows of no drain, and would pick the same one
 * for every new pod. Without `any`, all do, for a pod that runs already.
 */
static void keep_steered_drains(berth_state *state, bool any)
{
    struct strings *drained = &state->drains->devices;
    int kept = 0;

    for (int i = 0; any && i < drained->count; i++)
        if (is_steered(state->machine, machine_find_called(state->machine, drained->item[i])))
            drained->item[kept++] = drained->item[i];
    drained->count = kept;
}

berth_state *state_less_plans(const struct admission *admission, unsigned which)
{
    CLEANUP(berth_state_freep) berth_state *available = berth_state_copy(admission->snapshot->state);
    CLEANUP(freep) void **pods = map_items(&admission->agent->pod_cache);

    if (!available || !pods)
        return NULL;
    keep_steered_drains(available, admission->mode == ADMIT_CREATE);
    for (void **item = pods; *item; item++) {
        const struct cached_pod *other = *item;

        if (strcmp(other->uid, admission->pod->uid) == 0 || other->terminating ||
            pod_has_grant(admission->snapshot, other->uid) ||
            (which & PLANS_OLDER_ONLY && is_younger(other, admission)))
            continue;
        CLEANUP(berth_answer_freep)
        berth_answer *plan = plan_check(available->machine, other->trimmed, other->plan);
        if (!plan)
            continue;
        struct placement *placement = &plan->grant.placement;
        for (int i = 0; i < placement->task_count && !(which & PLANS_WITH_DEVICES); i++)
            placement->tasks[i].device_count = 0;
        state_book(available, placement);
    }
    return TAKE(available);
}

berth_status place_admitted(struct admission *admission, const berth_state *available,
                            const berth_mask *within, berth_answer **answer, berth_error *error)
{
    if (!admission->job)
        TRY(berth_job_compile(&admission->request, available->machine, &admission->job, error));
    return berth_state_place(available, admission->job, within, BERTH_KUBELET_PICKS_DEVICES, answer, error);
}

/* Leaves `answer` NULL if the pod does not fit within the mask. */
static berth_status try_within(struct admission *admission, const berth_state *available,
                               const berth_mask *within, berth_answer **answer, berth_error *error)
{
    TRY(place_admitted(admission, available, within, answer, error));
    if ((*answer)->status != BERTH_OK)
        answer_replace(answer, NULL);
    return BERTH_OK;
}

static const struct container *find_running(const struct admission *admission, const char *name)
{
    const struct container *container = admission->agent->containers;

    while (container && (strcmp(container->pod_uid, admission->container->pod_uid) != 0 ||
                         strcmp(container->name, name) != 0))
        container = container->next;
    return container;
}

/*
 * Narrows the mask to the cores and nodes that the pod's running containers are pinned to. False if nothing
 * is pinned, or if a container that needs CPUs of its own is not pinned to that many.
 */
static bool limit_to_pinning(const struct admission *admission, berth_mask *mask)
{
    const berth_machine *machine = mask->machine;
    const struct pod *pod = admission->request.pod;
    struct idset pinned = {0};
    struct idset nodes = {0};
    struct idset ids;

    for (const struct container_spec *spec = pod->containers; spec < pod->containers + pod->container_count;
         spec++) {
        const struct container *running = find_running(admission, spec->name);
        int64_t cpus = spec->needs.of[POD_CPUS];

        if (running && cpus && !(idset_parse(running->cpus, &ids) && idset_count(&ids) == cpus))
            return false;
        if (running && cpus)
            idset_unite(&pinned, &ids);
        if (running && idset_parse(running->mems, &ids))
            idset_unite(&nodes, &ids);
    }
    mask->cpus = (struct idset){0};
    for (int i = 0; i < machine->core_count; i++)
        if (core_overlaps(&machine->cores[i], &pinned))
            core_add_cpus(&machine->cores[i], &mask->cpus);
    for (int node = 0; node < machine->node_count && !idset_is_empty(&nodes); node++)
        if (!idset_has(&nodes, machine->nodes[node].id))
            memset(mask->pages[node], 0, sizeof *mask->pages);
    return !idset_is_empty(&pinned) || !idset_is_empty(&nodes);
}

static bool has_own_cpus(const struct pod *pod, const struct placement *placement, int index)
{
    return *placement->containers[index].cpus && pod->containers[index].role != ROLE_INIT;
}

/* Whether each container with CPUs of its own runs, within its task, on CPUs that no other has. */
static bool cpusets_are_valid(const struct admission *admission, const struct placement *placement)
{
    struct idset taken = {0};
    struct idset cpus;

    for (int i = 0; i < placement->container_count; i++) {
        const struct container_alloc *alloc = &placement->containers[i];
        const struct container *running = find_running(admission, alloc->container);

        if (!has_own_cpus(admission->request.pod, placement, i))
            continue;
        if (!running || !idset_parse(running->cpus, &cpus) ||
            !idset_within(&cpus, &placement->tasks[alloc->task].cpus) || idset_overlaps(&cpus, &taken))
            return false;
        idset_unite(&taken, &cpus);
    }
    return true;
}

/* Another allocator may have divided the same CPUs among the containers differently. Keeps that if it can. */
static void keep_container_cpusets(const struct admission *admission, struct placement *placement)
{
    struct idset cpus;

    if (!cpusets_are_valid(admission, placement))
        return;
    for (int i = 0; i < placement->container_count; i++) {
        struct container_alloc *alloc = &placement->containers[i];
        const struct container *running = find_running(admission, alloc->container);

        if (running && has_own_cpus(admission->request.pod, placement, i) &&
            idset_parse(running->cpus, &cpus))
            alloc->cpus = idset_string(&placement->arena, &cpus);
    }
}

/*
 * Places the pod where it runs already, or leaves `answer` NULL. Drains are ignored: they keep off only new
 * pods.
 */
static berth_status stay_in_place(struct admission *admission, berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_state_freep) berth_state *available = berth_state_copy(admission->snapshot->state);
    CLEANUP(berth_mask_freep) berth_mask *mask = berth_mask_new(admission->snapshot->machine);

    if (!available || !mask)
        return fail_memory(error);
    if (!limit_to_pinning(admission, mask))
        return BERTH_OK;
    drains_free(available->drains);
    *available->drains = (struct drains){0};
    TRY(try_within(admission, available, mask, answer, error));
    if (!*answer)
        return BERTH_OK;
    keep_container_cpusets(admission, &(*answer)->grant.placement);
    return (*answer)->grant.placement.arena.failed ? fail_memory(error) : BERTH_OK;
}

int64_t device_distances(const berth_answer *answer)
{
    int64_t sum = 0;

    for (size_t task = 0; task < berth_answer_tasks(answer); task++)
        for (size_t i = 0; berth_answer_device(answer, task, i); i++)
            sum += berth_answer_device_distance(answer, task, i);
    return sum;
}

/* Leaves `answer` NULL if the pod no longer fits within its plan. */
static berth_status follow_plan(struct admission *admission, const berth_answer *plan, berth_answer **answer,
                                berth_error *error)
{
    CLEANUP(berth_state_freep) berth_state *available = state_less_plans(admission, PLANS_OLDER_ONLY);
    CLEANUP(berth_mask_freep) berth_mask *mask = berth_mask_new(admission->snapshot->machine);

    if (!available || !mask)
        return fail_memory(error);
    berth_mask_limit_to(mask, plan, false);
    return try_within(admission, available, mask, answer, error);
}

/*
 * Leaves the plan only if the pod no longer fits there, or if the kubelet chose a farther device than was
 * planned and another placement is better. The scheduler may be promising the rest of the host to other pods
 * right now.
 */
static berth_status place_by_plan(struct admission *admission, berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_answer_freep)
    berth_answer *plan =
        plan_read(admission->snapshot->machine, admission->plan, admission->container->pod_uid);
    CLEANUP(berth_answer_freep) berth_answer *free_choice = NULL;
    CLEANUP(berth_state_freep) berth_state *available = NULL;

    if (plan)
        TRY(follow_plan(admission, plan, answer, error));
    if (plan && *answer && device_distances(*answer) <= device_distances(plan))
        return BERTH_OK;
    if (!(available = state_less_plans(admission, 0)))
        return fail_memory(error);
    TRY(place_admitted(admission, available, NULL, &free_choice, error));
    bool moves = !*answer || (free_choice->status == BERTH_OK &&
                              score_compare(&free_choice->grant.placement.score,
                                            &(*answer)->grant.placement.score, STEP_DISTANCE_SUM) < 0);
    if (moves)
        answer_replace(answer, TAKE(free_choice));
    admission->off_plan = plan && moves;
    return BERTH_OK;
}

berth_status choose_placement(struct admission *admission, berth_answer **answer, berth_error *error)
{
    if (admission->mode != ADMIT_CREATE)
        TRY(stay_in_place(admission, answer, error));
    return *answer || admission->mode == ADMIT_IN_PLACE ? BERTH_OK : place_by_plan(admission, answer, error);
}

static void list_given(const struct pod *pod, struct strbuf *text)
{
    for (const struct container_spec *container = pod->containers;
         container < pod->containers + pod->container_count; container++) {
        for (int resource = POD_OTHERS; container->given && resource < pod->resource_count; resource++) {
            for (int i = 0; i < container->given[resource].count; i++) {
                strbuf_separate(text, 0, ", ");
                strbuf_add(text, container->given[resource].item[i]);
            }
        }
    }
}

berth_status check_given_devices(struct admission *admission, const char *reason, berth_error *error)
{
    CLEANUP(berth_state_freep) berth_state *available = state_less_plans(admission, PLANS_WITH_DEVICES);
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
    CLEANUP(berth_job_freep) berth_job *job = NULL;
    CLEANUP(strbuf_free) struct strbuf given = {0};
    struct pod pod = *admission->pod;
    berth_request request = admission->request;

    list_given(&pod, &given);
    pod.containers = arena_copy(&admission->request.arena, pod.containers, (size_t)pod.container_count,
                                sizeof *pod.containers);
    if (!available || !pod.containers)
        return fail_memory(error);
    for (int i = 0; i < pod.container_count; i++)
        pod.containers[i].given = NULL;
    request.pod = &pod;
    if (!given.length || berth_job_compile(&request, available->machine, &job, NULL) != BERTH_OK ||
        berth_state_place(available, job, NULL, 0, &answer, NULL) != BERTH_OK || answer->status != BERTH_OK)
        return BERTH_OK;
    return fail(
        error, BERTH_BUSY,
        "the kubelet has given the pod %.100s for good; delete the pod, so that a new one can get a device "
        "that suits it: %s",
        given.data, reason);
}
