#include "programs/kube/pod_object.h"

#include <stdarg.h>
#include <string.h>

#include "compat/pod/place.h"
#include "compat/pod/quantity.h"
#include "programs/common/log.h"
#include "programs/kube/dra/dra.h"
#include "util/doc/json.h"
#include "util/hash.h"

/* The API server allows no more for all annotations of one object. */
enum { MAX_ANNOTATION_KIB = 256 };

const char *object_string(const json_t *object, ...)
{
    va_list keys;

    va_start(keys, object);
    for (const char *key; (key = va_arg(keys, const char *));)
        object = json_object_get(object, key);
    va_end(keys);
    return json_is_string(object) ? json_string_value(object) : "";
}

berth_status object_annotation(const json_t *object, const char *key, const char **text, berth_error *error)
{
    *text = object_string(object, "metadata", "annotations", key, NULL);
    if (strlen(*text) <= (size_t)MAX_ANNOTATION_KIB << 10)
        return BERTH_OK;
    *text = "";
    return fail(error, BERTH_INVALID, "%s is larger than %d KiB", key, MAX_ANNOTATION_KIB);
}

const char *pod_object_annotation(const json_t *pod, const char *key)
{
    const char *text;
    berth_error error;

    if (object_annotation(pod, key, &text, &error) != BERTH_OK)
        log_line("passing over an annotation of %s/%s: %s", object_string(pod, "metadata", "namespace", NULL),
                 object_string(pod, "metadata", "name", NULL), error.message);
    return text;
}

/* Copies, since a reference would tie the result to an object that another thread frees. */
static void copy_key(json_t **to, const json_t *from, const char *key)
{
    if (json_object_get(from, key))
        json_put(to, key, json_deep_copy(json_object_get(from, key)));
}

static json_t *trim_containers(const json_t *containers)
{
    json_t *trimmed = json_array();
    const json_t *container;
    size_t index;

    json_array_foreach (containers, index, container) {
        json_t *kept = json_object();

        copy_key(&kept, container, "name");
        copy_key(&kept, container, "resources");
        copy_key(&kept, container, "restartPolicy");
        json_push(&trimmed, kept);
    }
    return trimmed;
}

static bool is_user_annotation(const char *annotation)
{
    size_t length = strlen(annotation);

    if (strncmp(annotation, REQUIRED_PLUGINS_ANNOTATION, strlen(REQUIRED_PLUGINS_ANNOTATION)) == 0 ||
        (length > strlen(CRIO_SUFFIX) && strcmp(annotation + length - strlen(CRIO_SUFFIX), CRIO_SUFFIX) == 0))
        return true;
    return strncasecmp(annotation, ANNOTATION_PREFIX, strlen(ANNOTATION_PREFIX)) == 0 &&
           strcmp(annotation, PLAN_ANNOTATION) != 0 && strcmp(annotation, PLACEMENT_ANNOTATION) != 0 &&
           strcmp(annotation, RETRY_ANNOTATION) != 0;
}

json_t *pod_object_trim(const json_t *object)
{
    const json_t *metadata = json_object_get(object, "metadata");
    const json_t *spec = json_object_get(object, "spec");
    json_t *all_annotations = json_object_get(metadata, "annotations");
    json_t *annotations = json_object();
    json_t *kept_metadata = json_object();
    json_t *kept_spec = json_object();
    const json_t *value;
    const char *key;

    json_object_foreach (all_annotations, key, value)
        if (is_user_annotation(key))
            json_put(&annotations, key, json_deep_copy(value));
    copy_key(&kept_metadata, metadata, "name");
    copy_key(&kept_metadata, metadata, "namespace");
    copy_key(&kept_metadata, metadata, "uid");
    json_put(&kept_metadata, "annotations", annotations);
    json_put(&kept_spec, "initContainers", trim_containers(json_object_get(spec, "initContainers")));
    json_put(&kept_spec, "containers", trim_containers(json_object_get(spec, "containers")));
    copy_key(&kept_spec, spec, "resources");
    /* Beside the spec, since they have no say in where a pod fits. */
    json_t *trimmed = json_pack("{soso}", "metadata", kept_metadata, "spec", kept_spec);
    copy_key(&trimmed, spec, "priority");
    copy_key(&trimmed, spec, "preemptionPolicy");
    json_object_set_new(trimmed, "claims", claims_of_pod(object));
    return trimmed;
}

int64_t object_quantity(const json_t *list, const char *resource)
{
    const json_t *value = json_object_get(list, resource);
    const struct number_text number = number_text(json_integer_value(value));
    const struct doc doc = {.type = DOC_SCALAR,
                            .text = json_is_string(value) ? json_string_value(value) : number.text};
    int64_t amount = 0;

    return (strcmp(resource, "cpu") == 0 ? field_milliquantity : field_quantity)(&doc, &amount, NULL) ==
                   BERTH_OK
               ? amount
               : 0;
}

int64_t object_requested(const json_t *owner, const char *resource)
{
    const json_t *resources = json_object_get(owner, "resources");
    const json_t *requests = json_object_get(resources, "requests");

    return object_quantity(
        json_object_get(requests, resource) ? requests : json_object_get(resources, "limits"), resource);
}

const json_t *pod_object_container(const json_t *pod, const char *name)
{
    static const char *const lists[] = {"containers", "initContainers"};
    const json_t *container;
    size_t index;

    for (size_t i = 0; i < LENGTH(lists); i++)
        json_array_foreach (json_object_get(json_object_get(pod, "spec"), lists[i]), index, container)
            if (strcmp(object_string(container, "name", NULL), name) == 0)
                return container;
    return NULL;
}

static int hash_chunk(const char *bytes, size_t length, void *hash)
{
    *(uint64_t *)hash = hash_bytes(*(uint64_t *)hash, bytes, length);
    return 0;
}

uint64_t pod_object_shape(const json_t *trimmed)
{
    uint64_t hash = HASH_START;

    json_dump_callback(json_object_get(json_object_get(trimmed, "metadata"), "annotations"), hash_chunk,
                       &hash, JSON_COMPACT);
    json_dump_callback(json_object_get(trimmed, "spec"), hash_chunk, &hash, JSON_COMPACT);
    return hash;
}

berth_status pod_object_request(json_t *trimmed, berth_request *request, struct pod **pod, berth_error *error)
{
    struct pod *read;

    if (!trimmed)
        return fail_memory(error);
    if (json_dumpb(trimmed, NULL, 0, JSON_COMPACT) > (size_t)MAX_ANNOTATION_KIB << 10)
        return fail(error, BERTH_INVALID,
                    "the pod's resources and " ANNOTATION_PREFIX " annotations are larger than %d KiB",
                    MAX_ANNOTATION_KIB);
    TRY(doc_from_json(&request->arena, "the pod", 0, trimmed, &request->document, error));
    TRY(pod_read(&request->arena, request->document, &read, error));
    request_set_pod(request, read);
    if (pod)
        *pod = read;
    return BERTH_OK;
}
