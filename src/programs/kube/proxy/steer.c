/*
 * Chooses a container's devices: it places the whole pod, with the devices that the pod has already, and
 * takes the container's from that placement. Where the pod goes outside its plan, the placement becomes its
 * plan here, so that the next pods of a burst leave it the room. The agent has the last word when the
 * container is created.
 */
#include "programs/kube/proxy/steer.h"

#include "programs/common/log.h"
#include "programs/kube/plan.h"

/* ---- Placing the pod ---- */

static void set_usable(berth_mask *mask, const char *id, bool is_usable)
{
    int device = machine_find_called(mask->machine, id);

    if (device != NONE)
        mask->devices[device] = is_usable;
}

/* Leaves the devices that the pod has, or can still get. */
static void limit_to_usable(berth_mask *mask, const struct subject *subject, const struct question *question)
{
    struct agent *agent = subject->admission.agent;
    const struct pod *pod = subject->admission.pod;
    const struct resource *asked = machine_find_resource(mask->machine, question->resource);
    const json_t *value;
    const char *id;

    for (int i = 0; i < mask->machine->device_count; i++)
        mask->devices[i] = !resource_has(mask->machine, asked, i);
    for (int resource = POD_OTHERS; resource < pod->resource_count; resource++) {
        json_auto_t *held = held_devices(agent, pod->resources[resource].name);
        json_t *pool = json_object_get(agent->hardware.devices.steered, pod->resources[resource].name);

        json_object_foreach (pool, id, value)
            set_usable(mask, id,
                       !is_drained(agent, id) && (resource == subject->resource
                                                      ? json_object_get(question->offered, id) != NULL
                                                      : json_is_true(value) && !json_object_get(held, id)));
        for (int i = 0; i < pod->container_count; i++)
            for (int j = 0; pod->containers[i].given && j < pod->containers[i].given[resource].count; j++)
                set_usable(mask, pod->containers[i].given[resource].item[j], true);
    }
}

/* Where to try, in order. On the idle host, the pod gets devices beside which it can start some day. */
static const struct attempt {
    enum { ANYWHERE, PLANNED_CPUS, WHOLE_PLAN } within;
    unsigned plans;
    bool is_idle;
} attempts[] = {
    {WHOLE_PLAN, PLANS_OLDER_ONLY, false},
    {PLANNED_CPUS, PLANS_OLDER_ONLY | PLANS_WITH_DEVICES, false},
    {ANYWHERE, PLANS_WITH_DEVICES, false},
    {ANYWHERE, 0, false},
    {WHOLE_PLAN, 0, true},
    {ANYWHERE, 0, true},
};

/* NULL unless the pod fits. */
static berth_answer *try_attempt(struct subject *subject, const struct question *question,
                                 const struct attempt *attempt, const berth_answer *plan)
{
    struct admission *admission = &subject->admission;
    const berth_machine *machine = admission->snapshot->machine;
    CLEANUP(berth_state_freep)
    berth_state *state =
        attempt->is_idle ? berth_state_new(machine) : state_less_plans(admission, attempt->plans);
    CLEANUP(berth_mask_freep) berth_mask *mask = berth_mask_new(machine);
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;

    if (!state || !mask)
        return NULL;
    limit_to_usable(mask, subject, question);
    if (attempt->within != ANYWHERE)
        berth_mask_limit_to(mask, plan, attempt->within == WHOLE_PLAN);
    if (place_admitted(admission, state, mask, &answer, NULL) != BERTH_OK || answer->status != BERTH_OK)
        return NULL;
    return attempt->within != PLANNED_CPUS || device_distances(answer) <= device_distances(plan)
               ? TAKE(answer)
               : NULL;
}

static void keep_as_plan(struct cached_pod *cached, const berth_answer *answer)
{
    json_auto_t *json = plan_to_json(&answer->grant);
    char *text = json ? json_dumps(json, JSON_COMPACT) : NULL;

    if (!text)
        return;
    free(cached->plan);
    cached->plan = text;
}

