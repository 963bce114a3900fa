#include "compat/transfer.h"

#include "compat/pod/place.h"
#include "util/doc/json.h"

berth_status request_take_document(berth_request *request, const struct doc *document, berth_error *error)
{
    struct pod *pod = NULL;

    if (pod_is_manifest(document)) {
        TRY(pod_from_manifests(&request->arena, document, &pod, &document, error));
    } else {
        TRY(doc_check_alone(document, error));
        TRY(field_map(document, request_keys, error));
    }
    request->document = document;
    request->resolve = NULL;
    request_set_pod(request, pod);
    return BERTH_OK;
}

static json_t *flags_to_json(const struct doc *layer)
{
    json_t *flags = json_array();

    doc_foreach (flag, layer) {
        if (flag->text)
            json_push(&flags, json_pack("[ss]", flag->key, flag->text));
        doc_foreach (item, flag)
            json_push(&flags, json_pack("[ss]", flag->key, item->text));
    }
    return flags;
}

json_t *request_to_json(const berth_request *request)
{
    json_t *json = json_pack("{soso}", "flags", flags_to_json(request->flags), "directives",
                             flags_to_json(request->directives));

    if (request->document)
        json_put(&json, "document", doc_to_json(request->document));
    if (request->refusal)
        json_put(&json, request->refusal_status == BERTH_BUSY ? "busy" : "never",
                 json_string(request->refusal));
    return json;
}

static berth_status refusal_from_json(const json_t *json, berth_request *request, berth_error *error)
{
    const char *busy = json_string_value(json_object_get(json, "busy"));
    const char *reason = busy ? busy : json_string_value(json_object_get(json, "never"));

    if (!reason)
        return BERTH_OK;
    request->refusal = arena_shown(&request->arena, reason);
    request->refusal_status = busy ? BERTH_BUSY : BERTH_NEVER;
    return request->arena.failed ? fail_memory(error) : BERTH_OK;
}

static berth_status flags_from_json(const json_t *json, berth_request *request, struct doc **layer,
                                    berth_error *error)
{
    json_t *flag;
    size_t index;

    json_array_foreach (json, index, flag) {
        const char *key;
        const char *value;

        if (json_unpack(flag, "[ss!]", &key, &value) != 0)
            return fail(error, BERTH_INVALID, "expected each flag as a key and a value");
        TRY(request_set_in(request, layer, key, value, error));
    }
    return BERTH_OK;
}

berth_status request_from_json(const json_t *json, berth_request *request, berth_error *error)
{
    json_t *document = json_object_get(json, "document");

    if (!json_is_object(json))
        return fail(error, BERTH_INVALID, "the request is missing");
    if (document) {
        TRY(doc_from_json(&request->arena, "the request", 0, document, &request->document, error));
        TRY(request_take_document(request, request->document, error));
    }
    TRY(refusal_from_json(json, request, error));
    TRY(flags_from_json(json_object_get(json, "directives"), request, &request->directives, error));
    return flags_from_json(json_object_get(json, "flags"), request, &request->flags, error);
}
