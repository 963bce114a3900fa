/* Finds the device plugins in the proxy's folder, in both ways that the kubelet does, and follows their
 * devices. */
#include <sys/stat.h>
#include <unistd.h>

#include "programs/common/log.h"
#include "programs/kube/proxy/proxy.h"
#include "util/dir.h"
#include "util/duration.h"

#define REGISTRAR "kubelet.sock"

enum { MAX_RELAYS = 256, INFO_MS = 1000, OPTIONS_MS = 10 * 1000 };

/* ---- Following a plugin ---- */

static bool is_wanted(struct relay *relay, int registration)
{
    pthread_mutex_lock(&relay->proxy->lock);
    bool wanted = !relay->proxy->is_stopping && relay->registrations == registration;
    pthread_mutex_unlock(&relay->proxy->lock);
    return wanted;
}

/* As grpc_receive(), but it gives up for a newer registration, or a stop. */
static void *receive(struct relay *relay, int registration, struct grpc_stream *stream, int64_t deadline,
                     const ProtobufCMessageDescriptor *type, struct arena *arena, berth_error *error)
{
    ProtobufCBinaryData message;
    enum grpc_code code;

    do
        code = grpc_receive(stream, milliseconds_steady() + PATIENCE_MS, arena, &message, error);
    while (code == GRPC_DEADLINE_EXCEEDED && milliseconds_steady() < deadline &&
           is_wanted(relay, registration));
    return code == GRPC_OK ? protobuf_unpack(arena, type, message, "the plugin", error) : NULL;
}

static void keep_list(struct relay *relay, const Kubelet__Options *options, ProtobufCBinaryData list)
{
    pthread_mutex_lock(&relay->proxy->lock);
    if (!relay->is_connected)
        log_line("following the plugin of %s", relay->resource);
    relay->is_connected = true;
    relay->needs_pre_start = options->needs_pre_start;
    relay->plugin_has_preferences = options->has_preferences;
    relay->lists++;
    strbuf_clear(&relay->list);
    strbuf_append(&relay->list, list.data ? (const char *)list.data : "", list.len);
    proxy_notify(relay->proxy);
    pthread_mutex_unlock(&relay->proxy->lock);
}

static void follow_once(struct relay *relay, int registration, const char *endpoint, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(grpc_closep) struct grpc_stream *asking = NULL;
    CLEANUP(grpc_closep) struct grpc_stream *watching = NULL;

    if (grpc_open((struct grpc_request){endpoint, PLUGIN_SERVICE "GetDevicePluginOptions", {0}}, &asking,
                  error) != GRPC_OK)
        return;
    const Kubelet__Options *options = receive(relay, registration, asking, milliseconds_steady() + OPTIONS_MS,
                                              &kubelet__options__descriptor, &arena, error);
    grpc_close(TAKE(asking));
    if (!options || grpc_open((struct grpc_request){endpoint, PLUGIN_SERVICE "ListAndWatch", {0}}, &watching,
                              error) != GRPC_OK)
        return;
    while (is_wanted(relay, registration)) {
        CLEANUP(arena_free) struct arena scratch = {0};
        const Kubelet__DeviceList *list = receive(relay, registration, watching, FOREVER,
                                                  &kubelet__device_list__descriptor, &scratch, error);

        if (!list)
            return;
        keep_list(relay, options, protobuf_pack(&scratch, &list->base));
    }
}

static void *follow(void *context)
{
    struct relay *relay = context;
    struct proxy *proxy = relay->proxy;

    pthread_mutex_lock(&proxy->lock);
    while (!proxy->is_stopping) {
        CLEANUP(freep) char *endpoint = strdup(relay->endpoint);
        int registration = relay->registrations;
        berth_error error = {0};

        pthread_mutex_unlock(&proxy->lock);
        if (endpoint)
            follow_once(relay, registration, endpoint, &error);
        pthread_mutex_lock(&proxy->lock);
        if (relay->is_connected) {
            if (!proxy->is_stopping && relay->registrations == registration)
                log_line("lost the plugin of %s: %s", relay->resource, error.message);
            relay->is_connected = false;
            relay->lost_at = milliseconds_steady();
        }
        if (!proxy->is_stopping && relay->registrations == registration)
            proxy_wait(proxy, FOREVER);
    }
    pthread_mutex_unlock(&proxy->lock);
    return NULL;
}

/* ---- Registration ---- */

static void relay_free(struct relay *relay)
{
    free(relay->resource);
    free(relay->endpoint);
    free(relay->socket);
    strbuf_free(&relay->list);
    json_decref(relay->hidden);
    json_decref(relay->freeing.devices);
    free(relay);
}

/* With the lock. NULL if there are too many, or on failure. */
static struct relay *find_or_add(struct proxy *proxy, const char *resource)
{
    int count = 0;

