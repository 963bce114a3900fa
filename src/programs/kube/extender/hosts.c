/* The hosts: what each agent has published, and from that and the assumed pods, what is free. */
#include <stdlib.h>
#include <string.h>

#include "programs/common/log.h"
#include "programs/kube/extender/cluster.h"
#include "programs/kube/publication.h"
#include "util/doc/json.h"
#include "util/duration.h"
#include "util/hash.h"

void cluster_invalidate_refusals(struct cluster *cluster, int64_t from)
{
    cluster->refusals_stale_from = MIN(cluster->refusals_stale_from, from);
    cluster->generation++;
}

struct host_info *host_find(struct cluster *cluster, const char *name, bool create)
{
    struct host_info *host = map_find(&cluster->hosts, name);

    if (host || !create || !(host = calloc(1, sizeof *host)))
        return host;
    if ((host->name = strdup(name)) && map_add(&cluster->hosts, host))
        return host;
    free(host->name);
    free(host);
    return NULL;
}

static void replace(char **kept, const char *text)
{
    free(*kept);
    *kept = text ? strdup(text) : NULL;
}

/*
 * Gives the host the model in `text`, and returns whether that is a change. An empty text leaves the host
 * without a model, and `fault` may then say why.
 */
static bool change_model(struct cluster *cluster, struct host_info *host, const char *text, const char *fault)
{
    struct host_model *model = NULL;
    berth_error error;

    if (host->model && strcmp(host->model->text, text) == 0)
        return false;
    if (*text && model_acquire(cluster, text, &model, &error) != BERTH_OK)
        fault = error.message;
    if (fault && !host->fault)
        log_line("passing over %s: %s", host->name, fault);
    replace(&host->fault, fault);
    bool changed = model || host->model;
    model_release(cluster, host->model);
    host->model = model;
    return changed;
}

void host_observe(struct cluster *cluster, const json_t *node)
{
    struct host_info *host = host_find(cluster, object_string(node, "metadata", "name", NULL), true);
    const char *machine = "";
    const char *grants;
    berth_error error;

    if (!host)
        return;
    host->seen = milliseconds_steady();
    bool readable = object_annotation(node, GRANTS_ANNOTATION, &grants, &error) == BERTH_OK &&
                    object_annotation(node, MACHINE_ANNOTATION, &machine, &error) == BERTH_OK;
    if (!change_model(cluster, host, machine, readable ? NULL : error.message) && host->published &&
        strcmp(host->published, grants) == 0)
        return;
    replace(&host->published, grants);
    json_auto_t *published = json_loads(grants, 0, NULL);
    replace(&host->agent, json_string_value(json_object_get(published, "agent")));
    replace(&host->unready, json_string_value(json_object_get(published, "unready")));
    host->fresh_until = 0;
    assumed_pods_check(cluster, host);
    cluster_invalidate_refusals(cluster, host->seen - WATCH_LAG_MS);
}

static void free_states(struct host_info *host)
{
    if (host->tentative.state != host->committed.state)
        berth_state_free(host->tentative.state);
    berth_state_free(host->committed.state);
    host->committed.state = host->tentative.state = NULL;
}

void host_forget(struct cluster *cluster, struct host_info *host)
{
    change_model(cluster, host, "", NULL);
    replace(&host->published, NULL);
    replace(&host->agent, NULL);
    replace(&host->unready, NULL);
    free_states(host);
    host->seen = host->fresh_until = 0;
    if (host->assumed_pods)
        return;
    map_remove(&cluster->hosts, host);
    free(host->name);
    free(host);
}

void hosts_forget_unlisted(struct cluster *cluster)
{
    CLEANUP(freep) void **hosts = map_items(&cluster->hosts);

    for (void **item = hosts; item && *item; item++)
        if (((struct host_info *)*item)->seen < cluster->nodes_listed_from)
            host_forget(cluster, *item);
}

void cluster_free(struct cluster *cluster)
{
    cluster->nodes_listed_from = FOREVER;
    while (cluster->assumed_pods.count)
        assumed_pod_forget(cluster, map_any(&cluster->assumed_pods));
    hosts_forget_unlisted(cluster);
    bound_pods_free(cluster);
    dra_cache_free(&cluster->dra);
}

static bool book(berth_state *state, const json_t *json)
{
    CLEANUP(berth_answer_freep) berth_answer *grant = NULL;

    return answer_from_json(state->machine, json, &grant, NULL) == BERTH_OK &&
           berth_state_book(state, grant, NULL) == BERTH_OK;
}

static bool book_plan(berth_state *state, const struct assumed_pod *assumed)
{
    json_auto_t *plan = json_loads(assumed->plan, 0, NULL);

    return book(state, plan);
}

static bool is_published(const json_t *grants, const char *uid)
{
    const json_t *grant;
    size_t index;

    json_array_foreach (grants, index, grant)
        if (strcmp(object_string(grant, "pod", NULL), uid) == 0)
            return true;
    return false;
}

/*
 * The host's grants and its plans that are not tentative, without those of the pods in `gone`. Once an agent
 * has placed a pod, its grant counts in place of the plan. NULL on failure.
 */
