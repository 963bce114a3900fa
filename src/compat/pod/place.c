/*
 * Placing a pod. Its containers become two groups of tasks: those with CPUs of their own, and those that run
 * in the shared pool but need memory or devices. The solver places one group, and then the other in what is
 * left. The tasks' CPUs are then divided among the containers again.
 */
#include "compat/pod/place.h"

#include "solver/explain/explain.h"
#include "util/doc/json.h"

/* The `detail` of a pod's job. The job's own `spec` is the first group that has tasks. */
struct compiled_pod {
    struct pod_layout layout;
    struct job_spec shared; /* the tasks without CPUs */
};

struct attempt {
    struct arena *arena;
    const struct host_usage *usage;
    const struct pod_layout *layout;
    const struct job_spec *specs[TASK_GROUPS];
    enum task_group refused; /* the one that the last refusal is about */
};

/* A pod that needs no grant compiles as the empty request. */
static berth_status compile_pod(berth_job *job, struct arena *arena, berth_error *error)
{
    struct compiled_pod *compiled = arena_new(arena, struct compiled_pod);

    if (!compiled)
        return fail_memory(error);
    const struct pod_layout *layout = &compiled->layout;
    job->detail = compiled;
    TRY(pod_lay_out(job->machine, job->request, arena, &compiled->layout, error));
    TRY(spec_compile(&layout->requests[WITHOUT_CPUS], job->machine, arena, &compiled->shared, error));
    pod_set_claimed_policies(layout, WITHOUT_CPUS, &compiled->shared);
    job->spec = compiled->shared;
    if (layout->task_count[WITH_CPUS])
        TRY(spec_compile(&layout->requests[WITH_CPUS], job->machine, arena, &job->spec, error));
    pod_set_claimed_policies(layout, WITH_CPUS, &job->spec);
    return BERTH_OK;
}

/* Pods with the same first tasks may still differ in their containers, and in the tasks without CPUs. */
static void extend_canonical(const berth_job *job, json_t **canonical)
{
    const struct compiled_pod *compiled = job->detail;
    const struct pod_layout *layout = &compiled->layout;
    json_t *containers = json_array();

    if (layout->task_count[WITH_CPUS] && layout->task_count[WITHOUT_CPUS])
        json_put(canonical, "shared", job_spec_to_json(&compiled->shared));
    for (int i = 0; i < layout->pod->container_count; i++) {
        const struct container_spec *container = &layout->pod->containers[i];

        json_push(&containers,
                  json_pack("{sssIsb}", "name", container->name, "cpus",
                            (json_int_t)container->needs.of[POD_CPUS], "init", container->role == ROLE_INIT));
    }
    json_put(canonical, "containers", containers);
}

/* A task without CPUs is placed as if it had one, on CPUs that are all free, and does not keep it. */
static berth_status place_group(struct attempt *attempt, const struct host_usage *available,
                                enum task_group group, berth_answer **answer, berth_error *error)
{
    struct drains drains = {.nodes = available->drains->nodes, .devices = available->drains->devices};
    struct host_usage idle_cpus = *available;

    idle_cpus.held_cpus = (struct idset){0};
    idle_cpus.drains = &drains;
    TRY(place_spec(group == WITH_CPUS ? available : &idle_cpus, attempt->specs[group], answer, error));
    struct placement *placement = &(*answer)->grant.placement;
    for (int i = 0; i < placement->task_count && group == WITHOUT_CPUS; i++)
        placement->tasks[i].cpus = placement->tasks[i].held = (struct idset){0};
    if ((*answer)->status != BERTH_OK)
        attempt->refused = group;
    return BERTH_OK;
}

/* One group, and then the other in what is left. The answer lists the tasks with CPUs first either way. */
static berth_status place_in_turn(struct attempt *attempt, const struct host_usage *available,
                                  enum task_group first, berth_answer **answer, berth_error *error)
{
    enum task_group second = first == WITH_CPUS ? WITHOUT_CPUS : WITH_CPUS;
    CLEANUP(berth_answer_freep) berth_answer *earlier = NULL;
    CLEANUP(berth_answer_freep) berth_answer *later = NULL;
    struct host_usage rest;

    TRY(place_group(attempt, available, first, &earlier, error));
    if (earlier->status != BERTH_OK || !attempt->layout->task_count[second])
        return answer_hand_over(&earlier, answer, error);
    if (!usage_copy(&rest, available, attempt->arena))
        return fail_memory(error);
    usage_book(&rest, &earlier->grant.placement);
    /* What the pod holds exclusively is not closed to the pod itself. */
    rest.host_holders = available->host_holders;
    for (int node = 0; node < available->machine->node_count; node++)
        rest.nodes[node].exclusive_holders = available->nodes[node].exclusive_holders;
    TRY(place_group(attempt, &rest, second, &later, error));
    if (later->status != BERTH_OK)
        return answer_hand_over(&later, answer, error);
    berth_answer **with_cpus = first == WITH_CPUS ? &earlier : &later;
    const berth_answer *without_cpus = first == WITH_CPUS ? later : earlier;
    placement_append(&(*with_cpus)->grant.placement, &without_cpus->grant.placement);
    return answer_hand_over(with_cpus, answer, error);
}

