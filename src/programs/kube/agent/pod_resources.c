#include "programs/kube/agent/pod_resources.h"

#include <limits.h>
#include <stdio.h>

#include "util/doc/json.h"
#include "util/duration.h"

json_t *object_within(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

json_t *id_set_from(char *const *ids, size_t count)
{
    json_t *set = json_object();

    for (size_t i = 0; i < count; i++)
        json_object_set_new(set, ids[i], json_true());
    return set;
}

struct strings id_set_list(struct arena *arena, json_t *set)
{
    struct strings ids = {0};
    const json_t *member;
    const char *id;

    json_object_foreach (set, id, member)
        strings_add(arena, &ids, id);
    return ids;
}

/* The kubelet lists a resource once for each NUMA node, or even for each device. */
static json_t *by_resource(Kubelet__Devices *const *entries, size_t count)
{
    json_t *resources = json_object();

    for (size_t i = 0; i < count; i++)
        json_object_update_new(object_within(resources, entries[i]->resource),
                               id_set_from(entries[i]->ids, entries[i]->n_ids));
    return resources;
}

json_t *pod_resources_read_pools(const Kubelet__Allocatable *reply)
{
    return by_resource(reply->devices, reply->n_devices);
}

json_t *pod_resources_read_list(const Kubelet__Pods *reply)
{
    json_t *pods = json_array();

    for (size_t i = 0; i < reply->n_pods; i++) {
        const Kubelet__Pod *pod = reply->pods[i];
        json_t *containers = json_object();

        for (size_t j = 0; j < pod->n_containers; j++)
            json_object_set_new(containers, pod->containers[j]->name,
                                by_resource(pod->containers[j]->devices, pod->containers[j]->n_devices));
        json_push(&pods, json_pack("{sososo}", "namespace", json_word(pod->space), "name",
                                   json_word(pod->name), "containers", containers));
    }
    return pods;
}

void containers_add_devices(json_t *containers, const char *resource, json_t *set)
{
    const json_t *resources;
    const char *name;

    json_object_foreach (containers, name, resources)
        json_object_update(set, json_object_get(resources, resource));
}

/* The kubelet limits the rate of calls, which berth shares with Multus and others. */
static void *ask(const char *kubelet_dir, const char *method, const ProtobufCMessageDescriptor *type,
                 int64_t deadline, struct arena *arena, berth_error *error)
{
    enum { PAUSE_MS = 20 };
    ProtobufCBinaryData reply;
    char socket[PATH_MAX];
    enum grpc_code code;

    snprintf(socket, sizeof socket, "%s/pod-resources/kubelet.sock", kubelet_dir);
    while ((code = grpc_call((struct grpc_request){socket, method, {0}}, deadline, arena, &reply, error)) ==
               GRPC_RESOURCE_EXHAUSTED &&
           milliseconds_steady() + PAUSE_MS < deadline)
        milliseconds_sleep(PAUSE_MS);
    return code == GRPC_OK ? protobuf_unpack(arena, type, reply, "the kubelet", error) : NULL;
}

json_t *pod_resources_pools(const char *kubelet_dir, int64_t deadline, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const Kubelet__Allocatable *reply = ask(kubelet_dir, "/v1.PodResourcesLister/GetAllocatableResources",
                                            &kubelet__allocatable__descriptor, deadline, &arena, error);

    return reply ? pod_resources_read_pools(reply) : NULL;
}

json_t *pod_resources_list(const char *kubelet_dir, int64_t deadline, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const Kubelet__Pods *reply =
        ask(kubelet_dir, "/v1.PodResourcesLister/List", &kubelet__pods__descriptor, deadline, &arena, error);

    return reply ? pod_resources_read_list(reply) : NULL;
}
