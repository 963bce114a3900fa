/* berth-kube scheduler: its start, the hooks of its two watches, and its periodic work. */
#include "programs/kube/extender/scheduler.h"

#include <malloc.h>
#include <poll.h>
#include <stdlib.h>

#include "programs/common/log.h"
#include "programs/kube/extender/preemption.h"
#include "programs/kube/options.h"
#include "programs/kube/status.h"
#include "util/duration.h"

enum { MAX_CALL = 64 << 20, TICK_MS = 250, TICKS_PER_SWEEP = 20 };

static struct cluster *lock(void *context)
{
    struct cluster *cluster = &((struct scheduler *)context)->cluster;

    pthread_mutex_lock(&cluster->lock);
    return cluster;
}

static void unlock(struct cluster *cluster)
{
    pthread_mutex_unlock(&cluster->lock);
}

/* Notes when a list begins. The pause makes that moment later than any at which an object was seen before. */
static void begin_list(struct cluster *cluster, int64_t *listed_from)
{
    milliseconds_sleep(2);
    int64_t moment = milliseconds_steady();
    pthread_mutex_lock(&cluster->lock);
    *listed_from = moment;
    unlock(cluster);
}

static void begin_nodes(void *context)
{
    struct cluster *cluster = &((struct scheduler *)context)->cluster;

    begin_list(cluster, &cluster->nodes_listed_from);
}

static void end_nodes(void *context)
{
    struct cluster *cluster = lock(context);

    hosts_forget_unlisted(cluster);
    cluster_invalidate_refusals(cluster, 0);
    ((struct scheduler *)context)->nodes_listed = true;
    unlock(cluster);
}

static void put_node(void *context, json_t *node)
{
    struct cluster *cluster = lock(context);

    host_observe(cluster, node);
    unlock(cluster);
}

static void remove_node(void *context, json_t *node)
{
    struct cluster *cluster = lock(context);
    struct host_info *host = host_find(cluster, object_string(node, "metadata", "name", NULL), false);

    if (host)
        host_forget(cluster, host);
    unlock(cluster);
}

static void begin_pods(void *context)
{
    struct cluster *cluster = &((struct scheduler *)context)->cluster;

    begin_list(cluster, &cluster->pods_listed_from);
}

static void end_pods(void *context)
{
    struct cluster *cluster = lock(context);

    assumed_pods_expire(cluster, true);
    bound_pods_expire(cluster, true);
    cluster_invalidate_refusals(cluster, 0);
    ((struct scheduler *)context)->pods_listed = true;
    unlock(cluster);
}

static void put_pod(void *context, json_t *pod)
{
    struct cluster *cluster = lock(context);

    assumed_pod_observe(cluster, pod);
    bound_pod_observe(cluster, pod);
    pending_pod_forget(context, object_string(pod, "metadata", "uid", NULL));
    unlock(cluster);
}

static void remove_pod(void *context, json_t *pod)
{
    struct cluster *cluster = lock(context);
    struct assumed_pod *assumed = assumed_pod_find(cluster, object_string(pod, "metadata", "uid", NULL));
    struct host_info *host = assumed ? assumed->host : NULL;

    assumed_pod_forget(cluster, assumed);
    bound_pod_remove(cluster, object_string(pod, "metadata", "uid", NULL));
    if (host && !host->seen)
        host_forget(cluster, host);
    unlock(cluster);
}

const char *scheduler_unready(void *context)
{
    const struct scheduler *scheduler = context;

    if (!scheduler->pods || !scheduler->pods_listed)
        return "berth is still reading the cluster's nodes and pods";
    for (int i = 0; i < DRA_COLLECTIONS; i++)
        if (!scheduler->has_probed || scheduler->cluster.dra.is_listing[i] ||
            (scheduler->dra[i] && !watcher_is_current(scheduler->dra[i])))
            return "berth is still reading the cluster's claims and devices";
    return watcher_is_current(scheduler->nodes) && watcher_is_current(scheduler->pods)
               ? NULL
               : "berth has lost its watch of the API server";
}

static void add_metrics(void *context, struct strbuf *text)
{
    static const char *const metrics[COUNTERS][2] = {
        [COUNTER_FILTERS] = {"berth_scheduler_filters_total", "Calls of filter."},
        [COUNTER_UNSCHEDULABLE] = {"berth_scheduler_unschedulable_total",
                                   "Calls of filter that left no host."},
        [COUNTER_BINDS] = {"berth_scheduler_binds_total", "Pods bound."},
        [COUNTER_LOST_ROOM] = {"berth_scheduler_lost_room_total",
                               "Binds refused because the room had gone since filter."},
        [COUNTER_FAILED_BINDS] = {"berth_scheduler_failed_binds_total",
                                  "Binds that failed for another reason."},
        [COUNTER_RETRIES] = {"berth_scheduler_retries_total",
                             "Refused pods that were sent back to kube-scheduler."},
        [COUNTER_EVICTIONS] = {"berth_scheduler_evictions_total",
                               "Pods evicted to make room for a more urgent one."},
    };
    struct scheduler *scheduler = context;
    struct cluster *cluster = lock(context);

    strbuf_add_metric(text, "berth_scheduler_hosts", "gauge", "Nodes known.", cluster->hosts.count);
    strbuf_add_metric(text, "berth_scheduler_plans", "gauge", "Pods with a plan or an offer.",
                      cluster->assumed_pods.count);
    unlock(cluster);
    for (enum scheduler_counter counter = 0; counter < COUNTERS; counter++)
        strbuf_add_metric(text, metrics[counter][0], "counter", metrics[counter][1],
                          scheduler->counters[counter]);
}

