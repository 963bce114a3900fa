/* From a pod to its claims, and from their allocations to where the devices are. */
#include <stdio.h>
#include <string.h>

#include "programs/kube/dra/dra.h"
#include "programs/kube/pod_object.h"
#include "util/doc/json.h"
#include "util/duration.h"

/* A claim that was made from a template has its name in the pod's status. */
static const char *object_name(const json_t *pod, const json_t *entry)
{
    const json_t *status;
    size_t index;

    json_array_foreach (json_object_get(json_object_get(pod, "status"), "resourceClaimStatuses"), index,
                        status)
        if (json_equal(json_object_get(status, "name"), json_object_get(entry, "name")))
            return object_string(status, "resourceClaimName", NULL);
    return object_string(entry, "resourceClaimName", NULL);
}

static void add_users(json_t *users, const json_t *containers, const json_t *entry)
{
    const json_t *container;
    const json_t *use;
    size_t index;
    size_t inner;

    json_array_foreach (containers, index, container)
        json_array_foreach (json_object_get(json_object_get(container, "resources"), "claims"), inner, use)
            if (json_equal(json_object_get(use, "name"), json_object_get(entry, "name")))
                json_array_append_new(users,
                                      json_pack("{ssss}", "container", object_string(container, "name", NULL),
                                                "request", object_string(use, "request", NULL)));
}

static void add_extended_claim(json_t *claims, const json_t *status)
{
    json_t *users = json_array();
    const json_t *mapping;
    size_t index;

    json_array_foreach (json_object_get(status, "requestMappings"), index, mapping)
        json_array_append_new(users, json_pack("{ssssss}", "container",
                                               object_string(mapping, "containerName", NULL), "request",
                                               object_string(mapping, "requestName", NULL), "resource",
                                               object_string(mapping, "resourceName", NULL)));
    json_array_append_new(claims,
                          json_pack("{sssosb}", "name", object_string(status, "resourceClaimName", NULL),
                                    "users", users, "extended", true));
}

json_t *claims_of_pod(const json_t *pod)
{
    const json_t *spec = json_object_get(pod, "spec");
    const json_t *extended = json_object_get(json_object_get(pod, "status"), "extendedResourceClaimStatus");
    json_auto_t *claims = json_array();
    const json_t *entry;
    size_t index;

    json_array_foreach (json_object_get(spec, "resourceClaims"), index, entry) {
        json_t *users = json_array();

        add_users(users, json_object_get(spec, "initContainers"), entry);
        add_users(users, json_object_get(spec, "containers"), entry);
        json_array_append_new(claims, json_pack("{ssso}", "name", object_name(pod, entry), "users", users));
    }
    if (extended)
        add_extended_claim(claims, extended);
    return json_array_size(claims) ? TAKE(claims) : NULL;
}

void claim_complete(json_t *claim, const json_t *object)
{
    const json_t *status = json_object_get(object, "status");
    const json_t *terms = json_object_get(
        json_object_get(json_object_get(status, "allocation"), "nodeSelector"), "nodeSelectorTerms");

    json_object_del(claim, "results");
    json_object_set_new(claim, "of_one_host",
                        json_boolean(json_object_get(json_array_get(terms, 0), "matchFields")));
    json_object_set(claim, "devices", json_object_get(json_object_get(object, "spec"), "devices"));
    json_object_set(
        claim, "results",
        json_object_get(json_object_get(json_object_get(status, "allocation"), "devices"), "results"));
    json_object_set(claim, "version",
                    json_object_get(json_object_get(object, "metadata"), "resourceVersion"));
    json_object_set(claim, "reserved", json_object_get(status, "reservedFor"));
}

/* Leaves `object` NULL if there is none, as on a cluster that is too old for this API. */
static berth_status get(struct api *api, const char *path, int64_t deadline, json_t **object,
                        berth_error *error)
{
    int timeout_ms = (int)MAX(deadline - milliseconds_steady(), 1);
    berth_error why;
    long status = api_send(api, (struct api_call){API_GET, path, NULL, timeout_ms}, object, &why);

    return api_succeeded(status) || status == API_NOT_FOUND
               ? BERTH_OK
               : fail(error, BERTH_BUSY, "cannot get the devices of the pod's claims: %s", why.message);
}

berth_status claims_fetch(struct api *api, json_t *trimmed, int64_t deadline, berth_error *error)
{
    const char *space = object_string(trimmed, "metadata", "namespace", NULL);
    json_t *claim;
    size_t index;

    json_array_foreach (json_object_get(trimmed, "claims"), index, claim) {
        json_auto_t *object = NULL;
        struct api_path path;

        if (claim_path(&path, space, claim, ""))
            TRY(get(api, path.text, deadline, &object, error));
        claim_complete(claim, object);
    }
    return BERTH_OK;
}

bool claim_path(struct api_path *path, const char *space, const json_t *claim, const char *suffix)
{
    const char *name = object_string(claim, "name", NULL);

    snprintf(path->text, sizeof path->text, DRA_API "/namespaces/%s/resourceclaims/%s%s", space, name,
             suffix);
    return api_is_name(space) && api_is_name(name);
}

