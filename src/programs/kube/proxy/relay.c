/* Serves one resource to the kubelet, as its device plugin. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "programs/common/log.h"
#include "programs/kube/proxy/proxy.h"
#include "util/duration.h"
#include "util/hash.h"

enum {
    STEER_MS = 10 * 1000,
    PREFERENCE_MS = 2000,
    FORWARD_MS = 60 * 1000,
    REGISTER_MS = 5000,
    /* The kubelet opens its stream after it has answered, and ends both if there are two. */
    AWAIT_STREAM_MS = 30 * 1000,
};

/* ---- The list of devices ---- */

static ProtobufCBinaryData plugins_list(const struct relay *relay)
{
    return (ProtobufCBinaryData){relay->list.length, (uint8_t *)relay->list.data};
}

json_t *relay_devices(const struct relay *relay)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const Kubelet__DeviceList *list =
        relay->list.data
            ? protobuf_unpack(&arena, &kubelet__device_list__descriptor, plugins_list(relay), "", NULL)
            : NULL;
    json_t *devices = list ? json_object() : NULL;

    for (size_t i = 0; list && i < list->n_devices; i++)
        json_object_set_new(devices, list->devices[i]->id,
                            json_boolean(strcmp(list->devices[i]->health, "Healthy") == 0));
    return devices;
}

ProtobufCBinaryData list_with_unhealthy(ProtobufCBinaryData list, const json_t *unhealthy,
                                        struct arena *arena)
{
    Kubelet__DeviceList *read = protobuf_unpack(arena, &kubelet__device_list__descriptor, list, "", NULL);

    for (size_t i = 0; read && i < read->n_devices; i++)
        if (!unhealthy || json_object_get(unhealthy, read->devices[i]->id))
            read->devices[i]->health = (char *)"Unhealthy";
    return protobuf_pack(arena, read ? &read->base : NULL);
}

/* With the lock. */
static bool is_past_grace(const struct relay *relay)
{
    return !relay->is_connected && milliseconds_steady() >= relay->lost_at + PLUGIN_GRACE_MS;
}

/* With the lock: sends the list if it has changed since `sent`, which is its hash. */
static void send_list(const struct relay *relay, struct grpc_exchange *exchange, uint64_t *sent)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const json_t *unhealthy = is_past_grace(relay) ? NULL : relay->hidden;
    CLEANUP(freep) char *ids = json_dumps(unhealthy ? unhealthy : json_null(), JSON_ENCODE_ANY);
    uint64_t hash = ids ? hash_bytes(HASH_START + relay->lists, ids, strlen(ids)) : *sent;

    if (hash == *sent)
        return;
    ProtobufCBinaryData list = list_with_unhealthy(plugins_list(relay), unhealthy, &arena);
    if (arena.failed)
        return;
    grpc_reply(exchange, list);
    *sent = hash;
}

static enum grpc_code list_and_watch(struct relay *relay, struct grpc_exchange *exchange)
{
    struct proxy *proxy = relay->proxy;
    uint64_t sent = 0;

    pthread_mutex_lock(&proxy->lock);
    relay->watchers++;
    relay->register_after = 0;
    for (; !grpc_is_cancelled(exchange); proxy_wait(proxy, FOREVER))
        send_list(relay, exchange, &sent);
    relay->watchers--;
    proxy_notify(proxy);
    pthread_mutex_unlock(&proxy->lock);
    return GRPC_OK;
}

/* ---- Calls that pass through ---- */

/* The plugin's socket, in `arena`. One that has just gone gets time to come back, if there is a call that
 * `waits`. */
static const char *find_plugin(struct relay *relay, struct grpc_exchange *waits, struct arena *arena)
{
    struct proxy *proxy = relay->proxy;

    pthread_mutex_lock(&proxy->lock);
    while (waits && !relay->is_connected && !grpc_is_cancelled(waits) &&
           proxy_wait(proxy, relay->lost_at + PLUGIN_GRACE_MS))
        continue;
    const char *endpoint =
        relay->is_connected && !proxy->is_stopping ? arena_string(arena, relay->endpoint) : NULL;
    pthread_mutex_unlock(&proxy->lock);
    return endpoint;
}

