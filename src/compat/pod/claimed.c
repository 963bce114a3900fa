/* Turns the devices that DRA has allocated to a pod into devices for its tasks to be near. */
#include "compat/pod/place.h"

bool pod_resource_is_claimed(const struct pod *pod, int resource)
{
    for (int i = 0; i < pod->claimed_count; i++)
        if (pod->claimed[i].resource && word_is(pod->claimed[i].resource, pod->resources[resource].name))
            return true;
    return false;
}

int claimed_device_locate(const berth_machine *machine, const struct claimed_device *claimed, bool *is_same)
{
    int device = claimed->pci ? machine_find_called(machine, claimed->pci) : NONE;

    if (device == NONE && claimed->uuid)
        device = machine_find_called(machine, claimed->uuid);
    *is_same = device != NONE;
    for (int i = 0; device == NONE && claimed->node_id != NONE && i < machine->device_count; i++) {
        const struct locality *locality = machine_locality(machine, i);

        if (locality->known && idset_count(&locality->nodes) == 1 &&
            idset_next(&locality->nodes, 0) == claimed->node_id)
            device = i;
    }
    return device;
}

static bool serves_task(const struct pod_layout *layout, const struct claimed_device *claimed, int task)
{
    const struct pod *pod = layout->pod;

    for (int i = 0; i < pod->container_count; i++)
        if (layout->task_of[i] == task &&
            (!claimed->container || word_is(claimed->container, pod->containers[i].name)))
            return true;
    return false;
}

/* NONE unless it serves one of the pod's extended resources. */
static int resource_of(const struct pod *pod, const struct claimed_device *claimed)
{
    for (int i = POD_OTHERS; claimed->resource && i < pod->resource_count; i++)
        if (word_is(pod->resources[i].name, claimed->resource))
            return i;
    return NONE;
}

/* A device that stands in for another tells only its node, so its kind and its switch do not count. */
static berth_status find_policy(const struct pod_rules *rules, int task, int resource,
                                const struct resource *device, bool is_same, enum policy *policy)
{
    TRY(pod_task_policy(
        rules, task,
        (struct policy_subject){is_same ? device->name : "near", is_same ? device : NULL, resource}, policy));
    if (!is_same && resource != NONE && pod_has_hard_policy_for(rules, resource))
        TRY(pod_task_policy(rules, task, (struct policy_subject){device->name, NULL, resource}, policy));
    if (!is_same && *policy == POLICY_SINGLE_SWITCH)
        *policy = POLICY_BEST_EFFORT;
    return BERTH_OK;
}

static bool is_hard_on_devices(const struct policy_table *table)
{
    for (const struct policy_entry *entry = table->entries; entry < table->entries + table->count; entry++)
        if (policy_is_hard(entry->policy) && (!entry->resource || !key_is_host_resource(entry->resource)))
            return true;
    return false;
}

static bool may_be_hard_on_devices(const berth_machine *machine, const struct pod *pod)
{
    for (int i = 0; i < pod->container_count; i++)
        if (is_hard_on_devices(&pod->containers[i].annotations.policies))
            return true;
    return is_hard_on_devices(&pod->annotations.policies) || is_hard_on_devices(&machine->config->policies);
}

/* A task takes only so many selectors, and a claim may have dozens of VFs. */
static bool adds_nothing(const berth_machine *machine, const struct pod_layout *layout,
                         const struct claimed_near *added)
{
    const struct device *own = &machine->devices[added->device];

    for (const struct claimed_near *near = layout->nears; near < added; near++) {
        const struct device *other = &machine->devices[near->device];

        if (near->task == added->task && near->policy == added->policy && other->locality == own->locality &&
            (near->policy != POLICY_SINGLE_SWITCH || other->fabric == own->fabric))
            return true;
    }
    return false;
}

berth_status pod_add_claimed(const struct pod_rules *rules, struct pod_layout *layout, int task,
                             struct strings *near)
{
    const berth_machine *machine = rules->machine;
    const struct pod *pod = layout->pod;

    for (const struct claimed_device *claimed = pod->claimed; claimed < pod->claimed + pod->claimed_count;
         claimed++) {
        int resource = resource_of(pod, claimed);
        bool is_same;
        int index = claimed_device_locate(machine, claimed, &is_same);

        if (index == NONE && resource != NONE && pod_has_hard_policy_for(rules, resource))
            layout->unidentified = claimed->resource;
        if (claimed->is_unlisted && may_be_hard_on_devices(machine, pod))
            layout->unlisted = claimed->label;
        if (index == NONE || !serves_task(layout, claimed, task))
            continue;
        const struct device *device = &machine->devices[index];
        const char *selector =
            arena_printf(rules->arena, "%s:%s", machine->kinds.item[device->kind], device_key(device));
        struct claimed_near *nears =
            arena_grow(rules->arena, layout->nears, layout->near_count, sizeof *nears);
        if (!selector || !nears)
            return fail_memory(rules->error);
        const struct resource alone = {claimed->resource ? claimed->resource : selector, selector,
                                       device->kind, false};
        layout->nears = nears;
        struct claimed_near *added = &nears[layout->near_count];
        *added = (struct claimed_near){task, index, selector, POLICY_NONE};
        TRY(find_policy(rules, task, resource, &alone, is_same, &added->policy));
        if (adds_nothing(machine, layout, added))
            continue;
        layout->near_count++;
        strings_intern(rules->arena, near, selector);
    }
    return BERTH_OK;
}

void pod_set_claimed_policies(const struct pod_layout *layout, enum task_group group, struct job_spec *spec)
{
    int first = group == WITH_CPUS ? 0 : layout->task_count[WITH_CPUS];

    /* The hard ones come last, since one device may stand for several. */
    for (int turn = 0; turn < 2 * layout->near_count; turn++) {
        const struct claimed_near *near = &layout->nears[turn % layout->near_count];
        int index = near->task - first;

        if (index < 0 || index >= layout->task_count[group] ||
            policy_is_hard(near->policy) != (turn >= layout->near_count))
            continue;
        const struct task *task = &spec->tasks[index];
        for (struct device_req *req = task->device_reqs; req < task->device_reqs + task->device_req_count;
             req++)
            if (req->near && word_is(req->selector, near->selector))
                req->policy = near->policy;
    }
}
