/* berth-kube proxy: its start, and its main loop. Each turn answers the kubelet's question, and then
 * registers. */
#include "programs/kube/proxy/proxy.h"

#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "ledger/notify.h"
#include "programs/common/log.h"
#include "programs/kube/status.h"
#include "util/duration.h"
#include "util/file.h"

/* The pods' plans should be known before the kubelet asks, but the devices must not wait long for that. */
enum { RESYNC_MS = 1000, FIRST_LIST_MS = 5000, STARTING_MS = 50 };

void proxy_notify(struct proxy *proxy)
{
    pthread_cond_broadcast(&proxy->changed);
    eventfd_write(proxy->wake, 1);
}

bool proxy_wait(struct proxy *proxy, int64_t deadline)
{
    int64_t moment = MIN(deadline, milliseconds_steady() + PATIENCE_MS);

    pthread_cond_clockwait(&proxy->changed, &proxy->lock, CLOCK_MONOTONIC,
                           &(struct timespec){.tv_sec = moment / 1000, .tv_nsec = moment % 1000 * 1000000});
    return milliseconds_steady() < deadline;
}

/* ---- The kubelet's questions ---- */

void proxy_ask(struct proxy *proxy, struct question *question)
{
    pthread_mutex_lock(&proxy->lock);
    while (proxy->question && proxy_wait(proxy, question->deadline))
        continue;
    if (!proxy->question) {
        proxy->question = question;
        proxy->questions++;
        proxy_notify(proxy);
        while (!question->alike && !proxy->is_stopping && proxy_wait(proxy, question->deadline))
            continue;
        proxy->question = NULL;
    }
    if (!question->alike) {
        log_line("the kubelet picks a device of %s, since the proxy took too long", question->resource);
        proxy->counters[COUNTER_UNSTEERED]++;
    }
    pthread_mutex_unlock(&proxy->lock);
}

/* It works on a copy, since the thread that asked may give up meanwhile. */
static void answer_question(struct proxy *proxy)
{
    pthread_mutex_lock(&proxy->lock);
    struct question question =
        proxy->question && !proxy->question->alike ? *proxy->question : (struct question){0};
    json_auto_t *offered = question.offered = json_deep_copy(question.offered);
    json_auto_t *required = question.required = json_deep_copy(question.required);
    int64_t number = proxy->questions;
    pthread_mutex_unlock(&proxy->lock);
    if (!offered || !required)
        return;
    pthread_mutex_lock(&proxy->agent.lock);
    bool is_steered = proxy->is_open && steer(&proxy->agent, &question);
    if (!proxy->is_open)
        question.alike = json_copy(offered);
    pthread_mutex_unlock(&proxy->agent.lock);
    pthread_mutex_lock(&proxy->lock);
    if (proxy->question && proxy->questions == number) {
        proxy->question->chosen = TAKE(question.chosen);
        proxy->question->alike = TAKE(question.alike);
        proxy->counters[is_steered ? COUNTER_STEERED : COUNTER_UNSTEERED]++;
        pthread_cond_broadcast(&proxy->changed);
    }
    pthread_mutex_unlock(&proxy->lock);
    json_decref(question.chosen);
    json_decref(question.alike);
}

/* ---- A round ---- */

static struct relay *first_relay(struct proxy *proxy)
{
    pthread_mutex_lock(&proxy->lock);
    struct relay *relay = proxy->relays;
    pthread_mutex_unlock(&proxy->lock);
    return relay;
}

static void publish_pools(struct proxy *proxy)
{
    json_auto_t *pools = json_object();

    pthread_mutex_lock(&proxy->lock);
    for (const struct relay *relay = proxy->relays; relay; relay = relay->next)
        if (relay->is_steered)
            json_object_set_new(pools, relay->resource, relay_devices(relay));
    pthread_mutex_unlock(&proxy->lock);
    CLEANUP(freep) char *text = json_dumps(pools, JSON_SORT_KEYS);
    if (!text || (proxy->published && strcmp(text, proxy->published) == 0))
        return;
    if (!file_replace(proxy->pools_file, text)) {
        agent_log_once(&proxy->agent, "cannot write " STEERED_FILE " into the ledger's folder");
        free(TAKE(text));
    }
    free(proxy->published);
    proxy->published = TAKE(text);
}

/*
 * If the proxy cannot tell what is free, the set stays as it was. The first one lets the resource register,
 * and so waits until the machine has the pool.
 */