/* As grpc_call(), but it gives up with the kubelet. */
static enum grpc_code call_plugin(struct grpc_request request, struct grpc_exchange *exchange,
                                  int64_t deadline, struct arena *arena, ProtobufCBinaryData *reply,
                                  berth_error *error)
{
    CLEANUP(grpc_closep) struct grpc_stream *stream = NULL;
    enum grpc_code code = grpc_open(request, &stream, error);

    if (code != GRPC_OK)
        return code;
    do
        code = grpc_receive(stream, MIN(deadline, milliseconds_steady() + PATIENCE_MS), arena, reply, error);
    while (code == GRPC_DEADLINE_EXCEEDED && milliseconds_steady() < deadline &&
           !grpc_is_cancelled(exchange));
    return code;
}

/* A plugin that ends in the middle of a call is asked again. The kubelet repeats these calls too. */
static enum grpc_code forward(struct relay *relay, struct grpc_exchange *exchange, const char *method,
                              ProtobufCBinaryData request, berth_error *error)
{
    int64_t deadline = milliseconds_steady() + FORWARD_MS;
    CLEANUP(arena_free) struct arena arena = {0};
    enum grpc_code code = GRPC_UNAVAILABLE;
    ProtobufCBinaryData reply;
    const char *endpoint;

    error_write(error, "the device plugin of %s is not running", relay->resource);
    while (code == GRPC_UNAVAILABLE && milliseconds_steady() < deadline &&
           (endpoint = find_plugin(relay, exchange, &arena))) {
        code = call_plugin((struct grpc_request){endpoint, method, request}, exchange, deadline, &arena,
                           &reply, error);
        if (code == GRPC_UNAVAILABLE)
            milliseconds_sleep(PATIENCE_MS);
    }
    if (code == GRPC_OK)
        grpc_reply(exchange, reply);
    return code;
}

static enum grpc_code tell_options(struct relay *relay, struct grpc_exchange *exchange)
{
    CLEANUP(arena_free) struct arena arena = {0};
    Kubelet__Options options = KUBELET__OPTIONS__INIT;

    pthread_mutex_lock(&relay->proxy->lock);
    options.needs_pre_start = relay->needs_pre_start;
    options.has_preferences = relay->is_steered || relay->plugin_has_preferences;
    pthread_mutex_unlock(&relay->proxy->lock);
    grpc_reply(exchange, protobuf_pack(&arena, &options.base));
    return GRPC_OK;
}

/* ---- Preferences ---- */

/* NULL unless the plugin has preferences, and names enough of these devices. It may know of links among them.
 */
static Kubelet__Preference *ask_plugin(struct relay *relay, Kubelet__Offer offer, json_t *among,
                                       struct arena *arena)
{
    const struct strings ids = id_set_list(arena, among);
    Kubelet__Offers offers = KUBELET__OFFERS__INIT;
    Kubelet__Offer *one = &offer;

    pthread_mutex_lock(&relay->proxy->lock);
    bool has_preferences = relay->plugin_has_preferences;
    pthread_mutex_unlock(&relay->proxy->lock);
    const char *endpoint =
        has_preferences && ids.count > offer.count ? find_plugin(relay, NULL, arena) : NULL;
    if (!endpoint)
        return NULL;
    offer.available = (char **)ids.item;
    offer.n_available = (size_t)ids.count;
    offers.containers = &one;
    offers.n_containers = 1;
    const struct grpc_request request = {endpoint, PLUGIN_SERVICE "GetPreferredAllocation",
                                         protobuf_pack(arena, &offers.base)};
    const Kubelet__Preferences *reply = grpc_call_for(&kubelet__preferences__descriptor, request,
                                                      milliseconds_steady() + PREFERENCE_MS, arena, NULL);
    Kubelet__Preference *preference = reply && reply->n_containers ? reply->containers[0] : NULL;
    for (size_t i = 0; preference && i < preference->n_ids; i++)
        if (!json_object_get(among, preference->ids[i]))
            return NULL;
    return preference && preference->n_ids == (size_t)offer.count ? preference : NULL;
}

/* NULL if memory ran out. */
static Kubelet__Preference *prefer(struct relay *relay, const Kubelet__Offer *offer, int64_t deadline,
                                   struct arena *arena)
{
    json_auto_t *offered = id_set_from(offer->available, offer->n_available);
    json_auto_t *required = id_set_from(offer->required, offer->n_required);
    struct question question = {relay->resource, offered, required, (size_t)MAX(offer->count, 0),
                                deadline,        NULL,    NULL};

    if (relay->is_steered)
        proxy_ask(relay->proxy, &question);
    json_auto_t *chosen = question.chosen;
    json_auto_t *alike = question.alike;
    Kubelet__Preference *preference = ask_plugin(relay, *offer, alike ? alike : offered, arena);
    if (preference || !(preference = arena_new(arena, Kubelet__Preference)))
        return preference;
    const struct strings ids = id_set_list(arena, chosen);
    kubelet__preference__init(preference);
    preference->ids = (char **)ids.item;
    preference->n_ids = (size_t)ids.count;
    return preference;
}

