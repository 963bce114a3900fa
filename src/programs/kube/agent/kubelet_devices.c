#include "programs/kube/agent/kubelet_devices.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "programs/kube/pod_object.h"
#include "util/duration.h"

/* The runtime may be waiting, and allows two seconds in all. */
enum { POOLS_MS = 300 };

static json_t *read_steered(const char *ledger_folder)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/" STEERED_FILE, ledger_folder ? ledger_folder : "");
    json_auto_t *steered = ledger_folder ? json_load_file(path, 0, NULL) : NULL;
    return json_is_object(steered) ? TAKE(steered) : json_object();
}

static void add_to_pools(json_t *pools, json_t *sets)
{
    const char *resource;
    const json_t *member;
    const char *id;
    json_t *set;

    json_object_foreach (sets, resource, set)
        json_object_foreach (set, id, member)
            json_object_set_new(object_within(pools, resource), id, json_true());
}

static void add_all_given(json_t *pools, json_t *containers)
{
    json_t *resources;
    const char *name;

    json_object_foreach (containers, name, resources)
        add_to_pools(pools, resources);
}

/*
 * The kubelet lists only healthy devices, and none while their plugin restarts. A pool that vanished would
 * take its policy along, so an empty list keeps the earlier devices.
 */
static void keep_vanished(json_t *pools, json_t *earlier)
{
    const char *resource;
    json_t *set;

    json_object_foreach (earlier, resource, set)
        if (!json_object_size(json_object_get(pools, resource)))
            json_object_set_new(pools, resource, json_copy(set));
}

/* A device that a pod has belongs to the pool, even if it is not healthy. */
static json_t *read_pools(struct kubelet_devices *devices, json_t *earlier)
{
    json_t *pools = pod_resources_pools(devices->kubelet_dir, milliseconds_steady() + POOLS_MS, NULL);
    const char *uid;
    json_t *pod;
    size_t index;

    if (pools && kubelet_devices_list(devices, POOLS_MS)) {
        keep_vanished(pools, earlier);
        json_array_foreach (devices->listed, index, pod)
            add_all_given(pools, json_object_get(pod, "containers"));
        return pools;
    }
    json_decref(pools);
    pools = json_object();
    checkpoint_refresh(&devices->checkpoint, devices->kubelet_dir);
    add_to_pools(pools, devices->checkpoint.pools);
    keep_vanished(pools, earlier);
    json_object_foreach (devices->checkpoint.given, uid, pod)
        add_all_given(pools, pod);
    return pools;
}

bool kubelet_devices_refresh(struct kubelet_devices *devices, bool anew)
{
    uint64_t stamp = checkpoint_stamp(devices->kubelet_dir);
    json_auto_t *steered_before = devices->steered;

    devices->steered = read_steered(devices->ledger_folder);
    bool changed = !json_equal(devices->steered, steered_before);
    if (!anew && !changed && stamp == devices->stamp)
        return false;
    devices->stamp = stamp;
    json_auto_t *before = devices->pools;
    devices->pools = read_pools(devices, before);
    add_to_pools(devices->pools, devices->steered);
    return changed || !json_equal(devices->pools, before);
}

void kubelet_devices_free(struct kubelet_devices *devices)
{
    json_decref(devices->pools);
    json_decref(devices->steered);
    json_decref(devices->listed);
    json_decref(devices->last_listed);
    checkpoint_free(&devices->checkpoint);
}

static bool knows_all(const berth_machine *machine, const struct strings *ids)
{
    for (int i = 0; i < ids->count; i++)
        if (machine_find_called(machine, ids->item[i]) == NONE)
            return false;
    return ids->count > 0;
}

berth_status kubelet_devices_apply_to_machine(const struct kubelet_devices *devices, berth_machine *machine,
                                              berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *name;
    json_t *pool;

    json_object_foreach (devices->pools, name, pool) {
        struct strings ids = id_set_list(&arena, pool);

        machine_learn_resource(machine, name, &ids);
        if (json_object_get(devices->steered, name) && knows_all(machine, &ids))
            machine_steer_resource(machine, name);
    }
    return arena.failed || machine->arena.failed ? fail_memory(error) : BERTH_OK;
}

bool kubelet_devices_list(struct kubelet_devices *devices, int timeout_ms)
{
    json_decref(devices->listed);
    devices->listed = pod_resources_list(devices->kubelet_dir, milliseconds_steady() + timeout_ms, NULL);
    devices->listed_at = milliseconds_steady();
    if (!devices->listed)
        return false;
    json_decref(devices->last_listed);
    devices->last_listed = json_incref(devices->listed);
    return true;
}

/* NULL unless exactly one listed pod has its name. The list has no UIDs. */
static const json_t *find_listed(const struct kubelet_devices *devices, const struct pod *pod)
{
    const json_t *found = NULL;
    const json_t *listed;
    size_t index;

    json_array_foreach (devices->listed, index, listed) {
        if (!pod->name || !pod->space || strcmp(object_string(listed, "name", NULL), pod->name) != 0 ||
            strcmp(object_string(listed, "namespace", NULL), pod->space) != 0)
            continue;
        if (found)
            return NULL;
        found = listed;
    }
    return found;
}

static void apply_to_container(struct kubelet_devices *devices, const struct pod *pod, const json_t *listed,
                               struct container_spec *container, struct arena *arena)
{
    const json_t *resources = json_object_get(json_object_get(listed, "containers"), container->name);

    for (int i = POD_OTHERS; i < pod->resource_count; i++) {
        if (pod->resources[i].page_size || !container->needs.of[i])
            continue;
        if (!resources) {
            checkpoint_refresh(&devices->checkpoint, devices->kubelet_dir);
            resources =
                json_object_get(json_object_get(devices->checkpoint.given, pod->uid), container->name);
        }
        if (!container->given)
            container->given = arena_array(arena, struct strings, pod->resource_count);
        if (container->given)
            container->given[i] = id_set_list(arena, json_object_get(resources, pod->resources[i].name));
    }
}

void kubelet_devices_apply_to_pod(struct kubelet_devices *devices, struct pod *pod, struct arena *arena)
{
    const json_t *listed = find_listed(devices, pod);

    for (int i = 0; i < pod->container_count; i++)
        apply_to_container(devices, pod, listed, &pod->containers[i], arena);
}

bool pod_asks_for_devices(const struct pod *pod)
{
    for (int i = POD_OTHERS; i < pod->resource_count; i++)
        if (!pod->resources[i].page_size)
            return true;
    return false;
}
