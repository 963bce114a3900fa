/* Which devices the kubelet's pods have, and which it only believes that they have. */
#include "programs/kube/proxy/steer.h"
#include "util/duration.h"

enum { LIST_MS = 1000, SAVE_ATTEMPTS = 5, SAVE_PAUSE_MS = 1000 };

bool is_drained(const struct agent *agent, const char *id)
{
    const berth_machine *machine = agent->hardware.machine;
    int device = machine_find_called(machine, id);

    return device != NONE && strings_find(&agent->snapshot->usage->drains->devices,
                                          device_key(&machine->devices[device])) != NONE;
}

json_t *held_devices(struct agent *agent, const char *resource)
{
    json_t *held = json_object();
    const json_t *listed;
    size_t index;

    json_array_foreach (agent->hardware.devices.listed, index, listed)
        add_listed_devices(agent, listed, resource, held);
    return held;
}

/* A kubelet that restarts fails a pod whose device is unhealthy, so a drained one is hidden only once it is
 * free. */
json_t *drained_and_free(struct agent *agent, const char *resource)
{
    json_t *pool = json_object_get(agent->hardware.devices.steered, resource);
    json_auto_t *drained = json_object();
    const json_t *value;
    const char *id;

    json_object_foreach (pool, id, value)
        if (is_drained(agent, id))
            json_object_set_new(drained, id, json_true());
    if (!agent->has_snapshot ||
        (json_object_size(drained) && !kubelet_devices_list(&agent->hardware.devices, LIST_MS)))
        return NULL;
    json_auto_t *held = json_object_size(drained) ? held_devices(agent, resource) : NULL;
    /* A kubelet that has just started lists no pods yet. */
    CLEANUP(freep) void **pods = held ? map_items(&agent->pod_cache) : NULL;
    for (void **item = pods; item && *item; item++)
        add_recorded_devices(agent, *item, resource, held);
    json_object_foreach (held, id, value)
        json_object_del(drained, id);
    return TAKE(drained);
}

/*
 * If PodResources is read just after one pod has ended, and while another is being given a device, the
 * kubelet takes that device for free.
 */
void withdraw_held(const struct agent *agent, struct question *question)
{
    json_auto_t *held = json_object();
    const json_t *value;
    const char *id;
    size_t index;

    json_array_foreach (agent->hardware.devices.listed, index, value)
        containers_add_devices(json_object_get(value, "containers"), question->resource, held);
    json_object_foreach (held, id, value)
        if (!json_object_get(question->required, id))
            json_object_del(question->offered, id);
}

/* The set of the devices that the checkpoint gives to pods that the API server no longer has here. */
static json_t *left_in_checkpoint(struct agent *agent, const char *resource)
{
    struct kubelet_devices *devices = &agent->hardware.devices;
    json_t *left = json_object();
    json_t *containers;
    const char *uid;

    checkpoint_refresh(&devices->checkpoint, devices->kubelet_dir);
    json_object_foreach (devices->checkpoint.given, uid, containers)
        if (!map_find(&agent->pod_cache, uid))
            containers_add_devices(containers, resource, left);
    return left;
}

/* The kubelet may hear of a pod's end later than the proxy. A static pod without a mirror only seems
 * to have ended, so the attempts are few. */
bool free_ended(struct agent *agent, const char *resource, struct freeing *freeing)
{
    json_auto_t *left = left_in_checkpoint(agent, resource);

    if (!json_equal(left, freeing->devices)) {
        json_decref(freeing->devices);
        *freeing = (struct freeing){json_incref(left), json_object_size(left) ? SAVE_ATTEMPTS : 0, 0};
    }
    if (!freeing->attempts || milliseconds_steady() < freeing->next_at)
        return false;
    freeing->attempts--;
    freeing->next_at = milliseconds_steady() + SAVE_PAUSE_MS;
    return kubelet_devices_list(&agent->hardware.devices, LIST_MS);
}