static void hide_drained(struct proxy *proxy, struct relay *relay)
{
    pthread_mutex_lock(&proxy->agent.lock);
    json_auto_t *hidden =
        relay->is_steered && proxy->is_open ? drained_and_free(&proxy->agent, relay->resource) : NULL;
    bool is_known = !relay->is_steered || !proxy->published ||
                    json_object_get(proxy->agent.hardware.devices.steered, relay->resource);
    pthread_mutex_unlock(&proxy->agent.lock);
    if (!is_known)
        return;
    pthread_mutex_lock(&proxy->lock);
    if (!relay->hidden || (hidden && !json_equal(hidden, relay->hidden))) {
        json_decref(relay->hidden);
        relay->hidden = hidden ? TAKE(hidden) : json_object();
        proxy_notify(proxy);
    }
    pthread_mutex_unlock(&proxy->lock);
}

/*
 * A kubelet that starts withholds every device in its checkpoint from the first pods, and it writes that file
 * only when it gives out a device or gets a list. So it gets the list again when it has freed a device.
 */
static void follow_ended_pods(struct proxy *proxy, struct relay *relay)
{
    pthread_mutex_lock(&proxy->agent.lock);
    bool has_freed = relay->is_steered && proxy->agent.listed &&
                     free_ended(&proxy->agent, relay->resource, &relay->freeing);
    pthread_mutex_unlock(&proxy->agent.lock);
    if (!has_freed)
        return;
    hide_drained(proxy, relay);
    pthread_mutex_lock(&proxy->lock);
    relay->lists++;
    proxy_notify(proxy);
    pthread_mutex_unlock(&proxy->lock);
}

/* A damaged ledger or config must not take the devices from the pods that need nothing of berth. */
static void open_agent(struct proxy *proxy)
{
    berth_error error;

    proxy->is_open = agent_open(&proxy->agent, proxy->options, &error) == BERTH_OK;
    if (proxy->is_open) {
        snprintf(proxy->pools_file, sizeof proxy->pools_file, "%s/" STEERED_FILE,
                 proxy->agent.hardware.devices.ledger_folder);
        return;
    }
    if (strcmp(error.message, proxy->why_closed.message) != 0)
        log_line("steering nothing for now: %s", error.message);
    proxy->why_closed = error;
    agent_close(&proxy->agent);
    proxy->agent = (struct agent){.lock = PTHREAD_MUTEX_INITIALIZER, .wake = -1};
}

/* Returns whether the pods are known, or will not be. */
static bool refresh(struct proxy *proxy)
{
    berth_error error;

    plugins_scan(proxy);
    if (!proxy->is_open)
        open_agent(proxy);
    if (proxy->is_open)
        publish_pools(proxy);
    pthread_mutex_lock(&proxy->agent.lock);
    if (proxy->is_open && agent_refresh(&proxy->agent, &error) != BERTH_OK)
        agent_log_once(&proxy->agent, error.message);
    bool is_listed = proxy->agent.listed || !proxy->is_open;
    pthread_mutex_unlock(&proxy->agent.lock);
    for (struct relay *relay = first_relay(proxy); relay; relay = relay->next)
        hide_drained(proxy, relay);
    return is_listed;
}

static bool has_new_pool(struct proxy *proxy)
{
    bool found = false;

    pthread_mutex_lock(&proxy->lock);
    for (const struct relay *relay = proxy->relays; relay; relay = relay->next)
        found |= relay->list.data && !relay->hidden;
    pthread_mutex_unlock(&proxy->lock);
    return found;
}

/* A kubelet that starts fails the pods that it admits before their devices are back, so registering comes
 * first. */
static void run_loop(struct proxy *proxy, int folders)
{
    enum { STOP, WAKE, FOLDERS, PODS, SOURCES };
    int64_t latest_start = milliseconds_steady() + FIRST_LIST_MS;
    struct pollfd sources[SOURCES] = {
        {proxy->options->stop, POLLIN, 0}, {proxy->wake, POLLIN, 0}, {folders, POLLIN, 0}, {-1, POLLIN, 0}};
    bool may_register = false;
    int64_t refreshed_at = 0;
    eventfd_t count;

    while (!sources[STOP].revents) {
        eventfd_read(proxy->wake, &count);
        if (sources[PODS].revents)
            eventfd_read(proxy->agent.wake, &count);
        notify_drain(folders);
        for (struct relay *relay = first_relay(proxy); relay && may_register; relay = relay->next)
            relay_register(relay);
        answer_question(proxy);
        for (struct relay *relay = first_relay(proxy); relay; relay = relay->next)
            follow_ended_pods(proxy, relay);
        if (milliseconds_steady() >= refreshed_at + RESYNC_MS || !may_register || has_new_pool(proxy)) {
            may_register = refresh(proxy) || may_register || milliseconds_steady() >= latest_start;
            refreshed_at = milliseconds_steady();
        }
        sources[PODS].fd = proxy->agent.wake;
        poll(sources, SOURCES, may_register ? PATIENCE_MS : STARTING_MS);
    }
}

