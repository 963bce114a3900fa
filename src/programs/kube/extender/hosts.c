/* What each agent has published, and what is free on its host. */
#include <stdlib.h>
#include <string.h>

#include "programs/common/log.h"
#include "programs/kube/extender/cluster.h"
#include "programs/kube/publication.h"
#include "util/duration.h"
#include "util/hash.h"

void cluster_doubt_refusals(struct cluster *cluster, int64_t from)
{
    cluster->doubt_refusals_from = MIN(cluster->doubt_refusals_from, from);
    cluster->doubts++;
}

struct host *host_find(struct cluster *cluster, const char *name, bool create)
{
    struct host *host = tree_find(&cluster->hosts, name);

    if (host || !create || !(host = calloc(1, sizeof *host)))
        return host;
    if ((host->name = strdup(name)) && tree_add(&cluster->hosts, host)) {
        cluster->host_count++;
        return host;
    }
    free(host->name);
    free(host);
    return NULL;
}

static void replace(char **kept, const char *text)
{
    free(*kept);
    *kept = text ? strdup(text) : NULL;
}

/* False if it is the one that the host has. An empty text is none, and `trouble` may then say why. */
static bool change_model(struct cluster *cluster, struct host *host, const char *text, const char *trouble)
{
    struct model *model = NULL;
    berth_error error;

    if (host->model && strcmp(host->model->text, text) == 0)
        return false;
    if (*text && model_take(cluster, text, &model, &error) != BERTH_OK)
        trouble = error.message;
    if (trouble && !host->trouble)
        log_line("passing over %s: %s", host->name, trouble);
    replace(&host->trouble, trouble);
    bool changed = model || host->model;
    model_give_back(cluster, host->model);
    host->model = model;
    return changed;
}

void host_observe(struct cluster *cluster, const json_t *node)
{
    struct host *host = host_find(cluster, object_string(node, "metadata", "name", NULL), true);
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
    host->fresh_until = 0;
    bookings_check(cluster, host);
    cluster_doubt_refusals(cluster, host->seen - WATCH_LAG_MS);
}

static void drop_rooms(struct host *host)
{
    if (host->hopeful.state != host->firm.state)
        berth_state_free(host->hopeful.state);
    berth_state_free(host->firm.state);
    host->firm.state = host->hopeful.state = NULL;
}

void host_forget(struct cluster *cluster, struct host *host)
{
    change_model(cluster, host, "", NULL);
    replace(&host->published, NULL);
    drop_rooms(host);
    host->seen = host->fresh_until = 0;
    if (host->bookings)
        return;
    tree_remove(&cluster->hosts, host);
    cluster->host_count--;
    free(host->name);
    free(host);
}

void hosts_forget_unlisted(struct cluster *cluster)
{
    struct arena arena = {0};

    for (void **item = tree_items(cluster->hosts, &arena); item && *item; item++)
        if (((struct host *)*item)->seen < cluster->nodes_listed_from)
            host_forget(cluster, *item);
    arena_free(&arena);
}

void cluster_free(struct cluster *cluster)
{
    cluster->nodes_listed_from = FOREVER;
    while (cluster->bookings)
        booking_drop(cluster, *(struct booking **)cluster->bookings);
    hosts_forget_unlisted(cluster);
}

static bool book(berth_state *state, const json_t *json)
{
    CLEANUP(berth_answer_freep) berth_answer *grant = NULL;

    return answer_from_json(state->machine, json, &grant, NULL) == BERTH_OK &&
           berth_state_book(state, grant, NULL) == BERTH_OK;
}

static bool book_plan(berth_state *state, const struct booking *booking)
{
    json_auto_t *plan = json_loads(booking->plan, 0, NULL);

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
 * The host's grants and the plans that are more than offers, but for those of the pods in `gone`. Once an
 * agent has placed a pod, its grant counts in place of the plan. NULL on failure.
 */
static berth_state *count_firm(const struct host *host, const json_t *published, const struct strings *gone)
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
    for (const struct booking *booking = host->bookings; booking; booking = booking->next)
        if (booking->standing != OFFERED && !is_published(grants, booking->uid) &&
            strings_find(gone, booking->uid) == NONE && !book_plan(state, booking))
            return NULL;
    return TAKE(state);
}

static bool count_offers(struct host *host, const json_t *grants)
{
    int64_t now = milliseconds_steady();

    for (const struct booking *booking = host->bookings; booking; booking = booking->next) {
        if (booking->standing != OFFERED || now >= booking->since + OFFER_MS ||
            is_published(grants, booking->uid))
            continue;
        host->fresh_until = MIN(host->fresh_until, booking->since + OFFER_MS);
        if (host->hopeful.state == host->firm.state)
            host->hopeful.state = berth_state_copy(host->firm.state);
        if (!host->hopeful.state || !book_plan(host->hopeful.state, booking))
            return false;
    }
    return true;
}

static uint64_t hash_room(const struct host_usage *usage, const struct model *model)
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

static bool count_rooms(struct host *host)
{
    json_auto_t *published = json_loads(host->published, 0, NULL);

    drop_rooms(host);
    host->firm.state = host->hopeful.state = count_firm(host, published, &(struct strings){0});
    if (!host->firm.state || !count_offers(host, json_object_get(published, "grants")))
        return false;
    host->firm.hash = hash_room(host->firm.state->hosts, host->model);
    host->hopeful.hash = hash_room(host->hopeful.state->hosts, host->model);
    host->cpus = (int)berth_machine_cpus(host->model->machine, NULL, 0);
    host->hopeful_held_cpus = (int)berth_state_cpus(host->hopeful.state, 0, BERTH_USE_HELD, NULL, 0);
    host->drained_whole =
        (int)berth_state_cpus(host->firm.state, 0, BERTH_USE_DRAINED, NULL, 0) == host->cpus;
    return true;
}

berth_status host_refresh(struct host *host, berth_error *error)
{
    if (host && host->trouble)
        return fail(error, BERTH_FAILED, "%s", host->trouble);
    if (!host || !host->model || !host->published || !*host->published)
        return fail(error, BERTH_FAILED, "no agent has described this host");
    if (host->fresh_until == FOREVER || milliseconds_steady() < host->fresh_until)
        return BERTH_OK;
    host->fresh_until = FOREVER;
    if (count_rooms(host))
        return BERTH_OK;
    host->fresh_until = 0;
    return fail(error, BERTH_FAILED, "the host's " GRANTS_ANNOTATION " cannot be read");
}

berth_state *host_room_without(const struct host *host, const struct strings *pods)
{
    json_auto_t *published = json_loads(host->published, 0, NULL);

    return count_firm(host, published, pods);
}