static berth_state *build_committed(const struct host_info *host, const json_t *published,
                                    const struct strings *gone)
{
    CLEANUP(berth_state_freep) berth_state *state = berth_state_new(host->model->machine);
    const json_t *grants = json_object_get(published, "grants");
    const json_t *grant;
    size_t index;

    if (!state || !json_is_array(grants) ||
        !drains_from_json(json_object_get(published, "drains"), state->drains))
        return NULL;
    json_array_foreach (grants, index, grant)
        if (strings_find(gone, object_string(grant, "pod", NULL)) == NONE && !book(state, grant))
            return NULL;
    for (const struct assumed_pod *assumed = host->assumed_pods; assumed; assumed = assumed->next)
        if (assumed->state != BIND_TENTATIVE && !assumed->is_lifted && !is_published(grants, assumed->uid) &&
            strings_find(gone, assumed->uid) == NONE && !book_plan(state, assumed))
            return NULL;
    return TAKE(state);
}

static bool add_tentative(struct host_info *host, const json_t *grants)
{
    int64_t now = milliseconds_steady();

    for (const struct assumed_pod *assumed = host->assumed_pods; assumed; assumed = assumed->next) {
        if (assumed->state != BIND_TENTATIVE || now >= assumed->since + TENTATIVE_MS ||
            is_published(grants, assumed->uid))
            continue;
        host->fresh_until = MIN(host->fresh_until, assumed->since + TENTATIVE_MS);
        if (host->tentative.state == host->committed.state)
            host->tentative.state = berth_state_copy(host->committed.state);
        if (!host->tentative.state || !book_plan(host->tentative.state, assumed))
            return false;
    }
    return true;
}

static uint64_t hash_usage(const struct host_usage *usage, const struct host_model *model)
{
    const berth_machine *machine = usage->machine;
    const struct drains *drains = usage->drains;
    uint64_t hash = hash_bytes(HASH_START, &model->serial, sizeof model->serial);

    hash = hash_bytes(hash, &usage->held_cpus, sizeof usage->held_cpus);
    hash = hash_bytes(hash, &usage->host_holders, sizeof usage->host_holders);
    hash = hash_bytes(hash, usage->nodes, (size_t)machine->node_count * sizeof *usage->nodes);
    hash = hash_bytes(hash, usage->held_devices, (size_t)machine->device_count);
    hash = hash_bytes(hash, &drains->cpus, sizeof drains->cpus);
    hash = hash_bytes(hash, &drains->nodes, sizeof drains->nodes);
    for (int i = 0; i < drains->devices.count; i++)
        hash = hash_bytes(hash, drains->devices.item[i], strlen(drains->devices.item[i]) + 1);
    return hash;
}

static bool rebuild_states(struct host_info *host)
{
    json_auto_t *published = json_loads(host->published, 0, NULL);

    free_states(host);
    host->committed.state = host->tentative.state = build_committed(host, published, &(struct strings){0});
    if (!host->committed.state || !add_tentative(host, json_object_get(published, "grants")))
        return false;
    host->committed.hash = hash_usage(host->committed.state->hosts, host->model);
    host->tentative.hash = hash_usage(host->tentative.state->hosts, host->model);
    host->cpus = (int)berth_machine_cpus(host->model->machine, NULL, 0);
    host->tentative_held_cpus = (int)berth_state_cpus(host->tentative.state, 0, BERTH_USE_HELD, NULL, 0);
    host->drained_whole =
        (int)berth_state_cpus(host->committed.state, 0, BERTH_USE_DRAINED, NULL, 0) == host->cpus;
    return true;
}

berth_status host_refresh(struct host_info *host, berth_error *error)
{
    if (host && host->fault)
        return fail(error, BERTH_FAILED, "%s", host->fault);
    if (!host || !host->model || !host->published || !*host->published)
        return fail(error, BERTH_FAILED, "no agent has described this host");
    if (host->fresh_until == FOREVER || milliseconds_steady() < host->fresh_until)
        return BERTH_OK;
    host->fresh_until = FOREVER;
    if (rebuild_states(host))
        return BERTH_OK;
    host->fresh_until = 0;
    return fail(error, BERTH_FAILED, "the host's " GRANTS_ANNOTATION " cannot be read");
}

berth_status host_check_agent(const struct cluster *cluster, const struct host_info *host, berth_error *error)
{
    const struct bound_pod *pod = host->agent ? map_find(&cluster->bound_pods, host->agent) : NULL;

    if (host->agent && (!pod || pod->is_terminating))
        return fail(error, BERTH_FAILED, "the host's agent is gone");
    if (host->unready)
        return fail(error, BERTH_FAILED, "%s", host->unready);
    return !pod || pod->is_ready ? BERTH_OK : fail(error, BERTH_FAILED, "the host's agent is not ready");
}

json_t *host_holdings(const struct host_info *host)
{
    json_auto_t *published = json_loads(host->published, 0, NULL);
    json_t *holdings = json_incref(json_object_get(published, "grants"));

    for (const struct assumed_pod *assumed = host->assumed_pods; assumed; assumed = assumed->next)
        if (assumed->state == BIND_OBSERVED && !is_published(holdings, assumed->uid))
            json_push(&holdings, json_loads(assumed->plan, 0, NULL));
    return holdings;
}

berth_state *host_state_without(const struct host_info *host, const struct strings *pods)
{
    json_auto_t *published = json_loads(host->published, 0, NULL);

    return build_committed(host, published, pods);
}