/* Tasks with CPUs choose first, unless that leaves the others no room. */
static berth_status place_tasks(struct attempt *attempt, const struct host_usage *available,
                                berth_answer **answer, berth_error *error)
{
    bool with_cpus = attempt->layout->task_count[WITH_CPUS] > 0;
    CLEANUP(berth_answer_freep) berth_answer *other = NULL;

    TRY(place_in_turn(attempt, available, with_cpus ? WITH_CPUS : WITHOUT_CPUS, answer, error));
    if ((*answer)->status != BERTH_BUSY || !with_cpus || attempt->refused == WITH_CPUS)
        return BERTH_OK;
    TRY(place_in_turn(attempt, available, WITHOUT_CPUS, &other, error));
    if (other->status == BERTH_OK)
        answer_replace(answer, TAKE(other));
    attempt->refused = WITHOUT_CPUS;
    return BERTH_OK;
}

/*
 * Places the tasks again, each time without the nodes where the last placement could take another pod's huge
 * pages.
 */
static berth_status place_guarding_pages(struct attempt *attempt, const berth_mask *within,
                                         berth_answer **answer, berth_error *error)
{
    struct idset excluded = {0};
    struct host_usage available;

    if (!usage_copy(&available, attempt->usage, attempt->arena))
        return fail_memory(error);
    if (within)
        usage_restrict(&available, within);
    for (;; answer_replace(answer, NULL)) {
        struct idset unsafe = {0};

        TRY(place_tasks(attempt, &available, answer, error));
        if ((*answer)->status != BERTH_OK)
            break;
        pod_guard_pages(attempt->layout, attempt->usage, &(*answer)->grant.placement, &unsafe);
        if (idset_is_empty(&unsafe))
            return BERTH_OK;
        if (idset_within(&unsafe, &excluded))
            break;
        idset_unite(&excluded, &unsafe);
        idset_foreach (node, &unsafe)
            available.nodes[node].exclusive_holders++;
    }
    if (idset_is_empty(&excluded) || (*answer)->status == BERTH_UNDECIDED)
        return BERTH_OK;
    answer_replace(answer, NULL);
    TRY(answer_refuse(available.machine, BERTH_BUSY,
                      "it fits only over several nodes, where it could take the huge pages of other pods",
                      answer, error));
    (*answer)->refusal.resource = "hugepages";
    return BERTH_OK;
}

/* Each group was placed alone, so `busy` may only mean that one group is in the way of the other. */
static berth_status check_ever_fits(struct attempt *attempt, berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *when_empty = NULL;
    struct host_usage empty;

    if (!usage_init(&empty, attempt->usage->machine, NULL, attempt->arena))
        return fail_memory(error);
    TRY(place_tasks(attempt, &empty, &when_empty, error));
    if (when_empty->status != BERTH_BUSY && when_empty->status != BERTH_NEVER)
        return BERTH_OK;
    struct refusal *refusal = &when_empty->refusal;
    if (when_empty->status == BERTH_BUSY)
        refusal->reason = arena_printf(
            &refusal->arena, "beside its containers with CPUs of their own, the others do not fit: %s",
            refusal->reason);
    when_empty->status = BERTH_NEVER;
    answer_replace(answer, TAKE(when_empty));
    return BERTH_OK;
}

/* For a pod that needs no grant: one task, which holds nothing. */
static berth_status place_nothing(const berth_machine *machine, berth_answer **answer, berth_error *error)
{
    *answer = answer_new(machine);
    if (!*answer)
        return fail_memory(error);
    struct placement *placement = &(*answer)->grant.placement;
    placement->optimal = true;
    placement->task_count = 1;
    placement->tasks = arena_new(&placement->arena, struct task_alloc);
    return placement->tasks ? BERTH_OK : fail_memory(error);
}

static berth_status find_placement(struct attempt *attempt, const berth_mask *within, unsigned flags,
                                   berth_answer **answer, berth_error *error)
{
    const berth_machine *machine = attempt->usage->machine;
    const struct pod_layout *layout = attempt->layout;

    if (layout->unidentified)
        return answer_refuse(
            machine, BERTH_NEVER,
            arena_printf(attempt->arena,
                         "%s has a hard policy, but berth does not know its devices; name them "
                         "under kubernetes.resources in the site config, or soften the policy",
                         layout->unidentified),
            answer, error);
    if (layout->unlisted)
        return answer_refuse(
            machine, BERTH_BUSY,
            arena_printf(attempt->arena, "no ResourceSlice says where %s is", layout->unlisted), answer,
            error);
    if (layout->inherited)
        return answer_refuse(
            machine, BERTH_NEVER,
            arena_printf(attempt->arena,
                         "%s has a hard policy, but the kubelet passes an init container's devices on to "
                         "containers of other homes; use berth/scope: pod, or soften the policy",
                         layout->inherited),
            answer, error);
    if (layout->scattered_is_hard && flags & BERTH_KUBELET_PICKS_DEVICES)
        return answer_refuse(
            machine, BERTH_NEVER,
            arena_printf(attempt->arena,
                         "%s has a hard policy, but its devices differ in locality and the kubelet picks "
                         "among them; have berth steer it, split it by NUMA node, or soften the policy",
                         layout->scattered),
            answer, error);
    if (!layout->task_count[WITH_CPUS] && !layout->task_count[WITHOUT_CPUS])
        return place_nothing(machine, answer, error);
    TRY(place_guarding_pages(attempt, within, answer, error));
    if ((*answer)->status == BERTH_BUSY && layout->task_count[WITH_CPUS] && layout->task_count[WITHOUT_CPUS])
        return check_ever_fits(attempt, answer, error);
    return BERTH_OK;
}

