/* berth-kube agent: its start, and its main loop. Each turn serves the runtime, and then reconciles. */
#include "programs/kube/agent/agent.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "ledger/local/local.h"
#include "ledger/notify.h"
#include "programs/common/log.h"
#include "programs/kube/host/handover.h"
#include "programs/kube/status.h"
#include "util/duration.h"

enum {
    RESYNC_MS = 1000,
    RECONNECT_MS = 250,
    /* The runtime is kept waiting for up to this long, so that its containers find their pods known. */
    FIRST_LIST_MS = 10 * 1000,
};

void agent_log_once(struct agent *agent, const char *message)
{
    if (strcmp(agent->last_logged.message, message) == 0)
        return;
    error_write(&agent->last_logged, "%s", message);
    log_line("%s", message);
}

const char *agent_unready(const struct agent *agent)
{
    if (agent->static_manager)
        return *agent->static_manager == 'C' ? "the kubelet's CPU manager is static, so the agent changes "
                                               "nothing; set cpuManagerPolicy: none"
                                             : "the kubelet's memory manager is static, so the agent changes "
                                               "nothing; set memoryManagerPolicy: None";
    if (!agent->synchronized)
        return "the agent is not connected to the runtime";
    if (!agent->has_snapshot)
        return "the agent cannot read the ledger";
    if (agent->options->nri_plugins && !gate_lock_is_held(agent->options->nri_socket))
        return "the gate does not run yet; restart the container runtime, which starts it";
    return NULL;
}

static const char *unready(void *context)
{
    struct agent *agent = context;

    pthread_mutex_lock(&agent->lock);
    const char *why = agent_unready(agent);
    if (!why && agent->api && !agent->listed)
        why = "still reading this host's pods";
    pthread_mutex_unlock(&agent->lock);
    return why;
}

static void add_metrics(void *context, struct strbuf *text)
{
    static const char *const metrics[COUNTERS][2] = {
        [COUNTER_PLACED] = {"berth_agent_placed_total", "Pods given a grant."},
        [COUNTER_OFF_PLAN] = {"berth_agent_off_plan_total",
                              "Pods placed elsewhere than the scheduler planned."},
        [COUNTER_REFUSED] = {"berth_agent_refused_total", "Containers whose creation was refused."},
        [COUNTER_CONNECTIONS] = {"berth_agent_connections_total",
                                 "Times that the agent has synchronized with the runtime."},
    };
    struct agent *agent = context;
    CLEANUP(freep) char *ledger_metrics = NULL;
    int unplaced = 0;

    pthread_mutex_lock(&agent->lock);
    for (const struct container *container = agent->containers; container; container = container->next)
        unplaced += !container->needs_no_grant && !container_alloc_find(agent, container, NULL);
    strbuf_add_metric(text, "berth_agent_connected", "gauge", "Whether it is connected to the runtime.",
                      agent->synchronized);
    strbuf_add_metric(text, "berth_agent_validates", "gauge",
                      "Whether the runtime has it validate containers.", agent->validates);
    strbuf_add_metric(text, "berth_agent_unplaced_containers", "gauge",
                      "Containers that run without the grant they may need.", unplaced);
    for (enum agent_counter counter = 0; counter < COUNTERS; counter++)
        strbuf_add_metric(text, metrics[counter][0], "counter", metrics[counter][1],
                          agent->counters[counter]);
    if (berth_ledger_metrics(agent->ledger, BERTH_FORMAT_TEXT, &ledger_metrics, NULL) == BERTH_OK)
        strbuf_add(text, ledger_metrics);
    pthread_mutex_unlock(&agent->lock);
}

/*
 * One round. While the runtime is away the agent cannot know which containers live, so it releases and moves
 * nothing.
 */
static berth_status reconcile(struct agent *agent, berth_error *error)
{
    berth_error refusal;

    TRY(agent_refresh(agent, error));
    if (agent->synchronized) {
        TRY(release_ended(agent, error));
        for (struct container *container = agent->containers; container && agent->has_snapshot;
             container = container->next)
            admit(agent, container, ADMIT_REPAIR, &refusal);
        follow_accepted_resizes(agent);
    }
    if (!agent->has_snapshot || !(agent->counters[COUNTER_CONNECTIONS] || agent->static_manager))
        return BERTH_OK;
    announce_state(agent);
    if (!agent->synchronized)
        return BERTH_OK;
    gate_inform(agent);
    guard_memory(agent);
    reconcile_cgroups(agent);
    reconcile_partitions(agent);
    return reconcile_tuning(agent, error);
}

/* The agent and a static manager of the kubelet would overwrite each other's work. */
static void check_kubelet(struct agent *agent, struct nri *nri)
{
    berth_error error;

    agent->static_manager = kubelet_static_manager(agent->options->kubelet_dir);
    if (agent->static_manager) {
        nri_disconnect(nri);
        agent->synchronized = false;
    } else if (gate_install(agent, &error) != BERTH_OK) {
        agent_log_once(agent, error.message);
        return;
    }
    const char *why = agent->static_manager || agent->synchronized ? agent_unready(agent) : NULL;
    if (why)
        agent_log_once(agent, why);
}