/* A pod that needs no grant is placed for its devices alone, so that they go together. NULL if it fits
 * nowhere. */
static berth_answer *place_subject(struct subject *subject, const struct question *question)
{
    struct admission *admission = &subject->admission;
    struct pod *pod = admission->pod;
    CLEANUP(berth_answer_freep)
    berth_answer *plan = plan_read(admission->snapshot->machine, subject->cached->plan, pod->uid);
    berth_answer *answer = NULL;

    /* Without its claims, the plan still has the pod beside them. */
    add_known_devices(admission->agent, subject->cached, pod, &admission->request.arena, NULL);
    pod->is_placed_anyway = !pod_needs_grant(pod);
    if (pod->is_placed_anyway) {
        pod->pod_level.of[POD_MEMORY] = 0;
        for (int i = 0; i < pod->container_count; i++)
            pod->containers[i].needs.of[POD_MEMORY] = 0;
    }
    for (size_t i = 0; i < LENGTH(attempts) && !answer; i++)
        if (plan || attempts[i].within == ANYWHERE)
            answer = try_attempt(subject, question, &attempts[i], plan);
    if (answer && !pod->is_placed_anyway)
        keep_as_plan(subject->cached, answer);
    return answer;
}

/* ---- From the placement to the answer ---- */

/* By device, the kubelet's id of each that it offers, and else NULL. NULL on failure. */
static const char **offered_ids(const berth_machine *machine, json_t *offered, struct arena *arena)
{
    const char **ids = arena_array(arena, const char *, machine->device_count + 1);
    const json_t *value;
    const char *id;

    json_object_foreach (ids ? offered : NULL, id, value)
        if (machine_find_called(machine, id) != NONE)
            ids[machine_find_called(machine, id)] = id;
    return ids;
}

static bool shares_switch_with_given(const struct subject *subject, int device)
{
    const berth_machine *machine = subject->admission.snapshot->machine;
    const struct pod *pod = subject->admission.pod;
    const struct strings *given = pod->containers[subject->container].given;

    for (int resource = POD_OTHERS; resource < pod->resource_count; resource++) {
        for (int i = 0; i < given[resource].count; i++) {
            int other = machine_find_called(machine, given[resource].item[i]);

            if (other != NONE && machine->devices[other].fabric == machine->devices[device].fabric)
                return true;
        }
    }
    return false;
}

/* From the container's own task, and there first those beside its other devices. An init container may
 * borrow. */
static void choose_placed(const struct subject *subject, const struct placement *placement,
                          struct question *question)
{
    enum { BESIDE_OWN, OF_OWN_TASK, OF_ANY_TASK, ROUNDS };
    CLEANUP(arena_free) struct arena arena = {0};
    const char **ids = offered_ids(placement->machine, question->offered, &arena);
    int own = placement->containers[subject->container].task;

    for (int turn = 0; ids && turn < ROUNDS * placement->task_count; turn++) {
        int round = turn / placement->task_count;
        int index = turn % placement->task_count;
        const struct task_alloc *task = &placement->tasks[index];

        for (int i = 0; i < task->device_count && (index == own || round == OF_ANY_TASK); i++) {
            int device = granted_device_find(placement->machine, &task->devices[i]);

            if (ids[device] && json_object_size(question->chosen) < question->count &&
                (round != BESIDE_OWN || shares_switch_with_given(subject, device)))
                json_object_set_new(question->chosen, ids[device], json_true());
        }
    }
}

/* The offered devices that are not drained, and that no grant and no plan has; or as many more as are needed.
 */