berth_status claims_fetch_outcome(struct api *api, json_t *trimmed, const char *node, int64_t deadline,
                                  json_t **outcome, berth_error *error)
{
    json_auto_t *devices = json_array();
    json_auto_t *slices = NULL;
    struct api_path path;
    const json_t *item;
    size_t index;

    TRY(claims_fetch(api, trimmed, deadline, error));
    snprintf(path.text, sizeof path.text, DRA_API "/resourceslices?fieldSelector=spec.nodeName%%3D%s", node);
    TRY(get(api, path.text, deadline, &slices, error));
    json_array_foreach (json_object_get(slices, "items"), index, item)
        slice_add_devices(devices, item);
    *outcome = json_array();
    json_array_foreach (json_object_get(trimmed, "claims"), index, item)
        outcome_add_results(*outcome, item, devices);
    return BERTH_OK;
}

/* The request of a result is REQUEST or REQUEST/ALTERNATIVE. A user that names none has them all. */
static bool uses_request(const json_t *user, const char *request)
{
    const char *used = object_string(user, "request", NULL);
    size_t length = strlen(used);

    return !length || (strncmp(request, used, length) == 0 && (!request[length] || request[length] == '/'));
}

static void add_entry(json_t *outcome, const json_t *user, const json_t *device)
{
    json_t *entry = device_location(device);

    json_object_set_new(entry, "label", device_label(device));
    json_object_set(entry, "unlisted", json_object_get(device, "unlisted"));
    json_object_set(entry, "container", json_object_get(user, "container"));
    json_object_set(entry, "resource", json_object_get(user, "resource"));
    json_array_append_new(outcome, entry);
}

/* A device that no container names, such as a NIC in the pod's network namespace, is the whole pod's. */
void outcome_add(json_t *outcome, const json_t *claim, const char *request, const json_t *device)
{
    size_t before = json_array_size(outcome);
    const json_t *user;
    size_t index;

    json_array_foreach (json_object_get(claim, "users"), index, user)
        if (uses_request(user, request))
            add_entry(outcome, user, device);
    if (json_array_size(outcome) == before)
        add_entry(outcome, NULL, device);
}

static const json_t *find_device(const json_t *devices, const json_t *result)
{
    static const char *const keys[] = {"device", "pool", "driver"};
    const json_t *device;
    size_t index;

    json_array_foreach (devices, index, device) {
        size_t equal = 0;

        while (equal < LENGTH(keys) &&
               json_equal(json_object_get(device, keys[equal]), json_object_get(result, keys[equal])))
            equal++;
        if (equal == LENGTH(keys))
            return device;
    }
    return NULL;
}

/* A kubelet that starts removes its host's slices, and the drivers take a while to put them back. */
void outcome_add_results(json_t *outcome, const json_t *claim, const json_t *devices)
{
    json_t *result;
    size_t index;

    json_array_foreach (json_object_get(claim, "results"), index, result) {
        const json_t *device = find_device(devices, result);
        json_auto_t *unknown = device ? NULL : json_copy(result);

        if (json_is_true(json_object_get(claim, "of_one_host")))
            json_object_set_new(unknown, "unlisted", json_true());
        if (!json_is_true(json_object_get(result, "adminAccess")))
            outcome_add(outcome, claim, object_string(result, "request", NULL), device ? device : unknown);
    }
}

static const char *copy_text(struct arena *arena, const json_t *entry, const char *key)
{
    return arena_shown(arena, json_string_value(json_object_get(entry, key)));
}

struct claimed_device outcome_entry_read(const json_t *entry, struct arena *arena)
{
    const json_t *node = json_object_get(entry, "numa");

    return (struct claimed_device){
        copy_text(arena, entry, "label"),          copy_text(arena, entry, "container"),
        copy_text(arena, entry, "resource"),       copy_text(arena, entry, "pci"),
        copy_text(arena, entry, "uuid"),           node ? (int)json_integer_value(node) : NONE,
        json_object_get(entry, "unlisted") != NULL};
}

void outcome_apply(const json_t *outcome, struct pod *pod, struct arena *arena)
{
    struct claimed_device *claimed = arena_array(arena, struct claimed_device, json_array_size(outcome));

    pod->claimed = claimed;
    pod->claimed_count = claimed ? (int)json_array_size(outcome) : 0;
    for (int i = 0; i < pod->claimed_count; i++)
        claimed[i] = outcome_entry_read(json_array_get(outcome, (size_t)i), arena);
    if (arena->failed)
        pod->claimed_count = 0;
}

static void drop_resource(struct pod *pod, const char *name)
{
    for (int resource = POD_OTHERS; resource < pod->resource_count; resource++)
        for (int i = 0; i < pod->container_count && strcmp(pod->resources[resource].name, name) == 0; i++)
            pod->containers[i].needs.of[resource] = 0;
}

void claims_drop_resources(const json_t *claims, struct pod *pod)
{
    const json_t *claim;
    const json_t *user;
    size_t index;
    size_t inner;

    json_array_foreach (claims, index, claim)
        json_array_foreach (json_object_get(claim, "users"), inner, user)
            drop_resource(pod, object_string(user, "resource", NULL));
}
