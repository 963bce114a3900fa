/* The devices that pods have, though berth has not picked them or has not booked them yet. */
#include <string.h>

#include "programs/kube/agent/agent.h"
#include "programs/kube/dra/dra.h"
#include "programs/kube/plan.h"
#include "util/duration.h"

/* The runtime may be waiting, and allows two seconds in all. */
enum { CLAIMS_MS = 1000, LIST_MS = 300 };

enum { LIST_AGAIN_MS = 900 };

berth_status add_known_devices(struct agent *agent, struct cached_pod *cached, struct pod *pod,
                               struct arena *arena, berth_error *error)
{
    json_auto_t *outcome = cached ? json_incref(cached->claimed) : NULL;
    json_auto_t *trimmed = cached && !outcome && json_object_get(cached->trimmed, "claims")
                               ? json_deep_copy(cached->trimmed)
                               : NULL;
    bool is_final = trimmed != NULL;

    if (trimmed)
        TRY(claims_fetch_outcome(agent->api, trimmed, agent->node, milliseconds_steady() + CLAIMS_MS,
                                 &outcome, error));
    outcome_apply(outcome, pod, arena);
    for (int i = 0; i < pod->claimed_count; i++)
        is_final &= !pod->claimed[i].is_unlisted;
    if (is_final)
        cached->claimed = TAKE(outcome);
    kubelet_devices_apply_to_pod(&agent->hardware.devices, pod, arena);
    return arena->failed ? fail_memory(error) : BERTH_OK;
}

void add_recorded_devices(struct agent *agent, const struct cached_pod *cached, const char *resource,
                          json_t *set)
{
    struct kubelet_devices *devices = &agent->hardware.devices;

    checkpoint_refresh(&devices->checkpoint, devices->kubelet_dir);
    containers_add_devices(json_object_get(devices->checkpoint.given, cached->uid), resource, set);
}

void add_listed_devices(struct agent *agent, const json_t *listed, const char *resource, json_t *set)
{
    const struct cached_pod *cached = pod_cache_find_listed(agent, listed);
    const json_t *container, *spec;
    size_t index;

    containers_add_devices(json_object_get(listed, "containers"), resource, set);
    if (!cached)
        return;
    spec = json_object_get(cached->trimmed, "spec");
    json_array_foreach (json_object_get(spec, "initContainers"), index, container)
        if (object_requested(container, resource))
            add_recorded_devices(agent, cached, resource, set);
}

/* Of the members of the set that are true, or of those that are false. */
static void add_keys(json_t *keys, const berth_machine *machine, json_t *set, json_type wanted)
{
    const json_t *value;
    const char *id;

    json_object_foreach (set, id, value) {
        int device = json_typeof(value) == wanted ? machine_find_called(machine, id) : NONE;

        if (device != NONE)
            json_array_append_new(keys, json_string(device_key(&machine->devices[device])));
    }
}

static json_t *grant_of_devices(const berth_machine *machine, const char *uid, json_t *set)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct task_alloc task = {.devices = arena_array(&arena, struct granted_device, json_object_size(set))};
    const json_t *value;
    const char *id;

    json_object_foreach (task.devices ? set : NULL, id, value) {
        int index = machine_find_called(machine, id);

        if (index != NONE)
            task.devices[task.device_count++] =
                (struct granted_device){.name = machine->devices[index].name,
                                        .kind = machine->kinds.item[machine->devices[index].kind],
                                        .pci = machine->devices[index].pci,
                                        .nodes = &machine_locality(machine, index)->nodes};
    }
    return task.device_count
               ? plan_to_json(&(struct grant){
                     .placement = {.machine = machine, .tasks = &task, .task_count = 1, .pod = uid}})
               : NULL;
}

/* A grant in place of a plan would free the plan's CPUs. */
static void add_listed_pod(struct agent *agent, const json_t *listed, json_t *grants, json_t *drained)
{
    const struct cached_pod *cached = pod_cache_find_listed(agent, listed);
    json_auto_t *held = json_object();
    const char *resource;
    const json_t *pool;

    if (cached && pod_has_grant(agent->snapshot, cached->uid))
        return;
    json_object_foreach (agent->hardware.devices.steered, resource, pool)
        add_listed_devices(agent, listed, resource, held);
    if (cached && !*cached->plan)
        json_array_append_new(grants, grant_of_devices(agent->hardware.machine, cached->uid, held));
    else
        add_keys(drained, agent->hardware.machine, held, JSON_TRUE);
}

void add_unbooked_devices(struct agent *agent, json_t *grants, json_t *drained)
{
    struct kubelet_devices *devices = &agent->hardware.devices;
    const char *resource;
    json_t *item;
    size_t index;

    if (!json_object_size(devices->steered))
        return;
    json_object_foreach (devices->steered, resource, item)
        add_keys(drained, agent->hardware.machine, item, JSON_FALSE);
    if (milliseconds_steady() >= devices->listed_at + LIST_AGAIN_MS)
        kubelet_devices_list(devices, LIST_MS);
    json_array_foreach (devices->last_listed, index, item)
        add_listed_pod(agent, item, grants, drained);
}