static void serve_runtime(struct agent *agent, struct nri *nri)
{
    berth_error error;

    if (nri_serve(nri, &error) != BERTH_OK) {
        /* Each lost connection is logged, even if the last was lost for the same reason. */
        if (agent->synchronized)
            agent->last_logged.message[0] = '\0';
        agent->synchronized = false;
        agent_log_once(agent, error.message);
    }
    agent->validates = agent->synchronized && nri_validates(nri);
}

static void run_loop(struct agent *agent, struct nri *nri)
{
    enum { STOP, RUNTIME, POD_CACHE, LEDGER, SOURCES };
    int64_t latest_start = milliseconds_steady() + FIRST_LIST_MS;
    CLEANUP(closep) int listener = agent->ledger->ops->listen(agent->ledger);
    struct pollfd sources[SOURCES] = {
        {agent->options->stop, POLLIN, 0}, {-1, POLLIN, 0}, {agent->wake, POLLIN, 0}, {listener, POLLIN, 0}};
    int64_t next_try = 0;
    berth_error error;
    eventfd_t count;

    while (!sources[STOP].revents) {
        eventfd_read(agent->wake, &count);
        notify_drain(listener);
        pthread_mutex_lock(&agent->lock);
        check_kubelet(agent, nri);
        int64_t now = milliseconds_steady();
        bool may_connect = !agent->static_manager && (!agent->api || agent->listed || now >= latest_start) &&
                           now >= next_try;
        /* During the handshake it is served without input too, so that the handshake can time out. */
        bool has_work = sources[RUNTIME].revents || !agent->synchronized;
        if (nri_descriptor(nri) < 0 ? may_connect : has_work) {
            next_try = now + RECONNECT_MS;
            serve_runtime(agent, nri);
        }
        if (reconcile(agent, &error) != BERTH_OK)
            agent_log_once(agent, error.message);
        int pause = agent->moves_pages ? 1 : RESYNC_MS;
        pthread_mutex_unlock(&agent->lock);
        sources[RUNTIME].fd = nri_descriptor(nri);
        poll(sources, SOURCES, sources[RUNTIME].fd < 0 ? RECONNECT_MS : pause);
    }
}

static berth_status open_ledger(struct agent *agent, berth_error *error)
{
    berth_machine *earlier;

    TRY(hardware_refresh(&agent->hardware, agent->options, &earlier, error));
    TRY(berth_ledger_open(hardware_ledger_folder(&agent->hardware, agent->options), agent->hardware.machine,
                          BERTH_OPEN_CREATE, &agent->ledger, error));
    TRY(local_create(agent->ledger, error));
    agent->snapshot = snapshot_new(agent->hardware.machine);
    return agent->snapshot ? BERTH_OK : fail_memory(error);
}

static berth_status join_cluster(struct agent *agent, berth_error *error)
{
    char selector[512];

    if (!api_is_name(agent->node))
        return fail(error, BERTH_INVALID, "\"%s\" cannot be the name of a Node; give one with --node",
                    agent->node);
    snprintf(selector, sizeof selector, "spec.nodeName=%s,status.phase!=Succeeded,status.phase!=Failed",
             agent->node);
    TRY(api_open(agent->options->kubeconfig, &agent->api, error));
    return watcher_start(agent->api, (struct watch_target){"/api/v1/pods", selector, false}, &pod_cache_hooks,
                         agent, &agent->watcher, error);
}

berth_status agent_open(struct agent *agent, const struct options *options, berth_error *error)
{
    static struct utsname host;
    const char *named = options->node ? options->node : getenv("NODE_NAME");

    pthread_mutex_init(&agent->lock, NULL);
    agent->options = options;
    agent->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (options->standalone && options->kubeconfig)
        return fail(error, BERTH_INVALID, "--standalone uses no API server, and so no --kubeconfig");
    if (agent->wake < 0 || uname(&host) != 0)
        return fail_errno(error, BERTH_FAILED, "cannot start");
    agent->node = named && *named ? named : host.nodename;
    TRY(open_ledger(agent, error));
    return options->standalone ? BERTH_OK : join_cluster(agent, error);
}

/* The threads stop first, because they use the rest. */
void agent_close(struct agent *agent)
{
    watcher_stop(agent->watcher);
    workqueue_stop(agent->workqueue);
    announce_stop(agent);
    api_close(agent->api);
    sandboxes_remove(agent, NULL);
    pod_cache_clear(agent);
    berth_snapshot_free(agent->snapshot);
    berth_ledger_close(agent->ledger);
    hardware_free(&agent->hardware);
    closep(&agent->wake);
}

berth_status agent_run(const struct options *options, berth_error *error)
{
    CLEANUP(agent_close) struct agent agent = {.wake = -1};
    struct status_source source = {unready, add_metrics, &agent};
    CLEANUP(http_stopp) struct http_server *health = NULL;
    CLEANUP(nri_freep) struct nri *nri = nri_new(options->nri_socket, &agent_plugin, &agent);

    if (!nri)
        return fail_memory(error);
    TRY(agent_open(&agent, options, error));
    if (agent.api)
        TRY(workqueue_start(agent.api, agent.node, &agent.workqueue, error));
    TRY(status_start(options->status, &source, &health, error));
    run_loop(&agent, nri);
    return BERTH_OK;
}