static json_t *unpromised(struct agent *agent, const struct subject *subject, const struct question *question)
{
    struct pod nobody = {.uid = ""};
    const struct admission unknown = {.agent = agent, .pod = &nobody, .snapshot = agent->snapshot};
    CLEANUP(berth_state_freep)
    berth_state *state = state_less_plans(subject ? &subject->admission : &unknown, PLANS_WITH_DEVICES);
    json_t *free_ones = json_copy(question->required);
    const json_t *value;
    const char *id;

    for (int strictness = 2; strictness >= 0; strictness--) {
        json_object_foreach (question->offered, id, value) {
            int device = machine_find_called(agent->hardware.machine, id);
            bool is_promised = state && device != NONE && state->hosts->held_devices[device];

            if ((strictness < 2 || !is_promised) && (strictness < 1 || !is_drained(agent, id)))
                json_object_set_new(free_ones, id, json_true());
        }
        if (json_object_size(free_ones) >= question->count)
            break;
    }
    return free_ones;
}

static bool has_other_devices(const struct subject *subject)
{
    const struct pod *pod = subject->admission.pod;

    for (int i = POD_OTHERS; i < pod->resource_count; i++)
        if (i != subject->resource && !pod->resources[i].page_size)
            return true;
    return pod->claimed_count || pod_peak(pod).of[subject->resource] >
                                     pod->containers[subject->container].needs.of[subject->resource];
}

/* The plugin may know of links among GPUs that berth does not. It may choose where that changes nothing else.
 */
static json_t *narrow_to_alike(const struct subject *subject, const struct question *question,
                               json_t *free_ones)
{
    const berth_machine *machine = subject->admission.snapshot->machine;
    const struct device *first = NULL;
    json_t *alike = json_copy(question->chosen);
    bool same_place = true;
    bool same_switch = true;
    const json_t *value;
    const char *id;

    json_object_foreach (question->chosen, id, value) {
        const struct device *device = &machine->devices[machine_find_called(machine, id)];

        first = first ? first : device;
        same_place &= device->locality == first->locality;
        same_switch &= device->fabric == first->fabric;
    }
    bool is_free = subject->admission.pod->is_placed_anyway && !has_other_devices(subject);
    if (!first ||
        (!is_free && (question->count < 2 || !same_place || (!same_switch && has_other_devices(subject)))))
        return alike;
    json_object_foreach (free_ones, id, value) {
        const struct device *device = &machine->devices[machine_find_called(machine, id)];

        if (is_free ||
            (device->locality == first->locality && (!same_switch || device->fabric == first->fabric)))
            json_object_set_new(alike, id, json_true());
    }
    return alike;
}

static bool is_steerable(const berth_machine *machine, const struct question *question)
{
    const struct resource *pool = machine_find_resource(machine, question->resource);
    const json_t *value;
    const char *id;

    json_object_foreach (question->offered, id, value)
        if (machine_find_called(machine, id) == NONE)
            return false;
    return pool && pool->is_steered;
}

bool steer(struct agent *agent, struct question *question)
{
    CLEANUP(subject_free) struct subject subject = {0};
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
    const json_t *value;
    const char *id;

    json_object_update(question->offered, question->required);
    agent_read_ledger(agent, NULL);
    bool can_steer = is_steerable(agent->hardware.machine, question);
    bool is_known = can_steer && subject_find(agent, question, &subject);
    if (can_steer)
        withdraw_held(agent, question);
    question->chosen = json_copy(question->required);
    if (is_known && (answer = place_subject(&subject, question)))
        choose_placed(&subject, &answer->grant.placement, question);
    json_auto_t *free_ones = unpromised(agent, is_known ? &subject : NULL, question);
    json_object_foreach (free_ones, id, value)
        if (json_object_size(question->chosen) < question->count)
            json_object_set_new(question->chosen, id, json_true());
    question->alike = answer ? narrow_to_alike(&subject, question, free_ones) : json_copy(free_ones);
    if (is_known)
        log_line("%s %s for %s/%s", answer ? "chose" : "found no fitting", question->resource,
                 subject.cached->space, subject.cached->name);
    else
        log_line("cannot steer %s: %s", question->resource,
                 can_steer ? "the pod in admission is not known" : "berth does not know its devices");
    return answer != NULL;
}