/* While a watch was broken, a pod may have been refused for resources that had become free. */
static void invalidate_after_watch_gap(struct scheduler *scheduler)
{
    int resumptions = watcher_resumptions(scheduler->nodes) + watcher_resumptions(scheduler->pods);

    if (resumptions == scheduler->resumptions)
        return;
    scheduler->resumptions = resumptions;
    cluster_invalidate_refusals(lock(scheduler), 0);
    unlock(&scheduler->cluster);
}

/* The API is there from Kubernetes 1.34, and may come with an upgrade. */
static berth_status watch_dra_if_there(struct scheduler *scheduler, berth_error *error)
{
    enum { PROBE_MS = 1000, PROBE_AGAIN_MS = 60 * 1000, FORBIDDEN = 403 };
    const struct api_call probe = {API_GET, DRA_API "/deviceclasses?limit=1", NULL, PROBE_MS};

    if (scheduler->dra[0] || milliseconds_steady() < scheduler->probe_after)
        return BERTH_OK;
    long status = api_send(scheduler->api, probe, NULL, NULL);
    bool is_absent = status == API_NOT_FOUND || status == FORBIDDEN;
    scheduler->probe_after = milliseconds_steady() + (is_absent ? PROBE_AGAIN_MS : PROBE_MS);
    for (int i = 0; i < DRA_COLLECTIONS && api_succeeded(status); i++) {
        struct watcher *started;

        scheduler->cluster.dra.is_listing[i] = true;
        TRY(watcher_start(scheduler->api, dra_targets[i], &dra_hooks[i], &scheduler->cluster, &started,
                          error));
        scheduler->dra[i] = started;
    }
    if (is_absent || api_succeeded(status))
        scheduler->has_probed = true;
    return BERTH_OK;
}

/* The watch of pods starts after the nodes are listed, so that each plan finds its host. */
static berth_status run_loop(struct scheduler *scheduler, int stop, berth_error *error)
{
    static const struct watch_hooks node_hooks = {begin_nodes, end_nodes, put_node, remove_node};
    static const struct watch_hooks pod_hooks = {begin_pods, end_pods, put_pod, remove_pod};
    const struct watch_target nodes = {"/api/v1/nodes", NULL, true};
    const struct watch_target pods = {"/api/v1/pods",
                                      "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed", false};

    TRY(watcher_start(scheduler->api, nodes, &node_hooks, scheduler, &scheduler->nodes, error));
    for (unsigned tick = 1;
         poll(&(struct pollfd){.fd = stop, .events = POLLIN}, 1, scheduler->pods ? TICK_MS : 20) <= 0;
         tick++) {
        if (scheduler->nodes_listed)
            TRY(watch_dra_if_there(scheduler, error));
        if (!scheduler->pods && scheduler->nodes_listed) {
            struct watcher *started;

            TRY(watcher_start(scheduler->api, pods, &pod_hooks, scheduler, &started, error));
            scheduler->pods = started;
        }
        if (tick % TICKS_PER_SWEEP == 0) {
            assumed_pods_expire(lock(scheduler), false);
            bound_pods_expire(&scheduler->cluster, false);
            nominations_expire(&scheduler->cluster);
            unlock(&scheduler->cluster);
        }
        if (scheduler->pods)
            invalidate_after_watch_gap(scheduler);
        pending_pods_sweep(scheduler, false);
        preemptors_serve(scheduler);
    }
    return BERTH_OK;
}

/* The watchers stop first, because their hooks use the rest. */
static void scheduler_free(struct scheduler *scheduler)
{
    for (int i = 0; i < DRA_COLLECTIONS; i++)
        watcher_stop(scheduler->dra[i]);
    watcher_stop(scheduler->pods);
    watcher_stop(scheduler->nodes);
    pending_pods_sweep(scheduler, true);
    preemptors_free(scheduler);
    cluster_free(&scheduler->cluster);
    fit_cache_free(scheduler->fit_cache);
    api_close(scheduler->api);
}

berth_status scheduler_run(const struct options *options, berth_error *error)
{
    const struct http_options serving = {.address = options->listen,
                                         .max_body = MAX_CALL,
                                         .certificate = options->tls_cert,
                                         .key = options->tls_key,
                                         .client_ca = options->client_ca,
                                         .client_name = options->client_name,
                                         .needs_auth = true};
    CLEANUP(scheduler_free)
    struct scheduler scheduler = {.cluster = {.lock = PTHREAD_MUTEX_INITIALIZER,
                                              .least_priority = INT64_MAX,
                                              .refusals_stale_from = FOREVER}};
    struct status_source source = {scheduler_unready, add_metrics, &scheduler};
    CLEANUP(http_stopp) struct http_server *health = NULL;
    CLEANUP(http_stopp) struct http_server *verbs = NULL;

    /* Each connection has a thread, and the C library would keep a heap for each. */
    mallopt(M_ARENA_MAX, 2);
    scheduler.fit_cache = calloc(FIT_CACHE_SIZE, sizeof *scheduler.fit_cache);
    if (!scheduler.fit_cache)
        return fail_memory(error);
    TRY(api_open(options->kubeconfig, &scheduler.api, error));
    TRY(status_start(options->status, &source, &health, error));
    TRY(http_start(&serving, calls_serve, &scheduler, &verbs, error));
    log_line("listening at %s", http_address(verbs));
    return run_loop(&scheduler, options->stop, error);
}
