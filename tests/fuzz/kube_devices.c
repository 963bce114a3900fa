/* What the kubelet, device plugins and DRA drivers say of devices. */
#include <string.h>

#include "fuzz.h"
#include "programs/kube/dra/dra.h"
#include "programs/kube/grpc/transport.h"
#include "programs/kube/message.h"
#include "programs/kube/proxy/proxy.h"
#include "solver/cluster/cluster.h"

static bool read_pods(ProtobufCBinaryData message, struct arena *arena)
{
    const Kubelet__Pods *pods = protobuf_unpack(arena, &kubelet__pods__descriptor, message, "", NULL);
    const Kubelet__Allocatable *allocatable =
        protobuf_unpack(arena, &kubelet__allocatable__descriptor, message, "", NULL);
    json_auto_t *listed = pods ? pod_resources_read_list(pods) : NULL;
    json_auto_t *pools = allocatable ? pod_resources_read_pools(allocatable) : NULL;

    expect(!pods || json_array_size(listed) == pods->n_pods, "each pod is listed");
    containers_add_devices(json_object_get(json_array_get(listed, 0), "containers"), "example.com/vf", pools);
    return listed || pools;
}

static bool read_devices(ProtobufCBinaryData message, struct arena *arena)
{
    const Kubelet__DeviceList *before =
        protobuf_unpack(arena, &kubelet__device_list__descriptor, message, "", NULL);
    const Kubelet__DeviceList *after = protobuf_unpack(arena, &kubelet__device_list__descriptor,
                                                       list_with_unhealthy(message, NULL, arena), "", NULL);

    for (size_t i = 0; before && i < before->n_devices; i++)
        expect(after && after->n_devices == before->n_devices &&
                   strcmp(after->devices[i]->id, before->devices[i]->id) == 0 &&
                   strcmp(after->devices[i]->health, "Unhealthy") == 0,
               "the same devices, unhealthy");
    return before != NULL;
}

/* The body of a gRPC call, in two parts as it might arrive. */
bool fuzz_grpc(char *input, size_t length)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(strbuf_free) struct strbuf received = {0};
    ProtobufCBinaryData message;
    bool any = false;

    for (int part = 0; part < 2; part++) {
        strbuf_append(&received, input + (part ? length / 2 : 0), part ? length - length / 2 : length / 2);
        while (frame_take(&received, &arena, &message, NULL) == GRPC_OK && message.data) {
            any |= read_pods(message, &arena);
            any |= read_devices(message, &arena);
        }
    }
    return any;
}

/* An object with a `pod`, the `claim` that each of its claims is, a `slice` and the `classes`. */
bool fuzz_claims(char *input, size_t length)
{
    enum { MOST_PLACED = 4 };
    json_auto_t *json = message_parse(input, length, NULL);
    json_auto_t *trimmed = pod_object_trim(json_object_get(json, "pod"));
    json_auto_t *devices = json_array();
    CLEANUP(request_clear) berth_request request = {0};
    berth_error error;
    struct pod *pod;
    json_t *claim;
    size_t index;

    if (!json || !taken(pod_object_request(trimmed, &request, &pod, &error), &error))
        return false;
    json_array_foreach (json_object_get(trimmed, "claims"), index, claim)
        claim_complete(claim, json_object_get(json, "claim"));
    slice_add_devices(devices, json_object_get(json, "slice"));
    const struct dra_view view = {fixture_host, devices, json_object_get(json, "classes"), NULL};
    json_auto_t *outcomes = claims_outcomes(&view, json_object_get(trimmed, "claims"), pod);
    expect(json_array_size(outcomes) > 0, "an outcome");
    for (size_t i = 0; i < MIN(json_array_size(outcomes), (size_t)MOST_PLACED); i++) {
        CLEANUP(berth_state_freep) berth_state *idle = berth_state_new(fixture_host);
        CLEANUP(berth_answer_freep) berth_answer *answer = NULL;

        outcome_apply(json_array_get(outcomes, i), pod, &request.arena);
        if (taken(state_place_request(idle, &request, 0, &answer, &error), &error))
            check_answer(answer);
    }
    return true;
}