/* After any failure the reply is empty, which leaves the choice to the kubelet. */
static enum grpc_code tell_preferences(struct relay *relay, struct grpc_exchange *exchange,
                                       ProtobufCBinaryData request)
{
    int64_t deadline = milliseconds_steady() + STEER_MS;
    CLEANUP(arena_free) struct arena arena = {0};
    const Kubelet__Offers *offers = protobuf_unpack(&arena, &kubelet__offers__descriptor, request, "", NULL);
    Kubelet__Preferences reply = KUBELET__PREFERENCES__INIT;
    /* The kubelet asks for one container at a time. */
    Kubelet__Preference *preference =
        offers && offers->n_containers == 1 ? prefer(relay, offers->containers[0], deadline, &arena) : NULL;

    reply.containers = &preference;
    reply.n_containers = preference != NULL;
    grpc_reply(exchange, protobuf_pack(&arena, &reply.base));
    return GRPC_OK;
}

static enum grpc_code serve(void *relay, struct grpc_exchange *exchange, const char *method,
                            ProtobufCBinaryData request, berth_error *error)
{
    if (strcmp(method, PLUGIN_SERVICE "GetDevicePluginOptions") == 0)
        return tell_options(relay, exchange);
    if (strcmp(method, PLUGIN_SERVICE "ListAndWatch") == 0)
        return list_and_watch(relay, exchange);
    if (strcmp(method, PLUGIN_SERVICE "GetPreferredAllocation") == 0)
        return tell_preferences(relay, exchange, request);
    return forward(relay, exchange, method, request, error);
}

/* ---- Registration ---- */

/* A kubelet that starts removes the sockets in its folder. A resource's name may be too long for one. */
static berth_status listen_anew(struct relay *relay, berth_error *error)
{
    if (!relay->socket && asprintf(&relay->socket, "%s/device-plugins/berth-%016" PRIx64 ".sock",
                                   relay->proxy->options->kubelet_dir,
                                   hash_bytes(HASH_START, relay->resource, strlen(relay->resource))) < 0) {
        relay->socket = NULL;
        return fail_memory(error);
    }
    if (relay->server && access(relay->socket, F_OK) == 0)
        return BERTH_OK;
    grpc_server_stop(TAKE(relay->server));
    return grpc_server_start(relay->socket, serve, relay, &relay->server, error);
}

static bool call_kubelet(const struct relay *relay, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *socket =
        arena_printf(&arena, "%s/device-plugins/kubelet.sock", relay->proxy->options->kubelet_dir);
    Kubelet__Registration registration = KUBELET__REGISTRATION__INIT;
    ProtobufCBinaryData reply;

    registration.version = (char *)"v1beta1";
    registration.endpoint = basename(relay->socket);
    registration.resource = relay->resource;
    const struct grpc_request request = {socket, "/v1beta1.Registration/Register",
                                         protobuf_pack(&arena, &registration.base)};
    error_write(error, "out of memory");
    return !arena.failed &&
           grpc_call(request, milliseconds_steady() + REGISTER_MS, &arena, &reply, error) == GRPC_OK;
}

void relay_register(struct relay *relay)
{
    struct proxy *proxy = relay->proxy;
    bool has_lost_socket = relay->server && access(relay->socket, F_OK) != 0;
    berth_error error;

    pthread_mutex_lock(&proxy->lock);
    bool is_due = relay->list.data && relay->hidden && !is_past_grace(relay) &&
                  (has_lost_socket || (!relay->watchers && milliseconds_steady() >= relay->register_after));
    pthread_mutex_unlock(&proxy->lock);
    if (!is_due)
        return;
    bool is_registered = listen_anew(relay, &error) == BERTH_OK && call_kubelet(relay, &error);
    if (is_registered)
        log_line("registered %s with the kubelet, %s", relay->resource,
                 relay->is_steered ? "steered" : "not steered");
    else if (!relay->has_failed)
        log_line("cannot register %s with the kubelet yet: %s", relay->resource, error.message);
    relay->has_failed = !is_registered;
    pthread_mutex_lock(&proxy->lock);
    relay->register_after = is_registered && !relay->watchers ? milliseconds_steady() + AWAIT_STREAM_MS : 0;
    pthread_mutex_unlock(&proxy->lock);
}