static void note_devices_left_out(const struct pod_layout *layout, struct placement *placement)
{
    const struct pod *pod = layout->pod;
    const struct needs peak = pod_peak(pod);

    for (int i = POD_OTHERS; i < pod->resource_count; i++) {
        const char *why = !machine_find_resource(placement->machine, pod->resources[i].name)
                              ? "berth does not know its devices"
                          : layout->task_of[0] == NONE ? "the pod needs no grant"
                                                       : NULL;

        if (why && peak.of[i] && !pod->resources[i].page_size && !pod_resource_is_claimed(pod, i))
            strings_add(&placement->arena, &placement->notes,
                        arena_printf(&placement->arena, "%s is left to the kubelet, and may be remote: %s",
                                     pod->resources[i].name, why));
    }
}

static void note_claims_left_out(const struct pod *pod, struct placement *placement)
{
    bool is_same;

    for (int i = 0; i < pod->claimed_count; i++)
        if (claimed_device_locate(placement->machine, &pod->claimed[i], &is_same) == NONE)
            strings_intern(&placement->arena, &placement->notes,
                           arena_printf(&placement->arena, "%s may be remote: berth cannot tell where it is",
                                        pod->claimed[i].label));
}

static void complete(const struct pod_layout *layout, struct grant *grant)
{
    const struct pod *pod = layout->pod;
    struct arena *arena = &grant->placement.arena;

    pod_assign_containers(layout, &grant->placement);
    note_devices_left_out(layout, &grant->placement);
    note_claims_left_out(pod, &grant->placement);
    grant->isolated = pod->moves_interrupts;
    grant->unbalanced = pod->unbalanced;
    grant->housekeeping = pod->keeps_housekeeping ? pod_housekeeping_cpus(&grant->placement) : NULL;
    /* Flags have set theirs already. */
    if (!grant->power.has_latency) {
        grant->power.has_latency = pod->power.has_latency;
        grant->power.latency = pod->power.latency;
    }
    if (!grant->power.governor)
        grant->power.governor = arena_string(arena, pod->power.governor);
    if (layout->scattered)
        strings_add(arena, &grant->caveats,
                    arena_printf(arena,
                                 "the devices of %s differ in locality, and the kubelet picks among them "
                                 "unless berth steers it; %s",
                                 layout->scattered,
                                 layout->scattered_is_hard ? "a cluster then refuses a hard policy for them"
                                                           : "the CPUs follow if there is room"));
}

/* The suggestions come from the group that was refused, and each is tried with the whole pod. */
static berth_status explain(const struct attempt *attempt, const berth_job *job, const berth_mask *within,
                            struct refusal *refusal, berth_error *error)
{
    enum task_group group = attempt->layout->task_count[attempt->refused] ? attempt->refused : WITHOUT_CPUS;
    struct host_usage available;

    if (!usage_copy(&available, attempt->usage, attempt->arena))
        return fail_memory(error);
    if (within)
        usage_restrict(&available, within);
    return explain_alternatives(&available, job, attempt->specs[group], refusal, error);
}

static berth_status place_pod(const struct host_usage *usage, const berth_job *job, const berth_mask *within,
                              unsigned flags, berth_answer **answer, berth_error *error)
{
    const struct compiled_pod *compiled = job->detail;
    CLEANUP(berth_answer_freep) berth_answer *found = NULL;
    CLEANUP(arena_free) struct arena arena = {0};
    struct attempt attempt = {.arena = &arena,
                              .usage = usage,
                              .layout = &compiled->layout,
                              .specs = {[WITH_CPUS] = &job->spec, [WITHOUT_CPUS] = &compiled->shared}};

    TRY(find_placement(&attempt, within, flags, &found, error));
    if (found->status == BERTH_OK)
        complete(attempt.layout, &found->grant);
    else if (flags & BERTH_EXPLAIN)
        TRY(explain(&attempt, job, within, &found->refusal, error));
    return answer_hand_over(&found, answer, error);
}

static const char *policy_key(const berth_job *job, const char *selector)
{
    return pod_policy_key(job->machine, job->request->pod, selector);
}

void request_set_pod(berth_request *request, const struct pod *pod)
{
    static const struct request_ops pod_ops = {compile_pod, extend_canonical, place_pod, policy_key};

    request->pod = pod;
    request->ops = pod ? &pod_ops : NULL;
}