    for (struct relay *relay = proxy->relays; relay; relay = relay->next, count++)
        if (strcmp(relay->resource, resource) == 0)
            return relay;
    struct relay *relay = count < MAX_RELAYS ? calloc(1, sizeof *relay) : NULL;
    if (!relay)
        return NULL;
    *relay = (struct relay){.proxy = proxy,
                            .next = proxy->relays,
                            .resource = strdup(resource),
                            .is_steered = strings_find(&proxy->steered, resource) != NONE};
    if (relay->resource && pthread_create(&relay->follower, NULL, follow, relay) == 0)
        return proxy->relays = relay;
    relay_free(relay);
    return NULL;
}

/* `name` is that of a socket in the plugins' folder. */
static berth_status add_plugin(struct proxy *proxy, const char *resource, const char *name,
                               berth_error *error)
{
    CLEANUP(freep) char *endpoint = NULL;

    if (!word_is_name(resource) || !key_is_extended_resource(resource) || !*name || strchr(name, '/'))
        return fail(error, BERTH_INVALID,
                    "expected a resource such as example.com/vf, and the name of a socket");
    if (asprintf(&endpoint, "%s/%s", proxy->options->plugins, name) < 0) {
        endpoint = NULL;
        return fail_memory(error);
    }
    pthread_mutex_lock(&proxy->lock);
    struct relay *relay = proxy->is_stopping ? NULL : find_or_add(proxy, resource);
    if (relay) {
        free(relay->endpoint);
        relay->endpoint = TAKE(endpoint);
        relay->registrations++;
        proxy_notify(proxy);
    }
    pthread_mutex_unlock(&proxy->lock);
    return relay ? BERTH_OK : fail(error, BERTH_FAILED, "the proxy serves up to %d resources", MAX_RELAYS);
}

static enum grpc_code serve_registration(void *proxy, struct grpc_exchange *exchange, const char *method,
                                         ProtobufCBinaryData request, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};

    if (strcmp(method, "/v1beta1.Registration/Register") != 0)
        return GRPC_UNIMPLEMENTED;
    const Kubelet__Registration *registration =
        protobuf_unpack(&arena, &kubelet__registration__descriptor, request, "the plugin", error);
    if (!registration || add_plugin(proxy, registration->resource, registration->endpoint, error) != BERTH_OK)
        return GRPC_INVALID_ARGUMENT;
    grpc_reply(exchange, (ProtobufCBinaryData){0});
    return GRPC_OK;
}

/*
 * A plugin that cannot tell its resource registers by a call. It makes that call again when its socket
 * vanishes, as at a start of the kubelet.
 */
static void ask_plugin(struct proxy *proxy, const char *name)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *path = arena_printf(&arena, "%s/%s", proxy->options->plugins, name);
    ProtobufCBinaryData reply;
    berth_error error;
    struct stat file;

    if (!path || stat(path, &file) != 0 || !S_ISSOCK(file.st_mode))
        return;
    json_auto_t *made = json_sprintf("%lld.%ld", (long long)file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
    if (json_equal(json_object_get(proxy->asked, name), made))
        return;
    if (!proxy->registrar)
        json_object_set(proxy->earlier, name, made);
    enum grpc_code code =
        grpc_call((struct grpc_request){path, "/pluginregistration.Registration/GetInfo", {0}},
                  milliseconds_steady() + INFO_MS, &arena, &reply, NULL);
    if (code == GRPC_UNIMPLEMENTED && json_equal(json_object_get(proxy->earlier, name), made))
        unlink(path);
    if (code != GRPC_OK && code != GRPC_UNIMPLEMENTED)
        return;
    json_object_set(proxy->asked, name, made);
    const Kubelet__PluginInfo *info =
        code == GRPC_OK ? protobuf_unpack(&arena, &kubelet__plugin_info__descriptor, reply, path, NULL)
                        : NULL;
    if (info && strcmp(info->type, "DevicePlugin") == 0 &&
        add_plugin(proxy, info->resource, name, &error) != BERTH_OK)
        log_line("passing over %s: %s", path, error.message);
}

void plugins_scan(struct proxy *proxy)
{
    CLEANUP(dir_close) struct dir folder = dir_open(proxy->options->plugins);

    for (const char *name; (name = dir_next(&folder, "[!.]*"));)
        if (strcmp(name, REGISTRAR) != 0)
            ask_plugin(proxy, name);
}

berth_status plugins_listen(struct proxy *proxy, berth_error *error)
{
    const char *path = arena_printf(&proxy->arena, "%s/" REGISTRAR, proxy->options->plugins);

    proxy->asked = json_object();
    proxy->earlier = json_object();
    plugins_scan(proxy);
    return path ? grpc_server_start(path, serve_registration, proxy, &proxy->registrar, error)
                : fail_memory(error);
}

void plugins_free(struct proxy *proxy)
{
    while (proxy->relays) {
        struct relay *relay = proxy->relays;

        pthread_join(relay->follower, NULL);
        proxy->relays = relay->next;
        relay_free(relay);
    }
    json_decref(proxy->asked);
    json_decref(proxy->earlier);
}