/* ---- Starting and stopping ---- */

static const char *unready(void *context)
{
    struct proxy *proxy = context;
    bool is_registered = true;

    pthread_mutex_lock(&proxy->lock);
    for (const struct relay *relay = proxy->relays; relay; relay = relay->next)
        is_registered &= relay->watchers || !relay->is_connected;
    pthread_mutex_unlock(&proxy->lock);
    return is_registered ? NULL : "a resource is not registered with the kubelet yet";
}

static void add_metrics(void *context, struct strbuf *text)
{
    struct proxy *proxy = context;
    int serving = 0;

    pthread_mutex_lock(&proxy->lock);
    for (const struct relay *relay = proxy->relays; relay; relay = relay->next)
        serving += relay->is_connected && relay->watchers;
    strbuf_add_metric(text, "berth_proxy_resources", "gauge",
                      "Resources that pass from a plugin to the kubelet.", serving);
    strbuf_add_metric(text, "berth_proxy_steered_total", "counter",
                      "Choices of devices by the pod's placement.", proxy->counters[COUNTER_STEERED]);
    strbuf_add_metric(text, "berth_proxy_unsteered_total", "counter",
                      "Choices for a pod that was not known, or could not be placed.",
                      proxy->counters[COUNTER_UNSTEERED]);
    pthread_mutex_unlock(&proxy->lock);
}

static berth_status read_steered(struct proxy *proxy, const char *list, berth_error *error)
{
    char *rest = arena_string(&proxy->arena, list);

    if (!list)
        return fail(error, BERTH_INVALID, "expected --steer RESOURCES");
    while (rest) {
        const char *resource = strsep(&rest, ",");

        if (!key_is_extended_resource(resource))
            return fail(error, BERTH_INVALID,
                        "--steer: expected a resource such as nvidia.com/gpu, found \"%s\"", resource);
        strings_add(&proxy->arena, &proxy->steered, resource);
    }
    return proxy->arena.failed ? fail_memory(error) : BERTH_OK;
}

static berth_status start(struct proxy *proxy, const struct options *options, int folders, berth_error *error)
{
    const char *kubelets = arena_printf(&proxy->arena, "%s/device-plugins", options->kubelet_dir);
    struct stat own;
    struct stat other;

    TRY(read_steered(proxy, options->steer, error));
    if (!kubelets || proxy->wake < 0)
        return fail_errno(error, BERTH_FAILED, "cannot start");
    if (stat(kubelets, &other) != 0 || inotify_add_watch(folders, kubelets, IN_CREATE | IN_DELETE) < 0)
        return fail_errno(error, BERTH_FAILED, "cannot watch %s", kubelets);
    if (stat(options->plugins, &own) != 0)
        return fail_errno(error, BERTH_FAILED, "cannot use %s for the plugins", options->plugins);
    if (own.st_dev == other.st_dev && own.st_ino == other.st_ino)
        return fail(error, BERTH_INVALID, "--plugins has to be another folder than the kubelet's");
    return plugins_listen(proxy, error);
}

/* Without the file, the scheduler sends no pod that counts on the proxy. */
static void proxy_free(struct proxy *proxy)
{
    if (proxy->published)
        unlink(proxy->pools_file);
    pthread_mutex_lock(&proxy->lock);
    proxy->is_stopping = true;
    pthread_cond_broadcast(&proxy->changed);
    pthread_mutex_unlock(&proxy->lock);
    grpc_server_stop(proxy->registrar);
    for (struct relay *relay = proxy->relays; relay; relay = relay->next)
        grpc_server_stop(relay->server);
    plugins_free(proxy);
    agent_close(&proxy->agent);
    closep(&proxy->wake);
    free(proxy->published);
    arena_free(&proxy->arena);
}

berth_status proxy_run(const struct options *options, berth_error *error)
{
    CLEANUP(proxy_free)
    struct proxy proxy = {.lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER,
                          .options = options,
                          .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                          .agent.wake = -1};
    CLEANUP(closep) int folders = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    struct status_source source = {unready, add_metrics, &proxy};
    CLEANUP(http_stopp) struct http_server *health = NULL;

    TRY(start(&proxy, options, folders, error));
    TRY(status_start(options->status, &source, &health, error));
    run_loop(&proxy, folders);
    return BERTH_OK;
}
