/* What each agent has published, and what is free on its host. */
#include <stdlib.h>
#include <string.h>

#include "base/duration.h"
#include "base/hash.h"
#include "kube/log.h"
#include "kube/publication.h"
#include "kube/scheduler/cluster.h"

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
        kube_log("passing over %s: %s", host->name, trouble);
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

void host_forget(struct cluster *cluster, struct host *host)
{
    change_model(cluster, host, "", NULL);
    replace(&host->published, NULL);
    drains_free(&host->drains);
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

static bool read_drains(const json_t *json, struct drains *drains)
{
    const json_t *device;
    size_t index;

    json_array_foreach (json_object_get(json, "devices"), index, device)
        if (json_is_string(device))
            strings_add(&drains->arena, &drains->devices, json_string_value(device));
    return idset_parse(object_string(json, "cpus", NULL), &drains->cpus) &&
           idset_parse(object_string(json, "nodes", NULL), &drains->nodes);
}

static bool book(struct vacancy *vacancy, json_t *json)
{
    berth_answer *grant;
    bool read = answer_from_json(vacancy->machine, json, &grant, NULL) == BERTH_OK;

    if (read)
        vacancy_book(vacancy, grant);
    berth_answer_free(grant);
    return read;
}

static bool book_plan(struct vacancy *vacancy, const struct booking *booking)
{
    json_t *plan = json_loads(booking->plan, 0, NULL);
    bool booked = book(vacancy, plan);

    json_decref(plan);
    return booked;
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

/* Once an agent has placed a pod, its grant counts in place of the plan. */
static bool book_plans(struct host *host, const json_t *grants, bool offers, struct vacancy *vacancy)
{
    int64_t now = milliseconds_steady();
    bool booked = true;

    for (const struct booking *booking = host->bookings; booking && booked; booking = booking->next) {
        if ((booking->standing == OFFERED) != offers || (offers && now >= booking->since + OFFER_MS) ||
            is_published(grants, booking->uid))
            continue;
        if (offers)
            host->fresh_until = MIN(host->fresh_until, booking->since + OFFER_MS);
        booked = book_plan(vacancy, booking);
    }
    return booked;
}

static uint64_t hash_room(const struct vacancy *vacancy, const struct model *model)
{
    const berth_machine *machine = vacancy->machine;
    const struct drains *drains = vacancy->drains;
    uint64_t hash = hash_bytes(HASH_START, &model->serial, sizeof model->serial);

    hash = hash_bytes(hash, &vacancy->held_cpus, sizeof vacancy->held_cpus);
    hash = hash_bytes(hash, &vacancy->host_holders, sizeof vacancy->host_holders);
    hash = hash_bytes(hash, vacancy->nodes, (size_t)machine->node_count * sizeof *vacancy->nodes);
    hash = hash_bytes(hash, vacancy->held_devices, (size_t)machine->device_count);
    hash = hash_bytes(hash, &drains->cpus, sizeof drains->cpus);
    hash = hash_bytes(hash, &drains->nodes, sizeof drains->nodes);
    for (int i = 0; i < drains->devices.count; i++)
        hash = hash_bytes(hash, drains->devices.item[i], strlen(drains->devices.item[i]) + 1);
    return hash;
}

static bool count_rooms(struct host *host, const json_t *state)
{
    const json_t *grants = json_object_get(state, "grants");
    struct arena *arena = &host->drains.arena;
    json_t *grant;
    size_t index;

    if (!json_is_array(grants) || !read_drains(json_object_get(state, "drains"), &host->drains) ||
        !vacancy_init(&host->firm.vacancy, host->model->machine, &host->drains, arena))
        return false;
    json_array_foreach (grants, index, grant)
        if (!book(&host->firm.vacancy, grant))
            return false;
    if (!book_plans(host, grants, false, &host->firm.vacancy) ||
        !vacancy_copy(&host->hopeful.vacancy, &host->firm.vacancy, arena) ||
        !book_plans(host, grants, true, &host->hopeful.vacancy))
        return false;
    host->firm.hash = hash_room(&host->firm.vacancy, host->model);
    host->hopeful.hash = hash_room(&host->hopeful.vacancy, host->model);
    host->cpus = idset_count(&host->model->machine->cpus);
    host->hopeful_held_cpus = idset_count(&host->hopeful.vacancy.held_cpus);
    host->drained_whole = idset_within(&host->model->machine->cpus, &host->drains.cpus);
    return !arena->failed;
}

berth_status host_refresh(struct host *host, berth_error *error)
{
    if (host && host->trouble)
        return fail(error, BERTH_FAILED, "%s", host->trouble);
    if (!host || !host->model || !host->published || !*host->published)
        return fail(error, BERTH_FAILED, "no agent has described this host");
    if (host->fresh_until == FOREVER || milliseconds_steady() < host->fresh_until)
        return BERTH_OK;
    drains_free(&host->drains);
    host->drains = (struct drains){0};
    host->fresh_until = FOREVER;
    json_t *state = json_loads(host->published, 0, NULL);
    bool counted = count_rooms(host, state);
    json_decref(state);
    if (counted)
        return BERTH_OK;
    host->fresh_until = 0;
    return fail(error, BERTH_FAILED, "the host's " GRANTS_ANNOTATION " cannot be read");
}

bool host_room_without(const struct host *host, const struct strings *pods, struct arena *arena,
                       struct vacancy *room)
{
    json_t *state = json_loads(host->published, 0, NULL);
    const json_t *grants = json_object_get(state, "grants");
    bool booked = grants && vacancy_init(room, host->model->machine, &host->drains, arena);
    json_t *grant;
    size_t index;

    json_array_foreach (grants, index, grant)
        booked =
            booked && (strings_find(pods, object_string(grant, "pod", NULL)) != NONE || book(room, grant));
    for (const struct booking *booking = host->bookings; booking && booked; booking = booking->next)
        if (booking->standing != OFFERED && !is_published(grants, booking->uid) &&
            strings_find(pods, booking->uid) == NONE)
            booked = book_plan(room, booking);
    json_decref(state);
    return booked;
}
